"""Checkpoints and snapshots are written while the steps go on. test_survival_faults.py breaks each call.

A run whose steps are very slow waits for its files instead, so these runs do not get the real clock.
"""

import contextlib
import errno
import itertools
import json
import re
import signal
import subprocess

import pytest

from clock import Clock, standing_still, ticking
from product import PATIENCE, assert_same_bits, contents, end, fault, full, prefix, saved, summary, wait_until

WAVE = """
grid: {shape: [6, 5, 4]}
time: {steps: 20}
boundary: periodic
fields: {u: uniform(7), v: {channels: 3, init: uniform(8)}}
step:
  u: 0.9*u - 0.5*u[t-1] + 0.1*u[z+1, x-1]
  v: v[y+1] - u / 8
monitors: {every: 100, values: {total: sum(u)}}
snapshots: {every: 3}
checkpoint: {every: 6, keep: 9}
run: {backend: reference, threads: 1}
"""
WAITING = {"FP64SIM_BACKGROUND_BYTES": 0}
SEVERAL_SLABS = ["grid.shape=[37, 150, 140]", "time.steps=7"]


def settings(*changes):
    return [word for change in changes for word in ("--set", change)]


def states(out):
    return {
        path.relative_to(out): data for path, data in contents(out).items() if path.suffix in (".h5", ".xdmf")
    }


def copied_steps(out):
    return [int(step) for step in re.findall(r"to copy step (\d+)", (out / "run.log").read_text())]


@pytest.mark.parametrize(
    ("ranks", "changes"),
    [
        (1, []),
        (1, ["snapshots.precision=float32"]),
        (3, ["snapshots.stride=2", "run.decomposition=[1, 3, 1]"]),
        full(3, [*SEVERAL_SLABS, "snapshots.precision=float32"]),
        full(2, [*SEVERAL_SLABS, "run.decomposition=[1, 1, 2]"]),
        full(1, ["run.backend=cuda"]),
    ],
)
def test_both_ways_write_the_same_bytes(product, ranks, changes):
    config, how = product.config(WAVE), {"ranks": ranks, "gpu": "run.backend=cuda" in changes}
    background, waiting = (
        product.run(config, *settings(*changes), env=standing_still(), **how),
        product.folder(),
    )
    message = product.attempt(config, waiting, *settings(*changes), env=WAITING | standing_still(), **how)
    assert message.count("no memory for a copy") == 1
    assert 6 in copied_steps(background) and not copied_steps(waiting)
    assert states(background) == states(waiting)


def test_compressed_snapshots_say_that_they_wait(product):
    out = product.folder()
    message = product.attempt(
        product.config(WAVE), out, *settings("snapshots.compress=true"), env=standing_still()
    )
    assert message.count("the steps wait while compressed") == 1
    assert copied_steps(out) == [6, 12, 18]


def test_check_counts_the_copy(product):
    def planned(*options):
        plan = json.loads(product.call("check", product.config(WAVE), "--json", *options).stdout)
        return plan["background_bytes_per_rank"]

    arrays = 2 + 3
    assert planned() == 8 * arrays * 120
    assert planned("--ranks", 64, *settings("grid.shape=4000")) == pytest.approx(
        8 * arrays * 1000**3, rel=0.01
    )
    out = product.run(
        product.config(WAVE), env={"FP64SIM_BACKGROUND_BYTES": int(planned())} | standing_still()
    )
    assert copied_steps(out)


@contextlib.contextmanager
def held(product, out, name, ranks, *changes, clock=None, first=lambda: None):
    """A run whose last rank cannot sync the file `name` until `gate` exists."""
    gate, trace = product.work / "gate", product.work / "trace"
    env = fault(
        out / name, trace, at=1, only="fsync", until=gate, **({"rank": ranks - 1} if ranks > 1 else {})
    )
    command = product.command(product.config(WAVE), out, *settings(*changes), ranks=ranks)
    env |= clock.env if clock else ticking(0.01)
    with subprocess.Popen([*prefix(env), *command], stdin=subprocess.DEVNULL) as run:
        try:
            first()
            wait_until(lambda: trace.exists() or run.poll() is not None)
            yield run, gate
        finally:
            gate.touch()
            end(run)


def last_row(out):
    rows = (out / "monitors.csv").read_text().split("\n")[1:-1]
    return int(rows[-1].split(",")[0]) if rows else 0


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_steps_go_on_and_the_name_waits_for_every_rank(product, ranks):
    out, clock, left = product.folder(), Clock(product), itertools.count(1000, -0.6)
    endless = ("time.steps=100000000", "snapshots=", "checkpoint={interval: 0.5s, keep: 1}")

    def tick():
        clock.leave(next(left))

    def make_checkpoint_due():
        """After some steps, and by under a second: before the first step, or after a slow one, the run waits."""
        wait_until((out / "images/u-00000500.png").exists)
        tick()

    tick()
    how = {"clock": clock, "first": make_checkpoint_due}
    with held(product, out, "checkpoints/step-", ranks, *endless, "images={every: 500}", **how) as (
        run,
        gate,
    ):
        (partial,) = out.glob("checkpoints/*.part")
        step = int(partial.name[5:13])
        wait_until(lambda: tick() or last_row(out) > step + 200)
        assert list(out.glob("checkpoints/*")) == [partial]
        gate.touch()
        wait_until(lambda: saved(out) and not partial.exists())
        assert run.poll() is None


def test_a_signal_lets_the_files_finish(product):
    out = product.folder()
    with held(product, out, "snapshots/step-00000003", 1, "time.steps=100000") as (run, gate):
        run.send_signal(signal.SIGUSR1)
        gate.touch()
        assert run.wait(PATIENCE) == 75
    step = summary(out)["step"]
    assert max(saved(out)) == step and sorted(saved(out, "snapshots")) == list(range(0, step + 1, 3))
    assert not list(out.rglob("*.part"))
    config, further = product.config(WAVE), settings(f"time.steps={step + 4}")
    product.attempt(config, out, *further)
    assert_same_bits(product.run(config, *further), out)


def test_a_run_that_diverges_keeps_the_checkpoint_before(product):
    out = product.folder()
    env = fault(out / "checkpoints/step-00000006", product.work / "trace", at=1, only="fsync", seconds=0.3)
    diverging = settings("step.v=v / (it - 8)", "snapshots=")
    product.attempt(
        product.config(WAVE),
        out,
        *diverging,
        env=env | standing_still(),
        expect=3,
        saying="diverged: v[0] is NaN",
    )
    assert sorted(saved(out)) == [0, 6]


@pytest.mark.parametrize(("rank", "call"), [(1, "fsync"), full(0, "fallocate"), full(1, "pwrite")])
def test_a_failure_on_one_rank_ends_all(product, rank, call):
    out, size = product.folder(), SEVERAL_SLABS if call == "pwrite" else []
    env = fault(
        out / "checkpoints/step-00000006", product.work / "trace", at=1, only=call, rank=rank, errno=errno.EIO
    )
    message = product.attempt(product.config(WAVE), out, *settings(*size), ranks=2, env=env, expect=1)
    assert len(re.findall("error: cannot write .*checkpoints/step-00000006.h5", message)) == 1
    assert list(saved(out)) == [0] and not list(out.rglob("*.part"))
    assert summary(out)["status"] == "failed"
