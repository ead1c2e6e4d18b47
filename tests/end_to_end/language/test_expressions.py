"""Indices and kernels on expressions, defines with arguments, and monitors that use monitors."""

import json
import random

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal

from model_check import assert_matches_model
from product import assert_same_bits, final, full, records, same_bits
from random_config import EquationConfig, random_schedule

REFERENCE = ("--backend", "reference")
BASE = """
grid: {shape: {x: 12, y: 7}}
time: {steps: 1}
params: {cx: [1, -1]}
scalars: {s: 2}
boundary: periodic
kernels: {lap: {type: laplacian}, blur: {type: box, radius: 5}}
fields:
  a: uniform(1)
  b: {init: uniform(2), boundary: {dirichlet: 3}}
  v: [uniform(3), uniform(4)]
  u:
  w:
step: {u: a}
"""


def config_with(product, changes):
    config = yaml.safe_load(BASE)
    for key, value in yaml.safe_load(changes).items():
        config[key] = {**config[key], **value} if key in ("fields", "kernels") else value
    return product.config(json.dumps(config))


def costly(a="a", b="b", x="mod(x, 12)"):
    return f"({a} * {b} + {x}) * (({a} - 2) / ({b} + 4) + sqrt({a} + 1) / ({a} + {x}^2 + 1) - 1 / ({b} + 9))"


@pytest.mark.parametrize(
    ("short", "spelled_out"),
    [
        ("(a*b)[x+1] + a", "a[x+1] * b[x+1] + a"),
        ("(x + iy + a)[x+2, y-1]", "(x + 2) + (iy - 1) + a[x+2, y-1]"),
        ("(a[x+1] * mean(a[x+3] * x))[x-1]", "a * mean(a[x+3] * x)"),
        ("(2*v)[x-cx][1] + (v*a)[0]", "2*v[x+1, 1] + v[0]*a"),
        ("lap(b)[y+1]", "lap(b[y+1])"),
        (
            f"a + ({costly()})[x+1] - ({costly()})[x-1]",
            f"a + {costly('a[x+1]', 'b[x+1]', 'mod(x+1, 12)')} - {costly('a[x-1]', 'b[x-1]', 'mod(x-1, 12)')}",
        ),
    ],
)
def test_a_shift_goes_into_every_field_and_position(product, short, spelled_out):
    out = product.run(config_with(product, json.dumps({"step": {"u": short, "w": spelled_out}})), *REFERENCE)
    assert same_bits(final(out, "u"), final(out, "w"))


def test_beyond_a_wall_an_expression_reads_its_fields_ghosts(product):
    changes = 'step: [{w: b^2}, {u: "(b^2)[x+1]", w: "w[x+1]"}]'
    out = product.run(config_with(product, changes), *REFERENCE)
    b = final(out, "b")
    assert_allclose(final(out, "u")[..., -1], (6 - b[..., -1]) ** 2, rtol=1e-15)
    assert_array_equal(final(out, "w")[..., -1], b[..., 0] ** 2)


def test_a_past_level_of_an_expression(product):
    changes = '{time: {steps: 3}, step: {w: w + 1, u: "(w * w[t-1] + x)[t-1]"}}'
    out = product.run(config_with(product, changes), *REFERENCE)
    assert_array_equal(final(out)[0, 0], np.arange(12) + 0.5)
    out = product.run(config_with(product, changes), *REFERENCE, "--set", "time.steps=5")
    assert_array_equal(final(out)[0, 0], 3 * 2 + np.arange(12) + 0.5)


def test_nested_kernels_cost_the_sum_of_their_sizes(product):
    def flops(step):
        config = config_with(product, json.dumps({"grid": {"shape": 20}, "step": step}))
        return json.loads(product.call("check", config, "--json", *REFERENCE).stdout)["flops_per_step"]

    staged = flops([{"u": "lap(a^3)"}, {"w": "lap(u)"}, {"u": "blur(w)"}, {"w": "lap(u)"}])
    assert flops({"u": "lap(blur(lap(lap(a^3))))"}) < 1.3 * staged


def test_arguments_are_substituted(product):
    changes = """
    define:
      rise(q, axis, by): q[axis + by] - q
      norm(a): sqrt(sum(a^2))
      twice(K, q): K(K(q))
      swapped(q): ["q[1]", "q[0]"]
      double(b): 2 * b
    step:
      u: rise(a * a, y, 2) / norm(v)
      w: twice(double, twice(lap, a)) + double(double(swapped(swapped(v) * cx)[0]))
    """
    out = product.run(config_with(product, changes), *REFERENCE)
    a, v = final(out, "a"), final(out, "v")

    def lap(q):
        return sum(np.roll(q, by, axis) - q for by in (1, -1) for axis in (1, 2))

    assert_allclose(final(out, "u"), (np.roll(a, -2, 1) ** 2 - a**2) / np.linalg.norm(v), atol=1e-15)
    assert_allclose(final(out, "w"), 4 * lap(lap(a)) - 4 * v[..., 0], atol=1e-13)


