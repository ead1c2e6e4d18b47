"""Stages with intermediates, which a fused kernel computes beyond the walls and keeps on the chip."""

import json
import math
import random

import pytest

from gpu import DRY_RUN, compile_for_real, needs_stand_in, observe, on_real_gpu, per_step
from product import assert_same_bits, full
from random_config import IntermediatesConfig

pytestmark = pytest.mark.usefixtures("gpu")

# MUSCL with Rusanov fluxes. The floor under the speed keeps dt finite in a dry run, whose totals are empty.
EULER = """
grid: {shape: 256, size: 1}
params: {g: 1.4, ex: [0,1,0,0,0], ey: [0,0,1,0,0], ez: [0,0,0,1,0], ee: [0,0,0,0,1]}
time: {steps: 10, dt: "0.15 * dx / max(max(max(speed(U, U[1]), max(speed(U, U[2]), speed(U, U[3])))), 0.001)"}
boundary: nearest
define:
  minmod(a, b): where(a*b > 0, sign(a) * min(abs(a), abs(b)), 0)
  pressure(q): (g - 1) * (q[4] - (q[1]^2 + q[2]^2 + q[3]^2) / (2*q[0]))
  speed(q, m): abs(m / q[0]) + sqrt(g * pressure(q) / q[0])
  flux(q, m, e): (q + ee * pressure(q)) * (m / q[0]) + e * pressure(q)
  slope(a): minmod(U - U[a-1], U[a+1] - U)
  left(a): U + slope(a)/2
  right(a): (U - slope(a)/2)[a+1]
  face(l, r, ml, mr, e): (flux(l, ml, e) + flux(r, mr, e))/2 - max(speed(l, ml), speed(r, mr)) * (r - l)/2
  F: face(left(x), right(x), left(x)[1], right(x)[1], ex)
  G: face(left(y), right(y), left(y)[2], right(y)[2], ey)
  H: face(left(z), right(z), left(z)[3], right(z)[3], ez)
fields:
  U: ["where(x < 0.5, 1, 0.125)", 0, 0, 0, "where(x < 0.5, 1, 0.1) / (g - 1)"]
step:
  integrate: {U: "(F[x-1] - F + G[y-1] - G + H[z-1] - H) / dx"}
  method: ssprk3
"""
FUSED_SEEDS = 1, 12, 18
UNEVEN_GAS = "fields.U={init: 1 + 9*ee + uniform(1), channels: 5}"


def launches_of(run, prefix):
    return sum(n for name, n in run.counters[0]["launches"].items() if name.startswith(prefix))


@pytest.mark.parametrize(
    ("boundary", "split", "schedule"),
    [
        ("nearest", (1, 1, 1), 1),
        full("periodic", (1, 1, 1), 1),
        full("mirror", (2, 1, 2), 2),
        full("periodic", (1, 2, 1), 1),
        full("nearest", (2, 2, 1), 1),
    ],
)
def test_the_euler_equations_take_one_kernel_for_each_stage(product, boundary, split, schedule):
    method = "euler" if boundary == "nearest" and split == (1, 1, 1) else "ssprk3"  # each stage is compiled
    settings = (
        "grid.shape=[9, 19, 37]",
        "time.steps=2",
        f"boundary={boundary}",
        f"step.method={method}",
        UNEVEN_GAS,
    )
    options = (product.config(EULER), *(f"--set={each}" for each in settings))
    run = observe(
        product,
        *options,
        "--decomposition",
        ",".join(map(str, split)),
        cards=math.prod(split),
        env={"FP64SIM_CUDA_SCHEDULE": schedule},
    )
    assert_same_bits(product.run(*options, "--backend", "reference"), run.out)
    assert on_real_gpu() or any(name.endswith("_long") for name in run.kernels)


@pytest.mark.full
def test_the_euler_equations_at_full_size(product):
    needs_stand_in()
    counts = per_step(product, product.config(EULER), 256**3, steps=10, env=DRY_RUN)
    assert 3 < counts.launches <= 8
    assert 400 < counts.bytes_per_cell <= 600  # 400 without rims: 5 channels, 6 reads and 4 writes
    for source in counts.run.sources:
        assert max(compile_for_real(source, 90).local_bytes.values()) <= 64


@pytest.mark.parametrize("seed", [*FUSED_SEEDS, *map(full, range(20, 70))])
def test_intermediates_of_random_configs(product, seed):
    drawn, rng = IntermediatesConfig(seed), random.Random(seed)
    path = product.config(json.dumps(drawn.config))
    split = [
        min(n, k) for n, k in zip(drawn.shape, rng.sample(rng.choice([(1, 1, 1), (1, 1, 2), (1, 2, 2)]), 3))
    ]
    env = {"FP64SIM_DEPTH": rng.choice([0, 1, 2]), "FP64SIM_CUDA_SCHEDULE": rng.randint(1, 20)}
    run = observe(
        product, path, "--decomposition", ",".join(map(str, split)), cards=math.prod(split), env=env
    )
    assert_same_bits(product.run(path, "--backend", "reference"), run.out)
    if seed in FUSED_SEEDS and not on_real_gpu():  # a few others cannot be: a grid is too small, say
        assert any(source.count("struct Level") >= 4 for source in run.sources)


def test_the_last_pass_of_a_fused_stage_reads_a_reduction_on_the_device(product):
    config = product.config("""
grid: {shape: [7, 9, 21]}
time: {steps: 3}
define: {f: "1 / sqrt(1 + t + u^2 / (2 + u[y+1]^2) + u / (3 + u[z-1]^2))"}
fields: {u: {init: uniform(1), boundary: {dirichlet: t + x/9}}}
step: {u: "f[x+1] - f[x-1] / 3 + f[z+1] * mean(u) + t"}
""")
    run = observe(product, config, env={"FP64SIM_CUDA_SCHEDULE": 1})
    assert_same_bits(product.run(config, "--backend", "reference"), run.out)
    if not on_real_gpu():
        assert launches_of(run, "stream") == launches_of(run, "formula") == 3
