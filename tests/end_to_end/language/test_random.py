"""`uniform` and `normal` depend on the seed, the global cell, the channel and the step, and on nothing else."""

import itertools

import numpy as np
import pytest
import scipy.stats

from product import assert_close, assert_same_bits, final, records, same_bits

NOISE = """
grid: {shape: [24, 30, 37]}
time: {steps: 2}
fields:
  start: DRAW(1)
  start_past: DRAW(1)
  set_up:
  past:
  u: {channels: 2}
  again:
  other_seed:
setup: {set_up: DRAW(1)}
step:
  - u: DRAW(1)
    other_seed: DRAW(2)
    start_past: start_past
    past: start_past[t-2]
  - again: DRAW(1)
snapshots: {every: 1}
"""
DISTRIBUTIONS = {"uniform": scipy.stats.uniform, "normal": scipy.stats.norm}


@pytest.fixture(params=DISTRIBUTIONS)
def draw(request):
    return request.param


@pytest.fixture
def noise(product, draw):
    return product.config(NOISE.replace("DRAW", draw))


def uncorrelated(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 5 / np.sqrt(a.size)


def test_streams_are_independent_and_rightly_distributed(product, noise, draw):
    got = records(product.run(noise, "--backend", "cpu"))
    streams = [
        got["final.h5/start"],
        got["final.h5/other_seed"],
        got["step-00000001.h5/u"][..., 0],
        *np.moveaxis(got["final.h5/u"], -1, 0),
    ]
    for stream in streams:
        assert scipy.stats.kstest(stream.ravel(), DISTRIBUTIONS[draw].cdf).pvalue > 1e-4
        assert all(uncorrelated(stream, np.roll(stream, 1, axis)) for axis in range(3))
        assert draw != "uniform" or 0 <= stream.min() <= stream.max() < 1
    assert all(uncorrelated(a, b) for a, b in itertools.combinations(streams, 2))
    assert np.unique(streams).size == np.size(streams), "a number came twice"


def test_one_seed_gives_one_stream(product, noise):
    out = product.run(noise, "--backend", "cpu")
    assert same_bits(final(out, "again"), final(out, "u")[..., 0]), "two stages of a step differ"
    assert same_bits(final(out, "set_up"), final(out, "start")), "setup and init differ"
    assert same_bits(final(out, "past"), final(out, "start")), "the levels of init differ"


def test_same_bits_on_any_split(product, noise):
    base = product.run(noise, "--backend", "cpu", "--threads", 3)
    assert_same_bits(base, product.run(noise, "--backend", "cpu", "--decomposition", "1,2,3", ranks=6))


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_backends_draw_the_same_numbers(product, noise, draw, backend):
    want, got = (records(product.run(noise, "--backend", each)) for each in ("reference", backend))
    for name in (name for name in want if name.startswith("final")):
        assert_close(name, got[name], want[name], tolerance=0 if draw == "uniform" else 1e-14)
