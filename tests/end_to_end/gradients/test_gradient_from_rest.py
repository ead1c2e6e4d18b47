"""A state at rest lets substeps and loops off lightly. Its gradient must be that of the equation all the same."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.linalg import expm

from product import assert_same_bits, full

N = 12
RNG = np.random.default_rng(0)
WEIGHTS, ROUGH = RNG.standard_normal(N), 1 + RNG.random(N)
ONE, ZERO, MEAN = np.eye(N), np.zeros((N, N)), np.full((N, N), 1 / N)
NEXT = np.roll(ONE, 1, axis=1)
LAP = NEXT - 2 * ONE + NEXT.T
FACES = 2 / (1 / ROUGH + 1 / np.roll(ROUGH, -1))
METHODS = ["dopri5", "stiff"]

# The derivatives, which are 0 at u = 300 and v = w = 0, and their Jacobian.
AT_REST = {
    "decay": ({"u": "k * (300 - u)"}, np.diag(-ROUGH)),
    "diffusion": ({"u": "9 * lap(u)"}, 9 * LAP),
    "conduction": ({"u": "div(k * grad(u))"}, -(NEXT - ONE).T @ np.diag(FACES) @ (NEXT - ONE)),
    "growth": ({"u": "k * (u - 300) * (301 - u)"}, np.diag(ROUGH)),
    "wave": ({"u": "v", "v": "9 * lap(u)"}, np.block([[ZERO, ONE], [9 * LAP, ZERO]])),
    "flow": ({"u": "9 * (u[x-1] - u[x+1]) + lap(u) / 9"}, 9 * (NEXT.T - NEXT) + LAP / 9),
    "spinodal": ({"u": "-4 * lap(lap(u)) - 6 * lap(u)"}, -4 * LAP @ LAP - 6 * LAP),
    "mean": ({"u": "20 * (300 - mean(u))"}, -20 * MEAN),
    "ring": (
        {"u": "-9 * w", "v": "u - 300", "w": "3 * v"},
        np.kron([[0, 0, -9], [1, 0, 0], [0, 3, 0]], ONE),
    ),
}
SLOW = {("stiff", name) for name in ("wave", "flow", "spinodal")}


def problem(step, inputs=("u",), dt=3, steps=1, **more):
    return {
        "grid": {"shape": {"x": N}},
        "time": {"steps": steps, "dt": dt},
        "params": {"a": 0},
        "boundary": "periodic",
        "kernels": {"lap": {"type": "laplacian"}},
        "fields": {
            "u": 300,
            "v": 0,
            "w": 0,
            "k": {"init": ROUGH[None, None]},
            "g": {"init": WEIGHTS[None, None]},
        },
        "step": step,
        "gradient": {"of": "sum(g * u)", "for": list(inputs)},
        **more,
    }


def gradient_of(fp64sim, config):
    return fp64sim.Simulation(config, backend="reference").gradient()[1]


@pytest.mark.parametrize(
    ("method", "name"),
    [
        full(method, name) if (method, name) in SLOW else (method, name)
        for method in METHODS
        for name in AT_REST
    ],
)
def test_the_gradient_by_a_field_at_rest(fp64sim, method, name):
    derivatives, jacobian = AT_REST[name]
    found = gradient_of(fp64sim, problem({"integrate": derivatives, "method": method}))["u"].ravel()
    wanted = WEIGHTS @ expm(3 * jacobian)[:N]
    assert_allclose(found, wanted[:N], rtol=0, atol=2e-4 * np.abs(wanted).max())


@pytest.mark.parametrize("method", METHODS)
def test_a_scalar_that_swings_with_a_field(fp64sim, method):
    step = {"integrate": {"u": "q", "q": "25 * (300 - mean(u))"}, "method": method}
    found = gradient_of(fp64sim, problem(step, ["q"], scalars={"q": 0}))["q"]
    assert found == pytest.approx(WEIGHTS.sum() * np.sin(15) / 5, rel=2e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("forcing", "shape"),
    [
        ("1", lambda t: 1),
        ("sin(20 * t)", lambda t: np.sin(20 * t)),
        ("exp(-(5 * (t - 2))^2)", lambda t: np.exp(-((5 * (t - 2)) ** 2))),
        ("(t > 2.2)", lambda t: t > 2.2),
    ],
)
def test_a_forcing_of_no_size(fp64sim, method, forcing, shape):
    step = {"integrate": {"u": f"300 - u + a * {forcing}"}, "method": method}
    wanted = quad(lambda t: np.exp(t - 3) * shape(t), 0, 3, points=[2, 2.2], limit=200)[0]
    assert gradient_of(fp64sim, problem(step, ["a"]))["a"] == pytest.approx(WEIGHTS.sum() * wanted, rel=1e-4)


def test_a_kick_of_no_size_in_each_step(fp64sim):
    step = [{"u": "u + a"}, {"integrate": {"u": "3 * (300 - u)"}, "method": "stiff"}]
    found = gradient_of(fp64sim, problem(step, ["a"], dt=1, steps=20))["a"]
    assert found == pytest.approx(WEIGHTS.sum() / np.expm1(3), rel=1e-4)


def test_fast_reactions_at_rest_need_few_substeps(fp64sim):
    """Following the rate of 1e9 would pass the limit on substeps."""
    step = {"integrate": {"u": "1e9 * (v + 300 - u)", "v": "1e9 * (u - 300 - v) - v"}, "method": "stiff"}
    assert_allclose(gradient_of(fp64sim, problem(step))["u"].ravel(), WEIGHTS * np.exp(-1.5) / 2, rtol=1e-4)


NEAR_REST = """
grid: {shape: {x: 12}}
time: {steps: 3, dt: 2}
params: {a: 0}
scalars: {q: 1}
boundary: reflect
fields: {u: 1 + x / 1e5, s: 0, p: 0}
monitors: {values: {count: substeps(u), last: sum(s), q_now: q}}
step:
  - integrate: {u: div(s * grad(u)) - 1e-3 * u + a * x, q: -1e-3 * q}
    before: {s: 1 + u^2}
    method: %s
  - p: p + s * q
