"""Other compilers, MPIs, HDF5s and processors give the bits of the default build. scripts/stacks runs this."""

import os
from pathlib import Path

import numpy as np
import pytest

from product import CASES, assert_same_bits, saved, summary

STACKS = [Path(folder) for folder in os.environ.get("FP64SIM_STACKS", "").split(":") if folder]
CORE = [name for name, path in CASES.items() if path.parent.name == "core"]
pytestmark = [
    pytest.mark.full,
    pytest.mark.parametrize("stack", STACKS, ids=[stack.name for stack in STACKS]),
]

# What the core cases leave out: an FFT whose lengths have odd factors, and a layer of many channels.
OTHER_KERNELS = """
grid: {shape: [9, 14, 23]}
time: {steps: 2}
boundary: {z: periodic, y: reflect, x: zero}
fields: {u: uniform(1), wide: {channels: 35, init: uniform(2)}}
kernels:
  blur: {file: blur.npy, method: fft}
  layer: {file: layer.npy}
step:
  u: blur(u)
  wide: layer(wide)
"""
# Large blocks get other kernels.
TUNED = """
grid: {shape: [70, 120, 131]}
time: {steps: 4}
boundary: {z: zero, y: zero, x: periodic}
fields: {u: uniform(1), v: uniform(2), w: uniform(3)}
kernels: {lap: {type: laplacian}, box: {file: box.npy}, dense: {file: dense.npy}}
step:
  u: u + 0.1 * lap(u)
  v: box(v)
  w: dense(w)
monitors: {every: 2, values: {total: sum(u), top: max(v)}}
"""
WAVE = """
grid: {shape: [12, 10, 14]}
time: {steps: 12}
boundary: periodic
fields: {u: uniform(7)}
step:
  u: 0.9*u - 0.5*u[t-1] + 0.1*u[z+1, x-1]
monitors: {every: 2, values: {total: sum(u)}}
snapshots: {every: 3}
checkpoint: {every: 4}
run: {backend: reference}
"""


def run_on(stack, product, config, out, *options, ranks=1):
    program, *words = [stack / "mpirun", "-n", ranks] if ranks > 1 else [stack / "fp64sim"]
    words += [stack / "fp64sim"] if ranks > 1 else []
    # With a cache of its own, a compiler that fails cannot borrow the kernels of another.
    env = {"FP64SIM_CACHE_DIR": stack / "kernel-cache"}
    done = product.call(
        *words, "run", config, "--out", out, "--threads", 1, *options, program=program, env=env
    )
    assert summary(out)["ranks"] == ranks
    return done.stdout + done.stderr


def assert_stack_agrees(stack, product, config, backend, ranks=1):
    out = product.folder()
    run_on(stack, product, config, out, "--backend", backend, ranks=ranks)
    assert ("NEON" in summary(out)["device"]) == (stack.name == "aarch64" and backend == "cpu")
    assert_same_bits(product.run(config, "--backend", backend), out)


@pytest.mark.parametrize(("backend", "ranks"), [("cpu", 1), ("reference", 2)])
@pytest.mark.parametrize("name", CORE)
def test_the_core_cases(stack, product, cases, name, backend, ranks):
    assert_stack_agrees(stack, product, cases[name], backend, ranks)


@pytest.mark.parametrize(("text", "ranks"), [(OTHER_KERNELS, 2), (TUNED, 1)], ids=["fft_and_layer", "tuned"])
def test_the_other_kernels(stack, product, text, ranks):
    rng = np.random.default_rng(1)
    shapes = {"blur": (3, 5, 7), "layer": (3, 1, 3, 35, 35), "box": (3, 3, 3), "dense": (5, 5, 5)}
    for name, shape in shapes.items():
        np.save(product.work / f"{name}.npy", rng.normal(size=shape) / 20)
    assert_stack_agrees(stack, product, product.config(text), "cpu", ranks)


def test_each_continues_the_others_checkpoint(stack, product):
    config, out = product.config(WAVE), product.folder()
    product.attempt(config, out, "--set", "time.steps=3")
    assert "checkpoint of step 3" in run_on(stack, product, config, out, "--set", "time.steps=9", ranks=3)
    for path in [*saved(out).values(), *saved(out, "snapshots").values()]:
        product.call("inspect", path)
    assert "checkpoint of step 9" in product.attempt(config, out)
    assert_same_bits(product.run(config), out)
