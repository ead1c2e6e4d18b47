"""Whatever the depth, tile, register block, threads and split, a random config gives the bits of `reference`."""

import json
import math
import random

import pytest

import model
from product import CODES, COMPILED, INTERPRETED, assert_close, assert_same_bits, final, full
from random_config import RandomConfig, random_schedule


@pytest.mark.parametrize("seed", [*range(4), *map(full, range(4, 48))])
def test_any_schedule_gives_the_bits_of_reference(product, seed):
    rng, drawn = random.Random(seed), RandomConfig(seed)
    config = product.config(json.dumps(drawn.config))
    base = product.run(config, "--backend", "reference", "--threads", 1)
    for name, expected in model.run(config).result().items():
        assert_close(name, final(base, name), expected)

    code = COMPILED | {
        "FP64SIM_CPU": rng.choice(["", "avx2"]),
        "FP64SIM_CPU_BLOCK": rng.choice(["", f"{rng.randint(1, 2)},{rng.randint(1, 3)},{rng.randint(1, 4)}"]),
        "FP64SIM_CPU_STREAM": seed % 2 or "",
    }
    assert_same_bits(base, product.run(config, "--backend", "cpu", env=code))
    for _ in range(3):
        options, how = random_schedule(rng, drawn.shape)
        how["env"].update(code)
        assert_same_bits(base, product.run(config, "--backend", "cpu", *options, **how))
    how["env"].update(INTERPRETED)
    assert_same_bits(base, product.run(config, "--backend", "cpu", *options, **how))


@pytest.mark.parametrize("boundary", ["periodic", full("zero"), "reflect"])
@pytest.mark.parametrize(
    "shape", [[70, 90, 301], [1, 500, 2500], full([300, 1, 2100]), full([1, 1, 900_000])]
)
def test_the_chosen_schedule_on_a_grid_of_many_tiles(product, shape, boundary):
    config = product.config(f"""
grid: {{shape: {shape}}}
time: {{steps: 19}}
boundary: {boundary}
fields: {{u: uniform(1)}}
kernels: {{lap: {{type: laplacian}}}}
step: {{u: u + 0.1 * lap(u)}}
""")
    base = product.run(config, "--backend", "reference")
    assert_same_bits(base, product.run(config, "--backend", "cpu", "--threads", 3, env=COMPILED))
    assert_same_bits(base, product.run(config, "--backend", "cpu", "--threads", 1, ranks=2))


OPERANDS = "[0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-310, -1e-310, 7e15, -1e22, 1e300, 0.1, 0.3, 12345.678, -7]"


@pytest.mark.parametrize(("backend", "env"), CODES, ids=str)
def test_every_operation_has_the_same_bits_on_every_backend(product, backend, env):
    """Results that are not finite become marks."""
    unary = "abs sqrt exp log sin cos tan sinh cosh tanh atan erf floor ceil round sign asin acos".split()
    unary += "asinh acosh atanh expm1 log1p log2 log10 erfc cbrt uniform normal".split()
    results = [f"{name}(a)" for name in unary[:-2]] + [f"{name}(3)" for name in unary[-2:]]
    results += [f"{name}(a, b)" for name in "atan2 hypot pow mod min max".split()] + ["-a", "not a", "a^-3"]
    results += [f"a {operator} b" for operator in "+ - * / < <= > >= == != and or".split()]

    def pick(index):
        return "".join(f"where({index} == {k}, v[{k}], " for k in range(15)) + "v[15]" + ")" * 15

    marked = [f"where(abs({r}) <= 1.7e308, {r}, 77 + (({r}) > 0) - (({r}) < 0))" for r in results]
    config = product.config(f"""
grid: {{shape: [1, 16, 16]}}
params: {{v: {OPERANDS}}}
time: {{steps: 1}}
fields: {{a: "{pick("ix")}", b: "{pick("iy")}", u: {{channels: {len(results)}}}}}
step: {{u: {json.dumps(marked)}}}
""")
    base = product.run(config, "--backend", "reference")
    assert_same_bits(base, product.run(config, "--backend", backend, env=env))


@pytest.mark.parametrize(("backend", "env"), [("reference", {}), *CODES], ids=str)
def test_sums_are_exact_over_the_whole_range_of_doubles(product, backend, env):
    config = product.config("""
grid: {shape: [5, 9, 37]}
time: {steps: 0}
fields:
  u: (uniform(1) - 0.5) * 2^floor(2050 * uniform(2) - 1070)
  big: where(ix < 18, 1.5e308, where(ix < 36, -1.5e308, uniform(3)))
step: {u: u}
monitors: {values: {total: sum(u), cancelled: sum(big), low: min(u), high: max(u)}}
""")
    out = product.run(config, "--backend", backend, ranks=2, env=env)
    u, big = final(out, "u"), final(out, "big")
    row = [float(text) for text in (out / "monitors.csv").read_text().splitlines()[1].split(",")]
    assert row[2:] == [math.fsum(u.flat), math.fsum(big[:, :, 36].flat), u.min(), u.max()]
