"""What a run does with the folder that it finds."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from product import (
    PATIENCE,
    STORED_RUNS,
    assert_same_bits,
    contents,
    end,
    final,
    records,
    same_bits,
    saved,
    summary,
    terminate,
    wait_until,
)

DECAY = """
grid: {shape: [3, 4, 5]}
params: {rate: 0.5}
time: {steps: 10, dt: 0.25}
fields: {u: 1024}
step: {u: rate * u}
monitors: {every: 4, values: {top: max(u)}}
probes: {p: {field: u, every: 3, at: {x: 1, y: 1, z: 1}}}
snapshots: {every: 4}
checkpoint: {every: 3, keep: 10}
run: {backend: reference, threads: 1}
"""
ENDLESS = ("--set", "params.rate=1", "--set", "time.steps=1e12", "--set", "snapshots=", "--set", "probes=")


@pytest.fixture
def config(product):
    return product.config(DECAY)


def steps(path):
    return [int(line.split(",")[0]) for line in path.read_text().splitlines()[1:]]


def test_the_files_of_a_finished_run(product, config):
    out = product.run(config)
    assert (out / "monitors.csv").read_text() == "step,time,top\n0,0,1024\n4,1,64\n8,2,4\n10,2.5,1\n"
    assert (out / "probes/p.csv").read_text() == "step,time,p0\n0,0,1024\n3,0.75,128\n6,1.5,16\n9,2.25,2\n"
    assert sorted(saved(out)) == [0, 3, 6, 9, 10] and sorted(saved(out, "snapshots")) == [0, 4, 8, 10]
    assert (out / "final.h5").samefile(saved(out)[10])
    want = {"status": "complete", "step": 10, "time": 2.5, "monitors": {"top": 1}, "decomposition": [1, 1, 1]}
    assert want.items() <= summary(out).items()
    assert summary(out)["points_per_second"] == pytest.approx(600 / summary(out)["step_seconds"])
    assert "complete at step 10" in (out / "run.log").read_text()
    assert_same_bits(out, product.run(out / "config.yaml"))


def test_the_default_folder_is_named_after_the_config(product, config):
    assert product.call("run", config, "--quiet").stderr == ""
    assert summary(product.work / "runs" / config.stem)["step"] == 10


def test_a_finished_run_says_so_and_changes_only_its_log(product, config):
    out = product.run(config)
    before = contents(out)
    assert "already complete" in product.attempt(config, out, "--quiet")
    assert [path.name for path, data in contents(out).items() if before[path] != data] == ["run.log"]


def test_a_step_already_passed_is_refused(product, config):
    out = product.run(config)
    before = contents(out)
    assert "already at step 10" in product.attempt(config, out, "--set", "time.steps=9", expect=2)
    assert contents(out) == before


def test_a_run_of_no_steps_can_be_extended(product, config):
    out = product.run(config, "--set", "time.steps=0")
    assert (final(out) == 1024).all()
    product.attempt(config, out)
    assert_same_bits(product.run(config), out)


def test_ending_at_the_step_of_the_newest_checkpoint(product, config):
    out = product.run(config)
    os.truncate(saved(out)[10], 10)
    product.attempt(config, out, "--set", "time.steps=9")
    assert_same_bits(product.run(config, "--set", "time.steps=9"), out)
    assert (out / "checkpoints/step-00000010.h5.damaged").exists()
    product.attempt(config, out)
    assert_same_bits(product.run(config), out)


def test_another_stop_when_extends_a_converged_run(product, config):
    def until(limit):
        return (
            "--set",
            "time.steps=99",
            "--set",
            "snapshots.every=5",
            "--set",
            f"monitors.stop_when=top < {limit}",
        )

    out = product.run(config, *until(5))
    assert "already converged at step 8" in product.attempt(config, out, *until(5))
    product.attempt(config, out, *until(1))
    assert (summary(out)["status"], summary(out)["step"]) == ("converged", 12)
    assert sorted(saved(out, "snapshots")) == [0, 5, 10, 12]
    assert "never held" in product.attempt(config, out, *until(0))


def test_new_cadences_apply_after_the_resumed_step(product, config):
    out = product.run(config, "--set", "time.steps=8")
    product.attempt(
        config, out, "--set", "time.steps=14", "--set", "monitors.every=5", "--set", "snapshots.every=7"
    )
    assert steps(out / "monitors.csv") == [0, 4, 8, 10, 14]
    assert sorted(saved(out, "snapshots")) == [0, 4, 8, 14]
    assert len(records(out)["snapshots.xdmf"]) == 4


def test_new_columns_set_the_old_table_aside(product, config):
    out = product.run(config)
    product.attempt(config, out, "--set", "time.steps=12", "--set", "monitors.values.low=min(u)")
    assert steps(out / "monitors.until-10.csv") == [0, 4, 8]
    assert (out / "monitors.csv").read_text() == "step,time,top,low\n12,3,0.25,0.25\n"
    product.attempt(config, out, "--fresh")
    assert not (out / "monitors.until-10.csv").exists()


def test_a_monitor_of_an_unsaved_past_level_is_refused(product, config):
    out = product.run(config)
    before = contents(out)
    change = ("--set", "time.steps=12", "--set", "monitors.values.change=max(u[t-1] - u)")
    assert "u[t-1]" in product.attempt(config, out, *change, expect=2)
    assert contents(out) == before


def test_another_backend_gets_a_notice(product, config):
    out = product.run(config)
    assert "was on the reference backend" in product.attempt(config, out, "--backend", "cpu", "--quiet")


@pytest.mark.parametrize("name", ["config.yaml", "monitors.csv", "snapshots/step-00000004.h5"])
@pytest.mark.parametrize("options", [(), ("--fresh",)])
def test_a_strangers_file_is_never_overwritten(product, config, name, options):
    out = product.folder()
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    assert name in product.attempt(config, out, *options, expect=2)
    assert contents(out) == {out / name: b"mine"}


def test_fresh_removes_the_runs_files_and_no_others(product, config):
    out = product.run(config)
    mine = ["probes/mine.csv", "snapshots/step-00000004.png", "checkpoints/step-3.h5", "checkpoints/best.h5"]
    for name in mine:
        (out / name).write_text("mine")
    product.attempt(config, out, "--fresh", "--set", "probes=", "--set", "snapshots=", "--set", "monitors=")
    assert all((out / name).read_text() == "mine" for name in mine)
    assert not {"p.csv", "monitors.csv", "snapshots.xdmf"} & {path.name for path in out.rglob("*")}
    assert not saved(out, "snapshots")


def test_fresh_is_ignored_in_a_requeued_job(product, config):
    out = product.run(config, "--set", "time.steps=5")
    message = product.attempt(config, out, "--fresh", env={"SLURM_RESTART_COUNT": 1})
    assert "ignoring --fresh" in message and summary(out)["steps_taken"] == 5


def test_final_h5_alone_is_enough_to_go_on(product, config):
    out = product.run(config, "--set", "time.steps=5")
    shutil.rmtree(out / "checkpoints")
    product.attempt(config, out)
    assert summary(out)["steps_taken"] == 5
    assert_same_bits(product.run(config), out)


def test_a_newer_format_stops_the_run_and_changes_nothing(product, config):
    out = product.run(config)
    with h5py.File(saved(out)[10], "r+") as file:
        file.attrs["format_version"] = 3
    before = contents(out)
    assert "format version 3" in product.attempt(config, out, "--set", "time.steps=12", expect=1)
    assert contents(out) == before


def test_a_restart_keeps_step_and_time_and_outlives_its_checkpoint(product, config):
    old = product.run(config)
    restart = ("--restart", saved(old)[6], "--set", "time.dt=1", "--set", "params.rate=2")
    out = product.run(config, *restart)
    assert (out / "monitors.csv").read_text() == "step,time,top\n8,3.5,64\n10,5.5,256\n"
    assert "started from step 6" in product.attempt(config, out, *restart[2:], expect=2)
    shutil.rmtree(old)
    product.attempt(config, out, *restart, "--set", "time.steps=12")
    assert (summary(out)["time"], summary(out)["steps_taken"], final(out).max()) == (7.5, 2, 1024)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--set", "grid.shape=5"), "[3, 4, 5]"),
        (("--set", "fields.u=[1, 2]"), "2 channels"),
        (("--set", "time.steps=9"), "already at step 10"),
        (("--set", "step.u=u[t-2]"), "u[t-2]"),
        (("--set", "step.u=u[t-1]", "--set", "time.dt=1"), "dt is 1"),
    ],
)
def test_a_restart_that_does_not_fit_is_refused(product, config, options, words):
    old, out = product.run(config, "--set", "step.u=u[t-1]"), product.folder()
    assert words in product.attempt(config, out, "--restart", old / "final.h5", *options, expect=2)
    assert not out.exists()


def test_a_restart_into_its_own_folder_is_refused(product, config):
    out = product.run(config)
    before = contents(out)
    assert "another folder" in product.attempt(
        config, out, "--restart", out / "final.h5", "--fresh", expect=2
    )
    assert contents(out) == before


def test_a_format_1_run_goes_on(product):
    """The folder is as release 0.1.0 left it at step 3. The values are whole numbers, so NumPy's are exact."""
    out = Path(shutil.copytree(STORED_RUNS / "format1", product.folder()))
    product.attempt(out / "config.yaml", out, "--set", "time.steps=8", "--backend", "reference", ranks=2)
    assert summary(out)["steps_taken"] == 5
    z, y, x, c = np.indices((3, 4, 5, 2), float)
    levels = [(x + 2 * y + 3 * z + 5 * c) ** 2] * 3
    for _ in range(8):
        levels.append(np.roll(levels[-1], -1, axis=2) - levels[-2] + np.roll(levels[-3], 1, axis=0))
    assert same_bits(final(out), levels[-1])


