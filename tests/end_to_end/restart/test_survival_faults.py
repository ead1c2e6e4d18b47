"""A kill or a failure at any call that changes the run folder loses nothing."""

import errno
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import pytest

from clock import standing_still
from product import assert_same_bits, contents, fault, full, saved, summary

WAVE = """
grid: {shape: [6, 5, 4]}
time: {steps: 5}
boundary: periodic
fields: {u: uniform(7)}
step:
  u: 0.9*u - 0.5*u[t-1] + 0.1*u[z+1, x-1]
monitors: {every: 2, values: {total: sum(u)}}
probes: {p: {field: u, at: {x: 2, y: 2, z: 2}}}
profiles: {q: {value: mean(u), along: y, every: 3}}
snapshots: {every: 3}
checkpoint: {every: 4, keep: 2}
run: {backend: reference, threads: 1}
"""
FURTHER = ("--set", "time.steps=7", "--set", "monitors.values.top=max(u)", "--set", "snapshots.compress=true")
WAYS = {"background": {}, "waiting": {"FP64SIM_BACKGROUND_BYTES": 0}}


def files(out):
    """All that must not depend on how the run got there."""
    found = {str(path.relative_to(out)): data for path, data in contents(out).items()}
    return {name: data for name, data in found.items() if name not in ("run.log", "summary.json")}


def assert_whole(product, out):
    for path in [*saved(out).values(), *saved(out, "snapshots").values()]:
        product.call("inspect", path)


class Trial:
    """One command from one state of the folder, with one call broken each time."""

    def __init__(self, product, scene, way="background"):
        self.way = WAYS[way]
        self.product, self.config = product, product.config(WAVE)
        self.out, self.start, self.trace = (product.work / name for name in ("out", "start", "trace"))
        self.options = {"new": (), "extended": FURTHER, "damaged": (), "fresh": ("--fresh",)}[scene]
        if scene != "new":
            product.attempt(self.config, self.start, *(FURTHER if scene == "fresh" else ()))
        if scene == "damaged":
            os.truncate(saved(self.start)[5], 100)
        self.attempt()
        self.want = files(self.out)
        self.summary = self.outcome()

    def outcome(self):
        return {key: summary(self.out)[key] for key in ("status", "step", "time", "monitors")}

    def attempt(self, expect=0, **how):
        shutil.rmtree(self.out, ignore_errors=True)
        if self.start.exists():
            subprocess.run(["cp", "-a", self.start, self.out], check=True)
        self.trace.write_text("")
        env = fault(self.out, self.trace, **how) | self.way | standing_still()  # so that the calls repeat
        message = self.product.attempt(self.config, self.out, *self.options, expect=expect, env=env)
        self.calls = self.trace.read_text().splitlines()  # two threads make them, so their order varies
        return message

    def recovers(self, point):
        """The same command again, which must find no damage that the scene did not bring."""
        for step, path in saved(self.out).items():
            name = str(path.relative_to(self.out))
            earlier = self.start / name
            known = [self.want.get(name), earlier.read_bytes() if earlier.exists() else None]
            if path.read_bytes() not in known:
                assert step == 0, f"{name} is wrong after {self.calls[point - 1]}"  # the one that is pruned
                self.product.call("inspect", path)
        self.product.attempt(self.config, self.out, *self.options)
        got = files(self.out)
        wrong = [name for name in got.keys() | self.want.keys() if got.get(name) != self.want.get(name)]
        assert not wrong, f"after call {point}, {self.calls[point - 1]}"
        assert self.outcome() == self.summary


# Without --full, a sample of the points.
SCENES = [
    ("new", "background", 11),
    ("extended", "waiting", 11),
    *(full(scene, way, 1) for scene in ("new", "extended", "damaged", "fresh") for way in WAYS),
]


@pytest.mark.parametrize(("scene", "way", "stride"), SCENES)
def test_a_kill_at_each_call(product, scene, way, stride, capsys):
    trial = Trial(product, scene, way)
    count = len(trial.calls)
    points = range(1, count + 1, stride)
    for point in points:
        trial.attempt(at=point, expect=-signal.SIGKILL)
        trial.recovers(point)
    with capsys.disabled():
        print(f"\n{scene} run: killed at {len(points)} of {count} points")


