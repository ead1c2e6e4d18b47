"""dopri5 and stiff, and scalars in `integrate`, against closed forms and SciPy."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from product import assert_same_bits, final, full, records

REFERENCE = ("--backend", "reference")
CONTROLLED = ["dopri5", "stiff"]
ORDERS = {"euler": 1, "heun": 2, "ssprk3": 3, "rk4": 4, "rkl2, euler_dt: dt / 3": 2, "dopri5": 5, "stiff": 4}
LAPLACIAN = "kernels: {lap: {type: laplacian}}"


def run(product, text, *options):
    return product.run(product.config(text), *(options or REFERENCE))


def column(out, name):
    return np.genfromtxt(out / "monitors.csv", delimiter=",", names=True)[name]


def exact(rate, start, end):
    return solve_ivp(rate, (0, end), start, "Radau", rtol=1e-8, atol=1e-14).y[:, -1]


def second_differences(u, low, high):
    return np.diff(np.concatenate([[low], u, [high]]), 2)


@pytest.mark.parametrize("method", ORDERS)
def test_fields_and_scalars_have_the_methods_order(product, method):
    """With a wall and a term that change with time, and channels. At this tolerance, a step is one substep."""
    config = f"""
grid: {{shape: {{x: 4}}}}
time: {{end: 1, dt: 1}}
scalars: {{q: 1}}
fields: {{u: {{init: x / 4, boundary: {{x_low: {{dirichlet: q * sin(t)}}, x_high: reflect}}}}, v: {{channels: 2, init: [1, 0]}}}}
{LAPLACIAN}
step: {{integrate: {{u: "lap(u) / 4 - q * v[0]", v: ["-v[1] * u", "v[0] + cos(2 * t)"], q: mean(u^2) - q}},
        method: {method}{", tolerance: 0.1" if method in CONTROLLED else ""}}}
"""

    def rate(t, y):
        u, v0, v1, q = y[:4], y[4:8], y[8:12], y[12]
        lap = second_differences(u, 2 * q * np.sin(t) - u[0], u[-1])
        return np.concatenate([lap / 4 - q * v0, -v1 * u, v0 + np.cos(2 * t), [np.mean(u**2) - q]])

    start = np.concatenate([(np.arange(4) + 0.5) / 4, np.ones(4), np.zeros(4), [1]])
    wanted = solve_ivp(rate, (0, 1), start, "DOP853", rtol=1e-13, atol=1e-14).y[:4, -1]
    errors = [
        np.abs(final(run(product, config, *REFERENCE, f"--set=time.dt=1/{steps}")).ravel() - wanted).max()
        for steps in (12, 24)
    ]
    assert -0.25 < np.log2(errors[0] / errors[1]) - ORDERS[method] < (0.7 if method == "dopri5" else 0.35)


@pytest.mark.parametrize("method", CONTROLLED)
def test_the_error_follows_the_tolerance_whatever_the_offset_and_units(product, method):
    def error_and_count(tolerance, offset, unit, second):
        config = f"""
grid: {{shape: {{x: 8}}}}
params: {{offset: {offset}, unit: {unit}, second: {second}}}
time: {{steps: 1, dt: 6 * second}}
define: {{angle: (u - offset) / unit}}
fields: {{u: offset + unit * x / 4, v: 0}}
step: {{integrate: {{u: unit * v, v: -sin(angle) / second^2}}, method: {method}, tolerance: {tolerance}}}
monitors: {{values: {{count: substeps(v)}}}}
"""
        out = run(product, config)
        return np.abs((final(out).ravel() - offset) / unit - wanted).max(), column(out, "count")[-1]

    start = np.concatenate([(np.arange(8) + 0.5) / 4, np.zeros(8)])
    pendulums = solve_ivp(
        lambda t, y: [*y[8:], *-np.sin(y[:8])], (0, 6), start, "DOP853", rtol=1e-13, atol=1e-14
    )
    wanted = pendulums.y[:8, -1]
    for tolerance in 1e-4, 1e-8:
        error, count = error_and_count(tolerance, 0, 1, 1)
        assert tolerance / 10 < error < 100 * tolerance
        for other in (101325, 1, 1), (3e-18, 1e-20, 1e-9), (0, 1e19, 3e7):
            assert_allclose(error_and_count(tolerance, *other), (error, count), rtol=0.1)


@pytest.mark.parametrize("method", CONTROLLED)
@pytest.mark.parametrize(
    ("rate", "wanted"),
    [
        ("0", 0),
        ("9 * t^8", 2**9),
        ("where(t > 0.3, 1, 0)", 1.7),
        ("where(t >= 1, 1, 0)", 1),
        ("where(t > 1, 1, 0)", 1),
        ("exp(-((t - 1.5) / 0.1)^2)", 0.1 * np.sqrt(np.pi)),
        ("(w + 0.1 * x) - w - 0.1 * x", 0),
        ("1 - sqrt(u - offset)", 0.7079633),
    ],
)
def test_a_start_from_rest_does_not_collapse_the_substep(product, method, rate, wanted):
    for offset in 0, 300:
        config = f"""
