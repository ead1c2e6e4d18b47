"""NVIDIA's compiler takes the very text that the stand-in ran."""

import pytest

from gpu import WORKLOADS, compile_for_real, every_schedule, needs_stand_in, observe
from product import CASES, full

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("architecture", [90, full(80)])
@pytest.mark.parametrize("name", CASES)
def test_the_kernels_of_the_cases_compile(product, cases, name, architecture):
    needs_stand_in()
    run = observe(product, cases[name])
    compiled = {
        kernel for source in run.sources for kernel in compile_for_real(source, architecture).registers
    }
    assert run.kernels
    assert run.kernels <= compiled


@pytest.mark.full
@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("name", CASES)
def test_the_tuned_kernels_of_the_cases_compile(product, cases, name, architecture):
    needs_stand_in()
    env = {"FP64SIM_STAND_IN_ARCHITECTURE": architecture, "FP64SIM_CUDA_SCHEDULE": 1}
    run = observe(product, cases[name], env=env)
    assert run.kernels <= {
        k for source in run.sources for k in compile_for_real(source, architecture).registers
    }


def small(name, depth):
    return WORKLOADS[name], "--set", "grid.shape=[4, 8, 8]", "--set", f"time.steps={max(depth, 1)}"


def assert_no_spills(run, architecture):
    for source in run.sources:
        spilling = {
            name: n for name, n in compile_for_real(source, architecture).local_bytes.items() if n > 0
        }
        assert not spilling


@pytest.mark.parametrize("architecture", [90, full(80), full(120)])
@pytest.mark.parametrize("name", ["box27", "conv9", "dense7", "grayscott", "heat7", "wave25"])
def test_the_workloads_spill_nothing(product, name, architecture):
    needs_stand_in()
    run = observe(product, *small(name, 3), env={"FP64SIM_CUDA_SCHEDULE": 1, "FP64SIM_DEPTH": 3})
    assert run.tuned_kernels
    assert_no_spills(run, architecture)


@pytest.mark.full
@pytest.mark.parametrize("architecture", [80, 90, 120])
@pytest.mark.parametrize("name", WORKLOADS)
def test_no_schedule_of_the_workloads_spills(product, name, architecture):
    needs_stand_in()
    for depth in 1, 3, 5:
        env = {"FP64SIM_STAND_IN_ARCHITECTURE": architecture, "FP64SIM_DEPTH": depth}
        runs = list(every_schedule(product, *small(name, depth), env=env))
        assert runs
        for run in runs:
            assert_no_spills(run, architecture)
