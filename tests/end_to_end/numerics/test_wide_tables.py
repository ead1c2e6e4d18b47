"""Kernels with many channels or few non-zero weights, against SciPy."""

import json

import numpy as np
import pytest
import scipy.signal
import yaml

from product import assert_close, final, full, same_bits


def sparse(rng, shape, share):
    return rng.normal(size=shape) * (rng.random(shape) < share)


def grouped(rng):
    weights = np.zeros((3, 1, 3, 30, 30))
    for first in range(0, 25, 5):  # the last outputs have no weights at all
        weights[..., first : first + 5, first : first + 5] = rng.normal(size=(3, 1, 3, 5, 5))
    return weights


TABLES = {
    "wide": lambda rng: rng.normal(size=(3, 3, 3, 37, 41)),
    "widening": lambda rng: rng.normal(size=(1, 3, 5, 2, 150)),
    "pointwise": lambda rng: rng.normal(size=(1, 1, 1, 320, 320)),
    "grouped": grouped,
    "scattered": lambda rng: sparse(rng, (3, 3, 3, 10, 10), 0.1),
    "sparse": lambda rng: sparse(rng, (11, 13, 15), 0.05),
}


def layer(product, weights, shape=(5, 6, 13), step="max(K(u), 0) + K(u[x+1])"):
    inputs, outputs = weights.shape[3:] or (2, 2)
    volume = np.random.default_rng(2).normal(size=(*shape, inputs))
    np.save(product.work / "u.npy", volume)
    np.save(product.work / "w.npy", weights)
    config = {
        "time": {"steps": 1},
        "boundary": "zero",
        "fields": {"u": {"file": "u.npy"}, "v": {"channels": outputs}},
        "kernels": {"K": {"file": "w.npy", "method": "direct"}},
        "step": [{"v": step}, *([{"u": "K(u)"}] if inputs == outputs else [])],
    }
    return product.config(yaml.safe_dump(config)), volume


def by_scipy(volume, weights, shift=0):
    padded = np.pad(volume, [(n // 2, n // 2 + 1) for n in weights.shape[:3]] + [(0, 0)])
    if weights.ndim == 3:
        result = scipy.signal.correlate(padded, weights[..., None], "valid", "direct")
    else:
        windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[:3], (0, 1, 2))
        result = np.tensordot(windows, weights, ((4, 5, 6, 3), (0, 1, 2, 3)))
    return result[:-1, :-1, shift : volume.shape[2] + shift]


@pytest.mark.parametrize("name", TABLES)
def test_agrees_with_scipy(product, name):
    weights = TABLES[name](np.random.default_rng(1))
    config, volume = layer(product, weights)
    out = product.run(config, "--backend", "reference")
    plain = by_scipy(volume, weights)
    assert_close("v", final(out, "v"), np.maximum(plain, 0) + by_scipy(volume, weights, 1), 1e-13)
    assert_close("u", final(out), plain if plain.shape == volume.shape else volume, 1e-13)


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_a_layer_takes_a_new_bias_in_each_step(product, backend):
    weights = np.random.default_rng(1).normal(size=(1, 1, 3, 2, 20))
    config, volume = layer(product, weights, step="K(u) + t")
    out = product.run(config, "--backend", backend, "--set", "time.steps=3", "--set", "time.dt=0.5")
    assert_close("v", final(out, "v"), by_scipy(volume, weights) + 1, 1e-13)


QUICK = [
    ("wide", "cpu", 1),
    ("grouped", "cpu", 2),
    ("sparse", "cpu", 1),
    ("pointwise", "cpu", 1),
    ("grouped", "cuda", 2),
]
EVERY = [(name, backend, ranks) for name in TABLES for backend in ("cpu", "cuda") for ranks in (1, 2)]


@pytest.mark.parametrize(
    ("name", "backend", "ranks"), [case if case in QUICK else full(*case) for case in EVERY]
)
def test_same_bits_on_any_backend_and_ranks(product, compiled, name, backend, ranks):
    config, _ = layer(product, TABLES[name](np.random.default_rng(1)), (14, 6, 13 if ranks == 1 else 3))
    got, want = (
        product.run(config, "--backend", backend, ranks=ranks),
        product.run(config, "--backend", "reference"),
    )
    assert all(same_bits(final(got, field), final(want, field)) for field in "uv")


def test_a_sparse_table_costs_by_its_non_zero_weights(product):
    weights = TABLES["sparse"](np.random.default_rng(1))
    config, volume = layer(product, weights, step="0")
    plan = json.loads(product.call("check", config, "--json", "--backend", "reference").stdout)
    assert plan["flops_per_step"] == 2 * np.count_nonzero(weights) * volume.size


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_the_code_does_not_grow_with_the_channels(product, backend):
    def bytes_compiled(channels):
        cache = product.folder()
        config, _ = layer(
            product,
            np.random.default_rng(channels).normal(size=(1, 1, 1, channels, channels)),
            step="max(K(u), 0)",
        )
        product.call("check", config, "--backend", backend, env={"FP64SIM_CACHE_DIR": cache})
        return sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())

    # Both have so many numbers that equal ones are merged, which gives a few pieces more.
    assert bytes_compiled(1536) < 1.2 * bytes_compiled(512)


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_a_pass_of_many_channels_in_pieces(product, compiled, backend):
    volume = np.random.default_rng(3).integers(-9, 9, (2, 3, 5, 70)).astype(float)
    np.save(product.work / "u.npy", volume)
    config = {
        "time": {"steps": 1},
        "fields": {"u": {"file": "u.npy"}},
        "step": {"u": "(u + ic) * max(u) - sum(u)"},
        "monitors": {"values": {"a": "sum(abs(u) + u^2)", "b": "min(u)", "c": "max(abs(u) + u^2)"}},
    }
    out = product.run(product.config(yaml.safe_dump(config)), "--backend", backend)
    u = (volume + np.arange(70)) * volume.max() - volume.sum()
    assert same_bits(final(out), u)
    last = np.genfromtxt(out / "monitors.csv", delimiter=",", names=True)[-1]
    assert [last[name] for name in "abc"] == [(abs(u) + u**2).sum(), u.min(), (abs(u) + u**2).max()]


def test_the_first_of_many_channels_to_diverge_is_named(product):
    config = product.config(
        "{grid: {shape: 3}, time: {steps: 1}, fields: {u: {channels: 70}}, step: {u: 1 / (abs(ic - 50) + 2 - ix)}}"
    )
    assert (
        "u[50] is NaN or infinite at step 1, first in cell z=0, y=0, x=2"
        in product.call("run", config, "--backend", "cpu", expect=3).stderr
    )


def test_each_of_many_channels_has_random_numbers_of_its_own(product):
    config = product.config(
        "{grid: {shape: 2}, time: {steps: 2}, fields: {u: {channels: 600}, v: {channels: 600}}, step: {u: uniform(1), v: u}}"
    )
    out = product.run(config, "--backend", "reference")
    assert np.unique([final(out, "u"), final(out, "v")]).size == 2 * 8 * 600