grid: {{shape: {{x: 3}}}}
params: {{offset: {offset}}}
time: {{end: 2, dt: 1}}
fields: {{u: offset, w: 1}}
step: {{integrate: {{u: "{rate}", w: -w}}, method: {method}}}
monitors: {{every: 1, values: {{count: substeps(u)}}}}
"""
        out = run(product, config)
        assert_allclose(final(out) - offset, wanted, rtol=2e-4, atol=1e-12)
        assert column(out, "count").max() < 100


@pytest.mark.parametrize(
    ("method", "rates"),
    [
        *((method, "u: u * (1 - u), v: 0") for method in CONTROLLED),
        ("stiff", "u: u * (1 - u), v: v * (1 - v)"),
        ("stiff", "u: v * (1 - u), v: 1e9 * (u - v)"),
        ("stiff", "u: 'u * (1 - u) + 100 * (u[y+1] - 2 * u + u[y-1])', v: 0"),
    ],
)
@pytest.mark.parametrize(("seed", "dt"), [(1e-6, 100), (1e-10, 23)])
def test_a_seed_far_under_the_range_grows(product, method, rates, seed, dt):
    config = f"""
grid: {{shape: {{x: 2, y: 2}}}}
time: {{steps: 1, dt: {dt}}}
boundary: reflect
fields: {{u: "where(ix == 0, 1, {seed})", v: u}}
step: {{integrate: {{{rates}}}, method: {method}}}
"""
    assert final(run(product, config)).min() == pytest.approx(
        1 / (1 + (1 / seed - 1) * np.exp(-dt)), rel=2e-4
    )


@pytest.mark.parametrize(
    ("method", "matrix"),
    [
        *((method, [[0.5, -3, 0], [3, 0.5, 0], [0, 0, 0]]) for method in CONTROLLED),
        *((method, [[-1, 0, -3], [3, -1, 0], [0, 3, -1]]) for method in CONTROLLED),
        ("stiff", [[0, 0, -3], [3, 1, 0], [0, 9e5, -9e5]]),
    ],
)
def test_a_seed_grows_in_swings(product, method, matrix):
    rates = [
        f"{name}: (ix == 0) * ({a} * u + {b} * v + {c} * w)"
        for name, (a, b, c) in zip("uvw", matrix, strict=True)
    ]
    config = f"""
grid: {{shape: {{x: 2}}}}
time: {{steps: 1, dt: 12}}
fields: {{u: 1e-12 + ix, v: ix, w: ix}}
step: {{integrate: {{{", ".join(rates)}}}, method: {method}}}
"""
    out = run(product, config)
    wanted = 1e-12 * expm(12 * np.array(matrix))[:, 0]
    assert_allclose([final(out, name)[0, 0, 0] for name in "uvw"], wanted, atol=1e-3 * np.abs(wanted).max())


def test_a_seed_grows_under_dopri5_with_a_stencil(product):
    config = f"""
grid: {{shape: {{x: 8}}}}
time: {{steps: 1, dt: 25}}
boundary: reflect
{LAPLACIAN}
fields: {{u: "where(ix == 0, 1, 1e-12)"}}
step: {{integrate: {{u: 1e-9 * lap(u) + u * (1 - u)}}, method: dopri5}}
"""
    assert final(run(product, config)).min() == pytest.approx(1 / (1 + 1e12 * np.exp(-25)), rel=2e-4)


def test_rest_on_an_unstable_equilibrium_takes_one_substep(product):
    config = """
