"""A run trusts only its own checkpoints and its own folder."""

import contextlib
import errno
import fcntl
import json
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from clock import standing_still
from product import (
    PATIENCE,
    STORED_RUNS,
    contents,
    end,
    fault,
    final,
    full,
    saved,
    summary,
    terminate,
    wait_until,
)

DECAY = """
grid: {shape: [3, 4, 6], size: [3, 2, 0.6]}
params: {rate: 0.5}
time: {steps: 4}
fields: {u: 1024}
step: {u: rate * u}
run: {backend: reference, threads: 1}
"""
ENDLESS = ("--set", "params.rate=1", "--set", "time.steps=1e12")


def steps(count):
    return "--set", f"time.steps={count}"


@pytest.fixture
def config(product):
    return product.config(DECAY)


def as_of_the_first_release(out):
    for path in saved(out).values():
        with h5py.File(path, "r+") as file:
            del file.attrs["problem_digest"]
    manifest = json.loads((out / "fp64sim.json").read_text())
    del manifest["problem_digest"]
    (out / "fp64sim.json").write_text(json.dumps(manifest))
    return out


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("change", ["params.rate=0.25", "time.dt=7", "fields.u={file: other.npy}"])
def test_another_problems_checkpoint_is_refused(product, config, change, old):
    np.save(product.work / "own.npy", np.full((3, 4, 6), 1024.0))
    np.save(product.work / "other.npy", np.ones((3, 4, 6)))
    own = ("--set", "fields.u={file: own.npy}")
    out, other = product.run(config, *own), product.run(config, *own, "--set", change, *steps(6))
    if old:
        as_of_the_first_release(other)
    stranger = Path(shutil.copy(saved(other)[6], out / "checkpoints"))
    before = contents(out)
    message = product.attempt(config, out, *own, *steps(8), ranks=2, expect=2)
    assert message.count(f"{stranger} is of another problem") == 1 and "--restart" in message
    assert not old or change.split("=")[0] in message
    assert contents(out) == before
    stranger.unlink()
    product.attempt(config, out, *own, *steps(8))
    assert (final(out) == 4).all()


def test_the_same_config_from_another_start_is_another_problem(product, config):
    out, source = product.run(config), product.run(config, "--set", "fields.u=1")
    restarted = product.run(config, "--restart", source / "final.h5", *steps(6))
    shutil.rmtree(out / "checkpoints")
    shutil.copy(restarted / "final.h5", out / "last.h5")
    (out / "last.h5").rename(out / "final.h5")
    assert "final.h5 is of another problem" in product.attempt(config, out, *steps(8), expect=2)


@pytest.mark.parametrize("old", [False, True])
def test_a_checkpoint_of_the_same_problem_is_taken_from_anywhere(product, config, old):
    reworded = product.config(DECAY.replace("0.5", "5e-1") + "snapshots: {every: 2}")
    out, other = product.run(config), product.run(reworded, *steps(6))
    shutil.copy(saved(as_of_the_first_release(other) if old else other)[6], out / "checkpoints")
    product.attempt(config, out, *steps(8))
    assert summary(out)["steps_taken"] == 2 and (final(out) == 4).all()


def test_an_old_run_goes_on_after_its_input_has_moved(product, config):
    np.save(product.work / "a.npy", np.full((3, 4, 6), 1024.0))
    np.save(product.work / "gone.npy", np.ones((3, 4, 6)))
    out = as_of_the_first_release(product.run(config, "--set", "fields.u={file: a.npy}"))
    other = as_of_the_first_release(product.run(config, "--set", "fields.u={file: gone.npy}", *steps(6)))
    (product.work / "a.npy").rename(product.work / "b.npy")
    (product.work / "gone.npy").unlink()
    moved = ("--set", "fields.u={file: b.npy}")
    assert "already complete" in product.attempt(config, out, *moved)
    stranger = Path(shutil.copy(saved(other)[6], out / "checkpoints"))
    assert "may be of another problem" in product.attempt(config, out, *moved, *steps(8), expect=2)
    stranger.unlink()
    product.attempt(config, out, *moved, *steps(8))
    assert summary(out)["steps_taken"] == 4 and (final(out) == 4).all()


def test_the_digest_is_the_same_in_every_release(product):
    """The value is libxxhash's XXH3_128bits of the sorted lines KEY=VALUE of that folder's fp64sim.json."""
    out = product.run(STORED_RUNS / "format1/config.yaml", "--backend", "reference")
    digest = json.loads(product.call("inspect", out / "final.h5", "--json").stdout)["problem_digest"]
    assert digest == json.loads((out / "fp64sim.json").read_text())["problem_digest"]
    assert digest == "8e7c3e39defed8c8284d90917799561b"


