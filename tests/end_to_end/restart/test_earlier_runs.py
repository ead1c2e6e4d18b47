"""Runs that earlier releases left unfinished, in stored/.

Those of 0.1.0 are at step 3, and add their input to u in every step. Most of 0.2.0 were stopped by their walltime.
"""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from input_files import write_netcdf, write_virtual
from product import STORED_RUNS, assert_close, contents, final, records, summary

STORED = np.arange(24).reshape(2, 3, 4)
GO_ON = ["--set", "time.steps=5", "--backend", "reference"]


def write_inputs(folder):
    with h5py.File(folder / "bytes.h5", "w") as file:
        file.create_dataset("m", data=(255 - STORED).astype("u1")).attrs["scale_factor"] = np.float32(0.1)
    write_netcdf(folder / "packed.nc", STORED.astype("i2"), fill_value=5, scale_factor=0.25, add_offset=1.0)
    write_netcdf(
        folder / "no_gaps.nc", STORED.astype("f4"), "xyz", {"y": [3, 2, 1]}, missing_value=np.float32(-9)
    )
    write_netcdf(folder / "gaps.nc", STORED.astype("f4"), missing_value=np.float32(7))
    write_netcdf(folder / "one_time.nc", STORED[None].astype("f8"), ["time", "z", "y", "x"])
    write_netcdf(folder / "unsigned.nc", np.array([[[-1]]], "i1"), _Unsigned="true")
    write_virtual(
        folder / "virtual.h5", STORED.shape, (..., h5py.VirtualSource("gone.h5", "m", STORED.shape))
    )


def earlier_run(product, name):
    """Its config and its folder."""
    write_inputs(product.work)
    out = Path(shutil.copytree(STORED_RUNS / name, product.folder()))
    return product.config((out / "config.yaml").read_text()), out


@pytest.mark.parametrize("ranks", [1, 2])
def test_one_goes_on_if_its_inputs_give_the_same_values(product, ranks):
    config, out = earlier_run(product, "read_rightly")
    product.attempt(config, out, *GO_ON, expect=2, saying="'reverse: []'")
    as_it_did = "--set", "fields.c={file: no_gaps.nc, axes: zyx, reverse: []}"
    product.attempt(config, out, *GO_ON, *as_it_did, ranks=ranks)
    assert summary(out)["steps_taken"] == 2
    inputs = (255 - STORED) * float(np.float32(0.1)) + np.where(STORED == 5, 0, STORED / 4 + 1) + STORED
    assert_array_equal(final(out), 5 * inputs)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gaps", "missing_value"), ("one_time", "time axis"), ("unsigned", "_Unsigned"), ("virtual", "gone.h5")],
)
def test_one_that_misread_an_input_is_refused(product, name, cause):
    config, out = earlier_run(product, name)
    before = contents(out)
    said = product.attempt(config, out, *GO_ON, expect=2)
    error = next(line for line in said.splitlines() if "error:" in line)
    assert f"/{name}." in error and cause in error and "--restart" in said
    assert contents(out) == before


def test_and_restarts_with_the_right_values(product):
    config, old = earlier_run(product, "gaps")
    out = product.run(config, *GO_ON, "--restart", old / "checkpoints/step-00000003.h5")
    assert_array_equal(final(out), np.where(STORED == 7, 3, 5) * STORED)


def continued(product, name, ranks):
    out = Path(shutil.copytree(STORED_RUNS / name, product.folder()))
    stopped = summary(out)
    assert (stopped["release"], stopped["status"]) == ("0.2.0", "interrupted")
    config = shutil.copy(out / "config.yaml", product.work)
    said = product.attempt(config, out, "--backend", "reference", ranks=ranks)
    assert f"from its checkpoint of step {stopped['step']}" in said
    assert 0 < summary(out)["steps_taken"] < summary(out)["step"]
    return out


@pytest.mark.parametrize("ranks", [1, 3])
def test_scalars_and_a_varying_dt_go_on(product, ranks):
    """All values are multiples of 1/4, so NumPy's are exact."""
    out = continued(product, "scalars", ranks)
    u, time, total, rows = np.arange(4.0), 0, 0, [[0, 0, 0]]
    for n in range(1, 10):
        dt = min(n / 4, 10.5 - time)
        u, time = u + dt * n, time + dt
        total += u.sum()
        rows.append([n, time, total])
    assert_array_equal(final(out).ravel(), u)
    assert_array_equal(records(out)["monitors.csv"], rows)
    with h5py.File(out / "final.h5") as file:
        assert {name: each[()] for name, each in file["scalars"].items()} == {"n": 10, "total": total}


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_integrator_and_a_solve_go_on(product, ranks):
    """Each step multiplies a cosine by the factors of RK4 and of the implicit Euler method."""
    out = continued(product, "solve", ranks)
    z = -4 * np.sin(np.pi / 16) ** 2 * np.arange(1, 10) / 16  # the eigenvalue, times each dt
    peaks = np.cumprod([1, *(1 + z + z**2 / 2 + z**3 / 6 + z**4 / 24) / (1 - z)])
    assert_close("u", final(out).ravel(), peaks[-1] * np.cos(2 * np.pi * np.arange(16) / 16))
    assert_close("peaks", records(out)["monitors.csv"][:, 2], peaks)


def test_one_goes_on_though_its_functions_were_rounded_in_another_way(product):
    """0.2.0 took it to step 3. Its param, its dt and its tolerance each had another last bit there."""
    out = Path(shutil.copytree(STORED_RUNS / "functions", product.folder()))
    config = shutil.copy(out / "config.yaml", product.work)
    restarted = product.folder()
    assert "dt is" not in product.attempt(config, restarted, *GO_ON, "--restart", out / "final.h5")
    other = "--set", "step.1.tolerance=1.000001 * exp(-20.5)"
    product.attempt(config, out, *GO_ON, *other, expect=2, saying="step.1.tolerance was")
    product.attempt(config, out, *GO_ON)
    for each in out, restarted:
        assert summary(each)["steps_taken"] == 2
        assert_close("u", final(each).ravel(), np.full(8, (1 + 1e6 * np.exp(-19.25)) ** -5), 1e-8)
        assert_array_equal(final(each, "n").ravel(), 5)
