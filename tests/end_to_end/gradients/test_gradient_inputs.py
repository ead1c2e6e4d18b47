"""Gradients for params, weights and amounts, and through probes, against differences of plain runs."""

import copy

import numpy as np
import pytest
from scipy import ndimage

from product import assert_close, full, same_bits

RNG = np.random.default_rng(7)
GRID = {"grid": {"shape": {"x": 7, "y": 6}}, "time": {"steps": 2}, "boundary": "reflect"}


def with_value(config, key, value):
    config = copy.deepcopy(config)
    *path, last = key.split(".")
    place = config
    for part in path:
        place = place[int(part) if isinstance(place, list) else part]
    place[last] = value.tolist() if path[0] in ("params", "scalars") or "separable" in path else value
    return config


def simulation(fp64sim, config, **options):
    return fp64sim.Simulation(config, quiet=True, **{"backend": "reference", **options})


def plain_value(fp64sim, config, objective):
    sim = simulation(fp64sim, {**config, "monitors": {"values": {"value": objective}}})
    sim.run()
    return sim.monitors["value"][-1]


def assert_slope(fp64sim, config, objective, key, given, gradient):
    """Along a random direction, with `key` set to `given` plus a little of that."""
    given = np.asarray(given, float)
    direction, step = np.random.default_rng(3).normal(size=given.shape), 1e-4

    def at(steps):
        return plain_value(fp64sim, with_value(config, key, given + steps * step * direction), objective)

    slope = (8 * (at(1) - at(-1)) - at(2) + at(-2)) / (12 * step)
    assert np.shape(gradient) == given.shape
    assert abs(slope) > 1e-6 and np.sum(gradient * direction) == pytest.approx(slope, rel=1e-7), key


def gradient_of(fp64sim, config, objective, inputs, **options):
    value, gradient = simulation(fp64sim, config, **options).gradient(of=objective, wrt=inputs)
    assert value == plain_value(fp64sim, config, objective), "the run keeps its bits"
    return gradient


def filtered(kernel, step="sin(k(u))", walls="reflect", **more):
    fields = {"u": {"init": "sin(1.3 * x + ic) + cos(0.7 * x * y)", "boundary": walls}}
    kernels = {"k": kernel, "back": {"adjoint": "k"}}
    return {
        **GRID,
        "fields": fields,
        "kernels": kernels,
        "step": {"u": step} if isinstance(step, str) else step,
        **more,
    }


OBJECTIVE = "sum(u^2 * (x + 2 * y))"


@pytest.mark.parametrize(
    "kernel",
    [
        {"weights": [[["a", 2, "b[1] * c"], [0, "b[0]", 1]]], "flip": True, "normalize": True, "scale": "c"},
        {"shape": [1, 2, 3], "fill": "a + b[0] * b[1] * c"},
        {
            "separable": {"x": ["a", 1, "b[0]"], "y": [2, "c"]},
            "normalize": True,
            "flip": True,
            "scale": "b[1]",
        },
        {"radius": 1, "profile": "where(r > 0, a / r^b[0] + x * b[1], c)"},
        {
            "type": "gaussian",
            "sigma": {"x": "c", "y": "b[1] + a"},
            "radius": 2,
            "order": {"x": 2},
            "method": "fft",
        },
        {"type": "laplacian", "scale": "a + b[0] * c"},
    ],
)
def test_params_in_weights(fp64sim, kernel):
    params = {"a": 0.0, "b": [1.0, 0.6], "c": "0.9 + a / 2"}
    config = filtered(kernel, "sin(k(u)) + back(u^2) / 9", params=params)
    gradient = gradient_of(fp64sim, config, OBJECTIVE, ["a", "b", "c"])
    for name, given in {**params, "c": 0.9}.items():
        assert_slope(fp64sim, config, OBJECTIVE, f"params.{name}", given, gradient[name])


def test_a_param_through_a_scalars_start(fp64sim):
    config = {
        **GRID,
        "params": {"a": 3, "b": "a^2"},
        "scalars": {"s": "b + a"},
        "fields": {"u": 1},
        "step": {"u": "s * u"},
    }
    gradient = gradient_of(fp64sim, config, "mean(u)", ["a", "s"])
    assert (gradient["s"], gradient["a"]) == (pytest.approx(24), pytest.approx(24 * 7))


@pytest.mark.parametrize(
    "kernel, table",
    [
        ({"type": "laplacian"}, [[[0, 1, 0], [1, -4, 1], [0, 1, 0]]]),
        ({"type": "box", "radius": 1, "scale": 2}, np.full((1, 3, 3), 1 / 9)),
    ],
)
def test_the_table_of_a_kernel_that_has_a_type(fp64sim, kernel, table):
    config = filtered(kernel, "sin(back(k(u)) / 5)")
    gradient = gradient_of(fp64sim, config, OBJECTIVE, ["k"])["k"]
    plain = filtered({"scale": kernel.get("scale", 1)}, "sin(back(k(u)) / 5)")
    assert_slope(fp64sim, plain, OBJECTIVE, "kernels.k.file", table, gradient)