@contextlib.contextmanager
def live_run(product, config, out, *options, env=None, ranks=1):
    variables = [f"{name}={value}" for name, value in (env or {}).items()]
    command = ["env", *variables, *product.command(config, out, *ENDLESS, *options, ranks=ranks)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: (out / "summary.json").exists() or process.poll() is not None)
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            end(process)


def suspend(process):
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text())


def assert_stops_for_its_folder(process):
    assert process.wait(PATIENCE) == 1
    message = process.stderr.read()
    assert message.count("error:") == 1 and "was removed, replaced or taken" in message


@pytest.mark.parametrize("how", ["removed", "moved"])
def test_a_run_never_writes_into_its_folders_successor(product, config, how):
    out = product.folder()
    with live_run(product, config, out) as old:
        suspend(old)
        shutil.rmtree(out) if how == "removed" else out.rename(product.work / "moved")
        product.attempt(config, out)
        before = contents(out)
        old.terminate()  # which asks for a checkpoint
        old.send_signal(signal.SIGCONT)
        assert_stops_for_its_folder(old)
    assert contents(out) == before


@pytest.mark.parametrize(("names", "ranks"), [("", 2), ("*", 1), (".lock", 1)])
def test_a_run_stops_when_its_folder_is_removed(product, config, names, ranks):
    out = product.folder()
    with live_run(product, config, out, ranks=ranks) as process:
        if names:
            suspend(process)  # so that it finds all of them gone at once
            subprocess.run(f"rm -rf {out}/{names}", shell=True, check=True)
            process.send_signal(signal.SIGCONT)
        else:
            out.rename(product.work / "gone")
        assert_stops_for_its_folder(process)
    assert out.exists() == bool(names)


def test_a_rank_that_misses_the_folder_first_does_not_hide_the_cause(product, config):
    out, trace, gate = product.folder(), product.work / "trace", product.work / "gate"
    held = fault(out, trace, at=1, only="fallocate", rank=0, until=gate)  # in the trial of a checkpoint
    with live_run(product, config, out, ranks=2, env=held) as process:
        wait_until(trace.exists)
        out.rename(product.work / "gone")
        gate.touch()
        assert_stops_for_its_folder(process)


def test_the_lock_is_of_the_kind_that_crosses_nodes_and_names_its_holder(product, config):
    out = product.folder()
    with live_run(product, config, out, env={"SLURM_JOB_ID": 4711}) as process:
        with open(out / ".lock", "r+") as file:
            with pytest.raises(BlockingIOError):
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        holder = f"process {process.pid} on {socket.gethostname()}, in Slurm job 4711"
        assert holder in product.attempt(config, out, "--fresh", expect=2)
        assert terminate(process) == 75
    assert (out / ".lock").read_text() == ""


def test_a_live_run_of_the_first_release_keeps_its_folder(product, config):
    out = product.run(config)
    with open(out / ".lock") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "another run is using" in product.attempt(config, out, expect=2)


def with_locks_that(product, out, fail_with):
    """With 0 they succeed, as for a holder on another node where locks do not cross nodes."""
    return fault(out, product.work / "trace", at="all", only="fcntl", errno=fail_with)


@pytest.mark.parametrize("fail_with", [0, errno.ENOSYS])
def test_without_shared_locks_a_live_run_is_told_by_its_heartbeat(product, config, fail_with):
    out = product.folder()
    with live_run(product, config, out) as first:
        env = with_locks_that(product, out, fail_with) | standing_still()  # however late the beat comes
        assert f"process {first.pid}" in product.attempt(config, out, "--fresh", env=env, expect=2)
        first.terminate()
        assert first.wait(PATIENCE) == 75


@pytest.mark.parametrize("host", [socket.gethostname(), full("another-node")])
def test_a_killed_run_gives_way(product, config, host):
    out = product.folder()
    with live_run(product, config, out) as killed:
        killed.kill()
    (out / ".lock").write_text(json.dumps(json.loads((out / ".lock").read_text()) | {"host": host}))
    message = product.attempt(config, out, "--fresh")
    assert ("sign of life" in message) == (host == "another-node")


