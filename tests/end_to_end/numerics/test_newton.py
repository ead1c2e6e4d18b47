"""`solve` on equations that are not linear."""

import functools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import brentq
from scipy.sparse.linalg import spsolve

from product import assert_same_bits, final, full, records

REFERENCE = ("--backend", "reference", "--threads", 1)
COLD = {"dirichlet": 0}


def config_of(product, shape=(32,), **sections):
    axes = "xyz"[: len(shape)]
    grid = {"shape": dict(zip(axes, shape)), "size": dict.fromkeys(axes, 1)}
    usual = {"grid": grid, "time": {"steps": 1}, "kernels": {"lap": {"type": "laplacian"}}}
    return product.config(json.dumps(usual | sections))


def run(product, shape=(32,), **sections):
    return product.run(config_of(product, shape, **sections), *REFERENCE)


def one_line(equation, walls=COLD, start=0, **keys):
    fields = {"u": {"init": start, "boundary": walls}}
    return {"fields": fields, "step": {"solve": equation, "for": "u", **keys}}


def solved(product, *problem, shape=(32,), **keys):
    return final(run(product, shape, **one_line(*problem, **keys))).squeeze()


def failure(product, *problem, shape=(32,), expect=3, **keys):
    said = product.attempt(
        config_of(product, shape, **one_line(*problem, **keys)), product.folder(), *REFERENCE, expect=expect
    )
    assert said.count("error:") == 1
    return said


def centres(n=32):
    return (np.arange(n) + 0.5) / n


def between(low, high):
    return {"x_low": {"dirichlet": low}, "x_high": {"dirichlet": high}, "y": "reflect"}


def laplacian(shape):
    """With 0 on the walls of a unit box."""

    def line(n):
        return n**2 * sparse.diags([1, [-3, *[-2] * (n - 2), -3], 1], [-1, 0, 1], shape=(n, n))

    return functools.reduce(sparse.kronsum, map(line, shape)).tocsc()


def by_newton(matrix, source, slope):
    u = np.zeros(matrix.shape[0])
    for _ in range(60):
        step = spsolve(matrix + sparse.diags(slope(u)), -(matrix @ u + source(u)))
        u += step
        if np.abs(step).max() < 1e-13 * np.abs(u).max():
            return u
    raise AssertionError("the model has not converged")


def assert_within(got, wanted, tolerance=1e-8):
    allowed = max(tolerance * np.ptp(wanted), 2.3e-14 * np.abs(wanted).max())
    assert_allclose(np.ravel(got), np.ravel(wanted), rtol=0, atol=allowed)


@pytest.mark.parametrize("strength", [1, 3.5])
def test_bratus_equation_tends_to_its_closed_form(product, strength):
    theta = brentq(lambda t: t - np.sqrt(2 * strength) * np.cosh(t / 4), 0, 4.79)

    def error(n):
        exact = -2 * np.log(np.cosh((centres(n) - 0.5) * theta / 2) / np.cosh(theta / 4))
        return np.abs(solved(product, f"lap(u) + {strength} * exp(u) == 0", shape=(n,)) - exact).max()

    assert error(128) / error(256) == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize(("shape", "strength"), [((24, 17), 6.7), ((9, 8, 10), 9)])
@pytest.mark.parametrize("tolerance", [1e-3, 1e-8, 1e-13])
def test_bratus_equation_is_solved_as_scipy_solves_it(product, shape, strength, tolerance):
    def source(u):
        return strength * np.exp(u)

    u = solved(product, f"lap(u) + {strength} * exp(u) == 0", shape=shape, tolerance=tolerance)
    assert_within(u, by_newton(laplacian(shape), source, source), tolerance)


