"""The search on the card: it is remembered, and no kernel wins it with other bits than the plain one's."""

import json

import pytest

from gpu import JOBS, WORKLOADS, observe
from product import assert_same_bits

pytestmark = pytest.mark.usefixtures("stand_in")

WAVE = (WORKLOADS["wave25"], "--set", "grid.shape=[64, 48, 56]", "--set", "time.steps=2")


def test_the_search_leaves_the_fields_alone_and_is_remembered(product, tmp_path):
    first, second = (observe(product, *WAVE, env={"FP64SIM_CACHE_DIR": tmp_path / "cache"}) for _ in range(2))
    assert len(first.tuned_kernels) > len(second.tuned_kernels) == 1
    assert "fingerprint" in first.kernels - second.kernels
    base = product.run(*WAVE, "--backend", "reference")
    assert_same_bits(base, first.out)
    assert_same_bits(base, second.out)


@pytest.mark.parametrize(
    ("problem", "faulty", "others_remain"),
    [
        (WAVE, "_ring", True),
        (
            (
                JOBS["heat_walls"],
                "--set",
                "grid.shape=20",
                "--set",
                "time.steps=2",
                "--set",
                "fields.u.init=0",
            ),
            "stream",
            False,
        ),
        ((WORKLOADS["conv9"], "--set", "grid.shape=[6, 16, 32]", "--set", "time.steps=1"), "mma", True),
    ],
)
def test_a_kernel_with_other_bits_is_dropped(product, tmp_path, problem, faulty, others_remain):
    """The stand-in leaves a block out of the faulty kernels."""
    env = {"FP64SIM_CACHE_DIR": tmp_path / "cache", "FP64SIM_STAND_IN_FAULTY_KERNEL": faulty}
    base = product.run(*problem, "--backend", "reference")
    first, second = (observe(product, *problem, env=env) for _ in range(2))
    assert any(faulty in name for name in first.kernels)
    assert not any(faulty in name for name in second.kernels)
    assert bool(second.tuned_kernels) == others_remain
    for run in first, second:
        assert "gave other bits" in run.printed
        assert "please report" in run.printed
        assert_same_bits(base, run.out)


def test_a_reduction_counts_in_a_trial(product, tmp_path):
    """This kernel writes nothing, so only its total can show the fault."""
    config = product.config(
        "grid: {shape: 64}\ntime: {steps: 1}\nboundary: periodic\nfields: {u: uniform(1), v: 0}\n"
        "kernels: {lap: {type: laplacian}}\nstep: {v: sum(lap(u)^2)}"
    )
    env = {"FP64SIM_CACHE_DIR": tmp_path / "cache", "FP64SIM_STAND_IN_FAULTY_KERNEL": "stream"}
    run = observe(product, config, env=env)
    assert "gave other bits" in run.printed
    assert_same_bits(product.run(config, "--backend", "reference"), run.out)


def test_bench_times_every_candidate(product):
    options = ("heat7", "--set", "grid.shape=12", "--set", "time.steps=2", "--runs", 1, "--backend", "cuda")
    report = json.loads(product.call("bench", *options, "--candidates", "--json").stdout)
    candidates = [each for each in report["workloads"][0]["candidates"] if each["steps"] == 2]
    assert len({each["kernel"] for each in candidates}) > 4
    assert all(each["right_bits"] and each["estimated_seconds"] > 0 for each in candidates)
    (chosen,) = (each for each in candidates if each["chosen"])
    assert chosen["measured_seconds"] == min(each["measured_seconds"] for each in candidates)
    assert "estimated" in product.call("bench", *options, "--candidates").stdout
