"""Records show what `before` sets as it is at their own time, and leave the steps alone."""

import json
import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from model_check import assert_matches_model
from product import assert_same_bits, final, records, same_bits, saved, summary

REFERENCE = ("--backend", "reference")
DECAY = """
grid: {shape: {x: 5}}
time: {steps: 4, dt: 0.25}
scalars: {level: 0}
fields: {u: 1 + ix, factor: {scratch: true}, square: 0, later: 0}
step:
  - factor: 1 + t
  - integrate: {u: -square / 10}
    method: ssprk3
    before: {square: factor * u^2, level: mean(u), later: u}
  - later: 7
monitors: {every: 1, values: {shown: sum(square), right: (1 + t) * sum(u^2), error: level - mean(u)}}
probes: {square: {field: square, at: {x: 2.5}}, u: {field: u, at: {x: 2.5}}}
snapshots: {every: 2}
"""
# The solve starts from its last answer and stops early, and `calls` and `total` add up.
WITH_MEMORY = """
grid: {shape: {x: 12, y: 6}}
time: {steps: 5, dt: 0.5 / (1 + max(abs(p)))}
boundary: zero
scalars: {calls: 0}
fields: {q: x * y / 50, p: 0, total: 0}
kernels: {lap: {type: laplacian}}
step:
  integrate: {q: p / 9 + total / 99 + calls / 999}
  method: heun
  before:
    - {solve: lap(p) - (ix < 0) * p == q, for: p, tolerance: 1e-3}
    - {total: total + p, calls: calls + 1, q: q * 0.99}
"""
EVERY_RECORD = [
    *("--set", "monitors={every: 1, values: {m: sum(total) + calls}}"),
    *("--set", "probes={p: {field: p, at: {x: 3, y: 2}}}"),
    *("--set", "snapshots.every=1", "--set", "images.every=2", "--set", "checkpoint={every: 1, keep: 9}"),
]


def test_every_record_is_of_its_own_time(product):
    config = product.config(DECAY)
    out = product.run(config, *REFERENCE)
    got = records(out)
    _, times, shown, right, error = got["monitors.csv"].T
    assert_allclose(shown, right, rtol=1e-15)
    assert_array_equal(error, 0)
    assert_allclose(got["probes/square.csv"][:, 2], (1 + times) * got["probes/u.csv"][:, 2] ** 2, rtol=1e-15)
    for name, t in ("step-00000000.h5", 0), ("step-00000002.h5", 0.5), ("final.h5", 1):
        assert_allclose(got[f"{name}/square"], (1 + t) * got[f"{name}/u"] ** 2, rtol=1e-15)
    assert_array_equal(final(out, "later"), 7)
    assert_matches_model(out, config)
    stopped = product.run(config, *REFERENCE, "--set", f"monitors.stop_when=shown == {shown[2]!r}")
    assert summary(stopped)["step"] == 2


@pytest.mark.parametrize(("backend", "ranks"), [("reference", 1), ("cpu", 2), ("cuda", 1)])
def test_recording_and_stopping_change_no_step(product, backend, ranks):
    config, out = product.config(WITH_MEMORY), product.folder()
    plain = product.run(config, *REFERENCE)
    options = ["--backend", backend, *EVERY_RECORD]
    product.attempt(config, out, *options, "--set", "time.steps=2", ranks=ranks)
    restarted = product.run(config, *REFERENCE, "--restart", out / "final.h5")
    product.attempt(config, out, *options, ranks=ranks)
    for name in "q", "p", "total":
        assert same_bits(final(out, name), final(plain, name))
        assert same_bits(final(restarted, name), final(plain, name))
    assert_same_bits(out, product.run(config, *REFERENCE, *EVERY_RECORD))
    with h5py.File(out / "final.h5") as file:
        assert (file["scalars/calls"][()], file["scalars/carried(calls)"][()]) == (11, 10)
        assert_allclose(file["fields/total"][...], file["carried/total"][...] + file["fields/p"][...])
    assert set(json.loads(product.call("inspect", out / "final.h5", "--json").stdout)["carried"]) == {
        "p",
        "total",
    }


def test_a_run_that_ends_at_a_checkpoint_without_a_refresh_gets_one(product):
    config = product.config(DECAY)
    whole = product.run(config, *REFERENCE)
    out = shutil.copytree(whole, product.folder())
    (out / "final.h5").unlink()
    with h5py.File(saved(out)[4], "r+") as file:
        del file["fields/square"]
        file.move("carried/square", "fields/square")
    product.attempt(config, out, *REFERENCE)
    assert same_bits(final(out, "square"), final(whole, "square"))


def test_a_monitor_reads_past_levels_of_their_own_time(product):
    config = product.config(DECAY)
    monitors = "monitors={every: 2, values: {old: 'sum(square[t-2])', now: sum(square)}}"
    _, _, old, now = records(product.run(config, *REFERENCE, "--set", monitors))["monitors.csv"].T
    assert_array_equal(old[1:], now[:-1])
    in_step = "step.2.later=square[t-1]"
    product.call("check", config, "--set", monitors, "--set", in_step, expect=2, saying="a second field")


def test_a_before_that_needs_an_earlier_stage_does_not_end_the_run(product):
    config = product.config("""
        grid: {shape: {x: 4}}
        time: {steps: 2}
        fields: {u: 0, density: 0, p: 0}
        step:
          - density: 2
          - {integrate: {u: p}, before: {solve: p == 1 / density, for: p}}
        monitors: {every: 1, values: {top: max(p)}}
    """)
    out = product.run(config, *REFERENCE, saying="'before' fails on the values of step 0")
    assert_allclose(records(out)["monitors.csv"][:, 2], [np.nan, 0.5, 0.5])
    assert_allclose(final(out), 1)


def test_python_reads_them_as_they_are_now(product, fp64sim):
    sim = fp64sim.Simulation(
        product.config(DECAY), set={"monitors": None, "probes": None}, backend="reference"
    )
    for _ in range(3):
        assert sim.scalars["level"] == pytest.approx(sim.fields["u"].mean(), 1e-15)
        assert_allclose(sim.fields["square"], (1 + sim.time) * sim.fields["u"] ** 2, rtol=1e-15)
        sim.advance()
    sim.fields["square"]
    sim.fields["u"] = 2
    assert_array_equal(sim.fields["square"], 1.75 * 4)
