"""Each config of cases/ gives the NumPy model's values, and the same bits however it is run."""

import math

import pytest

from model_check import assert_matches_model
from product import BACKENDS, CASES, assert_same_bits, full, records, summary

SPLITS = [(5, 1, 1), (1, 1, 3), (2, 2, 2)]
SPLIT_ON_GPU = {"corners", "maxwell", "projection", "wave", "wide"}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", CASES)
def test_values(product, cases, name, backend):
    out = product.run(cases[name], "--backend", backend)
    assert summary(out)["backend"] == backend
    assert_matches_model(out, cases[name])


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("name", CASES)
def test_same_bits_on_every_backend(product, compiled, cases, name, backend):
    assert_same_bits(*(product.run(cases[name], "--backend", each) for each in ("reference", backend)))


@pytest.mark.parametrize("backend", [full("reference"), "cpu", full("cuda")])
@pytest.mark.parametrize("name", CASES)
def test_same_bits_on_any_threads(product, cases, name, backend):
    assert_same_bits(*(product.run(cases[name], "--backend", backend, "--threads", n) for n in (1, 3)))


def splits():
    """Without --full, the cases take the splits in turn."""
    for number, name in enumerate(CASES):
        for backend in BACKENDS:
            for split in SPLITS:
                usual = backend == "cpu" or (backend == "cuda" and name in SPLIT_ON_GPU)
                marks = () if usual and split == SPLITS[number % len(SPLITS)] else pytest.mark.full
                yield pytest.param(
                    name, backend, split, marks=marks, id="{}-{}-{}x{}x{}".format(name, backend, *split)
                )


@pytest.mark.parametrize(("name", "backend", "split"), list(splits()))
def test_same_bits_on_any_ranks(product, cases, name, backend, split):
    options = ("--backend", backend, "--threads", 1)
    base = product.run(cases[name], *options)
    nz = next(array for key, array in records(base).items() if key.startswith("final")).shape[0]
    split = [min(nz, split[0]), *split[1:]]
    out = product.run(
        cases[name], *options, "--decomposition", ",".join(map(str, split)), ranks=math.prod(split)
    )
    assert summary(out)["ranks"] == math.prod(split)
    assert summary(out)["decomposition"] == split
    assert_same_bits(base, out)
