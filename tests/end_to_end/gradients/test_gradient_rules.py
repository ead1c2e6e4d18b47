"""The gradient against the NumPy model's derivative along a random direction: the dot-product test."""

import re

import numpy as np
import pytest

import tangent_model
from product import full
from random_config import EquationConfig, RandomConfig, SolveConfig

RULES = ["zero", "periodic", "reflect", "mirror", "nearest"]
WALLS = [
    *RULES,
    {"constant": "a * (1 + x + y)"},
    {"dirichlet": "a^2 + t * y"},
    {"neumann": "a * x + s"},
    {"robin": {"h": "a * (1 + y / 9)", "ambient": "2 * a + x"}},
]


pytestmark = pytest.mark.usefixtures("fp64sim")


def assert_matches_tangent(config, tolerance=1e-12):
    import fp64sim

    value, gradient = fp64sim.Simulation(config, backend="reference").gradient()
    rng = np.random.default_rng(0)
    assert sorted(gradient) == sorted(config["gradient"]["for"])
    for name, slopes in gradient.items():
        direction = rng.standard_normal(np.shape(slopes))
        by_channel = direction.reshape(1, 1, 1, -1) if name in config.get("params", {}) else direction
        objective, expected = tangent_model.slope(config, {name: by_channel})
        size = max(np.sum(np.abs(slopes * direction)), abs(objective))
        assert value == pytest.approx(objective, rel=tolerance)
        assert abs(np.sum(slopes * direction) - expected) <= tolerance * size, name
    return gradient


def small(step, boundary="reflect", of="sum(u^2 * (1 + x + y^2))", inputs=("u", "k", "a", "s"), **more):
    return {
        "grid": {"shape": [1, 6, 7], "spacing": [1, 0.5, 0.25]},
        "params": {"a": 0.7},
        "scalars": {"s": 0.4},
        "time": {"steps": 3, "dt": 0.01, "check_stability": False},
        "fields": {
            "u": {"init": "1 + sin(3*x + 2*y + t) / 3", "boundary": boundary},
            "k": {
                "init": "a + cos(x * y) / 4",
                "boundary": "periodic" if boundary == "periodic" else "mirror",
            },
            **more.pop("fields", {}),
        },
        "kernels": {"lap": {"type": "laplacian"}, **more.pop("kernels", {})},
        "step": step,
        "gradient": {"of": of, "for": list(inputs)},
        **more,
    }


def test_every_function():
    one = "sqrt exp log sin cos tan sinh cosh tanh expm1 log1p log2 log10 asin acos atan asinh atanh erf erfc"
    terms = [f"{name}(u / 3)" for name in f"{one} cbrt abs floor ceil round sign".split()]
    terms += [f"{name}(u, k + s)" for name in "mod hypot atan2 pow min max".split()]
    terms += ["acosh(u + 1)", "clamp(u, a, 1.1)", "where(u > 1, u * k, a / u)", "u^3", "u^a", "a^u"]
    assert_matches_tangent(small({"u": f"1 + sin({' + '.join(terms)}) / 3"}))


@pytest.mark.parametrize("wall", WALLS, ids=str)
def test_every_wall_under_shifts_and_kernels(wall):
    rng = np.random.default_rng(1)
    kernels = {
        "lopsided": {"weights": rng.random((1, 3, 4)).tolist(), "normalize": True},
        "blur": {"type": "gaussian", "sigma": 0.3, "radius": 2},
    }
    step = [
        {"u": "u + dt * k * lap(u) + u[x+2, y-1] * u[x-1] / 9"},
        {"u": "(lopsided(u[y+1]) + blur(u) + lap(k * u^2) * dt + (u * k)[x-1, y-1]) / 4", "s": "s * mean(u)"},
    ]
    assert_matches_tangent(small(step, wall, kernels=kernels))


@pytest.mark.parametrize("wall", ["periodic", "zero", "mirror", WALLS[-1]], ids=str)
@pytest.mark.parametrize("method", ["direct", "fft"])
def test_wide_kernels_and_their_weights(wall, method):
    wide = {
        "weights": np.random.default_rng(2).random((1, 9, 9)).tolist(),
        "normalize": True,
        "method": method,
    }
    config = small(
        {"u": "wide(u) * k + wide(u^2) / 9"}, wall, inputs=["u", "k", "a", "wide"], kernels={"wide": wide}
    )
    assert_matches_tangent(config)


def test_channels_and_list_params():
    mixing = {"weights": np.random.default_rng(3).random((1, 2, 2, 3, 2)).tolist()}
    config = small(
        [
            {"f": "w * channel_sum(f[x-c]) / 3 + f[back] * k / 4"},
            {"v": "mix(f[x-c])"},
            {"u": "v[0] / v[1] + u / 2"},
        ],
        fields={"f": {"init": "1 + ic * x + y", "channels": 3, "boundary": "mirror"}, "v": {"channels": 2}},
        kernels={"mix": mixing},
        params={"a": 0.7, "w": [0.3, "a / 2", 0], "c": [0, 1, -2], "back": [0, 2, 2]},
        inputs=["f", "k", "w", "a", "mix"],
    )
    assert_matches_tangent(config)


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"setup": {"u": "u * k + a"}},
        {"fields": {"u": {"init": "x + a", "history": ["a * y"], "boundary": "zero"}}},
    ],
    ids=["init", "setup", "history"],
)
def test_past_levels_and_how_they_start(more):
    step = [{"k": "k + u[t-1] / 9"}, {"u": "u * u[t-2] / 2 + u[t-1, x+1] * k / 3"}, {"u": "u - u[t-1]^2 / 7"}]
    config = small(step, {"dirichlet": "a + t"}, of="sum((u - u[t-1])^2)", inputs=["u", "k", "a"], **more)
    assert_matches_tangent(config)


