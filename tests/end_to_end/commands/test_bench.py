"""`fp64sim bench` counts the right work and derives its ratios from it. No speed is asserted."""

import json
import statistics

import pytest

SMALL = ("--set", "grid.shape=[12, 13, 20]", "--set", "time.steps=3")
BYTES_PER_POINT = {"heat7": 16, "box27": 16, "wave25": 32, "grayscott": 32, "dense7": 16, "conv9": 144}
SETTLING = """
grid: {shape: 8}
time: {steps: 1000}
fields: {u: 1}
step: [{repeat: 2, do: {u: u / 2}}]
monitors: {every: 5, values: {peak: max(u)}, stop_when: peak < 1e-5}
snapshots: {every: 1}
"""


def test_the_standard_workloads(product):
    report = json.loads(product.call("bench", "--json", "--backend", "cpu", "--threads", 2, *SMALL).stdout)
    assert (report["backend"], report["ranks"], report["threads"]) == ("cpu", 1, 2)
    limits, results = report["limits"], {result["name"]: result for result in report["workloads"]}
    assert {name: result["bytes_per_point"] for name, result in results.items()} == BYTES_PER_POINT
    assert (results["dense7"]["flops_per_point"], results["conv9"]["flops_per_point"]) == (686, 4374)
    for result in results.values():
        assert (result["shape"], result["steps"], len(result["points_per_second_by_run"])) == (
            [12, 13, 20],
            3,
            3,
        )
        rate = result["points_per_second"]
        assert rate == statistics.median(result["points_per_second_by_run"]) > 0
        ceiling = limits["copy_bytes_per_second"] / result["bytes_per_point"]
        assert result["ratio_to_ceiling"] == pytest.approx(rate / ceiling)
        peak = limits["flops_per_second"] / result["flops_per_point"]
        assert result["ratio_to_fma_peak"] == pytest.approx(rate / peak)


def test_any_config_runs_to_its_own_end_and_leaves_no_file(product):
    config = product.config(SETTLING)
    table = product.call("bench", config.name, "--backend", "cpu", "--runs", 2, ranks=2).stdout
    (row,) = (line.split() for line in table.splitlines() if line.startswith(config.name))
    assert row[-6] == "10", "4^-10 is the first monitored value below 1e-5"
    assert row[-3] == row[-1] == "-", "a loop's work is unknown"
    assert list(product.work.iterdir()) == [config]


def test_two_programs_take_turns(product):
    """The other is a script that notes its arguments and claims 8 points a second."""
    other = product.work / "an old build"
    other.write_text(
        '#!/bin/sh\necho "$*" >>calls\necho "a note" >&2\necho \'{"workloads": [{"points_per_second": 8}]}\'\n'
    )
    other.chmod(0o755)
    how = "--against", other, "--runs", 2, "--backend", "reference", "--json"
    (result,) = json.loads(product.call("bench", "heat7", *SMALL, *how).stdout)["workloads"]
    assert result["other_points_per_second"] == 8 and len(result["gain_by_run"]) == 2
    assert result["gain"] == pytest.approx(result["points_per_second"] / 8)
    call = f"bench --json --runs=1 {' '.join(SMALL)} --backend reference -- heat7"
    assert (product.work / "calls").read_text().splitlines() == [call, call]


def test_a_gpu_has_limits_of_its_own(product):
    report = json.loads(
        product.call("bench", "heat7", "--json", "--backend", "cuda", "--devices", 0, *SMALL).stdout
    )
    assert report["backend"] == "cuda"
    assert report["limits"]["read_bytes_per_second"] is None
    assert report["workloads"][0]["ratio_to_ceiling"] > 0
    uploads = report["limits"]["upload_bytes_per_second_by_channels"]
    assert sorted(map(int, uploads)) == [3, 4, 18]
    assert min(uploads.values()) > 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["heat7", "heat"], "one of box27"),
        (["nowhere.yaml"], "nowhere.yaml"),
        (["heat7", "--set", "time.steps=0"], "no step"),
        (["heat7", "--set", "grid.shape=100000"], "memory"),
        (["heat7", "--against", "./nothing"], "no program ./nothing"),
    ],
)
def test_refusals(product, arguments, words):
    done = product.call("bench", *arguments, expect=2)
    assert words in done.stderr
    assert not done.stdout