@pytest.mark.parametrize(("scene", "way", "stride"), SCENES)
def test_a_failure_of_each_call(product, scene, way, stride, capsys):
    trial = Trial(product, scene, way)
    count = len(trial.calls)
    points = range(1 + stride // 2, count + 1, stride)
    for point in points:
        number = errno.ENOSPC if point % 2 else errno.EIO
        message = trial.attempt(at=point, errno=number, expect=1)
        call, path = trial.calls[point - 1].split(" ", 1)
        named = path.removesuffix(".part")
        if call == "link":
            named = trial.out / "final.h5"
        elif call == "rename" and path.endswith(".csv"):  # set aside, and the message has its new name
            named = path.removesuffix("csv") + "until-5.csv"
        assert str(named) in message and os.strerror(number) in message, f"{call} {path}: {message}"
        assert message.count("error:") == 1
        published = [
            line for line in trial.calls[: point - 1] if re.match(r"rename .*checkpoints.*part", line)
        ]
        assert not published or Path(published[-1].split(" ", 1)[1].removesuffix(".part")).exists()
        trial.recovers(point)
    with capsys.disabled():
        print(f"\n{scene} run: failed at {len(points)} of {count} points")


@pytest.mark.parametrize("way", WAYS)
def test_the_order_on_disk(product, way):
    calls = [line.replace(f"{product.work}/out", "") for line in Trial(product, "new", way).calls]
    order = [
        "fsync /snapshots/step-00000005.h5.part",
        "rename /snapshots/step-00000005.h5.part",
        "fsync /snapshots",
        "fsync /monitors.csv",
        "fsync /probes/p.csv",
        "fsync /checkpoints/step-00000005.h5.part",
        "rename /checkpoints/step-00000005.h5.part",
        "fsync /checkpoints",
        "unlink /checkpoints/step-00000000.h5",
        "rename /final.h5.part",
        "rename /summary.json.part",
    ]
    last = {call: place for place, call in enumerate(calls)}
    assert sorted(order, key=last.__getitem__) == order

    named = calls.index("rename /checkpoints/step-00000004.h5.part")
    since_step_0 = calls[calls.index("rename /checkpoints/step-00000000.h5.part") : named]
    assert {
        "rename /snapshots/step-00000003.h5.part",
        "fsync /snapshots",
        "fsync /monitors.csv",
        "fsync /probes/p.csv",
        "fsync /checkpoints/step-00000004.h5.part",
    } <= set(since_step_0)


@pytest.mark.parametrize(("rank", "call"), [(0, "fallocate"), (1, "pwrite"), (2, "fsync")])
def test_a_failure_on_one_rank_ends_all(product, rank, call):
    config, out = product.config(WAVE), product.folder()
    large = (
        "--set",
        "grid.shape=[48, 256, 256]",
        "--set",
        "snapshots=",
        "--set",
        "time.steps=1",
    )  # three slabs
    env = fault(out, product.work / "trace", at=1, only=call, rank=rank, errno=errno.EIO)
    message = product.attempt(config, out, *large, ranks=3, env=env, expect=1)
    assert len(re.findall("error: cannot write .*step-00000000.h5", message)) == 1
    assert not list(out.glob("checkpoints/*"))
    assert summary(out)["status"] == "failed"


def test_a_checkpoint_that_cannot_be_read_is_not_damaged(product):
    config = product.config(WAVE)
    out = product.run(config)
    before = contents(out)
    env = fault(out / "checkpoints", product.work / "trace", at=3, only="pread", errno=errno.EIO)
    message = product.attempt(config, out, "--set", "time.steps=9", env=env, expect=1)
    assert "step-00000005.h5: Input/output error" in message
    assert contents(out) == before


def test_a_file_system_without_locks_gets_a_warning(product):
    out = product.folder()
    env = fault(out, product.work / "trace", at=1, only="fcntl", errno=errno.ENOLCK)
    assert "warning: cannot lock" in product.attempt(product.config(WAVE), out, env=env)


def test_a_file_system_without_hard_links_gets_a_symbolic_one(product):
    config, out = product.config(WAVE), product.folder()
    product.attempt(config, out, env=fault(out, product.work / "trace", at=1, only="link", errno=errno.EPERM))
    assert os.readlink(out / "final.h5") == "checkpoints/step-00000005.h5"
    assert_same_bits(product.run(config), out)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    ("compress", "room", "victim"), [(False, 2.3, "checkpoints"), (True, 1.9, "snapshots")]
)
def test_a_full_disk(product, small_disk, ranks, compress, room, victim):
    """A snapshot is 0.5 MiB and a checkpoint 1 MiB, so there is room for step 0 and little more."""
    config, out = product.config(WAVE), small_disk / "out"
    options = ("--set", "grid.shape=[16, 64, 64]", "--set", f"snapshots.compress={compress}".lower())
    ballast = small_disk / "ballast"
    ballast.write_bytes(bytes(int((32 - room) * 2**20)))
    message = product.attempt(config, out, *options, ranks=ranks, expect=1)
    assert len(re.findall(f"error: cannot write .*{victim}/step-.*No space left on device", message)) == 1
    assert list(saved(out)) == [0] and not list(out.rglob("*.h5.part"))
    assert_whole(product, out)

    ballast.unlink()
    assert "checkpoint of step 0" in product.attempt(config, out, *options, ranks=ranks)
    assert_same_bits(product.run(config, *options), out)
    with h5py.File(saved(out, "snapshots")[3], "r") as file:
        assert file["fields/u"].compression == ("gzip" if compress else None)
