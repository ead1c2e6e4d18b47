"""Gradients through what the NumPy model lacks, against differences of fourth order of whole runs."""

import numpy as np
import pytest

from product import full

RNG = np.random.default_rng(0)
SHAPE = (1, 10, 12)
Y, X = (np.indices(SHAPE)[1:] + 0.5) / np.reshape(SHAPE[1:], (2, 1, 1, 1))
START, K, LOAD = 1 + RNG.random(SHAPE) / 2, 1 + RNG.random(SHAPE), RNG.standard_normal(SHAPE)
PORES = np.hypot(X - 0.5, Y - 0.5) > 0.2


def problem(step, boundary="reflect", inputs=("u", "k", "a"), of="sum(u^2 * (1 + x))", **more):
    fields = {"u": {"init": START, "boundary": boundary}, "k": {"init": K}, "f": {"init": LOAD}}
    return {
        "grid": {"size": {"x": 1, "y": 1}},
        "params": {"a": 0.7},
        "define": {"flow": ["u * k", "u^2"], "force": ["f", "u"]},
        "time": {"steps": 2, "dt": 0.001, "check_stability": False},
        "boundary": "periodic" if boundary == "periodic" else "reflect",
        "fields": {**fields, **more.pop("fields", {})},
        "kernels": {"lap": {"type": "laplacian"}},
        "step": step,
        "gradient": {"of": of, "for": list(inputs)},
        **more,
    }


def solving(equation, *arguments, unknown="u", balance=False, **more):
    step = {"solve": equation, "for": unknown, "tolerance": 1e-13, "balance": balance}
    return problem(step, *arguments, **{"time": {"steps": 1}, **more})


def assert_matches_differences(fp64sim, config, tolerance=1e-7, size=1e-3):
    sim = fp64sim.Simulation(config, backend="reference")
    _, gradient = sim.gradient()
    plain = {key: value for key, value in config.items() if key != "gradient"}
    plain["monitors"] = {"values": {"objective": config["gradient"]["of"]}}
    for name, slopes in gradient.items():
        is_param = name in config["params"]
        start = config["params"][name] if is_param else config["fields"][name]["init"]
        direction = start * np.random.default_rng(1).uniform(0.2, 1, np.shape(start))

        def objective(step, name=name, is_param=is_param, start=start, direction=direction):
            moved = start + step * direction
            change = {"set": {f"params.{name}": float(moved)}} if is_param else {"fields": {name: moved}}
            run = fp64sim.Simulation(plain, backend="reference", **change)
            run.run()
            return run.monitors["objective"][-1]

        near, far = (objective(n * size) - objective(-n * size) for n in (1, 2))
        expected, found = (8 * near - far) / (12 * size), np.sum(slopes * direction)
        floor = 1e-10 * abs(objective(0))
        assert abs(found - expected) <= tolerance * np.sum(np.abs(slopes * direction)) + floor, name
    return gradient


EXPLICIT = {
    "conduction": problem({"u": "u + dt * div(k * (1 + a * u) * grad(u))"}, {"dirichlet": "a"}),
    "a mask": problem({"u": "u + dt * a * div(k * grad(u))"}, fields={"k": {"init": K * PORES}}),
    "a radiating wall": problem({"u": "u + dt * div(k * grad(u))"}, {"neumann": "-a * (u^4 - 1) / k"}),
    "vectors": problem({"u": "u + dt * (curl(flow) + a * dot(grad(u), grad(k)))"}, "periodic"),
    "noise": problem(
        {"repeat": 2, "do": {"u": "u * (1 + a * k * normal(1) / 9)"}}, setup={"u": "u * uniform(2)"}
    ),
    "a table": problem(
        {"u": "u + k * bend(u * a)"}, tables={"bend": {"points": [[-9, 0], [0.1, 1], [9, 0.5]]}}
    ),
    "an adjoint": problem(
        {"u": "u * back(k / blur(u)) * a"},
        "mirror",
        kernels={"blur": {"weights": RNG.random((1, 3, 4))}, "back": {"adjoint": "blur"}},
    ),
    "a far shift": problem({"u": "u[x+9, y-8] * k + a * u[x-11]"}, "nearest"),
    "scalars in integrate": problem(
        {"integrate": {"u": "k * lap(u) - q", "q": "a * mean(u^2)"}}, scalars={"q": 0.5}, of="q + sum(u^2)"
    ),
}