def test_reductions_scalars_and_loops():
    step = [
        {"s": "s + max(u * k) - min(u) * a"},
        {
            "repeat": 50,
            "until": "max(u) < 1 + t",
            "do": [{"w": "u^2 / sum(k)"}, {"u": "u - s * w - u / mean(u) / 50"}],
        },
        {"repeat": 2, "do": {"repeat": 2, "do": {"u": "u + u[x+1] * k / 9", "s": "s * 0.9"}}},
    ]
    monitors = {"values": {"m": "mean(u)"}}
    config = small(step, of="mean((u - m)^2) + s", fields={"w": {"scratch": True}}, monitors=monitors)
    assert_matches_tangent(config)


def test_cells_that_tie_share_the_gradient():
    gradient = assert_matches_tangent(
        small({"u": "min(u, u)"}, of="max(u)", inputs=["u"], fields={"u": {"init": "floor(x)"}})
    )
    assert set(np.round(18 * gradient["u"].ravel(), 12)) == {0, 1}


def test_a_branch_that_is_not_taken_adds_nothing():
    step = [{"w": "sqrt(u - 1) * log(u - 1 + 0 * k)"}, {"u": "u + where(u > 1.01, w * gaps, 0) / 9"}]
    fields = {"w": {"scratch": True}, "gaps": {"init": "1 + sqrt(u - 1)"}}
    config = small(step, inputs=["u"], fields=fields, time={"steps": 1})
    assert np.isfinite(assert_matches_tangent(config)["u"]).all()


@pytest.mark.parametrize("method", ["euler", "heun", "ssprk3", "rk4", "rkl2"])
def test_integrators_of_a_fixed_step(method):
    step = {
        "integrate": {"u": "k * lap(u) - p * u"},
        "method": method,
        "before": {"p": "s * u^2 + t"},
        "after": {"u": "min(u, 1.3)"},
        **({"euler_dt": 0.004} if method == "rkl2" else {}),
    }
    config = small(step, {"dirichlet": "a + t"}, of="sum(u * p)", fields={"p": {"init": "0.1"}})
    assert_matches_tangent(config)


EQUATIONS = [
    "u - dt * lap(u) * a == k * old",
    "u - dt * (flux - flux[x-1]) / dx^2 / k + s * (u[y+1] - u[x-1, y-1]) / 9 == old",
    "u + u^3 * s - dt * k * lap(u) == old",
]


@pytest.mark.parametrize(
    "wall", [each if n in (1, 3, 6, 8) else full(each) for n, each in enumerate(WALLS)], ids=str
)
@pytest.mark.parametrize("equation", EQUATIONS)
def test_solves(equation, wall):
    config = small(
        [{"old": "u"}, {"solve": equation, "for": "u", "tolerance": 1e-13}],
        wall,
        fields={"old": {"scratch": True}},
        define={"flux": "(k + k[x+1]) * (u[x+1] - u)"},
        time={"steps": 2, "dt": 0.05},
    )
    assert_matches_tangent(config, 1e-11)


def with_inputs(drawn):
    """Lets params reach the walls and the stages, and asks for every input."""
    config = drawn.config

    def varied(rule):
        if isinstance(rule, str):
            return rule if rule in RULES else f"({rule}) * wall"
        return {key: varied(value) for key, value in rule.items()}

    for spec in config["fields"].values():
        spec["boundary"] = varied(spec["boundary"])
    config["params"] = {"wall": 1.1, "gain": 0.9, "square": "gain^2"}
    config["step"].append({"u": "u * square"})
    for source in config["sources"]:
        key = "add" if "add" in source else "rate"
        source[key] = f"({source[key]}) * gain"
    config["time"] = {**config["time"], "check_stability": False}
    if "steps" in config["time"]:
        config["time"]["steps"] = min(config["time"]["steps"], 4)
    used = [
        name
        for name, spec in config["kernels"].items()
        if "weights" in spec and re.search(rf"{name}\(", str(config["step"]))
    ]
    config["probes"], config["monitors"] = {}, {}
    config["gradient"] = {
        "of": " + ".join(f"sum(sin({name} + x + y * z))" for name in config["fields"]),
        "for": [*config["fields"], "wall", "gain", *config.get("scalars", {}), *used[:2]],
    }
    return {key: value for key, value in config.items() if value}


class SmallConfig(RandomConfig):
    def draw_shape(self, longest):
        return super().draw_shape((8, 8, 9))


class SmallEquationConfig(EquationConfig):
    def draw_shape(self, longest):
        return [1, *super().draw_shape((11, 11, 12))[1:]]


class SmallSolveConfig(SolveConfig):
    def draw_shape(self, longest):
        return [1, *super().draw_shape((7, 7, 8))[1:]]


def seeds(quick, count):
    return [seed if seed < quick else full(seed) for seed in range(count)]


@pytest.mark.parametrize("seed", seeds(4, 30))
def test_random_configs(seed):
    assert_matches_tangent(with_inputs(SmallConfig(seed)))


@pytest.mark.parametrize("seed", seeds(0, 12))
def test_random_equations(seed):
    assert_matches_tangent(with_inputs(SmallEquationConfig(seed)))


@pytest.mark.parametrize("seed", seeds(1, 12))
def test_random_solves(seed):
    assert_matches_tangent(with_inputs(SmallSolveConfig(seed)), 1e-11)
