"""Long runs and huge fields."""

import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from product import full, summary

PROBED = """
grid: {shape: 4}
time: {steps: 1}
fields: {u: x}
step: {u: 1 / (u + 1)}
probes: {line: {field: u, from: {x: 0, y: 1, z: 1}, to: {x: 4, y: 1, z: 1}, count: 4}}
monitors: {every: 10, values: {total: sum(u)}}
checkpoint: {every: 1000}
run: {backend: cpu, threads: 1}
"""

# Each value starts as its own place in the file. The step is pointwise, so it needs one buffer.
NUMBERED = """
grid: {shape: %s}
time: {steps: 1}
fields: {u: ix + nx*(iy + ny*iz)}
step: {u: u + 0.25}
monitors: {values: {top: max(u)}}
checkpoint: {keep: 1}
run: {backend: cpu}
"""


def peak_bytes(product, config, out, *options):
    """Through GNU time, since the peak of a child of Python starts from Python's own."""
    command = ["time", "--format=%M", *product.command(config, out, "--quiet", *options)]
    return 1024 * int(subprocess.run(command, capture_output=True, text=True, check=True).stderr)


def test_a_long_run_with_a_probe_at_every_step_does_not_grow(product):
    config, out = product.config(PROBED), product.folder()
    product.call("check", config)  # so that no compiler counts
    short = peak_bytes(product, config, product.folder(), "--set", "time.steps=2000")
    assert peak_bytes(product, config, out, "--set", "time.steps=100000") < short + 4e6
    assert (out / "probes/line.csv").stat().st_size > 8e6
    assert (
        np.loadtxt(out / "probes/line.csv", delimiter=",", skiprows=1, usecols=0) == np.arange(100001)
    ).all()


@pytest.mark.parametrize(
    "shape", [full([512, 512, 520]), full([1291, 1290, 1291])], ids=["1 GiB", "2^31 cells"]
)
def test_a_huge_field_is_saved_and_continues(product, shape):
    config, out, cells = product.config(NUMBERED % shape), product.folder(), math.prod(shape)
    memory = 1024 * int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])
    if memory < 9 * cells or shutil.disk_usage(product.work).free < 16.5 * cells:
        pytest.skip(f"needs {9e-9 * cells:.0f} GB of memory and {16.5e-9 * cells:.0f} GB of disk")
    planned = json.loads(product.call("check", config, "--json").stdout)["memory_bytes_per_rank"]
    assert planned < 1.1 * 8 * cells
    try:
        for steps in 1, 2:
            assert (
                planned < peak_bytes(product, config, out, "--set", f"time.steps={steps}") < planned + 256e6
            )
            assert (summary(out)["steps_taken"], summary(out)["monitors"]["top"]) == (
                1,
                cells - 1 + steps / 4,
            )
        plane = np.arange(shape[1] * shape[2]).reshape(shape[1:]) + 0.5
        with h5py.File(out / "final.h5", "r") as file:
            for z in range(shape[0]):
                assert (file["fields/u"][z] == plane + z * plane.size).all(), f"plane {z}"
    finally:
        shutil.rmtree(out, ignore_errors=True)