@pytest.mark.parametrize("wall", [1, 10, 20, -20])
@pytest.mark.parametrize(("volt", "metre"), [(1, 1), (0.0257, 1e-9)])
def test_poisson_boltzmann_converges_from_zero(product, wall, volt, metre):
    sections = one_line(f"lap(u) == {volt / metre**2} * sinh(u / {volt})", between(wall * volt, 0))
    out = run(product, grid={"shape": {"x": 100}, "size": {"x": 10 * metre}}, **sections)
    from_wall = np.r_[200 * wall, np.zeros(99)]
    wanted = by_newton(laplacian([100]) / 100, lambda u: from_wall - np.sinh(u), lambda u: -np.cosh(u))
    assert_within(final(out) / volt, wanted)


NO_MATERIAL = {"known": "known"}  # `div` takes another mean of a field that no step changes
RAMP = "1 + x + 0.2 * sin(5 * x) * x * (1 - x)"
BUMP = "sin(pi * x)"
# The left side, its answer, the walls and the start.
KNOWN = {
    "a cube": ("u^3", "sin(7 * x)", "reflect", 0),
    "a cube in small units": ("u^3", "1e-9 * exp(-5 * x)", "reflect", 0),
    "a cube that is 0 in part": ("u^3", "max(x - 0.5, 0)", "reflect", 0),
    "a triple root": ("(u - x)^3", "x", "reflect", 5),
    "an exponential over 20 decades": ("exp(u)", "46 * x - 10", "reflect", 0),
    "a logarithm from 0": ("log(u)", "exp(-20 * x)", "reflect", 0),
    "a logarithm with one steep cell": ("log(u)", "1 + x", "reflect", "where(ix == 3, 1e-30, 1 + x + 1e-10)"),
    "a root": ("sqrt(u)", "x^2", "reflect", 0),
    "an arctangent from afar": ("atan(u)", "9 * sin(7 * x)", "reflect", 10),
    "a threshold": ("max(u - 300, 0)", "301 + x", "reflect", 0),
    "abs": ("abs(u) * u - lap(u) / 1e3", "sin(2 * pi * x)", COLD, 0),
    "where": ("lap(u) - where(u > 0, 1e3 * u, u)", "sin(2 * pi * x)", COLD, 0),
    "a sink that fixes the level": ("lap(u) - u^3", "3 + cos(pi * x)", "reflect", 0),
    "saturation": ("lap(u) - 100 * u / (0.01 + u)", "exp(-40 * x * (1 - x))", {"dirichlet": 1}, 1),
    "a removable pole": ("u + 0.3 * sin(u) / u", "x - 0.49", "reflect", 1),
    "degenerate diffusion": ("div(u * grad(u))", RAMP, between(1, 2), 0),
    "a steep conductivity": ("div(exp(3 * u) * grad(u))", RAMP, between(1, 2), 0),
    "a power of the temperature": ("div(u^2.5 * grad(u))", f"300 * ({RAMP})", between(300, 600), 0),
    "a falling conductivity": ("div(4e4 / u * grad(u))", f"300 * ({RAMP})", between(300, 600), 0),
    "a kernel on a power": ("lap(u^4) - u", RAMP, between(1, 2), 1),
    "a power of the gradient": ("div(dot(grad(u), grad(u)) * grad(u))", BUMP, COLD, 0),
    "a minimal surface": ("div(grad(u) / sqrt(1 + dot(grad(u), grad(u))))", BUMP, COLD, 0),
    "latent heat": ("u + 10 * clamp(u / 0.01, 0, 1) - lap(u) / 20", "5 - 6 * x", between(5, -1), -1),
    "Burgers": ("lap(u) / 20 - u * (u[x+1] - u[x-1]) / (2 * dx)", "1 - x^4", between(1, 0), 0),
    "a jump of 1e9": (
        "div(where(abs(x - 0.5) < 0.2, 1e9, 1) * grad(u)) - u^3",
        "min(5 * min(x, 1 - x), 1)",
        COLD,
        0,
    ),
}


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.parametrize("shape", [(32,), full((101, 12))], ids=str)
def test_a_known_answer_is_found(product, name, shape):
    left, answer, walls, start = KNOWN[name]
    out = run(
        product,
        shape,
        define={"G(u)": left},
        fields={"v": {"init": start, "boundary": walls}, "known": {"init": answer, "boundary": walls}},
        step=[NO_MATERIAL, {"solve": "G(v) == G(known)", "for": "v"}],
        monitors={"values": {"error": "max(abs(v - known)) / (max(known) - min(known))"}},
    )
    assert records(out)["monitors.csv"][-1, -1] <= 1e-8


