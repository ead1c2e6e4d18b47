"""What the cuda backend computes of reductions and starting values without the host has the host's bits."""

import json
import math
import random
import struct
import sys
from fractions import Fraction

import numpy as np
import pytest

from gpu import observe, on_real_gpu
from product import assert_same_bits, final, full

pytestmark = pytest.mark.usefixtures("gpu")

POISSON = """
grid: {shape: [5, 12, 18]}
time: {steps: 3}
boundary: %s
define: {rest: lap(p) - f * (1 + t)}
fields: {f: uniform(1) - 0.5, p: 0, passes: 0}
kernels: {lap: {type: laplacian}}
step: [{repeat: %d, until: "%s", otherwise: continue, do: {p: p + rest / 7 - 0.1 * p, passes: passes + 1}}]
"""


@pytest.mark.parametrize(
    ("boundary", "most", "until"),
    [
        ("periodic", 99, "max(abs(rest / 7 - 0.1 * p)) < 1e-4"),
        ("reflect", 99, "sqrt(mean((rest / 7 - 0.1 * p)^2)) < 1e-3 * max(f) / (1 + t)"),
        ("zero", 99, "log(max(abs(rest / 7 - 0.1 * p))) < -7"),
        *(full("mirror", 40, f"mod(max(passes), {passes}) == 0") for passes in (1, 2, 15, 16, 17, 32, 41)),
    ],
)
def test_a_loop_takes_the_passes_of_reference(product, boundary, most, until):
    config = product.config(POISSON % (boundary, most, until))
    base = product.run(config, "--backend", "reference")
    assert final(base, "passes").max() < 3 * 99
    assert_same_bits(base, observe(product, config).out)
    assert_same_bits(base, observe(product, config, env={"FP64SIM_CUDA_SCHEDULE": 0}).out)


CONJUGATE_GRADIENTS = """
grid: {shape: [6, 10, 14]}
time: {steps: 1}
boundary: zero
fields: {r: uniform(1), d: r, u: 0, old: 0}
kernels: {lap: {type: laplacian}}
step:
  - repeat: %d
    until: sum(r^2) < %s
    otherwise: continue
    do:
      - {u: u - sum(r^2) / sum(d * lap(d)) * d, r: r - sum(r^2) / sum(d * lap(d)) * lap(d), old: r}
      - d: r + sum(r^2) / sum(old^2) * d
"""


def test_reductions_inside_a_loop_need_no_wait(product):
    converging = product.config(CONJUGATE_GRADIENTS % (200, "1e-12"))
    assert_same_bits(product.run(converging, "--backend", "reference"), observe(product, converging).out)
    few, many = (observe(product, product.config(CONJUGATE_GRADIENTS % (passes, 0))) for passes in (16, 32))
    if not on_real_gpu():
        assert many.counters[0]["waits"] - few.counters[0]["waits"] <= 1


def test_a_transcendental_function_of_a_reduction_needs_no_wait(product):
    config = product.config(
        "grid: {shape: 8}\ntime: {steps: 40}\nfields: {u: uniform(1)}\nstep: {u: u + sin(sum(u)) * exp(min(u) / 99)}"
    )
    many, few = observe(product, config), observe(product, config, "--set", "time.steps=20")
    assert_same_bits(product.run(config, "--backend", "reference"), many.out)
    if not on_real_gpu():
        assert many.counters[0]["waits"] - few.counters[0]["waits"] <= 1


def exact_sum(terms):
    total = sum(map(Fraction, terms))
    limit = Fraction(sys.float_info.max) + Fraction(2) ** 970
    return float(total) if abs(total) < limit else math.copysign(math.inf, 1 if total > 0 else -1)


def test_the_device_rounds_a_sum_once(product, tmp_path):
    """Each channel holds the terms of one sum: ties, cancellations, subnormals and overflows."""
    rng, largest = random.Random(1), sys.float_info.max
    sums = [
        [1, 2**-53],
        [1 + 2**-52, 2**-53],
        [1, 2**-53, 5e-324],
        [-1, -(2**-53), 5e-324],
        [2 - 2**-52, 2**-53],
    ]
    sums += [[5e-324, 5e-324], [2**-1022, -5e-324], [1e300, 1, -1e300], [3, -3], [largest, largest, -largest]]
    sums += [[largest, 2.0**970], [-largest, -(2.0**969)]]
    for _ in range(36):
        scale = rng.randint(-1070, 960)
        sums.append([math.ldexp(rng.uniform(-1, 1), scale + rng.randint(0, 60)) for _ in range(4)])
    terms = np.array([[*each, 0, 0][:4] for each in sums], dtype=float)
    np.save(tmp_path / "terms.npy", terms.T.reshape(1, 1, 4, -1))
    totals = [f"clamp(sum(m[{i}]), -{largest!r}, {largest!r} * 0.75)" for i in range(len(sums))]
    config = {
        "time": {"steps": 1},
        "fields": {"m": {"file": "terms.npy"}, "u": {"channels": len(sums)}},
        "step": {"u": totals},
    }
    run = observe(product, product.config(json.dumps(config)))
    assert on_real_gpu() or "formula0" in run.kernels
    want = [min(max(exact_sum(each), -largest), largest * 0.75) for each in sums]
    assert final(run.out)[0, 0, 0].tobytes() == struct.pack(f"{len(want)}d", *want)


def test_starting_values_do_not_cross_the_bus(product):
    init = "uniform(1) + sqrt(x) / (1 + w) + exp(t) + normal(1) * sin(x)"
    config = product.config(
        f"grid: {{shape: 12}}\ntime: {{steps: 0}}\nfields: {{w: y, u: {init}}}\nstep: {{u: 'u[t-1]'}}"
    )
    run = observe(product, config)
    assert on_real_gpu() or run.counters[0]["to_device"] == 0
    assert_same_bits(product.run(config, "--backend", "reference"), run.out)
