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

# What the core cases leave out: an FFT whose lengths have odd factors, a layer of many channels, and
# weights whose sum depends on the width of a long double.
OTHER_KERNELS = """
grid: {shape: [9, 14, 23]}
time: {steps: 2}
boundary: {z: periodic, y: reflect, x: zero}
fields: {u: uniform(1), v: uniform(3), wide: {channels: 35, init: uniform(2)}}
kernels:
  blur: {file: blur.npy, method: fft}
  layer: {file: layer.npy}
  near_tie: {weights: [[[1, 2^-53, 2^-70]]], normalize: true}
step:
  u: blur(u)
  v: near_tie(v)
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
# An integrator with a varying step, and both methods of the solver.
EQUATIONS = """
grid: {shape: [10, 12, 15], size: 1}
time: {steps: 2, dt: 1e-3 / max(u)}
boundary: {z: periodic, y: reflect, x: zero}
fields: {u: 1 + uniform(1), p: 0, q: 0}
kernels: {lap: {type: laplacian}}
step:
  - integrate: {u: lap(u) - u^3 + cos(t)}
    method: rk4
  - solve: lap(q) == u
    for: q
  - solve: lap(p) - u * p == q
    for: p
  - solve: lap(q) - 5 * (q - q[x-1]) / dx == p
    for: q
monitors: {every: 1, values: {symmetric: iterations(p), other: iterations(q)}}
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


def call_on(stack, product, *arguments, ranks=1):
    program, *words = [stack / "mpirun", "-n", ranks] if ranks > 1 else [stack / "fp64sim"]
    words += [stack / "fp64sim"] if ranks > 1 else []
    # With a cache of its own, a compiler that fails cannot borrow the kernels of another.
    env = {"FP64SIM_CACHE_DIR": stack / "kernel-cache", "FP64SIM_KERNELS": "compiled"}
    done = product.call(*words, *arguments, program=program, env=env)
    return done.stdout + done.stderr


def run_on(stack, product, config, out, *options, ranks=1):
    text = call_on(stack, product, "run", config, "--out", out, "--threads", 1, *options, ranks=ranks)
    assert summary(out)["ranks"] == ranks
    return text


def assert_stack_agrees(stack, product, config, backend, ranks=1):
    out = product.folder()
    run_on(stack, product, config, out, "--backend", backend, ranks=ranks)
    assert ("NEON" in summary(out)["device"]) == (stack.name == "aarch64" and backend == "cpu")
    assert_same_bits(product.run(config, "--backend", backend), out)


def test_the_doctor(stack, product):
    assert "fp64sim can run here." in call_on(stack, product, "doctor", ranks=2)


@pytest.mark.parametrize(("backend", "ranks"), [("cpu", 1), ("reference", 2)])
@pytest.mark.parametrize("name", CORE)
def test_the_core_cases(stack, product, cases, name, backend, ranks):
    assert_stack_agrees(stack, product, cases[name], backend, ranks)


@pytest.mark.parametrize(
    ("text", "ranks"),
    [(OTHER_KERNELS, 2), (TUNED, 1), (EQUATIONS, 2)],
    ids=["fft_and_layer", "tuned", "integrate_and_solve"],
)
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
