"""Long loops: they can be stopped without losing a step, and say when they run out of passes or meet NaN."""

import re
import signal
import subprocess

import numpy as np
import pytest

from clock import WALLTIME, Clock, ticking
from product import PATIENCE, assert_same_bits, end, final, full, newest, prefix, saved, summary, wait_until

# Quick until step BUSY, whose loop then never ends. A past level, a source and a probe all have to survive that.
TURNS_BUSY = """
grid: {shape: [6, 8, 10]}
params: {busy: 41}
time: {steps: 1000}
boundary: periodic
fields: {u: uniform(1), passes: 0}
kernels: {lap: {type: laplacian}}
step:
  - passes: 0
  - repeat: 1e12
    until: max(passes) >= 3 and it + 1 != busy
    do: {u: u + 0.05 * lap(u), passes: passes + 1}
  - u: (u + u[t-1]) / 2
sources: [{field: u, at: {x: 3, y: 3, z: 3}, add: 1 + t}]
probes: {p: {field: u, at: {x: 4, y: 4, z: 4}}}
monitors: {every: 7, values: {total: sum(u)}}
"""
ENDLESS = "grid: {shape: 8}\ntime: {steps: 3}\nfields: {u: 1}\n%s"
ENDLESS_LOOP = "[{repeat: 1e12, do: {u: u / 2 + 1}}]"
BACKENDS_AND_RANKS = [("cpu", 1), ("cpu", 2), full("cuda", 1), full("cuda", 2)]