def test_an_obstacle_holds_a_string_up(product):
    u = solved(product, "min(-lap(u), u - (0.3 - 4 * (x - 0.5)^2)) == 0", shape=(64,))
    gap, bend = u - (0.3 - 4 * (centres(64) - 0.5) ** 2), -(laplacian([64]) @ u)
    assert np.abs(np.minimum(gap, bend / 64**2)).max() < 1e-11 and 4 < np.sum(gap < 1e-11) < 30


@pytest.mark.parametrize("level", [0, 300, 1e8])
@pytest.mark.parametrize("wall", [{"neumann": 1e-3}, {"robin": {"h": 2, "ambient": "level + 1e-3"}}])
def test_an_offset_makes_no_difference(product, level, wall):
    def above(level):
        walls = {"x_low": {"dirichlet": "level"}, "x_high": wall}
        sections = one_line("lap(u) == 1e-3 * sinh(1e3 * (u - level))", walls, "level", tolerance=1e-11)
        return final(run(product, (500,), params={"level": level}, **sections)) - level

    matrix = sparse.lil_matrix(laplacian([500]))
    if "neumann" in wall:
        ghost, given = 1, 1 / 500
    else:
        ghost, given = (500 - 1) / (500 + 1), 2 / (500 + 1) * 1e3 * (level + 1e-3 - level)
    matrix[-1, -1] = (ghost - 2) * 500**2
    source = np.r_[np.zeros(499), given * 500**2]
    wanted = by_newton(matrix.tocsc(), lambda u: source - np.sinh(u), lambda u: -np.cosh(u)) / 1e3
    assert_allclose(above(level).ravel(), wanted, rtol=0, atol=1e-13 + 4 * np.spacing(level))


@pytest.mark.parametrize("dt", [1e-9, 1e-2, 1e3])
def test_implicit_steps_are_right_at_any_dt(product, dt):
    step = [{"old": "u"}, {"solve": "(u - old) / dt == lap(u) - u^3", "for": "u"}]
    fields = {"u": {"init": "3 * sin(pi * x)", "boundary": COLD}, "old": {"scratch": True}}
    out = run(product, time={"steps": 2, "dt": dt}, fields=fields, step=step)
    wanted = start = 3 * np.sin(np.pi * centres())
    for _ in range(2):
        matrix = dt * laplacian([32]) - sparse.identity(32)
        wanted = by_newton(matrix, lambda u, old=wanted: old - dt * u**3, lambda u: -3 * dt * u**2)
    scale = min(np.abs(wanted - start).max(), np.ptp(wanted))
    assert_allclose(final(out).ravel(), wanted, rtol=0, atol=2e-8 * scale + 1e-13 * wanted.max())


def test_a_front_spreads_into_nothing_and_keeps_its_mass(product):
    """Barenblatt's solution, from t = 0.001 in steps that each cross several cells."""

    def exact(t):
        return np.maximum(0.02 - centres(200) ** 2 / (6 * t ** (2 / 3)), 0) / t ** (1 / 3)

    step = [{"old": "u"}, {"solve": "u - dt * div(u * grad(u)) == old", "for": "u"}]
    fields = {"u": "max(0.2 - x^2 / 0.006, 0)", "old": 0}
    u = final(
        run(product, (200,), time={"steps": 20, "dt": 0.01}, boundary="reflect", fields=fields, step=step)
    )
    assert u.sum() == pytest.approx(exact(0.001).sum(), rel=1e-7)
    assert np.abs(u.ravel() - exact(0.201)).mean() < 0.01 * exact(0.201).max() and u.min() > -1e-9