"""
GRADIENT = "gradient: {of: sum(p * x^2), for: [u, a, q]}"


@pytest.mark.parametrize("method", ["dopri5", full("stiff")])
def test_the_run_keeps_its_bits_and_the_check_agrees(product, method):
    reference = "--backend", "reference"
    plain = product.run(product.config(NEAR_REST % method), *reference)
    config = product.config(NEAR_REST % method + GRADIENT)
    assert_same_bits(plain, product.run(config, *reference, "--ranks", 2))
    product.call("check", config, "--gradient", *reference)


JACOBI = {"u": "(u[x-1] + u[x+1] + 600 + a) / 4"}
UNTIL = "max(abs(u[x-1] + u[x+1] + 600 + a - 4 * u)) < 1e-9"


@pytest.mark.parametrize("section", ["step", "setup"])
def test_a_loop_that_starts_converged_is_refused(fp64sim, section):
    loop = {"repeat": 60, "do": JACOBI, "until": UNTIL}
    config = problem({"v": "u"}, ["a"], steps=2) | {section: loop}
    with pytest.raises(
        fp64sim.DivergedError, match="began with 'u' as good as converged(.|\n)*leave out 'until'"
    ):
        gradient_of(fp64sim, config)
    del loop["until"]
    assert gradient_of(fp64sim, config)["a"] == pytest.approx(WEIGHTS.sum() / 2, rel=1e-9)


def test_a_scalars_loop_that_starts_converged_is_refused(fp64sim):
    loop = {"repeat": 60, "do": {"q": "(q + 1 + a) / 2"}, "until": "abs(q - 1 - a) < 1e-9"}
    with pytest.raises(fp64sim.DivergedError, match="began with 'q'"):
        gradient_of(fp64sim, problem([loop, {"u": "q"}], ["a"], scalars={"q": 1}))


def test_loops_whose_gradients_converge_are_not_refused(fp64sim):
    def slope(step, **more):
        return gradient_of(fp64sim, problem(step, ["a"], steps=3, **more))["a"] / WEIGHTS.sum()

    loop = {"repeat": 60, "do": JACOBI, "until": UNTIL}
    assert slope(loop, setup={"u": "0"}) == pytest.approx(0.5, rel=1e-8)
    newton = {"repeat": 9, "do": {"u": "(u + (9e4 + a) / u) / 2"}, "until": "max(abs(u^2 - 9e4 - a)) < 1e-6"}
    assert slope(newton) == pytest.approx(1 / 600, rel=1e-9)
    cycles = [{"q": "0"}, {"repeat": 9, "do": {"u": "u + a", "q": "q + 1"}, "until": "q >= 4"}]
    assert slope(cycles, scalars={"q": 0}) == pytest.approx(12)
