"""The transcendental functions are within 2 ulp, have C's special cases, and the same bits on every backend."""

import ctypes
import functools
import itertools
import json
import math
import subprocess
import sys

import numpy as np
import pytest
from mpmath import mp

from product import CODES, ROOT, final, full, same_bits

UNARY = ["exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "erf"]
UNARY += ["asin", "acos", "asinh", "acosh", "atanh", "expm1", "log1p", "log2", "log10", "erfc", "cbrt"]
NAMES = [*UNARY, "pow", "atan2", "hypot"]
IN_MPMATH = {
    "pow": mp.power,
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "erfc": lambda x: mp.erfc(max(x, -30)),
}
LARGEST = sys.float_info.max
SIZES = [0.0, 5e-324, 0.5, 1.0, 2.0, 3.0, 2.0**53 - 1, 2.0**53, LARGEST, math.inf, math.nan]
SPECIAL = [sign * size for size in SIZES for sign in (1, -1)]
# Where a function changes its method, overflows or underflows.
SEAMS = [2.0**-1022, 0.5, 0.5**0.5, 1, 2**0.5, 2, math.log(2) / 2, math.pi / 4, 6, 20, 40, 2.0**47]
SEAMS += [math.log(LARGEST), math.log(LARGEST) + math.log(2), *(k * math.log(2) for k in (1022, 1075)), 746]
SEAMS += [2.0**-28, 2.0**28, 26.543, 27.226, 28, 37.43, 50]


def nearly_whole_quarter_turns():
    """In each binade, the double nearest to a multiple of pi / 2 that a continued fraction gives."""
    with mp.workprec(1400):
        for exponent in [*range(-52, 8), *range(8, 971, 37), 797]:
            rest, before, whole = mp.frac(mp.ldexp(2 / mp.pi, exponent)), 0, 1
            while (following := int(1 / rest) * whole + before) < 2**53:
                rest, before, whole = mp.frac(1 / rest), whole, following
            yield math.ldexp(whole, exponent)


@functools.cache
def arguments(draws):
    """An array of pairs for each function, shuffled so that a vector has lanes of every kind."""
    rng = np.random.default_rng(1)

    def any_size():
        return np.ldexp(rng.uniform(-1, 1, draws), rng.integers(-1070, 1025, draws))

    def up_to(size):
        return rng.uniform(-size, size, draws)

    seams = [np.nextafter(x, toward) for x in SEAMS for toward in (0, x, math.inf)]
    hard = [*seams, *nearly_whole_quarter_turns()]
    ranges = [any_size(), 1 + up_to(1e-9), up_to(1e-9) - 1, *map(up_to, (1e-7, 1, 7, 40, 750, 3e14))]
    single = np.concatenate([SPECIAL, hard, np.negative(hard), *ranges])
    bases = np.concatenate([np.abs(any_size()), 1 + up_to(0.5), 1 + up_to(1e-12)])
    pairs = {
        "pow": [
            (bases, rng.uniform(-750, 750, len(bases)) / np.log(np.where(np.isin(bases, (0, 1)), 2, bases))),
            (up_to(9), np.round(up_to(300))),
            (up_to(9), up_to(9)),
            (any_size(), any_size()),
        ],
        "atan2": [
            (any_size(), any_size()),
            *((up_to(1) * size, up_to(1) * size) for size in (1, LARGEST, 1e-310)),
            (up_to(1e-307), up_to(9)),
        ],
    }
    pairs["hypot"] = pairs["atan2"]
    special = list(itertools.product(SPECIAL, repeat=2))
    tables = [np.transpose([single, single])] * len(UNARY)
    tables += [np.concatenate([special, *map(np.transpose, pairs[name])]) for name in NAMES[len(UNARY) :]]
    longest = max(map(len, tables))
    return np.array([rng.permutation(np.resize(table, (longest, 2))) for table in tables])


def results(product, draws, backend, env=None):
    for name, values in zip("ab", arguments(draws).T):
        np.save(product.work / f"{name}.npy", np.ascontiguousarray(values[None, None]))
    calls = [f"{name}(a[{i}]{'' if name in UNARY else f', b[{i}]'})" for i, name in enumerate(NAMES)]
    inputs = {name: {"init": {"file": f"{name}.npy"}, "channels": len(NAMES)} for name in "ab"}
    fields = {**inputs, "r": {"channels": len(NAMES)}, "u": 0}
    config = {"time": {"steps": 0}, "fields": fields, "setup": {"r": calls}, "step": {"u": "u"}}
    out = product.run(product.config(json.dumps(config)), "--backend", backend, env=env)
    values = final(out, "r")[0, 0].T
    return np.where(np.isnan(values), np.nan, values)


@functools.cache
def in_c(name):
    function = getattr(ctypes.CDLL("libm.so.6"), name)
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double] * (1 if name in UNARY else 2)
    return function