@pytest.mark.parametrize(
    ("equation", "walls", "start"),
    [
        ("lap(u) == sinh(u)", COLD, 0),
        ("u^3 == 0", "reflect", 0),
        ("div(u * grad(u)) == 0", "reflect", 300.1),
        ("exp(log(u)) + lap(u^2) == 0.7 * 429", "periodic", 0.7 * 429),
    ],
)
def test_a_start_that_is_right_is_kept(product, equation, walls, start):
    assert_within(solved(product, equation, walls, start), np.full(32, start))


@pytest.mark.parametrize("equation", ["lap(u) == sinh(u)", "u^3 == 0"])
def test_an_answer_of_zero_is_reached(product, equation):
    assert not solved(product, equation, COLD, "1 + x").any()


def test_masked_cells_keep_their_values(product):
    u = solved(product, "(x < 0.5) * (lap(u) - u^2 + 2 / u) == 8", between(1, 0), "where(x < 0.5, 1, 3)")
    assert np.all(u[16:] == 3)
    residual = np.diff(np.r_[2 - u[0], u[:17]], 2) * 32**2 - u[:16] ** 2 + 2 / u[:16] - 8
    assert np.abs(residual).max() < 1e-6


@pytest.mark.parametrize(("extra", "keys"), [(0, {}), (0.5, {"balance": True})])
def test_a_level_that_nothing_fixes_keeps_its_mean(product, extra, keys):
    equation = f"div((1 + dot(grad(u), grad(u))) * grad(u)) == 300 * cos(pi * x)^3 + {extra}"
    u = solved(product, equation, "reflect", 7, **keys)
    flux = np.cumsum(300 * np.cos(np.pi * centres()) ** 3)[:-1] / 32
    wanted = np.cumsum([0] + [brentq(lambda g, q=q: g + g**3 - q, -9, 9, xtol=1e-14) / 32 for q in flux])
    assert_within(u, wanted - wanted.mean() + 7)


def test_a_closed_box_evens_out_to_its_mean(product):
    assert_within(solved(product, "div((1 + u^2) * grad(u)) == 0", "reflect", "1 + 4 * x"), np.full(32, 3))


@pytest.mark.parametrize(("power", "hot"), [(3, 3000), (0.5, 900)])
def test_a_start_from_0_gives_the_answer_that_a_warm_one_gives(product, power, hot):
    cold, warm = (
        solved(product, f"div(u^{power} * grad(u)) == 0", between(hot, 300), start) for start in (0, 300)
    )
    assert_within(cold, warm, 2e-8)
    exact = (hot ** (power + 1) * (1 - centres()) + 300 ** (power + 1) * centres()) ** (1 / (power + 1))
    assert_allclose(cold[:24], exact[:24], rtol=0.05)


@pytest.mark.parametrize("start", [0, 300])
def test_a_plate_that_only_radiates_finds_its_temperature(product, start):
    walls = {"x_low": {"neumann": "1e5 / 20"}, "x_high": {"neumann": "-5.67e-8 * (u^4 - 300^4) / 20"}}
    sections = one_line("div(20 * grad(u)) == 0", walls, start)
    out = run(product, grid={"shape": {"x": 32}, "size": {"x": 0.01}}, **sections)
    assert_allclose(final(out).ravel(), (1e5 / 5.67e-8 + 300**4) ** 0.25 + 50 * (1 - centres()), atol=1e-4)