grid: {shape: {x: 2}}
time: {steps: 1, dt: 1e6}
fields: {u: ix, clock: 0}
step: {integrate: {u: u * (1 - u), clock: 1}, method: stiff}
monitors: {values: {count: substeps(u)}}
"""
    assert column(run(product, config), "count")[-1] == 1


@pytest.mark.parametrize("method", CONTROLLED)
@pytest.mark.parametrize(("rate", "wall"), [("sun", 0), ("u[x+1] - u", "sun")])
def test_sunshine_is_seen_though_dt_is_whole_days(product, method, rate, wall):
    config = f"""
grid: {{shape: {{x: 2}}}}
time: {{steps: 1, dt: 10}}
define: {{sun: "max(0, -cos(2 * pi * t))"}}
fields: {{u: {{init: 300, boundary: {{neumann: {wall}}}}}}}
step: {{integrate: {{u: "{rate}"}}, method: {method}, tolerance: 1e-8}}
"""
    assert final(run(product, config)).ravel()[-1] == pytest.approx(300 + 10 / np.pi, abs=1e-3)


ROBERTSON = """
grid: {shape: {x: 3}}
time: {end: 40, dt: 40}
define: {k: 0.04 * (1 + ix / nx)}
"""
ROBERTSON_FORMS = {
    "fields": """
fields: {a: 1, b: 0, c: 0}
step: {integrate: {a: -k*a + 1e4*b*c, b: k*a - 1e4*b*c - 3e7*b^2, c: 3e7*b^2}, method: stiff}
monitors: {values: {A: max(a), B: min(b), count: substeps(a)}}
""",
    "channels": """
fields: {s: {channels: 3, init: [1, 0, 0]}}
step:
  integrate: {s: ["-k*s[0] + 1e4*s[1]*s[2]", "k*s[0] - 1e4*s[1]*s[2] - 3e7*s[1]^2", "3e7*s[1]^2"]}
  method: stiff
monitors: {values: {A: "max(s[0])", B: "min(s[1])", count: substeps(s)}}
""",
    "scalars": """
fields: {unused: 0}
scalars: {a: 1, b: 0, c: 0}
step: {integrate: {a: -0.04*a + 1e4*b*c, b: 0.04*a - 1e4*b*c - 3e7*b^2, c: 3e7*b^2}, method: stiff}
monitors: {values: {A: a, B: b, count: substeps(a)}}
""",
    "before": """
fields: {a: 1, b: 0, c: 0, slow: {scratch: true}, fast: {scratch: true}}
step: {integrate: {a: -slow, b: slow - fast, c: fast}, method: stiff, before: {slow: k*a - 1e4*b*c, fast: 3e7*b^2}}
monitors: {values: {A: max(a), B: min(b), count: substeps(a)}}
""",
}


@pytest.mark.parametrize(("form", "end"), [*((form, 40) for form in ROBERTSON_FORMS), ("fields", 1e10)])
def test_robertsons_reactions_agree_with_scipy(product, form, end):
    def wanted(k):
        def rate(t, y):
            slow, fast = k * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
            return [-slow, slow - fast, fast]

        return solve_ivp(rate, (0, end), [1, 0, 0], "LSODA", rtol=1e-10, atol=1e-20).y[:, -1]

    out = run(product, ROBERTSON + ROBERTSON_FORMS[form], *REFERENCE, f"--set=time={{end: {end}, dt: {end}}}")
    cells = np.array([wanted(0.04 * (1 + i / 3)) for i in range(1 if form == "scalars" else 3)])
    assert_allclose(column(out, "A")[-1], cells[:, 0].max(), rtol=0, atol=2e-6 if end == 40 else 1e-8)
    assert_allclose(column(out, "B")[-1], cells[:, 1].min(), rtol=1e-5 if end == 40 else 0.05)
    assert column(out, "count")[-1] < (100 if end == 40 else 300)


def test_stiff_follows_a_slow_solution_at_any_stiffness(product):
    """Prothero and Robinson's problem, from far off it."""
    config = """
grid: {shape: {x: 6}}
time: {end: 4, dt: 2}
fields: {u: 5}
step: {integrate: {u: -10^(3 * ix) * (u - sin(t)) + cos(t)}, method: stiff}
monitors: {values: {count: substeps(u)}}
"""
    out = run(product, config)
    assert_allclose(final(out).ravel(), np.sin(4) + 5 * np.exp(-4 * 1e3 ** np.arange(6)), atol=1e-5)
    assert column(out, "count")[-1] < 40