def test_the_lines_of_a_separable_kernel(fp64sim):
    lines = {"x": [1, 2, 1], "y": [0, 3, 1, 1]}
    config = filtered({"separable": lines, "normalize": True, "flip": True}, "back(sin(k(u)))")
    gradient = gradient_of(fp64sim, config, OBJECTIVE, ["k"])["k"]
    for axis, line in lines.items():
        assert_slope(fp64sim, config, OBJECTIVE, f"kernels.k.separable.{axis}", line, gradient[axis])


@pytest.mark.parametrize(
    "shape, keys",
    [
        ((3, 2), {}),
        ((3, 2, 1), {"axes": "xyz", "reverse": "y", "flip": True}),
        ((2, 2, 1, 2, 3), {"layout": "pytorch", "normalize": True}),
    ],
)
def test_weights_come_back_as_their_file_has_them(fp64sim, shape, keys):
    weights = np.asfortranarray(RNG.uniform(0.1, 1, shape))
    config = filtered({"file": weights, **keys}, "sin(k(u)) + back(u) / 4")
    config["fields"]["u"]["channels"] = 2
    gradient = gradient_of(fp64sim, config, OBJECTIVE, ["k"])["k"]
    assert_slope(fp64sim, config, OBJECTIVE, "kernels.k.file", weights, gradient)


RULES = [
    "zero",
    "periodic",
    "reflect",
    "mirror",
    "nearest",
    {"dirichlet": 1},
    {"robin": {"h": 0.7, "ambient": 1}},
]


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule if isinstance(rule, str) else next(iter(rule)))
def test_blind_deconvolution_from_an_even_kernel_with_zeros(fp64sim, rule, method):
    psf = np.outer([1, 2, 1], [0, 1, 3, 1, 0])[None] / 20
    config = filtered({"file": psf, "method": method}, "u * back(2 / (3 + k(u)))", walls=rule)
    gradient = gradient_of(fp64sim, config, OBJECTIVE, ["k"])["k"]
    assert_slope(fp64sim, config, OBJECTIVE, "kernels.k.file", psf, gradient)


@pytest.mark.parametrize(
    "step",
    [
        {"solve": "5 * u - k(u) == sin(x * y)", "for": "u", "tolerance": 1e-13},
        {"integrate": {"u": "k(u) / 9 - sin(u)"}, "method": "rk4"},
    ],
)
def test_weights_that_are_zero_in_an_equation(fp64sim, step):
    weights = np.array([[[0, 1, 0], [1, -4, 1], [0, 1, 0]]]) / 4
    config = filtered({"file": weights}, step)
    gradient = gradient_of(fp64sim, config, OBJECTIVE, ["k"])["k"]
    assert_slope(fp64sim, config, OBJECTIVE, "kernels.k.file", weights, gradient)


def test_the_gradient_of_a_linear_filter_is_a_correlation(fp64sim):
    start, weights = RNG.normal(size=(1, 6, 7)), RNG.normal(size=(1, 3, 3))
    config = {**filtered({"file": weights, "scale": 2}, "k(u)"), "time": {"steps": 1}, "fields": {"u": start}}
    result, padded = 2 * ndimage.correlate(start, weights)[0], np.pad(start[0], 1, "symmetric")
    wanted = [[4 * np.sum(result * padded[y : y + 6, x : x + 7]) for x in range(3)] for y in range(3)]
    assert_close("gradient", gradient_of(fp64sim, config, "sum(u^2)", ["k"])["k"], np.array([wanted]))


@pytest.mark.parametrize(
    "changes",
    [
        {"walls": "zero", "step": {"u": "back(u + a)"}},
        {"walls": {"constant": "a"}, "step": {"u": "back(k(u)) + back(u)"}},
        {"walls": "periodic", "step": {"u": "back(u + a * sin(2 * pi * x / nx))"}},
        {"walls": {"neumann": "a * u + 1"}, "step": {"u": "k(u)"}},
        {"step": {"u": "(1 + u^2)^a + (2 + sin(u))^(1 + a) * (1 + a)"}},
    ],
)
def test_a_param_that_is_zero_keeps_its_derivative(fp64sim, changes):
    config = filtered({"weights": [[[0.2, 0.5, 0.4]]]}, params={"a": 0}, **changes)
    assert_slope(
        fp64sim, config, OBJECTIVE, "params.a", 0, gradient_of(fp64sim, config, OBJECTIVE, ["a"])["a"]
    )


def survey(interpolation="linear"):
    """Its points lie at walls, in a corner, and across the periodic axis."""
    points = np.array([[0.1, 0.2, 0.5], [3.3, 5.9, 0.5], [7, 3.1, 0.5], [4.5, 2.5, 0.5], [3.1, 5.7, 0.5]])
    seen = np.random.default_rng(1).normal(size=(4, 5, 2))
    seen[1, 2] = np.nan
    at = {"field": "u", "at": {"file": points}, "interpolation": interpolation}
    amounts = np.random.default_rng(2).normal(size=(4, 5))
    start = np.random.default_rng(4).normal(size=(1, 6, 7, 2))
    walls = {"x_low": {"robin": {"h": "1 + t", "ambient": 2}}, "x_high": "mirror", "y": "periodic"}
    return {
        **GRID,
        "time": {"steps": 5, "dt": 0.4},
        "fields": {"u": {"channels": 2, "init": start, "boundary": walls}},
        "kernels": {"lap": {"type": "laplacian"}},
        "step": {"u": "2 * u - u[t-1] + dt^2 * (lap(u) - sin(u))"},
        "sources": [
            {**at, "rate": {"file": amounts}},
            {**at, "field": "u[1]", "add": {"file": np.arange(7.0)}},
        ],
        "probes": {"r": {**at, "every": 2, "last": True, "observed": {"file": seen}}},
    }


