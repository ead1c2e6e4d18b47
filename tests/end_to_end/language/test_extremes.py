"""`min`, `max` and `clamp` are NaN if an argument is, and put -0 below +0."""

import itertools
import json
import math

import numpy as np
import pytest

from product import CODES, final, records, same_bits

VALUES = [-np.inf, -1.5, -5e-324, -0.0, 0.0, 5e-324, 2.0, np.inf, np.nan]


def extreme(choose, *values):
    if any(math.isnan(value) for value in values):
        return np.nan
    return choose(values, key=lambda value: (value, math.copysign(1, value)))


EXPECTED = {
    "min(a, b)": lambda a, b: extreme(min, a, b),
    "max(a, b)": lambda a, b: extreme(max, a, b),
    "min(a, 0)": lambda a, b: extreme(min, a, 0.0),
    "min(0, a)": lambda a, b: extreme(min, a, 0.0),
    "max(a, 0)": lambda a, b: extreme(max, a, 0.0),
    "max(-0, a)": lambda a, b: extreme(max, a, -0.0),
    "max(-1, a, b)": lambda a, b: extreme(max, -1, a, b),
    "where(a < 0, a, 0)": lambda a, b: a if a < 0 else 0.0,
    "where(a > b, a, b)": lambda a, b: a if a > b else b,
    "clamp(1, a, b)": lambda a, b: extreme(min, extreme(max, 1, a), b),
}


@pytest.mark.parametrize(("backend", "env"), CODES, ids=str)
def test_every_pair_of_special_values(product, tmp_path, backend, env):
    pairs = list(itertools.product(VALUES, repeat=2))
    for name, values in zip("ab", np.transpose(pairs)):
        np.save(tmp_path / f"{name}.npy", values.reshape(1, 1, -1))
    config = {
        "time": {"steps": 0},
        "fields": {"a": {"file": "a.npy"}, "b": {"file": "b.npy"}, "r": {"channels": len(EXPECTED)}, "u": 0},
        "setup": {"r": list(EXPECTED)},
        "step": {"u": "u"},
    }
    path = product.config(json.dumps(config))
    got = final(product.run(path, "--backend", backend, env=env), "r")[0, 0]
    want = np.array([[formula(a, b) for formula in EXPECTED.values()] for a, b in pairs])
    assert same_bits(np.where(np.isnan(got), np.nan, got), want)
    assert same_bits(final(product.run(path, "--backend", "reference"), "r")[0, 0], got)


@pytest.mark.parametrize("backend", ["reference", "cpu", "cuda"])
def test_reductions_scalars_and_constants(product, backend):
    config = product.config("""
        grid: {shape: {x: 19}}
        time: {steps: 0}
        scalars: {s: 0}
        fields: {zeros: "where(ix == 11, -0, 0)", gap: sqrt(abs(ix - 11) - 0.5), u: 0}
        step: {u: u}
        monitors:
          values:
            a: 1 / min(zeros)
            b: 1 / max(-zeros)
            c: 1 / min(s, -s)
            d: 1 / max(-0, 0)
            e: min(gap)
            f: max(gap)
            g: max(0, sum(gap))
            h: min(1, s / s)
    """)
    row = records(product.run(config, "--backend", backend))["monitors.csv"][0, 2:]
    np.testing.assert_array_equal(row, [-np.inf, np.inf, -np.inf, np.inf, *[np.nan] * 4])


def test_a_clamp_does_not_hide_a_division_of_zero_by_zero(product):
    config = product.config("{grid: {shape: {x: 4}}, time: {steps: 1}, fields: {u: ix}, step: {u: u}}")
    product.run(config, "--set", "step.u=max(0, u / u)", expect=3, saying="u is NaN")