def test_stiff_pivots(product):
    """In the first substep, a's own entry of the matrix is 1 - dt/4 * 4 = 0."""
    config = """
grid: {shape: {x: 2}}
time: {steps: 1, dt: 1}
fields: {a: 1000 * ix, b: 0}
step: {integrate: {a: 4 * a - 1e6 * b, b: a - 1e3 * b}, method: stiff, tolerance: 0.9}
monitors: {values: {count: substeps(a)}}
"""
    out = run(product, config)
    assert column(out, "count")[-1] == 1
    assert np.abs(final(out, "a")).max() < 50


def test_a_jacobian_that_leaves_out_a_reduction_does_not_freeze_the_solution(product):
    config = """
grid: {shape: {x: 4}}
time: {steps: 1, dt: 1}
fields: {u: 1000 * x}
step: {integrate: {u: 300 * (mean(u) - u) + cos(t)}, method: stiff}
"""
    assert_allclose(final(run(product, config)), 2000 + np.sin(1), atol=0.01)


@pytest.mark.parametrize(
    ("rate", "walls", "in_numpy"),
    [
        (
            "lap(u) + 20 * u * (1 - u)",
            "{x_low: {dirichlet: sin(5 * t)^2}, x_high: {neumann: t}}",
            lambda t, u: (
                second_differences(u, 2 * np.sin(5 * t) ** 2 - u[0], u[-1] + t / 16) * 256 + 20 * u * (1 - u)
            ),
        ),
        full(
            "div(grad(u)) - 1e6 * u^3",
            "{x_low: {robin: {h: 32, ambient: 1}}, x_high: reflect}",
            lambda t, u: second_differences(u, 1, u[-1]) * 256 - 1e6 * u**3,
        ),
        full(
            "lap(u^2)",
            "reflect",
            lambda t, u: second_differences(u**2, u[0] ** 2, u[-1] ** 2) * 256,
        ),
    ],
    ids=["changing walls", "stiff reaction", "porous medium"],
)
def test_stiff_diffusion_agrees_with_scipy(product, rate, walls, in_numpy):
    config = f"""
grid: {{shape: {{x: 16}}, size: {{x: 1}}}}
time: {{end: 0.5, dt: 0.25}}
fields: {{u: {{init: x, boundary: {walls}}}}}
{LAPLACIAN}
step: {{integrate: {{u: "{rate}"}}, method: stiff, tolerance: 1e-5}}
monitors: {{values: {{count: substeps(u)}}}}
"""
    out = run(product, config)
    assert_allclose(final(out).ravel(), exact(in_numpy, (np.arange(16) + 0.5) / 16, 0.5), atol=2e-5)
    assert column(out, "count")[-1] < 20


@pytest.mark.full
def test_stiff_takes_layers_and_a_radiating_wall_to_their_steady_state(product):
    config = """
grid: {shape: {x: 20}, size: {x: 0.1}}
params: {sigma: 5.67e-8}
time: {steps: 2, dt: 1e8}
fields:
  k: where(x < 0.05, 1e6, 0.1)
  T: {init: 300, boundary: {x_low: {dirichlet: 900}, x_high: {neumann: -sigma * (T^4 - 300^4) / k}}}
step: {integrate: {T: div(k * grad(T)) / 2e6}, method: stiff, tolerance: 1e-4}
monitors: {values: {count: substeps(T)}}
"""
    out = run(product, config)
    resistance = 0.05 / 1e6 + 0.05 / 0.1
    roots = np.roots([5.67e-8, 0, 0, 1 / resistance, -5.67e-8 * 300**4 - 900 / resistance])
    flux = (900 - roots[np.isreal(roots)].real.max()) / resistance
    assert_allclose(-np.diff(final(out, "T").ravel()[10:]) * 0.1 / 0.005, flux, rtol=2e-3)
    assert column(out, "count")[-1] < 5


def test_stiff_takes_long_substeps_in_a_level_field_whose_kernel_rounds(product):
    config = """
grid: {shape: {x: 16}, size: {x: 1}}
time: {steps: 2, dt: 1000}
boundary: reflect
fields: {u: 300.1}
kernels: {lap: {type: laplacian, order: 6}}
step: {integrate: {u: lap(u)}, method: stiff}
monitors: {values: {count: substeps(u)}}
"""
    out = run(product, config)
    assert_allclose(final(out), 300.1, atol=1e-6)
    assert column(out, "count")[-1] < 5


