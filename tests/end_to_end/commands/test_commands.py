"""The command line itself, and `check`."""

import json
import os
import pty
import re
import subprocess

import pytest

from product import BINARY, end, saved, summary

HEAT = """
grid: {shape: [40, 30, 20]}
time: {steps: 25}
boundary: zero
fields: {u: x}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.1*lap(u)}
snapshots: {every: 10, stride: 2, precision: float32}
checkpoint: {every: 5}
"""


@pytest.fixture
def config(product):
    return product.config(HEAT)


@pytest.mark.parametrize(
    "options",
    [
        ("--backend", "gpu"),
        ("--threads", "0"),
        ("--threads", "2x"),
        ("--decomposition", "2,1"),
        ("--decomposition", "1,1,1,1"),
        ("--walltime", "soon"),
        ("--out", ""),
        ("--wall", "1h"),
        ("--restart", "nowhere.h5"),
    ],
)
def test_a_bad_option_is_named(product, config, options):
    assert options[0] in product.call("run", config, *options, expect=2).stderr
    assert not (product.work / "runs").exists()


def test_one_rank_prints_usage(product):
    assert product.call("run", ranks=3, expect=2).stderr.count("CONFIG") == 1
    assert product.call("run", "--help", ranks=3).stdout.count("Usage:") == 1
    assert product.call("--version").stdout.startswith("fp64sim 0.")
    assert "fp64sim --help" in product.call(expect=2).stderr


def test_the_command_line_wins_over_the_config(product):
    config = product.config(HEAT + "run: {out: first, threads: 3, backend: reference}")
    product.call("run", "--set", "time.steps=1", config)
    product.call("run", config, "--out", "second", "--threads", 1)
    assert [summary(product.work / name)["threads"] for name in ("first", "second")] == [3, 1]


def test_ranks_share_the_cores(product, config, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def threads(**how):
        return json.loads(product.call("check", config, "--json", "--backend", "reference", **how).stdout)[
            "threads"
        ]

    alone = threads()
    assert 1 <= alone <= len(os.sched_getaffinity(0))
    assert threads(ranks=2) == max(alone // 2, 1)
    assert threads(env={"OMP_NUM_THREADS": 5}) == 5


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores, to leave one idle")
def test_idle_cores_get_a_notice(config):
    def messages(binding):
        command = [
            "mpirun",
            "-n",
            "1",
            "--bind-to",
            binding,
            BINARY,
            "check",
            config,
            "--backend",
            "reference",
        ]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
        ).stderr

    assert "--bind-to none" in messages("hwthread")
    assert "--bind-to none" not in messages("none")


def test_a_terminal_gets_a_bar(product, config):
    ours, theirs = pty.openpty()
    endless = ("--set", "time.steps=1e9", "--set", "snapshots=", "--set", "checkpoint=")
    process = subprocess.Popen(
        product.command(config, product.folder(), *endless, "--backend", "reference"), stderr=theirs
    )
    os.close(theirs)
    text = b""
    try:
        while b" left" not in text:
            text += os.read(ours, 4096)
    finally:
        end(process)
        os.close(ours)
    assert b"\r[" in text and b"points/s" in text


def test_check_describes_the_plan(product, config):
    options = ("--backend", "reference", "--ranks", 4, "--decomposition", "2,2,1")
    plan = json.loads(product.call("check", config, *options, "--json").stdout)
    assert (plan["ranks"], plan["block"], plan["halo"], plan["last_step"]) == (4, [20, 15, 20], [1, 1, 1], 25)
    assert plan["stencils"]["lap"]["nonzero_weights"] == 7
    assert plan["bytes_per_step"] == 16 * 24000 and 8 * 24000 <= plan["flops_per_step"] <= 16 * 24000
    assert 16 * 22 * 17 * 22 <= plan["memory_bytes_per_rank"] <= 2 * 16 * 22 * 17 * 22
    assert plan["disk_bytes"]["checkpoints"] == 3 * 8 * 24000
    assert "4 ranks as [2, 2, 1]" in product.call("check", config, *options).stdout
    assert not (product.work / "runs").exists()
    snapshots = saved(product.run(config, "--backend", "reference"), "snapshots")
    assert plan["disk_bytes"]["snapshots"] == len(snapshots) * 4 * 3000


def test_check_dumps_each_pass_and_then_the_plan(product):
    config = product.config(HEAT.replace("0.1*", "k*") + "params: {k: 0.125}\n")
    dump = product.call("check", config, "--dump").stdout
    titles = re.findall(r"^== (.*) ==$", dump, re.MULTILINE)
    assert (titles[0], titles[-1]) == ("as written", "plan")
    assert titles[1:-1] and all(title.startswith("after ") for title in titles[1:-1])
    assert "fma(0.125, " in dump.partition("== plan ==")[2]
    assert "per step" not in dump
    assert product.call("check", config, "--dump", ranks=2).stdout == dump
    assert "--json" in product.call("check", config, "--dump", "--json", expect=2).stderr


def test_check_plans_for_a_larger_machine_only_when_told(product, config):
    huge = ("check", config, "--backend", "reference", "--set", "grid.shape=20000")
    assert "memory" in product.call(*huge, expect=2).stderr
    plan = json.loads(product.call(*huge, "--ranks", 1000, "--json").stdout)
    assert plan["memory_bytes_per_rank"] == pytest.approx(16 * 2000**3, rel=0.05)