def act_when(product, command, pattern, action):
    """Calls `action` once the run has printed that; returns its exit code and all that it printed.

    The run's clock is fast, so that its first line of progress comes soon.
    """
    command = [*prefix(ticking(0.25)), *command]
    log = product.folder().with_suffix(".log")
    with log.open("w") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        wait_until(lambda: re.search(pattern, log.read_text()) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        action(process)
        return process.wait(PATIENCE), log.read_text()
    finally:
        end(process)


def signal_when(product, command, pattern):
    return act_when(product, command, pattern, lambda process: process.send_signal(signal.SIGUSR1))


def run_out_of_time_when(product, command, pattern, seconds_left, env=None):
    clock = Clock(product)
    command = [*prefix(clock.env | (env or {})), *command, f"--walltime={WALLTIME}s"]
    return act_when(product, command, pattern, lambda _: clock.leave(seconds_left))


def in_the_loop_after(step):
    return rf"step {step} of .* loop passes into the next step"


def assert_holds_the_steps_before_the_busy_one(product, config, out, *options):
    assert (summary(out)["status"], summary(out)["step"], newest(out)) == ("interrupted", 40, 40)
    product.attempt(config, out, "--set", "time.steps=40", *options)
    assert_same_bits(product.run(config, "--set", "time.steps=40", "--backend", "reference"), out)


@pytest.mark.parametrize(("backend", "ranks"), BACKENDS_AND_RANKS)
def test_the_walltime_keeps_the_last_whole_step(product, backend, ranks):
    config, out = product.config(TURNS_BUSY), product.folder()
    command = product.command(config, out, "--backend", backend, ranks=ranks)
    code, message = run_out_of_time_when(product, command, in_the_loop_after(40), seconds_left=30)
    assert code == 75, message
    assert "stopped by walltime in a loop of step 41" in message
    assert_holds_the_steps_before_the_busy_one(product, config, out, "--backend", backend)


def test_a_signal_keeps_the_last_whole_step_and_progress_is_shown(product):
    config, out = product.config(TURNS_BUSY), product.folder()
    command = product.command(config, out, "--backend", "cpu")
    code, message = signal_when(product, command, in_the_loop_after(40))
    assert code == 75
    assert "step 40 of 1000 (4%), " in message
    assert "SIGUSR1: waiting up to" in message
    assert summary(out)["stopped_by"] == "SIGUSR1"
    assert_holds_the_steps_before_the_busy_one(product, config, out, "--backend", "cpu")


@pytest.mark.usefixtures("stand_in")
def test_without_memory_for_a_backup_the_newest_checkpoint_stays(product):
    config, out = product.config(TURNS_BUSY), product.folder()
    options = (
        "--backend",
        "cuda",
        "--set=grid.shape=[16, 64, 64]",
        "--set=params.busy=4",
        "--set=checkpoint={every: 2}",
    )
    options, env = (*options, "--set=probes="), {"FP64SIM_STAND_IN_MEMORY_MB": 5, "FP64SIM_CUDA_SCHEDULE": 0}
    command = product.command(config, out, *options)
    code, message = run_out_of_time_when(product, command, in_the_loop_after(3), seconds_left=1, env=env)
    assert code == 75, message
    assert "going back" not in message
    assert (summary(out)["stopped_by"], newest(out)) == ("walltime", 2)


@pytest.mark.parametrize("stages", [f"step: {ENDLESS_LOOP}", f"setup: {ENDLESS_LOOP}\nstep: {{u: u}}"])
@pytest.mark.parametrize("ranks", [1, full(2)])
def test_a_job_that_can_finish_no_step_fails(product, stages, ranks):
    config, out = product.config(ENDLESS % stages), product.folder()
    command = product.command(config, out, "--backend", "reference", ranks=ranks)
    in_a_loop = f"{in_the_loop_after(0)}|the loops of `setup` have taken"
    code, message = run_out_of_time_when(product, command, in_a_loop, seconds_left=1)
    assert code == 1, message
    assert "no step was finished" in message
    assert "in a loop of" in message
    assert not saved(out)


@pytest.mark.full
def test_a_signal_ends_setup(product):
    config, out = product.config(ENDLESS % f"setup: {ENDLESS_LOOP}\nstep: {{u: u}}"), product.folder()
    code, message = signal_when(product, product.command(config, out), "the loops of `setup` have taken")
    assert code == 75, message


HALVING = """
grid: {shape: 4}
time: {steps: 5}
fields: {u: 0}
step:
  - u: 2^it
  - repeat: 3
    until: max(u) <= 0.5
    do: {u: u / 2}
"""


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_a_loop_that_runs_out_of_passes_ends_the_run(product, backend):
    """From 1, 2, 4, 8 and 16, it needs 1 to 5 passes."""
    config, out = product.config(HALVING), product.folder()
    message = product.attempt(config, out, "--backend", backend, expect=3)
    assert "in step 4, this loop ran out of passes" in message and "otherwise: continue" in message
    assert f"{config.name}:8:" in message and summary(out)["status"] == "diverged"

    out = product.run(config, "--backend", backend, "--set", "time.steps=3")
    assert np.all(final(out) == 0.5)
    going_on = ("--backend", backend, "--set", "step.1.otherwise=continue")
    assert "warning" not in product.attempt(config, out, *going_on)  # it is the same problem
    assert summary(out)["loops"] == [{"line": 8, "runs": 2, "passes": 3 + 3, "ran_out": 2}]
    assert np.all(final(out) == 2)


def test_the_count_of_loops_that_ran_out_goes_on_after_a_stop(product):
    config, out = product.config(HALVING + "    otherwise: continue\n"), product.folder()
    for steps, ranks, count in [(4, 1, 1), (7, 2, 4), (7, 1, 4)]:
        product.attempt(config, out, "--backend", "reference", "--set", f"time.steps={steps}", ranks=ranks)
        assert [loop["ran_out"] for loop in summary(out)["loops"]] == [count]


def test_a_loop_in_setup_must_reach_its_condition_too(product):
    config = product.config(ENDLESS % "setup: {repeat: 3, until: max(u) < 0, do: {u: u / 2}}\nstep: {u: u}")
    product.call("run", config, "--backend", "reference", expect=3, saying="in `setup`, this loop ran out")
    changes = ("--set", "setup.until=", "--set", "setup.otherwise=continue")
    product.call("check", config, *changes, expect=2, saying="this loop has no 'until'")


@pytest.mark.parametrize("section", ["step", "setup"])
@pytest.mark.parametrize("until", ["until: max(abs(u - old)) < 1e-9, ", ""])
@pytest.mark.parametrize("update", ["{u: exp(old)}", "{solve: u - lap(u) == exp(old), for: u}"])
def test_a_fixed_point_loop_that_diverges_is_named(product, section, until, update):
    """u = exp(u) has no solution."""
    config = product.config(
        "grid: {shape: {x: 8}}\ntime: {steps: 2}\nboundary: reflect\nfields: {u: 0, old: 0}\n"
        f"kernels: {{lap: {{type: laplacian}}}}\n{section}: {{repeat: 50, {until}do: [{{old: u}}, {update}]}}\n"
        + ("step: {u: u}" if section == "setup" else "")
    )
    said = product.attempt(config, product.folder(), "--backend", "reference", expect=3)
    assert "the passes of the loop on line 6 diverge" in said and "a part of each change" in said
    assert "division" not in said and "time step" not in said


@pytest.mark.parametrize(("backend", "ranks"), [("cpu", 2), ("cuda", 1)])
@pytest.mark.parametrize("scratch", ["false", "true"])
def test_a_loop_that_meets_nan_ends_the_run(product, backend, ranks, scratch):
    config = product.config(
        f"grid: {{shape: 4}}\ntime: {{steps: 9}}\nfields: {{u: 0, p: {{scratch: {scratch}}}}}\n"
        "step: [{p: 1}, {repeat: 1e12, until: sum(p) < 9, do: {p: p * (1 + 1e9 * (it == 2)) * (it >= 2)}}, {u: p}]"
    )
    out = product.folder()
    message = product.attempt(config, out, "--backend", backend, ranks=ranks, expect=3)
    assert "diverged: p is NaN or infinite at step 3" in message
    assert summary(out)["status"] == "diverged"


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_nan_from_a_static_field_does_not(product, backend):
    config = product.config(
        "grid: {shape: 4}\ntime: {steps: 1}\nfields: {u: 0, m: sqrt(x - 1)}\n"
        "step: [{repeat: 40, until: max(m + u) < 0, otherwise: continue, do: {u: u + 1}}]"
    )
    assert np.all(final(product.run(config, "--backend", backend)) == 40)
