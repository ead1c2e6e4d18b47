"""What the cuda backend asks of the driver: which GPU, which transfers, and what it says when there is none."""

from pathlib import Path

import numpy as np
import pytest

from gpu import needs_no_driver, observe, without_trials
from product import final, summary

pytestmark = pytest.mark.usefixtures("stand_in")

SMALL = """
grid: {shape: [8, 12, 16]}
time: {steps: 3}
boundary: periodic
fields: {u: uniform(1)}
kernels: {lap: {type: laplacian}}
step: {u: "u + 0.1 * lap(u) + 0.01 * u[t-5]"}
"""


def test_steps_move_no_field_and_wait_for_nothing(product):
    config = product.config(SMALL)
    few, many = (without_trials(product, config, "--set", f"time.steps={n}").counters[0] for n in (3, 63))
    assert sum(many["launches"].values()) >= sum(few["launches"].values()) + 60 / 16
    assert many["to_device"] == few["to_device"]
    checks = (many["to_host"] - few["to_host"]) / 576  # each brings back one total, to look for NaN
    assert checks in range(8)
    assert many["waits"] - few["waits"] <= 2 * checks


@pytest.mark.parametrize("channels", [3, 4, 18])
def test_each_byte_crosses_once(product, tmp_path, channels):
    volume = np.random.default_rng(1).normal(size=(9, 11, 13, channels))
    np.save(tmp_path / "u.npy", volume)
    run = observe(product, product.config("time: {steps: 1}\nfields: {u: {file: u.npy}}\nstep: {u: 2 * u}"))
    assert np.array_equal(final(run.out), 2 * volume)
    assert run.counters[0]["to_device"] == volume.nbytes
    assert volume.nbytes <= run.counters[0]["to_host"] <= volume.nbytes + 4 * 576


@pytest.mark.parametrize(("visible", "buses"), [(None, [2, 3, 4]), ("3,1", [1, 1, 3])])
def test_ranks_take_the_gpus_in_turn(product, visible, buses):
    """The stand-in's ordinals 0 to 3 are on buses 4 to 1."""
    run = observe(product, product.config(SMALL), ranks=3, env={"CUDA_VISIBLE_DEVICES": visible or "0,1,2,3"})
    assert sorted(rank["bus"] for rank in run.counters) == buses


@pytest.mark.parametrize(
    ("env", "cause", "mend"),
    [
        ({"FP64SIM_STAND_IN_DRIVER": 11040}, "too old: it is for CUDA 11.4", "update the NVIDIA driver"),
        ({"FP64SIM_STAND_IN_GPUS": 0}, "finds no GPU", "--gpus-per-node"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES=''", "unset it"),
        ({"FP64SIM_STAND_IN_ARCHITECTURE": 61}, "capability 6.1, and fp64sim needs 7.0", "--backend cpu"),
        ({"FP64SIM_STAND_IN_ARCHITECTURE": 70}, "compute capability 7.0", "an older CUDA Toolkit"),
        ({"FP64SIM_STAND_IN_ARCHITECTURE": 150}, "compute capability 15.0", "a newer CUDA Toolkit"),
        ({"FP64SIM_STAND_IN_TAKEN_MB": 8192}, "out of memory", "more GPUs"),
    ],
)
def test_an_unusable_gpu_is_explained(product, env, cause, mend):
    message = product.attempt(product.config(SMALL), product.folder(), "--backend", "cuda", env=env, expect=1)
    assert cause in message
    assert mend in message


def test_a_missing_driver_is_explained(product):
    needs_no_driver()
    message = product.attempt(product.config(SMALL), product.folder(), "--backend=cuda", expect=1)
    assert "no NVIDIA driver" in message
    assert "--backend cpu" in message


def test_a_machine_without_a_card_hears_of_no_driver(product):
    needs_no_driver()
    if "0x10de\n" in [path.read_text() for path in Path("/sys/bus/pci/devices").glob("*/vendor")]:
        pytest.skip("needs a machine without NVIDIA's driver")
    out = product.folder()
    assert "GPU" not in product.attempt(product.config(SMALL), out, "--set", "grid.shape=64")
    assert "not using a GPU" in (out / "run.log").read_text()


def test_a_grid_too_large_for_the_gpu_is_refused(product):
    options = ("--backend", "cuda", "--set", "grid.shape=128")
    env = {"FP64SIM_STAND_IN_MEMORY_MB": 64, "FP64SIM_STAND_IN_GPUS": 1}
    assert "memory" in product.attempt(product.config(SMALL), product.folder(), *options, env=env, expect=2)


def test_auto_goes_on_to_the_cpu_if_the_grid_is_too_large_for_the_gpu(product):
    out, env = product.folder(), {"FP64SIM_STAND_IN_MEMORY_MB": 2}
    said = product.attempt(product.config(SMALL), out, "--set", "grid.shape=64", gpu=True, env=env)
    assert "note: not using a GPU: a grid of [64, 64, 64] needs" in said
    assert (summary(out)["backend"], summary(out)["ranks"]) == ("cpu", 1)


def test_auto_takes_a_gpu_that_works_and_passes_over_one_that_does_not(product):
    config = product.config(SMALL)
    assert summary(product.run(config, gpu=True))["backend"] == "cuda"
    assert summary(product.run(config, gpu=True, env={"FP64SIM_STAND_IN_DRIVER": 11040}))["backend"] == "cpu"


def test_the_cache_keeps_architectures_apart(product):
    """The stand-in refuses code for another one, as a card does. 8.7 has no code of its own, and takes 8.6's.

    10.3 passes over 10.1, which is a Tegra chip.
    """
    config = product.config(SMALL)
    for card, code in (90, 90), (87, 86), (103, 100):
        run = observe(product, config, env={"FP64SIM_STAND_IN_ARCHITECTURE": card})
        assert run.sources
        assert all(f"=sm_{code}\n" in source for source in run.sources)