@pytest.mark.full
def test_without_shared_locks_a_suspended_run_loses_its_folder_and_knows_it(product, config):
    """It is stopped at a known call. Without a lock, nothing can join its look at the folder to the next one."""
    out, trace, gate = product.folder(), product.work / "held", product.work / "gate"
    held = fault(out, trace, at=1, only="fallocate", until=gate)  # in the trial of a checkpoint
    with live_run(product, config, out, env=held) as old:
        wait_until(trace.exists)
        suspend(old)
        product.attempt(config, out, "--fresh", env=with_locks_that(product, out, 0))
        before = contents(out)
        gate.touch()
        old.send_signal(signal.SIGCONT)
        assert_stops_for_its_folder(old)
    assert contents(out) == before


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("grid={shape: [3, 4, 6], spacing: [1, 0.5, 0.1]}", None),
        ("params.rate=2", None),
        ("time.dt=0.5", "dt is 0.5"),
        ("fields={u: 1024, w: x * y}", None),
        ("fields={u: 1024, w: x * y + 1e-15}", "no step writes w"),
        ("fields={u: 1024}", "holds w, which this config does not keep"),
    ],
)
def test_a_restart_says_what_differs_from_the_file(product, config, change, words):
    static = ("--set", "fields.w=x * y")
    if change.startswith("grid"):
        static = ()
    restart = ("--restart", product.run(config, *static) / "final.h5", *static, *steps(6), "--set", change)
    message = product.attempt(config, product.folder(), *restart, ranks=2 if "w:" in change else 1)
    assert message.count("warning:") == (words is not None)
    assert words is None or words in message


@pytest.mark.parametrize(
    ("change", "words"),
    [("grid.size=[3, 2, 600]", "spacing is [1, 0.5, 100]"), ("grid.origin=[0, 5, 0]", "origin is [0, 5, 0]")],
)
def test_a_restart_is_refused_if_the_cells_lie_elsewhere(product, config, change, words):
    restart, out = ("--restart", product.run(config) / "final.h5"), product.folder()
    said = product.attempt(config, out, *restart, *steps(6), "--set", change, expect=2, saying=words)
    assert not out.exists()
    product.attempt(config, out, "--set", change, *shlex.split(said.splitlines()[-1]))
    assert (final(out) == 1024 / 2**8).all()


def test_the_way_round_that_keeps_past_levels_and_scalars(product):
    config = product.config("""
    grid: {shape: {x: 2}}
    time: {steps: 3}
    scalars: {n: 0}
    fields: {u: 1, v: 0}
    step: [{u: "u + u[t-1]"}, {n: n + 1}, {v: v + n}]
    run: {backend: reference}
    """)
    moved = "--set", "grid.origin=5"
    restart = "--restart", product.run(config) / "final.h5"
    said = product.attempt(config, product.folder(), *moved, *restart, expect=2)
    out = product.run(config, *moved, *shlex.split(said.splitlines()[-1]))
    assert (final(out).max(), final(out, "v").max()) == (21, 21)  # the sixth after 1, 1; the sum of 1 to 6


def test_a_restart_may_change_the_thickness_of_a_flat_grid(product, config):
    flat = "--set", "grid.shape=[1, 4, 6]"
    restart = "--restart", product.run(config, *flat) / "final.h5", *steps(6)
    assert (final(product.run(config, *flat, *restart, "--set", "grid.size=[1, 2, 0.6]")) == 16).all()


@pytest.mark.parametrize("key", ["fields.u", "kernels.k"])
def test_fresh_does_not_remove_an_input(product, config, key):
    out = product.run(config)
    before = contents(out)
    (product.work / "link.h5").symlink_to(out / "final.h5")
    for path in out / "final.h5", saved(out)[4], "link.h5":
        reading = "--set", f"{key}={{file: {path}, dataset: fields/u}}"
        product.attempt(config, out, "--fresh", *reading, expect=2, saying="--fresh would remove")
    assert contents(out) == before
    shutil.copy(out / "final.h5", out / "start.h5")
    product.attempt(config, out, "--fresh", "--set", f"fields.u={{file: {out}/start.h5, dataset: fields/u}}")
    assert (final(out) == 4).all()


def test_a_restart_from_float32_says_so(product, config):
    old = product.run(config, "--set", "snapshots={every: 4, precision: float32}", "--set", "fields.u=1/3")
    out, restart = product.folder(), ("--restart", saved(old, "snapshots")[4], *steps(5))
    assert "holds u in float32" in product.call("check", config, *restart).stderr
    assert "holds u in float32" in product.attempt(config, out, *restart, "--quiet")
    assert (final(out) == float(np.float32(1 / 48)) / 2).all()
