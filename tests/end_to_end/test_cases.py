"""Each config of cases/ gives the NumPy model's values, and the same bits however it is run."""

import math

import numpy as np
import pytest

import model
from product import BACKENDS, CASES, assert_close, assert_same_bits, full, records, summary

SPLITS = [(5, 1, 1), (1, 1, 3), (2, 2, 2)]
SPLIT_ON_GPU = {"corners", "maxwell", "projection", "wave", "wide"}


def assert_matches_model(out, case):
    want, got = model.run(case), records(out)
    assert summary(out)["step"] == want.it
    assert summary(out)["status"] == ("complete" if want.is_complete else "converged")
    if want.monitors:
        header = (out / "monitors.csv").read_text().splitlines()[0]
        assert header.split(",") == ["step", "time", *want.config["monitors"]["values"]]
    assert {name for name in got if name.startswith("final")} == {
        f"final.h5/{name}" for name in want.result()
    }
    for name, array in want.result().items():
        assert_close(name, got[f"final.h5/{name}"], array)
    for name, rows in want.probes.items():
        expected, table = np.array(rows), got[f"probes/{name}.csv"]
        assert_close(f"probe {name}, step and time", table[:, :2], expected[:, :2])
        assert_close(f"probe {name}", table[:, 2:], expected[:, 2:])
    for column, values in enumerate(np.array(want.monitors).T):
        assert_close(f"monitor column {column}", got["monitors.csv"][:, column], values)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", CASES)
def test_values(product, cases, name, backend):
    out = product.run(cases[name], "--backend", backend)
    assert summary(out)["backend"] == backend
    assert_matches_model(out, cases[name])


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "name", [name for name, path in CASES.items() if "transcendental" not in path.read_text()]
)
def test_same_bits_on_every_backend(product, cases, name, backend):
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