@pytest.mark.full
def test_stiff_reactions_whose_species_all_diffuse(product):
    config = f"""
grid: {{shape: {{x: 8}}}}
time: {{steps: 1, dt: 40}}
boundary: reflect
define: {{slow: "0.04 * s[0] - 1e4 * s[1] * s[2]", fast: "3e7 * s[1]^2"}}
fields: {{s: {{channels: 3, init: [0.5 + x / 8, 0, 0]}}}}
{LAPLACIAN}
step:
  integrate: {{s: ["lap(s[0]) / 9 - slow", "lap(s[1]) + slow - fast", "lap(s[2]) / 3 + fast"]}}
  method: stiff
  tolerance: 1e-4
"""

    def rate(t, y):
        a, b, c = y.reshape(3, 8)
        slow, fast = 0.04 * a - 1e4 * b * c, 3e7 * b**2
        lap = [second_differences(each, each[0], each[-1]) for each in (a, b, c)]
        return np.concatenate([lap[0] / 9 - slow, lap[1] + slow - fast, lap[2] / 3 + fast])

    wanted = exact(rate, np.concatenate([0.5 + (np.arange(8) + 0.5) / 8, np.zeros(16)]), 40)
    assert_allclose(final(run(product, config), "s")[0, 0].T.ravel(), wanted, rtol=1e-4)


@pytest.mark.full
def test_stiff_eliminates_what_no_stencil_reads(product):
    """A damped string with a fast memory: only u is left for the linear solver."""
    config = f"""
grid: {{shape: {{x: 12}}}}
time: {{steps: 1, dt: 3}}
boundary: zero
fields: {{u: sin(x), v: 0, m: 0}}
{LAPLACIAN}
step: {{integrate: {{u: v, v: lap(u) - m, m: 1e7 * (v^3 - m)}}, method: stiff}}
"""

    def rate(t, y):
        u, v, m = y.reshape(3, 12)
        return np.concatenate([v, second_differences(u, 0, 0) - m, 1e7 * (v**3 - m)])

    start = np.concatenate([np.sin(np.arange(12) + 0.5), np.zeros(24)])
    wanted = solve_ivp(rate, (0, 3), start, "LSODA", rtol=1e-9, atol=1e-11).y[:12, -1]
    assert_allclose(final(run(product, config)).ravel(), wanted, atol=2e-5)


@pytest.mark.parametrize("method", CONTROLLED)
def test_a_rejected_substep_leaves_no_trace(product, method):
    """The first tries overshoot into the root of a negative number, on which the solve fails."""
    config = f"""
grid: {{shape: {{x: 6}}}}
time: {{steps: 2, dt: 20}}
boundary: zero
scalars: {{calls: 0, lowest: 9, all: 0}}
fields: {{u: 1 + x, p: 0, seen: 0, kick: 0, drift: 0}}
step:
  - integrate: {{u: -u * p, drift: normal(3)}}
    method: {method}
    tolerance: 1e-8
    before:
      - {{solve: p == sqrt(u), for: p, tolerance: 1e-12}}
      - {{calls: calls + 1, seen: seen + 1}}
    after: {{lowest: "min(lowest, min(u))"}}
  - {{all: all + substeps(u), kick: kick + dt * normal(3), seen: seen, calls: calls}}
monitors: {{values: {{evaluations: calls, count: all, least: lowest}}}}
"""
    out = run(product, config)
    assert_allclose(final(out).ravel(), (20 + (1.5 + np.arange(6)) ** -0.5) ** -2, atol=1e-7)
    assert_allclose(final(out, "drift"), final(out, "kick"), rtol=1e-12)
    assert_array_equal(final(out, "seen"), column(out, "evaluations")[-1])
    assert column(out, "least")[-1] == pytest.approx(final(out).min(), rel=0.01)
    if method == "dopri5":
        assert column(out, "evaluations")[-1] == 2 + 6 * column(out, "count")[-1]


@pytest.mark.parametrize("method", CONTROLLED)
def test_after_holds_a_bound(product, method):
    config = f"""
grid: {{shape: {{x: 2}}}}
time: {{steps: 1, dt: 3}}
fields: {{u: 1, area: 0}}
step: {{integrate: {{u: -1, area: u}}, method: {method}, after: {{u: "max(u, 0)"}}}}
"""
    out = run(product, config)
    assert_array_equal(final(out), 0)
    assert_allclose(final(out, "area"), 0.5, rtol=1e-4)