SURVEYED = {"u": "fields.u.init", "sources.0": "sources.0.rate.file", "sources.1": "sources.1.add.file"}


@pytest.mark.parametrize("interpolation", ["linear", "sinc"])
def test_a_misfit_by_fields_and_amounts(fp64sim, interpolation):
    config, objective = survey(interpolation), "sqrt(misfit(r)) + mean(u)"
    gradient = gradient_of(fp64sim, config, objective, list(SURVEYED))
    given = [config["fields"]["u"]["init"], config["sources"][0]["rate"]["file"], np.arange(7.0)]
    for (name, key), values in zip(SURVEYED.items(), given):
        assert_slope(fp64sim, config, objective, key, values, gradient[name])


def test_the_residuals_as_a_callers_cotangent(fp64sim):
    config = survey()
    sim = simulation(fp64sim, config)
    sim.run()
    residuals = np.nan_to_num(sim.probes["r"] - config["probes"]["r"]["observed"]["file"])
    given = sim.vjp(list(SURVEYED), probes={"r": residuals})
    gradient = gradient_of(fp64sim, config, "misfit(r)", list(SURVEYED))
    assert all(same_bits(given[name], gradient[name]) for name in SURVEYED)


@pytest.mark.parametrize("options", [{"ranks": 4}, full({"backend": "cpu"})])
def test_points_on_the_way_back_have_the_same_bits_anywhere(fp64sim, options):
    one, other = (
        gradient_of(fp64sim, survey("sinc"), "misfit(r)", list(SURVEYED), **how) for how in ({}, options)
    )
    assert all(same_bits(one[name], other[name]) for name in SURVEYED)


@pytest.mark.parametrize(
    "changes, inputs, message",
    [
        ({"grid": {"shape": {"x": 7, "y": 6}, "spacing": "b"}}, "a", "reaches grid.spacing through 'b'"),
        ({"time": {"steps": 2, "dt": "a"}}, "a", "reaches time.dt"),
        ({"time": {"steps": 2, "dt": "a + t"}}, "a", "reaches time.dt"),
        ({"time": {"steps": "b"}}, "b", "reaches time.steps"),
        ({"step": {"u": "u[x+a]"}}, "a", "reaches step.u"),
        ({"step": {"repeat": "b", "do": {"u": "u / 2"}}}, "a", "reaches step.repeat"),
        ({"sources": {"field": "u", "at": {"x": "a", "y": 1}, "add": 1}}, "a", "reaches sources.at.x"),
        ({"sources": {"field": "u", "at": {"x": 1, "y": 1}, "add": 1}}, "sources.0", "is an expression"),
        ({"walls": {"neumann": "u^2"}}, "k", "across a wall whose value reads fields"),
        ({"step": {"solve": "u + back(u) == x", "for": "u"}}, "k", "is applied to the unknown"),
        ({}, "back", "name 'k'"),
        ({}, "sources.0", "has 0 sources"),
        ({}, "dx", "built-in constant"),
        ({}, "uu", "did you mean 'u'"),
    ],
)
def test_what_has_no_gradient_is_refused_by_name(fp64sim, changes, inputs, message):
    config = filtered({"type": "box", "radius": 1}, params={"a": 1, "b": "2 * a"}, **changes)
    simulation(fp64sim, config)
    with pytest.raises(fp64sim.ConfigError, match=message):
        simulation(fp64sim, {**config, "gradient": {"of": "sum(u)", "for": inputs}})


def test_a_probe_reads_the_params_and_scalars_of_its_walls(fp64sim):
    walls = {
        "x_low": {"robin": {"h": "h * (1 + t + y)", "ambient": "g + s"}},
        "x_high": {"dirichlet": "h[0] * y"},
        "y_low": {"neumann": "g * x * s"},
        "y_high": {"constant": "g * y"},
    }
    params = {"h": [0.7, 0.2], "g": 0.0}
    config = {**survey(), "params": params, "scalars": {"s": 0.5}}
    config["fields"]["u"]["boundary"] = walls
    config["step"] = [config["step"], {"s": "s + mean(u) / 9"}]
    gradient = gradient_of(fp64sim, config, "misfit(r)", ["h", "g", "s"])
    for name, given in params.items():
        assert_slope(fp64sim, config, "misfit(r)", f"params.{name}", given, gradient[name])
    assert_slope(fp64sim, config, "misfit(r)", "scalars.s", 0.5, gradient["s"])
