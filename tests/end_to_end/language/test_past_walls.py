"""The ghosts of a past level have the wall's value at that level's time."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from model_check import assert_matches_model
from product import assert_same_bits, final, records, saved

REFERENCE = ("--backend", "reference")
ADAMS_BASHFORTH = "u + dt * (1.5 * lap(u) - 0.5 * lap(u[t-1]))"


def config_of(product, wall, step, **more):
    return product.config(
        json.dumps(
            {
                "grid": {"shape": {"x": 6}},
                "time": {"steps": 9, "dt": 0.1},
                "scalars": {"g": 0},
                "fields": {"u": {"init": 300, "boundary": {"x_low": wall, "x_high": "reflect"}}, "v": 0},
                "kernels": {"lap": {"type": "laplacian"}},
                "step": step,
                **more,
            }
        )
    )


def adams_bashforth(wall):
    def lap(u, t):
        return np.diff([2 * wall(t) - u[0], *u, u[-1]], 2)

    old = u = np.full(6, 300.0)
    for n in range(9):
        old, u = u, u + 0.1 * (1.5 * lap(u, n / 10) - 0.5 * lap(old, (n - 1) / 10))
    return u


@pytest.mark.parametrize(
    ("wall", "step"),
    [
        ("300 + max(t, 0)^2", {"u": ADAMS_BASHFORTH}),
        ("300 + max(it, 0)^2 / 100", {"u": ADAMS_BASHFORTH}),
        ("300 + g", {"u": ADAMS_BASHFORTH, "g": "(t + dt)^2"}),
        ("300 + g", [{"g": "t^2"}, {"u": ADAMS_BASHFORTH}]),
        ("300 + g", [{"v": ADAMS_BASHFORTH}, {"g": "(t + dt)^2"}, {"u": "v"}]),
        (
            "300 + g",
            {
                "integrate": {"u": "1.5 * lap(u) - 0.5 * lap(u[t-1])"},
                "method": "euler",
                "before": {"g": "t^2"},
            },
        ),
    ],
)
def test_a_scheme_of_two_steps(product, wall, step):
    config = config_of(product, {"dirichlet": wall}, step)
    out = product.run(config, *REFERENCE)
    assert_allclose(final(out).ravel(), adams_bashforth(lambda t: 300 + max(t, 0) ** 2), rtol=1e-14)
    assert_matches_model(out, config)


def test_the_wall_of_a_solve_belongs_to_its_result(product):
    step = [{"g": "t + dt"}, {"solve": "u - lap(u) == 300", "for": "u"}, {"v": "u[t-1, x-1]"}]
    out = product.run(config_of(product, {"constant": "g"}, step), *REFERENCE)
    assert final(out, "v")[0, 0, 0] == pytest.approx(0.7)


def test_monitors_and_integrators_see_the_very_time_that_the_level_had(product):
    step = {"integrate": {"v": "u[t-2, x-1]"}, "method": "rk4"}
    monitors = {"every": 1, "values": {"old": "sum((ix == 0) * u[t-3, x-1])"}}
    out = product.run(config_of(product, {"constant": "t"}, step, monitors=monitors), *REFERENCE)
    _, times, old = records(out)["monitors.csv"].T
    assert_array_equal(old[3:], times[:-3])
    assert_allclose(old[:3], [-0.3, -0.2, -0.1])
    assert final(out, "v")[0, 0, 0] == pytest.approx(0.1 * (times[:-1] - 0.2).sum())


@pytest.mark.parametrize(("backend", "ranks"), [("cpu", 2), ("cuda", 1)])
def test_the_same_bits_across_a_stop_and_a_restart(product, backend, ranks):
    wall = {"robin": {"h": "1 + g", "ambient": "310 + t * y"}}
    step = {"u": "u + dt * (lap(u) + lap(u[t-1]) - lap(u[t-2]))", "g": "g + 0.3"}
    config, out = config_of(product, wall, step), product.folder()
    whole = product.run(config, *REFERENCE)
    product.attempt(config, out, "--backend", backend, "--set", "time.steps=4", ranks=ranks)
    assert_same_bits(whole, product.run(config, *REFERENCE, "--restart", saved(out)[4]))
    product.attempt(config, out, "--backend", backend, ranks=ranks, env={"FP64SIM_DEPTH": 2})
    assert_same_bits(whole, out)


def test_a_scalar_that_a_program_sets(product, fp64sim):
    sim = fp64sim.Simulation(config_of(product, {"constant": "g"}, {"v": "u[t-1, x-1]"}), backend="reference")
    seen = []
    for value in 5, 6, 7:
        sim.scalars["g"] = value
        sim.advance()
        seen.append(sim.fields["v"].ravel()[0])
    assert seen == [5, 5, 6]


@pytest.mark.parametrize(
    ("wall", "step", "revision"),
    [
        ("t", {"u": "lap(u[t-1])"}, "past_walls"),
        ("g", {"u": "lap(u[t-1])", "g": 1}, "past_walls"),
        ("g", {"u": "lap(u[t-1])"}, None),
        ("t", {"u": "lap(u) + u[t-1, x+1]"}, None),
        ("0", {"repeat": 2, "do": {"u": "normal(1)"}}, "draws"),
        ("0", [{"repeat": 1, "do": {"u": "normal(1)"}}, {"repeat": 2, "do": {"u": "u"}}], None),
    ],
)
def test_only_a_run_whose_numbers_differ_is_marked_as_revised(product, wall, step, revision):
    monitors = {"values": {"m": "sum(lap(u[t-1]))"}}
    out = product.run(config_of(product, {"dirichlet": wall}, step, monitors=monitors), *REFERENCE)
    manifest = (out / "fp64sim.json").read_text()
    assert (f"revision.{revision}" in manifest) if revision else ("revision." not in manifest)