def test_a_monitor_uses_those_above_it_unless_the_name_is_taken(product):
    changes = """
    monitors:
      values: {m: mean(a), s: 5, a: 7, t: 9, variance: mean((a - m)^2), all: variance + m + s + t}
    """
    out = product.run(config_with(product, changes), *REFERENCE)
    a = final(out, "a")
    assert_allclose(records(out)["monitors.csv"][1, -2:], [a.var(), a.var() + a.mean() + 2 + 1], rtol=1e-14)


def test_the_test_of_stability_sees_through_a_kernel_on_an_expression(product):
    step = "{integrate: {u: lap(2 * u)}, method: euler}"
    changes = f"{{grid: {{shape: [1, 8, 8]}}, time: {{steps: 99, dt: 1}}, step: {step}}}"
    product.call(
        "check", config_with(product, changes), *REFERENCE, expect=2, saying="up to 0.125 no wave grows"
    )


DOUBLING = "".join(f"f{i + 1}(q): f{i}(q + q), " for i in range(40))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ('step: {u: "(a + uniform(1))[x+1]"}', "random numbers cannot be shifted"),
        ("step: {u: lap(normal(1))}", "cannot be applied to random numbers"),
        ('step: {u: "(a * t)[t-1]"}', "no past levels"),
        ('step: {u: "(a * s)[t-1]"}', "no past levels"),
        ('step: {u: "(a - mean(a))[t-1]"}', "no past levels"),
        ('step: {u: "(2 * a)[t+1]"}', "future"),
        ('step: {u: "(2 * a[x+40])[x+30]"}', "reaches 70 cells away"),
        ('step: {u: "(2 * v)[2]"}', "this expression has 2 channels"),
        ("{boundary: {x: zero}, step: {u: lap(2 * a)}}", "no boundary rule is given for y"),
        ('fields: {u: "(2 * a)[x+1]"}', "only at its own cell"),
        ("{kernels: {K: {type: box, radius: 99, method: fft}}, step: {u: K(2 * a)}}", "must be a field"),
        ("{define: {f(q): g(q), g(q): 1 + f(q)}, step: {u: f(a)}}", "f -> g -> f"),
        ("{define: {f(q): q(q)}, step: {u: f(f)}}", "nested far more"),
        ("define: {f(q): q + missing}", "unknown name 'missing'"),
        ('{define: {f(q): q}, step: {u: "f(a, a)"}}', "'f' takes 1 argument, not 2"),
        ("{define: {f(q): q}, step: {u: f}}", "'f' takes arguments"),
        ("define: {f(x): x}", "'x' is a built-in variable"),
        ('define: {"f(q, q)": q}', "listed twice"),
        (f"{{define: {{{DOUBLING} f0(q): 1}}, step: {{u: f40(a)}}}}", "limit of 200000 nodes"),
        ("monitors: {values: {early: late, late: sum(a)}}", "unknown name 'late'"),
    ],
    ids=lambda text: text[:40],
)
def test_refusals(product, changes, cause):
    assert cause in product.call("check", config_with(product, changes), *REFERENCE, expect=2).stderr


@pytest.mark.parametrize("seed", [*range(4), *map(full, range(4, 60))])
def test_random_equations_match_the_model_on_any_split(product, seed):
    drawn = EquationConfig(seed)
    config = product.config(json.dumps(drawn.config))
    base = product.run(config, *REFERENCE, "--threads", 1)
    assert_matches_model(base, config)
    options, how = random_schedule(random.Random(seed), drawn.shape)
    assert_same_bits(base, product.run(config, *REFERENCE, *options, **how))


@pytest.mark.full
@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("seed", range(100, 112))
def test_random_equations_have_the_same_bits_on_every_backend(product, seed, backend):
    drawn = EquationConfig(seed)
    config = product.config(json.dumps(drawn.config))
    base = product.run(config, *REFERENCE)
    assert_same_bits(base, product.run(config, "--backend", backend))
    options, how = random_schedule(random.Random(seed), drawn.shape)
    assert_same_bits(base, product.run(config, "--backend", backend, *options, **how))