@pytest.mark.parametrize("name", EXPLICIT)
def test_explicit_steps(fp64sim, name):
    assert_matches_differences(fp64sim, EXPLICIT[name])


STOKES = [
    "pore * pore[x-1] * (k * lap(u) - (p - p[x-1])/dx + a) == 0",
    "pore * pore[y-1] * (lap(v) - (p - p[y-1])/dy + f) == 0",
    "pore * ((u[x+1] - u)/dx + (v[y+1] - v)/dy) == 0",
]
WITH_LOAD = {"inputs": ["u", "k", "a", "f"]}
SOLVES = {
    "directly": solving("u - a * lap(u) == f * k", {"dirichlet": "a"}, **WITH_LOAD),
    "a conductivity": solving("div(k * grad(u)) == a * f", {"dirichlet": 1}, **WITH_LOAD),
    "a free level": solving("div(k * grad(u)) == a * (f - mean(f))", **WITH_LOAD),
    "balance": solving("lap(u) == a * f * k", "periodic", balance=True, **WITH_LOAD),
    "a free level in a flow": solving("lap(u) + k * (u[x+1] - u) / dx == a * f", balance=True, **WITH_LOAD),
    "a mask": solving("pore * (lap(u) - a * k * u - f) == 0", fields={"pore": {"init": PORES}}, **WITH_LOAD),
    "a solid": solving("div(k * grad(u)) == a * k * f", {"dirichlet": 1}, fields={"k": {"init": K * PORES}}),
    "a capacity": solving("u - a * div(k * grad(u)) / (9 + k^5) == f", **WITH_LOAD),
    "mirror walls": solving("u - a * lap(u) == k * f", "mirror", **WITH_LOAD),
    "a radiating wall": solving("div(k * grad(u)) + 1 == 0", {"neumann": "-a * (u^4 - 1) / k"}),
    "not linear": solving("div(k * u^2 * grad(u)) == a * sinh(u)", {"dirichlet": 1}),
    "a free level, not linear": solving(
        "lap(u) + a * (u[x+1] - u)^2 == k * f", "periodic", balance=True, **WITH_LOAD
    ),
    "channels": solving(
        "k * lap(w) + a * grad(div(w)) + force == 0",
        unknown="w",
        fields={"w": {"channels": 2, "boundary": {"dirichlet": 0}}},
        of="sum(w^2)",
    ),
    "Stokes": solving(
        STOKES,
        "periodic",
        unknown=["u", "v", "p"],
        fields={"u": 0, "v": 0, "p": {"init": START}, "pore": {"init": PORES}},
        of="sum(u^2 + v * x) + mean(p^2) / 99",
        inputs=["k", "a", "f", "p"],
    ),
}
SLOW = ("Stokes", "channels", "not linear", "a radiating wall")


@pytest.mark.parametrize("name", [full(name) if name in SLOW else name for name in SOLVES])
def test_solves(fp64sim, name):
    assert_matches_differences(fp64sim, SOLVES[name])


def test_a_projection_in_each_stage_of_an_integrator(fp64sim):
    step = {
        "integrate": {"u": "div(k * u * grad(p))"},
        "before": {"solve": "lap(p) == a * (mean(u) - u)", "for": "p", "tolerance": 1e-13},
    }
    config = problem(
        step, "periodic", fields={"p": 0}, of="sum(p^2) + sum(u^2 * x)", time={"steps": 2, "dt": 0.1}
    )
    assert_matches_differences(fp64sim, config)


