"""What would make a checkpoint fail is found before the first step, and a checkpoint's cost stays the same."""

import errno
import shutil
import subprocess

import h5py
import numpy as np
import pytest

from product import BINARY, PATIENCE, contents, fault, final, saved, summary

# A checkpoint takes 2 MiB. No test can wait for the last step.
ENDLESS = """
grid: {shape: 64}
time: {steps: 1e12}
fields: {u: 0}
step: {u: u + 1}
run: {backend: reference, threads: 1}
"""
SHORT = ("--set", "time.steps=2")


@pytest.fixture
def config(product):
    return product.config(ENDLESS)


def assert_failed_first(out, message, reason):
    assert message.count("error:") == 1 and reason in message and "takes 2.1 MB" in message
    assert (summary(out)["status"], summary(out)["step"]) == ("failed", 0)
    assert not list(out.glob("checkpoints/*"))


@pytest.mark.parametrize(("ranks", "can_reserve"), [(1, True), (2, True), (1, False)])
def test_a_disk_too_small_for_one_checkpoint(product, config, small_disk, ranks, can_reserve):
    (small_disk / "ballast").write_bytes(bytes(31 << 20))
    out = small_disk / "out"
    env = {} if can_reserve else fault(out, product.work / "trace", at="all", only="fallocate", errno=524)
    message = product.attempt(config, out, ranks=ranks, env=env, expect=1)
    assert_failed_first(out, message, "No space left on device")
    (small_disk / "ballast").unlink()
    assert "warning" not in product.attempt(config, out, *SHORT)
    assert (final(out) == 2).all()


def test_a_quota_too_small_for_one_checkpoint(product, config):
    out = product.folder()
    env = fault(out, product.work / "trace", at="all", only="fallocate", errno=errno.EDQUOT)
    assert_failed_first(out, product.attempt(config, out, env=env, expect=1), "quota exceeded")


def test_a_limit_on_the_size_of_files(product, config):
    out = product.folder()
    command = ["prlimit", "--fsize=1000000", *product.command(config, out)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 1
    assert_failed_first(out, done.stderr, "File too large")


@pytest.mark.parametrize("number", [524, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS])
def test_a_file_system_that_reserves_no_room_will_do(product, config, number):
    out = product.folder()
    env = fault(out, product.work / "trace", at="all", only="fallocate", errno=number)
    product.attempt(config, out, *SHORT, env=env)
    assert (final(out) == 2).all()


def test_hdf5_files_need_no_locks(product):
    env = fault(product.work, product.work / "trace", at="all", only="flock", errno=errno.ENOLCK)
    product.call("doctor", env=env | {"FP64SIM_CXX": "none"})
    np.save(product.work / "two.npy", np.full((1, 1, 1, 1, 1), 2.0))
    for source, result in ("two.npy", "out.h5:four"), ("out.h5:four", "out.h5:eight"):
        product.call("conv", source, "two.npy", result, "--backend", "reference", env=env)
    with h5py.File(product.work / "out.h5") as file:
        assert file["eight"][...].item() == 8


def test_a_disk_that_may_fill_later_gets_a_warning(product, config, small_disk):
    """The snapshots of steps 0 to 20 would take 42 MiB, but the run converges."""
    monitors = "monitors={every: 1, values: {top: max(u)}, stop_when: top == 2}"
    options = ("--set", "snapshots.every=1", "--set", monitors, "--quiet")
    message = product.attempt(config, small_disk / "long", *options, "--set", "time.steps=20")
    assert message.count("warning: the disk may fill") == 1 and "snapshots 44 MB" in message
    assert product.attempt(config, small_disk / "short", *options, "--set", "time.steps=3") == ""


def test_what_is_on_the_disk_already_is_not_counted_again(product, config, small_disk):
    """Twelve checkpoints fit, and a thirteenth while it is written."""
    options = ("--set", "checkpoint={every: 1, keep: 12}", "--quiet")
    for last in 12, 24:
        assert product.attempt(config, small_disk / "out", *options, "--set", f"time.steps={last}") == ""


def test_a_finished_run_needs_no_room(product, config, small_disk):
    product.attempt(config, small_disk / "out", *SHORT)
    (small_disk / "ballast").write_bytes(bytes(29 << 20))
    assert "already complete" in product.attempt(config, small_disk / "out", *SHORT)


@pytest.mark.parametrize("scene", ["new", "only on the first node", "a copy on each node"])
def test_a_folder_that_one_node_cannot_see(product, config, scene):
    nodes = [product.work / name for name in "AB"]
    for node in nodes:
        node.mkdir()
    if scene != "new":
        product.attempt(config, nodes[0] / "out", *SHORT)
    if scene == "a copy on each node":
        shutil.copytree(nodes[0] / "out", nodes[1] / "out")
        (nodes[1] / "out/checkpoints/step-00000002.h5.part").write_text("left by a kill")
    before = saved(nodes[0] / "out"), contents(nodes[1])
    first, second = (["-n", "1", "-wdir", node, BINARY, "run", config, "--out", "out"] for node in nodes)
    command = [
        "timeout",
        str(PATIENCE),
        "mpirun",
        "-q",
        "--oversubscribe",
        "--bind-to",
        "none",
        *first,
        ":",
        *second,
    ]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and done.stderr.count("error:") == 1
    assert "rank 1 on" in done.stderr
    assert f"cannot see the run folder that rank 0 has, at {nodes[1]}" in done.stderr
    assert (saved(nodes[0] / "out"), contents(nodes[1])) == before


def test_the_folder_is_not_listed_for_each_checkpoint(product, config):
    def entries_read(steps):
        options = ("--set", "grid.shape=2", "--set", "checkpoint={every: 1, keep: 7}")
        out, trace = product.run(config, *options, *SHORT), product.work / f"trace{steps}"
        env = fault(out, trace, only="readdir")
        product.attempt(config, out, *options, "--set", f"time.steps={steps}", env=env)
        assert sorted(saved(out)) == list(range(steps + 1))[-7:]
        return len(trace.read_text().splitlines())

    assert entries_read(30) == entries_read(3) > 0


def test_a_smaller_keep_prunes_the_earlier_jobs_checkpoints(product, config):
    options = ("--set", "grid.shape=2", "--set", "checkpoint={every: 1, keep: 9}", "--set", "time.steps=5")
    out = product.run(config, *options)
    product.attempt(config, out, *options, "--set", "time.steps=6", "--set", "checkpoint.keep=3")
    assert sorted(saved(out)) == [4, 5, 6]
