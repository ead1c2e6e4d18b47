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
def test_backends_draw_the_same_numbers(product, compiled, noise, draw, backend):
    want, got = (records(product.run(noise, "--backend", each)) for each in ("reference", backend))
    for name in (name for name in want if name.startswith("final")):
        assert_close(name, got[name], want[name], tolerance=0 if draw == "uniform" else 1e-14)


LOOPS = """
grid: {shape: {x: 64, y: 64}}
time: {steps: 2}
scalars: {n: 0}
fields: {draws: {channels: 6}, draw: {scratch: true}, plain: 0, kicked: 0}
setup: {repeat: 100, do: {kicked: kicked + uniform(2) - 0.5}}
step:
  - {n: 0, plain: uniform(1)}
  - repeat: 2
    do:
      repeat: 3
      do: [{draw: uniform(1)}, {draws: "where(ic == n, draw, draws)", n: n + 1}]
"""


def test_each_pass_of_a_loop_draws_new_numbers(product):
    out = product.run(product.config(LOOPS), "--backend", "reference")
    passes = np.moveaxis(final(out, "draws"), -1, 0)
    assert same_bits(passes[0].copy(), final(out, "plain")), "the first pass is not as outside a loop"
    assert np.unique(passes).size == passes.size
    assert all(uncorrelated(a, b) for a, b in itertools.combinations(passes, 2))
    assert final(out, "kicked").var() == pytest.approx(100 / 12, rel=0.1)


@pytest.mark.parametrize(("backend", "ranks"), [("cpu", 2), ("cuda", 1)])
def test_passes_draw_the_same_numbers_however_they_are_run(product, backend, ranks):
    config, out = product.config(LOOPS.replace("64", "9")), product.folder()
    product.attempt(config, out, "--backend", backend, "--set", "time.steps=1", ranks=ranks)
    product.attempt(config, out, "--backend", backend, ranks=ranks)
    assert_same_bits(out, product.run(config, "--backend", "reference"))


def test_a_solve_and_an_integrator_keep_their_numbers(product):
    config = product.config("""
        grid: {shape: {x: 40}}
        time: {steps: 1}
        boundary: zero
        fields: {noise: 0, u: 0, p: 0}
        kernels: {lap: {type: laplacian}}
        step:
          - noise: normal(1)
          - {integrate: {u: normal(1)}, method: rkl2, euler_dt: 0.1}
          - {solve: p - lap(p) == normal(1), for: p, tolerance: 1e-12}
    """)
    out = product.run(config, "--backend", "reference")
    noise, u, p = (final(out, name).ravel() for name in ("noise", "u", "p"))
    assert_close("u", u, noise)
    assert_close("p", p - np.diff(np.pad(p, 1), 2), noise, tolerance=1e-9)
