"""The shipped jobs as users run them: two GPUs, an input file, a stop and its continuation."""

import signal

import numpy as np
import pytest

from gpu import observe, on_real_gpu
from product import ROOT, assert_same_bits, final, saved, stop_at_next_checkpoint, summary

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize(
    ("name", "shape", "every", "kernels"),
    [
        ("conv3d", (8, 16, 32, 9), 1, ("convolve", "mma")),
        ("heat", (72, 50, 52), 6, ("stream2", "stream3", "stream4")),
    ],
)
def test_a_stopped_run_on_two_gpus_has_the_bits_of_cpu(product, tmp_path, name, shape, every, kernels):
    config = ROOT / f"configs/{name}.yaml"
    np.save(tmp_path / "u.npy", np.random.default_rng(1).normal(size=shape))
    settings = (
        f"grid.shape={list(shape[:3])}",
        f"fields.u={{file: {tmp_path}/u.npy}}",
        f"checkpoint={{every: {every}}}",
    )
    options = [f"--set={each}" for each in settings]
    out = product.folder()
    command = product.command(config, out, *options, "--set=time.steps=1e9", "--backend", "cuda", ranks=2)
    assert stop_at_next_checkpoint(command, out, signal.SIGUSR1) == 75
    assert summary(out)["status"] == "interrupted"

    options.append(f"--set=time.steps={max(saved(out)) + 2 * every}")
    run = observe(product, config, *options, out=out, ranks=2)
    assert "continuing" in run.printed
    assert on_real_gpu() or any(kernel.startswith(kernels) for kernel in run.kernels)
    assert np.ptp(final(out)) > 0
    assert_same_bits(product.run(config, *options, "--backend", "cpu"), out)