def start(product, config, out, *options, ready, ranks=1):
    process = subprocess.Popen(
        product.command(config, out, *ENDLESS, *options, ranks=ranks), stdin=subprocess.DEVNULL
    )
    wait_until(lambda: ready() or process.poll() is not None)
    assert process.poll() is None
    return process


def test_checkpoints_by_wall_time(product, config):
    out = product.folder()
    options = ("--set", "checkpoint={interval: 0.2s, keep: 100}", "--set", "monitors=")
    began = time.monotonic()
    process = start(product, config, out, *options, ready=lambda: len(saved(out)) >= 3)
    assert summary(out)["status"] == "running"
    assert terminate(process) == 75 and summary(out)["stopped_by"] == "SIGTERM"
    assert 0 not in saved(out) and len(saved(out)) <= (time.monotonic() - began) / 0.2 + 1


def test_a_signal_to_one_rank_stops_all(product, config):
    out = product.folder()
    options = ("--set", "checkpoint={every: 1e11}", "--set", "monitors=")
    process = start(product, config, out, *options, ranks=3, ready=lambda: saved(out))
    try:
        ranks = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(ranks[-1]), signal.SIGTERM)
        assert process.wait(PATIENCE) == 75
    finally:
        end(process)
    assert summary(out)["step"] == max(saved(out))