@pytest.mark.parametrize("volts", [0.01, -0.1])
def test_a_radiating_conductor_warms_up_from_0(product, volts):
    """The equations also hold at a negative temperature."""
    walls = {"x_low": "reflect", "x_high": {"neumann": "-5.67e-8 * (T^4 - 300^4) / 15"}}
    out = run(
        product,
        grid={"shape": {"x": 9}, "size": {"x": 0.1}},
        fields={"T": {"boundary": walls}, "V": {"boundary": between(0, volts)}},
        step={
            "solve": ["div(1e5 * grad(V)) == 0", "div(15 * grad(T)) + 1e5 * dot(grad(V), grad(V)) == 0"],
            "for": ["V", "T"],
        },
    )
    flux = 1e5 * volts**2 / 0.1
    wanted = (flux / 5.67e-8 + 300**4) ** 0.25 + flux / 15 * 0.1 / 18
    assert final(out, "T").min() == pytest.approx(wanted, rel=1e-6)


SYSTEMS = {
    "a reaction in mixed units": (
        ["lap(a) - 1e-18 * a * b", "lap(b) - 1e2 * a * b"],
        ["1e-2 * (1 + sin(pi * x))", "1e20 * (1 + x * (1 - x))"],
        [1e-2, 1e20],
    ),
    "heating by a current": (
        ["div(grad(a) / (1 + b))", "lap(b) + dot(grad(a), grad(a)) / (1 + b)"],
        ["9 * x", "3 * sin(pi * x)"],
        ["9 * x", 0],
    ),
    "one that stays 0": (["lap(a) - a^3 + b", "lap(b) - a * b"], ["3 * sin(pi * x)", "0"], [0, 0]),
    "in each cell": (["a^3 - b", "a + b + b^3"], ["1 + x", "2 - x"], [0, 0]),
}


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize("as_channels", [False, True])
def test_a_system_has_its_known_answer(product, name, as_channels):
    lefts, answers, walls = SYSTEMS[name]
    define = {f"G{i}(a, b)": left for i, left in enumerate(lefts)}
    fields = {"known": {"init": answers, "boundary": {"dirichlet": walls}}}
    if as_channels:
        define |= {"a": "u[0]", "b": "u[1]", "G(v)": "where(first, G0(v[0], v[1]), G1(v[0], v[1]))"}
        fields["u"] = {"channels": 2, "boundary": {"dirichlet": walls}}
        step = {"solve": "G(u) == G(known)", "for": "u"}
    else:
        fields |= {each: {"boundary": {"dirichlet": wall}} for each, wall in zip("ab", walls)}
        step = {"solve": [f"G{i}(a, b) == G{i}(known[0], known[1])" for i in (0, 1)], "for": ["a", "b"]}
    errors = {each + "_error": f"max(abs({each} - known[{i}]))" for i, each in enumerate("ab")}
    sizes = {each + "_size": f"max(known[{i}]) - min(known[{i}])" for i, each in enumerate("ab")}
    out = run(
        product,
        params={"first": [1, 0]},
        define=define,
        fields=fields,
        step=[NO_MATERIAL, step],
        monitors={"values": errors | sizes},
    )
    errors, sizes = records(out)["monitors.csv"][-1, 2:].reshape(2, 2)
    assert np.all(errors <= 1e-8 * sizes + 1e-20)


def test_it_stands_in_setup_and_in_loops_and_counts_all_iterations(product):
    solve = {"solve": "lap(u) + strength * exp(u) == 0", "for": "u"}
    out = run(
        product,
        scalars={"strength": 1},
        fields={"u": {"boundary": COLD}},
        setup=solve,
        step={"repeat": 4, "do": [{"strength": "strength + 0.5"}, solve]},
        monitors={"values": {"top": "max(u)", "n": "iterations(u)"}},
    )
    tops, counts = records(out)["monitors.csv"][:, 2:].T
    for top, strength in zip(tops, (1, 3)):
        source = functools.partial(lambda factor, u: factor * np.exp(u), strength)
        assert top == pytest.approx(by_newton(laplacian([32]), source, source).max(), rel=1e-8)
    assert np.all((8 < counts) & (counts < 60))