def test_a_conductivity_in_si_units_with_an_offset_and_a_jump(fp64sim):
    fields = {
        "u": {"init": 300 + 0 * K, "boundary": {"dirichlet": 300}},
        "k": {"init": K * np.where(X < 0.5, 1e-3, 1e6)},
    }
    config = solving("div(k * grad(u)) + a == 0", fields=fields, of="sum((u - 300)^2)", inputs=["k", "a"])
    assert_matches_differences(fp64sim, config)


@pytest.mark.parametrize("method", ["dopri5", "stiff"])
def test_substeps_give_the_gradient_of_a_closed_form(fp64sim, method):
    """u' = -a k u^2 has the solution u0 / (1 + a k u0 t)."""
    step = {"integrate": {"u": "-a * k * u^2"}, "method": method, "tolerance": 1e-10}
    config = problem(step, of="sum(u)", time={"steps": 2, "dt": 1})
    _, gradient = fp64sim.Simulation(config, backend="reference").gradient()
    share = 1 / (1 + 0.7 * K * START * 2) ** 2
    np.testing.assert_allclose(gradient["u"], share, rtol=1e-7)
    np.testing.assert_allclose(gradient["k"], -0.7 * 2 * START**2 * share, rtol=1e-7)
    assert gradient["a"] == pytest.approx(np.sum(-K * 2 * START**2 * share), rel=1e-7)


@pytest.mark.parametrize("method", ["dopri5", full("stiff")])
def test_substeps_with_a_stencil(fp64sim, method):
    step = {"integrate": {"u": "div(k * grad(u)) - a * u^3"}, "method": method, "tolerance": 1e-10}
    assert_matches_differences(fp64sim, problem(step, time={"steps": 1, "dt": 0.002}), 1e-6)


@pytest.mark.parametrize("method", ["euler", "dopri5", "stiff"])
@pytest.mark.parametrize("start", ["a", "a + (x < 0.5)"])
def test_a_material_that_rises_from_zero(fp64sim, start, method):
    """Against a difference of whole runs that goes only upwards."""
    step = {"integrate": {"u": "div(k * grad(u))"}, "method": method}
    config = problem(step, inputs=["a"], fields={"k": start}, params={"a": 0})
    if method != "euler":
        step["tolerance"] = 1e-9
    sim = fp64sim.Simulation(config, backend="reference")
    _, gradient = sim.gradient()
    del config["gradient"]
    values = []
    for a in 0, 1e-5:
        run = fp64sim.Simulation(config, set={"params.a": a}, backend="reference")
        run.run()
        values.append(np.sum(np.asarray(run.fields["u"]) ** 2 * (1 + X)))
        assert a or np.array_equal(run.fields["u"], sim.fields["u"])
    assert gradient["a"] == pytest.approx((values[1] - values[0]) / 1e-5, rel=1e-4)


def test_an_objective_that_reads_a_sealed_region_is_named_as_the_cause(fp64sim):
    ring = np.abs(np.hypot(X - 0.5, Y - 0.5) - 0.3) > 0.08
    config = solving("div(k * grad(u)) == 0", {"dirichlet": "a"}, fields={"k": {"init": K * ring}})
    with pytest.raises(fp64sim.DivergedError, match="the objective may read a level"):
        fp64sim.Simulation(config, backend="reference").gradient()


def test_a_drag_that_starts_from_rest(fp64sim):
    config = problem({"u": "u + a * k - u * sqrt(u^2) / 9"}, fields={"u": {"init": 0 * K}}, inputs=["k", "a"])
    assert_matches_differences(fp64sim, config)


def test_a_wide_kernel_on_an_expression_with_no_rule_is_refused(fp64sim):
    walls = {"x": {"dirichlet": 1}, "default": "reflect"}
    config = problem({"u": "wide(u^2)"}, walls, kernels={"wide": {"fill": 1e-3, "shape": [3, 19, 21]}})
    with pytest.raises(fp64sim.ConfigError, match="store the expression in a field"):
        fp64sim.Simulation(config, backend="reference")
