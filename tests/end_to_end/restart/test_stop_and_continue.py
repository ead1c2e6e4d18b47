"""However a run stops, the same command again ends with the records of a run that never stopped."""

import os
import random
import signal

import h5py
import pytest

from clock import ticking
from product import (
    assert_same_bits,
    contents,
    final,
    full,
    newest,
    records,
    same_bits,
    saved,
    stop_at_next_checkpoint,
    summary,
)

NOISY_WAVE = """
grid: {shape: [20, 24, 28]}
params: {c: 0.1}
time: {steps: %d}
boundary: periodic
fields: {u: uniform(7)}
kernels: {lap: {type: laplacian, order: 4}}
step:
  u: 1.99*u - 0.99*u[t-1] + c*lap(u) + 1e-3*(uniform(8) - 0.5)
monitors: {every: %d, values: {total: sum(u)}}
probes: {p: {field: u, every: %d, at: {x: 14, y: 12, z: 10}}}
snapshots: {every: %d}
checkpoint: {every: %d, keep: 3}
"""


class Wave:
    """The noisy wave on one backend."""

    def __init__(self, product, backend, cadences):
        self.product, self.config = product, product.config(NOISY_WAVE % cadences)
        self.backend = ("--backend", backend)

    def run(self, *options, **how):
        return self.product.run(self.config, *self.backend, *options, **how)

    def attempt(self, out, *options, **how):
        return self.product.attempt(self.config, out, *self.backend, *options, **how)

    def partial(self):
        return self.run("--set", "time.steps=37", ranks=3)

    def continues(self, out, *options, ranks=1, after=0):
        """Starting over gives the same bits too, so see that the snapshot of step `after` is not written again."""
        witness = saved(out, "snapshots")[after]
        os.utime(witness, (1e9, 1e9))
        message = self.attempt(out, *options, ranks=ranks)
        assert witness.stat().st_mtime == 1e9, f"went back to step {after} or before"
        return message

    def stop(self, out, number, ranks=1, delay=0.0, meanwhile=lambda: None):
        """Start, wait for a new checkpoint, send the signal; returns the exit code."""
        command = self.product.command(self.config, out, *self.backend, ranks=ranks)
        return stop_at_next_checkpoint(command, out, number, delay, meanwhile)

    def assert_finishes_as_if_never_stopped(self, out):
        steps = ("--set", f"time.steps={newest(out) + 50}")
        self.continues(out, *steps)
        assert_same_bits(self.run(*steps), out)


@pytest.fixture(params=["cpu", full("cuda")])
def backend(request):
    return request.param


@pytest.fixture
def wave(product, backend):
    return Wave(product, backend, (60, 4, 3, 25, 10))


@pytest.fixture
def endless(product, backend):
    """No test lets it finish, yet a run that outlives its test stops after 5 GB of snapshots."""
    return Wave(product, backend, (10**7, 7, 5, 200, 20))


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_extends_on_other_ranks(wave):
    out = wave.partial()
    wave.continues(out, ranks=2, after=25)
    assert_same_bits(wave.run(), out)
    assert sorted(saved(out)) == [40, 50, 60]
    assert same_bits(records(out)["step-00000060.h5/u"], final(out)), "the last snapshot is wrong"


@pytest.mark.parametrize("damaged", ["length", "fields/u", "history/u/1"])
def test_passes_over_a_damaged_checkpoint(wave, damaged):
    out = wave.partial()
    path = out / "checkpoints/step-00000037.h5"
    if damaged == "length":
        os.truncate(path, path.stat().st_size // 2)
    else:
        with h5py.File(path, "r+") as file:  # not the last bit: the next steps often round that one away
            file[damaged][3, 4, 5] = (file[damaged][3, 4, 5].view("i8") ^ 1 << 20).view("f8")
    assert "step-00000037" in wave.continues(out, after=25), "the damaged checkpoint is not named"
    assert_same_bits(wave.run(), out)


def test_keeps_the_records_when_all_checkpoints_are_damaged(wave):
    out = wave.partial()
    for path in saved(out).values():
        os.truncate(path, 100)
    before = {
        path: data
        for path, data in contents(out).items()
        if path.suffix == ".csv" or path.parent.name == "snapshots"
    }
    wave.attempt(out, expect=1, saying="every checkpoint in")
    assert before.items() <= contents(out).items(), "records were lost"
    wave.attempt(out, expect=1, saying="every checkpoint in")  # a requeued job must not start over either


def test_refuses_another_problem_in_the_folder(product, wave):
    out = wave.run()
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    assert "--fresh" in wave.attempt(out, "--set", "params.c=0.11", expect=2)
    assert contents(out) == before, "a refused run touched the folder"
    reworded = product.config("# a comment\n" + wave.config.read_text().replace("c: 0.1", "c: 1.0e-1"))
    product.attempt(reworded, out, *wave.backend)
    assert (out / "final.h5").read_bytes() == before[out / "final.h5"], "a finished run was rewritten"
    wave.attempt(out, "--set", "params.c=0.11", "--fresh")
    assert_same_bits(wave.run("--set", "params.c=0.11"), out)
    assert (out / "notes.txt").exists(), "--fresh removed the user's file"


def test_restarts_into_another_folder(wave):
    # With u starting as 0, only the checkpoint can give the answer.
    out = wave.run("--restart", wave.partial() / "final.h5", "--set", "fields.u=0")
    assert same_bits(final(wave.run()), final(out))


@pytest.mark.parametrize(("name", "ranks"), [("SIGTERM", 1), ("SIGINT", 1), ("SIGUSR1", 2)])
def test_checkpoints_on_a_signal(product, endless, name, ranks):
    out = product.folder()
    assert endless.stop(out, signal.Signals[name], ranks) == 75
    assert summary(out)["status"] == "interrupted"
    assert summary(out)["step"] == newest(out)
    assert not (out / "final.h5").exists()
    endless.assert_finishes_as_if_never_stopped(out)


def test_survives_twelve_kills(product, endless):
    out, rng = product.folder(), random.Random(3)
    for _ in range(12):
        endless.stop(out, signal.SIGKILL, delay=rng.uniform(0, 0.05))
        for files in saved(out), saved(out, "snapshots"):
            with h5py.File(files[max(files)], "r") as file:
                assert file["fields/u"][...].all(), "a half-written file has its final name"
    endless.assert_finishes_as_if_never_stopped(out)


def test_refuses_a_second_live_run(product, endless):
    def second_run():
        endless.attempt(out, "--fresh", "--set", "time.steps=1", expect=2, saying="another run is using")

    out = product.folder()
    assert endless.stop(out, signal.SIGTERM, meanwhile=second_run) == 75
    assert 0 in saved(out, "snapshots"), "the second run removed files"


def test_stops_before_the_walltime(product):
    # Nothing else is ever due, so a checkpoint is the walltime's own.
    out, endless = product.folder(), Wave(product, "reference", (10**8, 7, 5, 10**8, 10**8))
    endless.attempt(out, "--walltime", "8s", env=ticking(0.05), expect=75)
    assert 4 < summary(out)["step_seconds"] < 0.95 * 8
    assert summary(out)["status"] == "interrupted"
    assert summary(out)["step"] == newest(out) > 0, "no checkpoint at the last step"