@pytest.mark.parametrize(
    ("equation", "walls", "shape"),
    [
        ("lap(u) + 3.52 * exp(u) == 0", COLD, (64,)),
        ("lap(u) + 7 * exp(u) == 0", COLD, (16, 16)),
        ("lap(u) + 100 * exp(u) == 0", COLD, (16, 16)),
        ("u^2 + 1 + x == 0", COLD, (32,)),
        ("exp(u) == 0", COLD, (32,)),
        ("u + where(u > 0, 1, -1) == 0.5", COLD, (32,)),
        ("div((1 + dot(grad(u), grad(u))) * grad(u)) == x", "reflect", (32,)),
    ],
)
def test_an_equation_with_no_solution_ends_the_run(product, equation, walls, shape):
    said = failure(product, equation, walls, shape=shape)
    assert "Newton's method" in said and "turning point" in said and "start u nearer" in said


def test_other_failures_name_their_causes(product):
    assert "limit of 3 iterations" in failure(product, "lap(u) + 3 * exp(u) == 0", limit=3)
    assert "NaN or infinity" in failure(product, "u^3 == sqrt(x - 0.5)")
    assert "the seed here" in failure(product, "u == uniform(u)", expect=2)
    assert "only in jumps" in failure(product, "floor(u) == 1", expect=2)
    assert "reduction of its unknown" in failure(product, "u^2 == mean(u)", expect=2)
    assert "neighbours of 'u'" in failure(product, "lap(u) == u^2", {"y": "zero"}, expect=2)


def test_check_names_the_method(product):
    config = config_of(product, **one_line("lap(u) == sinh(u)"))
    assert (
        "for u: Newton's method with conjugate gradients" in product.call("check", config, *REFERENCE).stdout
    )


@pytest.mark.parametrize(("dt", "expect"), [(1e-4, 0), (1e-2, (2, 3))])
def test_the_test_of_stability_sees_past_it(product, dt, expect):
    """The reaction is implicit, and the diffusion is not."""
    step = [{"old": "u + dt * lap(u)"}, {"solve": "u + dt * tanh(u) == old", "for": "u"}]
    sections = {"boundary": "zero", "fields": {"u": "x", "old": {"scratch": True}}, "step": step}
    config = config_of(product, time={"steps": 60, "dt": dt}, **sections)
    said = product.attempt(config, product.folder(), *REFERENCE, expect=expect)
    assert ("dt" in said and "stab" in said) == (expect != 0)


def test_ranks_and_a_stop_change_no_bit(product):
    """In an integrator, beside a radiating wall, with the count in a monitor."""
    walls = {"x_low": {"dirichlet": "1 + t"}, "x_high": {"neumann": "-u^4"}, "y": "periodic"}
    solve = {"solve": "div((1 + u^2) * grad(u)) + c == 0", "for": "u"}
    config = config_of(
        product,
        (9, 6),
        time={"steps": 3, "dt": 0.1},
        fields={"u": {"boundary": walls}, "c": "sin(2 * pi * y)"},
        step={"integrate": {"c": "u"}, "method": "heun", "before": solve},
        monitors={"every": 1, "values": {"n": "iterations(u)", "top": "max(u)"}},
    )
    stopped = product.run(config, *REFERENCE, "--ranks=2", "--set=time.steps=2")
    product.attempt(config, stopped, *REFERENCE)
    assert_same_bits(stopped, product.run(config, *REFERENCE))


def test_a_kernel_may_mix_the_channels(product):
    out = run(
        product,
        kernels={"mix": {"weights": [[[[[2, 1], [1, 3]]]]]}},
        fields={"u": {"channels": 2}, "known": ["x", "1 - x"]},
        step={"solve": "mix(u) + u^3 == mix(known) + known^3", "for": "u"},
    )
    assert_within(final(out), final(out, "known"))