def error_in_ulps(name, operands, got):
    """C decides the special cases and the signs, and mpmath the rest."""
    from_c = in_c(name)(*operands)
    if math.isnan(from_c) or math.isnan(got):
        return 0 if math.isnan(from_c) and math.isnan(got) else math.inf
    if math.copysign(1, got) != math.copysign(1, from_c):
        return math.inf
    if math.isinf(from_c) or not all(0 < abs(each) < math.inf for each in operands):
        return 0 if got == from_c else math.inf
    if from_c == 0:
        return abs(got) / 5e-324
    with mp.workprec(120):
        exact = (IN_MPMATH.get(name) or getattr(mp, name))(*map(mp.mpf, operands))
        return float(mp.ldexp(abs(got - exact), 53 - max(mp.frexp(exact)[1], -1021)))


@pytest.mark.parametrize("draws", [150, full(10_000)])
def test_within_2_ulp_and_with_the_special_cases_of_c(product, draws):
    worst = {}
    for name, pairs, values in zip(NAMES, arguments(draws), results(product, draws, "reference")):
        operands = pairs[:, : 1 if name in UNARY else 2].tolist()
        worst[name] = max((error_in_ulps(name, x, got), x) for x, got in zip(operands, values.tolist()))
    print(worst)
    assert not {name: error for name, error in worst.items() if not error[0] < 2}


@pytest.mark.parametrize(("backend", "env"), CODES, ids=str)
def test_the_same_bits_on_every_backend(product, backend, env):
    got, want = results(product, 5000, backend, env), results(product, 5000, "reference")
    assert not [name for name, a, b in zip(NAMES, got, want) if not same_bits(a, b)]


@pytest.mark.parametrize("backend", ["reference", "cpu", "cuda"])
def test_round_takes_ties_to_even(product, backend):
    values = np.array([0.5, 1.5, 2.5, 0.49999999999999994, 0.3, 2.0**52 - 0.5, 2.0**52 + 1, 1e300, 0])
    values = np.concatenate([values, -values])
    np.save(product.work / "a.npy", values[None, None])
    config = product.config("time: {steps: 1}\nfields: {a: {init: {file: a.npy}}}\nstep: {a: round(a)}")
    assert same_bits(final(product.run(config, "--backend", backend), "a").ravel(), np.round(values))


def test_a_users_own_name_wins(product):
    config = product.config("""
grid: {shape: {x: 4}}
time: {steps: 1}
params: {round: 3}
define: {"hypot(a)": 2 * a, log2: cbrt + 1}
kernels: {erfc: {weights: [[[5]]]}}
fields: {cbrt: 1}
step: {cbrt: round + hypot(log2) + erfc(cbrt)}
""")
    assert np.all(final(product.run(config, "--backend", "reference"), "cbrt") == 12)


def test_the_constants_are_those_that_the_script_prints():
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/fit-functions"], text=True)
    assert printed == (ROOT / "engine/expr/elementary_constants.hpp").read_text()
