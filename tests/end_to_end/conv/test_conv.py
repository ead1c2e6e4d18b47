"""`fp64sim conv` and its files, against SciPy."""

import h5py
import numpy as np
import pytest

from input_files import write_netcdf
from product import assert_close, contents, same_bits
from random_convolution import Case


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_scipy(product, seed):
    case = Case(seed)
    assert_close("output", case.by_fp64sim(product, "reference"), case.by_scipy(), 1e-13)


@pytest.mark.parametrize(
    ("seed", "backend", "ranks"), [(0, "cpu", 1), (2, "cpu", 2), (3, "cpu", 6), (1, "cuda", 2)]
)
def test_same_bits_on_any_backend_and_ranks(product, seed, backend, ranks):
    case = Case(seed)
    assert same_bits(case.by_fp64sim(product, backend, ranks), case.by_fp64sim(product, "reference"))


@pytest.fixture
def conv(product):
    """Runs in a folder with a volume of 2s and weights of 1s."""
    np.save(product.work / "x.npy", np.full((1, 4, 5, 6, 3), 2, "i2"))
    np.save(product.work / "w.npy", np.ones((3, 3, 3, 3, 2), "f4"))
    return lambda *arguments, **how: product.call("conv", *arguments, "--backend", "reference", **how)


def test_the_output_has_the_inputs_axes(product, conv):
    np.save(product.work / "alone.npy", np.ones((3, 3, 3)))
    for shape, weights, want in [
        ((4, 5, 6, 3), "w.npy", np.full((1, 2, 2, 2), 81.0)),
        ((4, 5, 6, 3), "alone.npy", np.full((1, 2, 2, 3), 27.0)),
        ((4, 5, 6), "alone.npy", np.full((1, 2, 2), 27.0)),
    ]:
        np.save(product.work / "x.npy", np.ones(shape))
        conv("x.npy", weights, "out.npy", "--padding", "VALID", "--strides", 2)
        assert same_bits(np.load(product.work / "out.npy"), want)


def test_an_hdf5_output_keeps_what_else_the_file_holds(product, conv):
    conv("x.npy", "w.npy", "new.h5", "--padding=valid")
    with h5py.File(product.work / "new.h5", "r+") as file:
        assert same_bits(file["output"][...], np.full((1, 2, 3, 4, 2), 162.0))
        file["half"] = np.full((1, 1, 1), 0.5)
    for source in "output", "layer/2":
        conv(f"new.h5:{source}", "new.h5:half", "new.h5:layer/2", ranks=2)
    with h5py.File(product.work / "new.h5", "r") as file:
        assert sorted(file) == ["half", "layer", "output"]
        assert same_bits(file["layer/2"][...], file["output"][...] / 4)
    assert "group" in conv("x.npy", "w.npy", "new.h5:layer", expect=2).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("nowhere.npy w.npy out.npy", "does not exist"),
        ("x.npy w.npy out.npy --layout pytorch", "--layout tensorflow"),
        ("x.npy w.npy out.npy --padding valid --dilations 2,1,1", "5 cells along z"),
        ("x.npy w.npy out.npy --dilations 65537", "limit of 65536"),
        ("x.npy w.npy out.npy --groups 2", "takes 6 channels in 2 groups, but the input has 3"),
        ("x.npy w.npy out.npy --groups 0", "--groups"),
        ("x.npy w.npy out.npy --bias w.npy", "the output has 2 channels"),
        ("x.npy w.npy out.npy --padding 1,1", "one count or three"),
        ("x.npy w.npy out.npy --padding -1", "--padding"),
        ("x.npy w.npy out.npy --padding 999999999", "limit of 2^47 cells"),
        ("x.npy w.npy out.npy --output-padding 1", "needs --transpose"),
        ("x.npy w.npy out.npy --transpose --boundary reflect", "cannot go with --transpose"),
        ("x.npy w.npy out.npy --method fast", "direct, fft or auto"),
        ("x.npy w.npy out.npy --strides 1,0,1", "--strides"),
        ("x.npy w.npy out.npy --padding half", "--padding"),
        ("x.npy w.npy out.npy --axes xxz", "--axes"),
        ("x.npy w.npy out.txt", ".npy, .h5"),
        ("x.npy w.npy nowhere/out.npy", "folder"),
        ("x.npy w.npy notes.h5", "no HDF5 file"),
    ],
)
def test_a_refusal_changes_no_file(product, conv, arguments, words):
    (product.work / "notes.h5").write_text("mine")
    before = contents(product.work)
    assert words in conv(*arguments.split(), expect=2).stderr
    assert contents(product.work) == before


@pytest.mark.parametrize(
    ("seed", "axes", "ranks"), [(0, "xyz", 1), (3, "xyz", 4), (5, "yxz", 2), (6, "xzy", 1)]
)
def test_all_three_files_have_the_axes_given(product, seed, axes, ranks):
    case = Case(seed)
    turned = case.by_fp64sim(product, "reference", ranks, axes)
    assert_close("output", turned, case.by_scipy(), 1e-13)
    assert same_bits(turned, case.by_fp64sim(product, "reference"))


def test_named_dimensions_count(product, conv):
    volume = np.random.default_rng(8).normal(size=(1, 3, 4, 5))
    write_netcdf(product.work / "x.nc", volume, ["time", "x", "y", "z"])
    for weights, want in [
        (np.full((1, 1, 1), 2), 2 * volume),
        (np.ones((1, 1, 1, 1, 2)), np.stack([volume] * 2, 4)),
    ]:
        np.save(product.work / "w.npy", weights)
        for options in [], ["--axes", "xyz"]:
            assert "warning" not in conv("x.nc", "w.npy", "out.npy", *options).stderr
            assert same_bits(np.load(product.work / "out.npy"), want)
    np.save(product.work / "w.npy", [1, -1])  # along x
    write_netcdf(product.work / "film.nc", np.concatenate([volume, -volume]), ["time", "x", "y", "z"])
    conv("film.nc", "w.npy", "out.npy", "--layout", "pytorch", "--padding", "valid", ranks=2)
    change = np.diff(volume, axis=1)
    assert same_bits(np.load(product.work / "out.npy"), np.concatenate([-change, change]))


@pytest.mark.parametrize(("weight", "words"), [(2e38, "too large"), (1e-60, "too small")])
def test_a_result_that_float32_cannot_hold_is_refused(product, conv, weight, words):
    np.save(product.work / "w.npy", [weight])
    before = contents(product.work)
    conv("x.npy", "w.npy", "out.npy", "--dtype", "float32", expect=2, saying=f"{words} for float32")
    assert contents(product.work) == before