@pytest.mark.parametrize("method", CONTROLLED)
@pytest.mark.parametrize(
    ("rate", "saying"),
    [
        ("u^2", "has collapsed at t = (1|0.9999)"),
        ("1 / (0.7 - t)", "has collapsed at t = (0.7|0.6999).*the error in 'u' is too large"),
        ("1 / (1.1 - t)", "has collapsed at t = (1.1|1.0999).*the error in 'u' is too large"),
        ("sqrt(0.7 - t)", "has collapsed at t = (0.7|0.6999).*becomes NaN or infinite(?s:.*)write max.u, 0."),
    ],
)
def test_a_collapse_is_exit_3_with_its_cause(product, method, rate, saying):
    config = f"""
grid: {{shape: {{x: 2}}}}
time: {{steps: 1, dt: 2}}
fields: {{u: 1}}
step: {{integrate: {{u: {rate}}}, method: {method}, tolerance: 1e-5}}
"""
    assert re.search(saying, product.attempt(product.config(config), product.folder(), *REFERENCE, expect=3))


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ("sources=[{field: u, at: {x: 1}, rate: 1}]", "dopri5 cannot control the error of the source in 'u'"),
        ("step.method=rk4", "only the methods dopri5 and stiff take a 'tolerance'"),
        ("step.tolerance=0", "a tolerance is at least 1e-15"),
        ("monitors.values.n=substeps(w)", "'substeps' takes the name of what an earlier stage integrates"),
    ],
)
def test_what_is_refused(product, change, saying):
    config = """
grid: {shape: {x: 2}}
time: {steps: 1}
fields: {u: 1, w: 0}
step: {integrate: {u: -u}, method: dopri5, tolerance: 1e-5}
"""
    product.call("check", product.config(config), *REFERENCE, "--set", change, expect=2, saying=saying)


def test_a_large_dt_is_refused_only_for_the_other_stages(product):
    config = f"""
grid: {{shape: {{x: 16}}}}
time: {{steps: 50, dt: 4}}
params: {{k: 0}}
boundary: periodic
fields: {{u: normal(1), w: normal(2)}}
{LAPLACIAN}
step: [{{integrate: {{u: lap(u)}}, method: dopri5}}, {{w: w + dt * k * lap(w)}}]
"""
    assert np.ptp(final(run(product, config))) < 1e-4
    product.call(
        "check", product.config(config), *REFERENCE, "--set=params.k=1", expect=2, saying="in 'w' grow"
    )


SAME_BITS = """
grid: {shape: {x: 13, y: 6}}
time: {steps: 2, dt: 0.1 / (1 + q^2)}
boundary: {x: reflect, y: periodic}
scalars: {q: 0}
fields: {u: 1 + uniform(1), w: 0}
kernels: {lap: {type: laplacian}}
step: {integrate: {u: DIFFUSION - 9 * u * sqrt(u) + 1, w: 50 * (u - w), q: mean(w) - q}, method: METHOD, tolerance: 1e-3}
monitors: {every: 1, values: {count: substeps(u), level: q}}
"""


@pytest.mark.parametrize(
    ("method", "diffusion", "backend"),
    [
        ("dopri5", "lap(u)", "reference"),
        ("stiff", "0", "reference"),
        full("dopri5", "lap(u)", "cpu"),
        full("stiff", "0", "cpu"),
        full("stiff", "lap(u)", "cpu"),
        full("dopri5", "lap(u)", "cuda"),
        full("stiff", "lap(u)", "cuda"),
    ],
)
def test_same_bits_on_any_backend_and_ranks_and_across_a_stop(product, method, diffusion, backend):
    config = product.config(SAME_BITS.replace("METHOD", method).replace("DIFFUSION", diffusion))
    whole = product.run(config, *REFERENCE)
    assert records(whole)["monitors.csv"][1, 2] > 1
    ranks = 1 if (method, backend) == ("stiff", "cuda") else 3  # the stand-in is slow at solves
    out = product.run(config, "--backend", backend, f"--ranks={ranks}", "--set=time.steps=1")
    product.attempt(config, out, "--backend", backend, "--ranks=1")
    assert_same_bits(whole, out)
