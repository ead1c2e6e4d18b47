"""grad, div, curl, cross and dot, against closed forms and against fluxes that NumPy takes face by face."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from product import assert_close, assert_same_bits, final, full, records

REFERENCE = ("--backend", "reference")
SHAPE, SPACING = (5, 6, 7), (0.3, 0.2, 0.1)
Z, Y, X = np.meshgrid(*[(np.arange(n) + 0.5) * h for n, h in zip(SHAPE, SPACING)], indexing="ij")
GRID = {"shape": SHAPE, "spacing": SPACING}
WAVY = "sin(9*x + 2*y^2 + 3*z)"
U = np.sin(9 * X + 2 * Y**2 + 3 * Z)


def config_of(product, **sections):
    return product.config(json.dumps({"grid": GRID, "time": {"steps": 1}, **sections}))


def run(product, **sections):
    return product.run(config_of(product, **sections), *REFERENCE)


def value_of(product, expression, fields, channels=1, **sections):
    """u changes, and so is no material."""
    fields = {"u": WAVY, **fields, "out": {"channels": channels}}
    return final(run(product, fields=fields, step={"u": "u", "out": expression}, **sections), "out")


def sides(values, axis, mode="symmetric"):
    """The cells below and above each face along the axis, those on the walls included."""
    padded = np.pad(values, [(int(a == axis),) * 2 for a in range(3)], mode)
    return np.delete(padded, -1, axis), np.delete(padded, 0, axis)


def mean(values, axis, mode="symmetric"):
    return sum(sides(values, axis, mode)) / 2


def harmonic(values, axis, mode="symmetric"):
    a, b = sides(values, axis, mode)
    with np.errstate(all="ignore"):
        return np.select([a * b > 0, a * b < 0], [2 / (1 / a + 1 / b), (a + b) / 2], 0)


def slope(values, axis, mode="symmetric"):
    a, b = sides(values, axis, mode)
    return (b - a) / SPACING[axis]


def central(values, axis, mode="symmetric"):
    return np.diff(mean(values, axis, mode), axis=axis) / SPACING[axis]


def divergence(flux):
    return sum(np.diff(flux(axis), axis=axis) / SPACING[axis] for axis in range(3))


def laplacian(values):
    return divergence(lambda a: slope(values, a))


def steepness(axis):
    along = [mean(central(U, other), axis) for other in range(3) if other != axis]
    return slope(U, axis) ** 2 + along[0] ** 2 + along[1] ** 2


K = np.round(2 * np.sin(40 * X * Y + 7 * Z) + 0.7)  # of both signs, and 0
C = 2 + np.cos(20 * X * Z + Y)
MATERIALS = {"k": "floor(2 * sin(40*x*y + 7*z) + 1.2)", "c": "2 + cos(20*x*z + y)", "v": ["y", "x*z", 3]}
V = [3 + 0 * X, X * Z, Y]  # along z, y and x
FLUXES = {
    "grad(u)": lambda a: slope(U, a),
    "k * grad(u)": lambda a: harmonic(K, a) * slope(U, a),
    "-(grad(u) * u / c) * (3 * k) * (1 + u^2)": lambda a: (
        -3 * harmonic(K / C, a) * mean(U * (1 + U**2), a) * slope(U, a)
    ),
    "grad(u) / k2": lambda a: harmonic(1 / (K + 0.5), a) * slope(U, a),
    "c * grad(u) - v * u + u * grad(c)": lambda a: (
        harmonic(C, a) * slope(U, a) - mean(V[a] * U, a) + mean(U, a) * slope(C, a)
    ),
    "k * (grad(u) - v)": lambda a: harmonic(K, a) * (slope(U, a) - mean(V[a], a)),
    "where(k > 0, c * grad(u), 0)": lambda a: harmonic((K > 0) * C, a) * slope(U, a),
    "(2 + v) * grad(u)": lambda a: harmonic(2 + V[a], a) * slope(U, a),
    "u * grad(lap(u) - u^3)": lambda a: mean(U, a) * slope(laplacian(U) - U**3, a),
    "grad(div(c * grad(u)))": lambda a: slope(divergence(lambda b: harmonic(C, b) * slope(U, b)), a),
    "grad(u) / sqrt(1 + dot(grad(u), grad(u)))": lambda a: slope(U, a) / np.sqrt(1 + steepness(a)),
    "turned": lambda a: harmonic(C, a) * mean(central(U, (a + 1) % 3), a),
}


@pytest.mark.parametrize("flux", FLUXES)
def test_a_divergence_is_the_net_flux_through_the_faces(product, flux):
    define = {"k2": "k + 0.5", "turned": [f"c * grad(u)[{i}]" for i in (2, 0, 1)]}
    more = {"boundary": "reflect", "define": define, "kernels": {"lap": {"type": "laplacian"}}}
    assert_close(flux, value_of(product, f"div({flux})", MATERIALS, **more), divergence(FLUXES[flux]))


@pytest.mark.parametrize("own", [None, "zero", "nearest", "periodic", {"dirichlet": 50}])
@pytest.mark.parametrize(("rule", "mode"), [("zero", "constant"), ("periodic", "wrap")])
def test_a_materials_own_rule_makes_no_difference(product, own, rule, mode):
    fields = {"u": {"init": WAVY, "boundary": rule}, "c": {"init": 0, "boundary": own}, "first": 0, "out": 0}
    flow = "div(c * grad(u))"
    out = run(
        product,
        fields=fields,
        setup=[{"c": MATERIALS["c"]}, {"first": flow}],
        step={"u": "u", "out": flow},
        monitors={"values": {"size": f"sum({flow}^2)"}},
    )
    wanted = divergence(lambda a: harmonic(C, a, mode if rule == "periodic" else "edge") * slope(U, a, mode))
    for name in "first", "out":
        assert_close(name, final(out, name), wanted)
    assert_allclose(records(out)["monitors.csv"][:, 2], (wanted**2).sum(), rtol=1e-12)


def test_grad_curl_dot_and_cross(product):
    fields = {"a": [WAVY, "x*y*z", "cos(y)"], "b": ["y", "x*z", 3]}
    a, b = np.stack([U, X * Y * Z, np.cos(Y)], -1), np.stack(V[::-1], -1)

    def d(values, channel):
        return central(values, 2 - channel)

    def gradient(values):
        return np.stack([d(values, i) for i in range(3)], -1)

    curl = np.stack([d(a[..., j], i) - d(a[..., i], j) for i, j in ((1, 2), (2, 0), (0, 1))], -1)
    for text, wanted in {
        "grad(u)": gradient(U),
        "curl(a)": curl,
        "cross(a, b)": np.cross(a, b),
        "dot(a, b) * b": (a * b).sum(-1, keepdims=True) * b,
    }.items():
        assert_close(text, value_of(product, text, fields, 3, boundary="reflect"), wanted)
    wanted = gradient(sum(d(a[..., i], i) for i in range(3)))[1:-1, 1:-1, 1:-1]
    assert_close(
        "", value_of(product, "grad(div(a))", fields, 3, boundary="reflect")[1:-1, 1:-1, 1:-1], wanted
    )


def test_vectors_leave_out_a_flat_axis(product):
    define = {"flat": ["z^2", "3*x*z"], "full": ["z^2", "x", "3*x*z"]}
    fields = {"slopes": "grad(x*z)", "net": "div(flat)", "same": "div(full)", "spin": "curl(flat)"}
    fields |= {"spins": "curl(full)", "area": "cross(flat, grad(x))"}
    out = run(product, grid={"shape": [4, 1, 5]}, define=define, fields=fields, step={"net": "net"})
    z, _, x = np.meshgrid(np.arange(4) + 0.5, 0, np.arange(5) + 0.5, indexing="ij")
    wanted = {"slopes": np.stack([z, x], -1), "net": 3 * x, "same": 3 * x, "spin": z, "area": -3 * x * z}
    wanted["spins"] = np.stack([0 * z, -z, 1 + 0 * z], -1)
    for name, values in wanted.items():
        assert_close(name, final(out, name), values)


def layers(product, jump, step, steps=1, stored=True):
    """Three layers and a thin insulator between 300 K and 400 K. The two top rows are masked off."""
    formula = f"where(iy > 2, 0, where(ix == 4, 1 / {jump}, where(x < 0.006, 1, 0.25)))"
    walls = {"x_low": {"dirichlet": 300}, "x_high": {"dirichlet": 400}, "y": "reflect"}
    out = run(
        product,
        grid={"shape": {"x": 9, "y": 5}, "spacing": {"x": 0.001, "y": 0.002}},
        time={"steps": steps, "dt": 3e-7},
        define={} if stored else {"k": formula},
        fields={"T": {"init": 350, "boundary": walls}, **({"k": formula} if stored else {})},
        step=step,
        monitors={"values": {"n": "iterations(T)" if "solve" in step else "0"}},
    )
    resistance = 0.001 * np.array([1, 1, 1, 1, jump, 1, 4, 4, 4])
    wanted = np.full((1, 5, 9), 350.0)
    wanted[0, :3] = 300 + 100 * (np.cumsum(resistance) - resistance / 2) / resistance.sum()
    return out, wanted


@pytest.mark.parametrize("stored", [True, False])
def test_the_flux_through_layers_is_exact(product, stored):
    out, wanted = layers(product, 5, {"T": "T + dt * div(k * grad(T))"}, 3000, stored)
    assert_allclose(final(out, "T"), wanted, rtol=1e-11)
    out, wanted = layers(
        product, 1e9, {"solve": "div(k * grad(T)) == 0", "for": "T", "tolerance": 1e-14}, 1, stored
    )
    assert_allclose(final(out, "T"), wanted, rtol=0, atol=1e-11)  # the first cell is only 5e-8 over 300


@pytest.mark.parametrize("stored", [True, False])
def test_a_smooth_coefficient_gives_the_second_order(product, stored):
    def error(n):
        exact = "sin(2*x + y)"
        source = "exp(x - y) * (cos(2*x + y) - 5 * sin(2*x + y))"
        walls = {"default": {"dirichlet": exact}, "x_high": {"neumann": "2 * exp(x - y) * cos(2*x + y) / k"}}
        material = {"k": "exp(x - y)"}
        out = run(
            product,
            grid={"shape": {"x": n, "y": n}, "size": {"x": 1, "y": 1}},
            define={} if stored else material,
            fields={"u": {"boundary": walls}, "exact": exact, **(material if stored else {})},
            step={"solve": f"div(k * grad(u)) == {source}", "for": "u"},
        )
        return np.abs(final(out) - final(out, "exact")).max()

    assert np.log2(error(32) / error(64)) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("capacity", ["1", "c"])
def test_a_solve_is_symmetric_and_takes_the_iterations_of_fluxes_by_hand(product, capacity):
    def solve(flow):
        config = config_of(
            product,
            grid={"shape": [9, 12, 14]},
            boundary="reflect",
            define={
                "flux(a)": "2 * k * k[a+1] / (k + k[a+1]) * (u[a+1] - u)",
                "net(a)": "flux(a) - flux(a)[a-1]",
            },
            fields={
                "k": "exp(3 * normal(1))",
                "c": "2 + sin(x)",
                "u": {"boundary": {"x": {"dirichlet": "x"}}},
            },
            step={"solve": f"u - 100 * {flow} / {capacity} == y", "for": "u"},
            monitors={"values": {"n": "iterations(u)"}},
        )
        assert "conjugate gradients" in product.call("check", config, *REFERENCE).stdout
        out = product.run(config, *REFERENCE)
        return final(out), records(out)["monitors.csv"][-1, 2]

    (found, count), (wanted, by_hand) = solve("div(k * grad(u))"), solve("(net(x) + net(y) + net(z))")
    assert_close("u", found, wanted, 1e-7)
    assert count <= by_hand + 1


@pytest.mark.parametrize("rule", ["reflect", "periodic"])
def test_the_sum_is_conserved_to_rounding(product, rule):
    stiffness = "(2 + sin(5*x + y))" if rule == "reflect" else "c"
    rate = f"div(u * grad(u^3 - 0.001 * div({stiffness} * grad(u))) / 1e7 + abs(k) * grad(u))"
    out = run(
        product,
        time={"steps": 20, "dt": 1e-4},
        fields={"k": MATERIALS["k"], "c": MATERIALS["c"], "u": {"init": f"300 + {WAVY}", "boundary": rule}},
        step={"integrate": {"u": rate}, "method": "heun"},
    )
    assert np.abs(final(out) - 300 - U).max() > 0.1
    assert final(out).sum() == pytest.approx((300 + U).sum(), rel=1e-15)


def test_a_front_moves_as_barenblatts(product):
    def barenblatt(x, t):
        return np.maximum(1 - x**2 / (6 * t ** (2 / 3)), 0) / t ** (1 / 3)

    out = run(
        product,
        grid={"shape": {"x": 120}, "size": {"x": 6}},
        time={"end": 7, "dt": 1e-3},
        boundary="reflect",
        fields={"u": "max(1 - x^2 / 6, 0)"},
        step={"u": "u + dt * div(u * grad(u))"},
    )
    x = (np.arange(120) + 0.5) / 20
    assert_close("u", final(out)[0, 0], barenblatt(x, 8), 0.005)
    assert x[final(out)[0, 0] > 1e-3].max() == pytest.approx(2 * np.sqrt(6), abs=0.1)


@pytest.mark.parametrize(("power", "error"), [(1, 5e-4), (1.5, 0.01)])
@pytest.mark.parametrize("drain", ["x_low", "x_high"])
def test_a_wall_at_0_drains_a_coefficient_that_vanishes_there(product, power, error, drain):
    """u^(power + 1) is a straight line."""
    out = run(
        product,
        grid={"shape": {"x": 16}, "size": {"x": 1}},
        time={"steps": 5000, "dt": 1e-3},
        fields={"u": {"init": 1, "boundary": {"default": {"dirichlet": 1}, drain: {"dirichlet": 0}}}},
        step={"u": f"u + dt * div(u^{power} * grad(u))"},
    )
    line = (np.arange(16) + 0.5)[:: 1 if drain == "x_low" else -1] / 16
    assert_allclose(final(out)[0, 0] ** (power + 1), line, atol=error)


def test_the_test_of_stability_sees_the_fluxes(product):
    def check(dt, **how):
        sections = {"grid": {"shape": {"x": 32}}, "boundary": "zero", "fields": {"k": 2, "u": "sin(x)"}}
        step = {"u": "u + dt * div(k * grad(u))"}
        config = config_of(product, time={"steps": 1000, "dt": dt}, step=step, **sections)
        product.call("check", config, *REFERENCE, **how)

    check(0.249)
    check(0.27, expect=2, saying="0.25")


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("grad(v)[0]", "'grad' takes one channel, but its argument has 3"),
        ("div(u)", "'div' takes a vector of 3 channels, but its argument has 1"),
        ("curl(u)", "'curl' takes a vector of 3 channels"),
        ("dot(u, v)", "these have 1 and 3 channels"),
        ("cross(u, u)", "2 or 3 channels"),
        ("div(normal(1) * v)", "random numbers"),
        ("div(where(x < 1, grad(u), 2 * grad(u)))", "choose the coefficient instead"),
        ("div(where(x < 0.3, 1, 5) * grad(u))", "across the periodic wall of x"),
        ("div(bare * grad(u)) + grad(bare)[0]", "neighbours of 'bare' along x"),
    ],
)
def test_refusals(product, expression, cause):
    fields = {"u": {"boundary": "periodic"}, "v": {"init": [1, 2, 3], "boundary": "periodic"}, "bare": 1}
    product.call("check", config_of(product, fields=fields, step={"u": expression}), expect=2, saying=cause)


@pytest.mark.parametrize(
    ("expression", "is_hinted"),
    [("d(k * d(u) - u)", True), ("d(d(u) / k)", True), ("b(k * f(u))", False), ("d(k * u)", False)],
)
def test_a_derivative_of_a_product_with_itself_gets_a_hint(product, expression, is_hinted):
    staggers = {"d": "none", "f": "forward", "b": "backward"}
    kernels = {name: {"type": "derivative", "axis": "x", "stagger": how} for name, how in staggers.items()}
    config = config_of(
        product, boundary="zero", kernels=kernels, fields={"u": 0, "k": 1}, step={"u": expression}
    )
    assert ("write div(k * grad(u))" in product.call("check", config, *REFERENCE).stderr) == is_hinted


def test_a_users_own_name_wins(product):
    assert_close("", value_of(product, "div(u) + dot", {"dot": 1}, define={"div(a)": "2 * a"}), 2 * U + 1)


@pytest.mark.parametrize(
    "options",
    [("cpu", "--ranks", 3), full(("cpu",)), full(("cuda", "--ranks", 2)), full(("cuda", "--ranks", 1))],
)
def test_same_bits_on_any_backend_and_ranks(product, options):
    walls = {"y_low": {"neumann": "(1e-3 - 1e-13 * (T^4 - 300^4)) / k"}, "y_high": {"dirichlet": "300 + k"}}
    config = config_of(
        product,
        grid={"shape": [7, 11, 13]},
        time={"steps": 9, "dt": 0.02},
        boundary={"x": "periodic", "default": "zero"},
        fields={
            "k": "uniform(1) + 0.1",
            "T": {"init": "300 + 50 * uniform(2)", "boundary": walls},
            "u": WAVY,
        },
        step={"T": "T + dt * div(k * grad(T))", "u": "u + dt * div((1 + z / 9) * u^2 * grad(u))"},
    )
    assert_same_bits(product.run(config, *REFERENCE), product.run(config, "--backend", *options))
