"""Scalars: in stages and loops, in state files, across stops and restarts, and in Python."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from clock import ticking
from product import (
    BACKENDS,
    PATIENCE,
    STORED_RUNS,
    end,
    final,
    full,
    newest,
    prefix,
    saved,
    summary,
    wait_until,
)

REFERENCE = ("--backend", "reference")
COUNTER = """
grid: {shape: {x: 4}}
time: {steps: 3}
scalars: {n: 1, total: 0, fixed: 1/4}
fields: {u: n + ix}
setup: {fixed: fixed * sum(u)}
step: {u: u + n, n: 2 * n, total: sum(u)}
"""
GRADIENTS = """
grid: {shape: {x: 24}}
time: {steps: 1}
scalars: {rr: 0, old: 0, alpha: 0}
boundary: zero
kernels: {A: {type: laplacian, scale: -1}}
fields: {u: 0, r: 1 + ix, p: r}
step:
  - rr: sum(r^2)
  - repeat: 99
    until: rr < 1e-20
    do:
      - alpha: rr / sum(p * A(p))
      - {u: u + alpha * p, r: r - alpha * A(p)}
      - {old: rr, rr: sum(r^2)}
      - p: r + rr / old * p
"""


def scalars(path):
    with h5py.File(path) as file:
        return {name: value[()] for name, value in file["scalars"].items()}


def test_a_stage_sees_the_values_from_before_it(product):
    out = product.run(product.config(COUNTER), *REFERENCE)
    assert_array_equal(final(out).ravel(), 8 + np.arange(4))
    assert scalars(out / "final.h5") == {"n": 8, "total": 4 + 5 + 6 + 7, "fixed": 2.5}


@pytest.mark.parametrize("backend", ["reference", *map(full, BACKENDS[1:])])
def test_conjugate_gradients_by_hand(product, backend):
    out = product.run(product.config(GRADIENTS), "--backend", backend)
    matrix = 2 * np.eye(24) - np.eye(24, k=1) - np.eye(24, k=-1)
    assert_allclose(final(out).ravel(), np.linalg.solve(matrix, 1.0 + np.arange(24)), rtol=1e-12)
    assert summary(out)["loops"][0]["passes"] == 24


def test_a_scalar_in_the_seed_gives_a_loop_new_numbers(product):
    config = product.config("""
    grid: {shape: {x: 4000}}
    time: {steps: 1}
    scalars: {n: 0}
    fields: {u: 0}
    step: {repeat: 9, do: {n: n + 1, u: u + normal(n)}}
    """)
    out = product.folder()
    assert "warning" not in product.attempt(config, out, *REFERENCE)
    assert final(out).var() == pytest.approx(9, rel=0.1)


def test_only_what_needs_it_takes_the_new_format(product):
    def versions(*options):
        out = product.run(product.config(COUNTER), *REFERENCE, "--set", "snapshots.every=3", *options)
        files = (h5py.File(path) for path in (out / "final.h5", saved(out, "snapshots")[3]))
        return [file.attrs["format_version"] for file in files]

    assert versions() == [2, 1]
    plain = ("scalars=", "setup=", "fields.u=1", "step={integrate: {u: -u}}")
    assert versions(*(f"--set={each}" for each in plain)) == [1, 1]


def test_inspect_and_diff(product):
    config = product.config(COUNTER)
    first = product.run(config, *REFERENCE) / "final.h5"
    other = product.run(config, *REFERENCE, "--set", "scalars.fixed=0.5") / "final.h5"
    assert "n: a scalar, 8" in product.call("inspect", first).stdout
    assert json.loads(product.call("inspect", first, "--json").stdout)["scalars"] == scalars(first)
    assert "fixed: the difference is 2.5" in product.call("diff", first, other, expect=1).stdout
    product.call("diff", first, other, "--tol", 3)


def test_a_run_goes_on_from_its_scalars_and_passes_over_a_damaged_one(product):
    config, longer = product.config(COUNTER + "checkpoint: {every: 1}"), ("--set", "time.steps=6")
    out = product.run(config, *REFERENCE)
    assert "scalars.n" in product.attempt(config, out, *REFERENCE, "--set", "scalars.n=2", expect=2)
    with h5py.File(saved(out)[3], "r+") as file:
        file["scalars/n"][()] = 7
    assert "n does not match its checksum" in product.attempt(config, out, *REFERENCE, *longer, ranks=2)
    product.call("diff", out / "final.h5", product.run(config, *REFERENCE, *longer) / "final.h5")


def test_a_restart_takes_the_scalars_that_the_step_writes(product):
    config, out = product.config(COUNTER), product.folder()
    origin = product.run(config, *REFERENCE) / "final.h5"
    changes = ("--set", "time.steps=4", "--set", "scalars.fixed=1", "--set", "scalars.n=0")
    said = product.attempt(config, out, *REFERENCE, "--restart", origin, *changes)
    assert "no step writes fixed" in said
    assert scalars(out / "final.h5") == {"n": 16, "total": 8 + 9 + 10 + 11, "fixed": 6}


def test_a_step_that_is_given_up_leaves_the_scalars_and_the_clock_whole(product):
    config = product.config("""
    grid: {shape: {x: 8}}
    time: {end: 99, dt: 1 / (1 + n)}
    scalars: {n: 0, passes: 0}
    fields: {u: 0}
    step:
      - n: n + 1
      - {repeat: 1e15, until: it < 3, do: {passes: passes + 1, u: u + dt}}
    checkpoint: {every: 2}
    """)
    out = product.folder()
    with subprocess.Popen([*prefix(ticking(0.05)), *product.command(config, out, *REFERENCE)]) as process:
        try:
            wait_until(lambda: re.search(r"step 3\b.* loop passes into the next step", log_of(out)))
            process.send_signal(signal.SIGTERM)
            assert process.wait(PATIENCE) == 75
        finally:
            end(process)
    assert newest(out) == 3 and scalars(saved(out)[3]) == {"n": 3, "passes": 3}
    assert summary(out)["time"] == 1 + 1 / 2 + 1 / 3 and summary(out)["last_step"] is None


def log_of(out):
    return (out / "run.log").read_text() if (out / "run.log").exists() else ""


def test_a_scalar_that_is_not_finite_ends_the_run(product):
    said = product.attempt(
        product.config(COUNTER), product.folder(), *REFERENCE, "--set", "step.total=1/(n-4)", expect=3
    )
    assert "the scalar total is NaN or infinite at step 3" in said


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("step.n=u", "'u' differs from cell to cell"),
        ("step.n=[1, 2]", "one number is needed"),
        ("scalars.n=t", "a constant cannot use 't'"),
        ("grid.shape.x=n", "a constant cannot use 'n'"),
        ("scalars.u=0", "already the name of the field"),
        ("step={solve: u == 1, for: n}", "'n' is a scalar, not a field"),
    ],
)
def test_refusals(product, change, cause):
    assert cause in product.call("check", product.config(COUNTER), "--set", change, expect=2).stderr


def test_a_folder_of_format_2_continues(product):
    out = Path(shutil.copytree(STORED_RUNS / "format2", product.folder()))
    config, longer = shutil.copy(out / "config.yaml", product.work), ("--set", "time.end=2")
    assert "step 3 was shortened" in product.attempt(config, out, *REFERENCE, *longer)
    # The steps were 1/4, 2/4, and 1/4 in place of 3/4. One more reaches the end.
    assert scalars(out / "final.h5") == {"n": 5} and summary(out)["time"] == 2
    assert_array_equal(final(out).ravel(), np.arange(4) + (1 + 2 * 2 + 3) / 4 + 4)


def test_python(product, fp64sim):
    config = product.config(COUNTER)
    sim = fp64sim.Simulation(config, backend="reference")
    assert sim.scalars == {"n": 1, "total": 0, "fixed": 2.5}
    sim.advance(1)
    sim.scalars["n"] = 10
    for name, value in ("n", np.nan), ("n", [1, 2]), ("m", 1):
        with pytest.raises(fp64sim.ConfigError):
            sim.scalars[name] = value
    sim.run()
    assert sim.scalars["n"] == 40 and sim.fields["u"][0, 0, 0] == 1 + 1 + 10 + 20
    sim.save(product.work / "state.h5")
    changes = {"restart": product.work / "state.h5", "set": {"time.steps": 4}}
    assert fp64sim.run(config, out=product.folder(), backend="reference", **changes).scalars["n"] == 80
    sim.reset(set={"scalars.n": 3})
    assert sim.scalars["n"] == 3
