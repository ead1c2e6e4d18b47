"""The cpu backend turns thin grids, wraps periodic rows in its kernels and cuts long passes into pieces.

None of that may show in the bits or in the files.
"""

import json
import math

import numpy as np
import pytest

import model
from product import INTERPRETED, assert_close, assert_same_bits, final, full
from random_config import RandomConfig

pytestmark = pytest.mark.usefixtures("compiled")


def assert_like_reference(product, config, *ways):
    base = product.run(config, "--backend", "reference", "--threads", 1)
    for name, expected in model.run(config).result().items():
        assert_close(name, final(base, name), expected)
    for how in [*ways, {"env": INTERPRETED}]:
        assert_same_bits(base, product.run(config, "--backend", "cpu", **how))


TUNED = {"env": {"FP64SIM_CPU_STREAM": 1, "FP64SIM_CPU_TILE": "3,5,16,2"}}  # as on a large grid
TUNED_AVX2 = {"env": {**TUNED["env"], "FP64SIM_CPU": "avx2"}}
THIN = [[40, 17, 1], [45, 7, 8], [8, 50, 7], [18, 37, 7], [33, 1, 9], [41, 18, 8]]


@pytest.mark.parametrize("seed", [0, 1, 2, *map(full, range(3, 30))])
def test_random_configs_on_thin_grids(product, seed):
    class Thin(RandomConfig):
        def draw_shape(self, longest):
            return THIN[seed % len(THIN)]

    config = product.config(json.dumps(Thin(seed).config))
    assert_like_reference(product, config, {"ranks": 2}, TUNED if seed % 2 else TUNED_AVX2)


@pytest.mark.parametrize("length", [37, *map(full, [32, 33, 39, 40, 64, 71])])
@pytest.mark.parametrize(
    "step", ["u + 0.05 * lap(u) + u[x+8] / 9 - u[x-7, y+1] / 8", "box(u)", full("row(u)"), full("plane(u)")]
)
def test_periodic_rows(product, length, step):
    random = np.random.default_rng(length)
    config = product.config(f"""
grid: {{shape: [9, 13, {length}]}}
time: {{steps: 5}}
boundary: periodic
fields: {{u: sin(x*x + 3*y*z + y)}}
kernels:
  lap: {{type: laplacian, order: 8}}
  box: {{weights: {random.uniform(size=(3, 3, 3)).tolist()}, normalize: true}}
  row: {{weights: {random.uniform(size=(1, 1, 15)).tolist()}, normalize: true}}
  plane: {{weights: {random.uniform(size=(1, 4, 6)).tolist()}, normalize: true}}
step: {{u: "{step}"}}
monitors: {{every: 2, values: {{slope: "sum((u[x+1] - u)^2)"}}}}
""")
    assert_like_reference(product, config, {}, TUNED, TUNED_AVX2)


@pytest.mark.parametrize(
    "length, boundary", [(37, "periodic"), (44, "zero"), full(40, "periodic"), full(33, "reflect")]
)
def test_a_pass_with_many_outputs_streams_whole_lines(product, length, boundary):
    """Rows end anywhere in a cache line, and so do the blocks of two ranks."""
    config = product.config(f"""
grid: {{shape: [3, 5, {length}]}}
params: {{cx: [0, 1, -1, 2, -5, 0], cy: [0, 0, 1, -1, 0, 1]}}
time: {{steps: 3}}
boundary: {boundary}
fields: {{f: 2 + sin(x*x + y*z + cx)}}
define: {{g: "f[x-cx, y-cy]"}}
step: {{f: g / channel_sum(g) + 1}}
""")
    streamed = {"env": {**TUNED_AVX2["env"], "FP64SIM_CPU_TILE": "2,3,20,1", "FP64SIM_DEPTH": 0}}
    assert_like_reference(product, config, streamed, {**streamed, "ranks": 2})


def test_many_fields_that_trade_their_values_in_place(product):
    """Each is read only at its own cell, so a piece that ran too early would overwrite another's input."""
    count = 40
    config = {
        "grid": {"shape": [3, 4, 19]},
        "time": {"steps": 3},
        "fields": {f"u{i}": f"{i} + sin(x*x + y + {i}*z)" for i in range(count)},
        "step": {f"u{i}": f"{1 + i / 64} * u{i ^ 1} + {i + 2}" for i in range(count)},
        "monitors": {"values": {f"m{i}": f"{['sum', 'max', 'min'][i % 3]}(u{i})" for i in range(count)}},
    }
    assert_like_reference(product, product.config(json.dumps(config)), {}, TUNED)


@pytest.mark.parametrize("target", ["", "avx2"])
def test_the_sum_of_a_narrow_gaussian_is_exact(product, target):
    """Its tails run through every exponent, down to the subnormal numbers."""
    config = product.config("""
grid: {shape: [20, 40, 150]}
time: {steps: 0}
fields: {u: "exp(-((x - 70)^2 + (y - 9)^2 + (z - 5)^2) / 8) * where(ix < 60, -1, 1)"}
step: {u: u}
monitors: {values: {total: sum(u), tail: "sum(where(ix > 130, u, 0))"}}
""")
    out = product.run(config, "--backend", "cpu", env={"FP64SIM_CPU": target})
    u = final(out)
    row = [float(text) for text in (out / "monitors.csv").read_text().splitlines()[1].split(",")]
    assert row[2:] == [math.fsum(u.flat), math.fsum(u[:, :, 131:].flat)]
