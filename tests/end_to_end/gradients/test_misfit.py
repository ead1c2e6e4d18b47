"""A probe's `observed` and its misfit, and sources with a table of amounts."""

import h5py
import numpy as np
import pytest

from product import assert_close, assert_same_bits, final, full, records, same_bits, summary

WAVE = """
grid: {shape: [1, 10, 12]}
time: {steps: 11, dt: 0.4}
fields:
  u: {channels: 2, init: sin(x + ic) * cos(y), boundary: {x: {robin: {h: 1 + t, ambient: 3}}, y: periodic}}
kernels: {lap: {type: laplacian}}
step: {u: "2 * u - u[t-1] + dt^2 * lap(u)"}
probes:
  line: {field: u, every: 3, last: true, from: {x: 0.1, y: 0.2}, to: {x: 12, y: 9}, count: 5, observed: {file: seen.npy}}
monitors: {every: 2, values: {error: misfit(line)}}
"""
REFERENCE = ("--backend", "reference")


def observe(product, shape=(5, 5, 2), seed=1):
    seen = np.random.default_rng(seed).normal(size=shape)
    seen.flat[::7] = np.nan
    np.save(product.work / "seen.npy", seen)
    return seen


def assert_misfit_of_rows(out, seen):
    tables = records(out)
    rows, monitors = tables["probes/line.csv"], tables["monitors.csv"]
    halves = np.nansum((rows[:, 2:] - seen.reshape(len(seen), -1)[: len(rows)]) ** 2, axis=1) / 2
    wanted = [halves[rows[:, 0] <= step].sum() for step in monitors[:, 0]]
    assert_close("misfit", monitors[:, 2], np.array(wanted))


def test_a_misfit_covers_the_rows_so_far_with_the_same_bits_on_any_ranks(product):
    seen, config = observe(product), product.config(WAVE)
    out = product.run(config, *REFERENCE)
    assert_misfit_of_rows(out, seen)
    assert_same_bits(out, product.run(config, *REFERENCE, "--ranks", 4))


def test_a_misfit_goes_on_from_a_checkpoint_but_only_with_the_same_observations(product):
    seen, config = observe(product), product.config(WAVE)
    whole = product.run(config, *REFERENCE)
    out = product.run(config, *REFERENCE, "--set", "monitors.stop_when=it == 4")
    observe(product, seed=2)
    product.attempt(config, out, *REFERENCE, expect=2, saying="other points or observations")
    np.save(product.work / "seen.npy", seen)
    product.attempt(config, out, *REFERENCE, "--ranks", 2)
    assert_same_bits(out, whole)


def test_a_finished_run_gets_the_gradient_of_the_observations_that_it_is_given(product):
    def gradient(out):
        with h5py.File(out / "gradient.h5") as file:
            return file["fields/u"][...]

    config, plain = product.config(WAVE), (*REFERENCE, "--set", "monitors=")
    fit = (*plain, "--set", "gradient={of: misfit(line), for: u}")
    out = product.run(config, *plain, "--set", "probes.line.observed=")
    for seed in (1, 2):
        observe(product, seed=seed)
        product.attempt(config, out, *fit, "--ranks", 2)
        fresh = product.run(config, *fit)
        assert same_bits(gradient(out), gradient(fresh))
        assert summary(out)["objective"] == summary(fresh)["objective"]


def test_a_run_stops_when_its_misfit_is_too_large(product):
    seen, config = observe(product), product.config(WAVE)
    errors = records(product.run(config, *REFERENCE))["monitors.csv"]
    out = product.run(config, *REFERENCE, "--set", f"monitors.stop_when=error > {errors[2, 2] + 1e-6}")
    assert records(out)["monitors.csv"][-1, 0] == 6
    assert_misfit_of_rows(out, seen)


VARYING = """
grid: {shape: {x: 4}}
time: {end: 1, dt: 0.05 + t / 20}
fields: {u: x}
step: {u: u + dt}
probes: {line: {field: u, every_time: 0.25, at: {x: 1}, observed: {file: seen.npy}}}
monitors: {every: 1, values: {error: misfit(line)}}
"""


def test_rows_by_time_under_a_varying_dt(product):
    seen, config = observe(product, (5,)), product.config(VARYING)
    assert_misfit_of_rows(product.run(config, *REFERENCE), seen)
    product.run(config, *REFERENCE, "--set", "time.dt=0.6 + t", expect=2, saying="misses a row at step 1")
    every_step = ("--set", "probes.line.every_time=")
    product.run(
        config, *REFERENCE, *every_step, expect=2, saying="has 6 rows at step 5, but 'observed' has 5"
    )


@pytest.mark.parametrize(
    "shape, change, message",
    [
        ((4, 5, 2), "run.quiet=true", "the first row is that of step 0"),
        ((5, 5, 2), "time.steps=20", "has 8 rows in this run, but 'observed' has 5"),
        ((5, 2, 5), "run.quiet=true", "takes [rows, 5, 2]"),
        ((5, 5, 2), "probes.line.observed=", "a probe that has 'observed'"),
        ((5, 5, 2), "step.u=u * misfit(line)", "stands in a monitor or in gradient.of"),
    ],
)
def test_observations_that_do_not_fit_are_refused_beforehand(product, shape, change, message):
    observe(product, shape)
    product.call("check", product.config(WAVE), *REFERENCE, "--set", change, expect=2, saying=message)


MANY = """
grid: {shape: {x: 9, y: 7}}
time: {steps: 45}
boundary: periodic
fields: {u: 0}
step: {u: "0.5 * u[x-1]"}
sources: [{field: u, at: {file: points.npy}, add: {file: amounts.npy}}]
"""


@pytest.mark.parametrize("backend, ranks", [("reference", 2), full("cpu", 1), full("cuda", 1)])
def test_each_of_very_many_points_adds_its_own_series(product, backend, ranks):
    """The device holds 41 of these rows at a time, and the file ends before the run."""
    rng = np.random.default_rng(2)
    cells, amounts = rng.integers(0, [9, 7], (51000, 2)), rng.integers(-9, 10, (43, 51000), np.int8)
    np.save(product.work / "points.npy", np.column_stack([cells + 0.5, np.full(len(cells), 0.5)]))
    np.save(product.work / "amounts.npy", amounts)
    wanted = np.zeros((7, 9))
    for step in range(45):
        wanted = 0.5 * np.roll(wanted, 1, axis=1)
        np.add.at(wanted, (cells[:, 1], cells[:, 0]), amounts[step] if step < len(amounts) else 0)
    out = product.run(product.config(MANY), "--backend", backend, "--ranks", ranks)
    assert_close("u", final(out)[0], wanted)
