"""Arrays that carry more than their values: masks, the names of their axes, and coordinates."""

from types import SimpleNamespace

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from input_files import write_netcdf

VOLUME = np.random.default_rng(9).normal(size=(3, 4, 5))


class DataArray:
    """As much of xarray's as fp64sim uses."""

    def __init__(self, values, dims, **coords):
        self.values, self.dims = values, tuple(dims)
        self.coords = {
            name: SimpleNamespace(values=np.asarray(each), attrs={}, dims=(name,))
            for name, each in coords.items()
        }

    def __array__(self, dtype=None, copy=None):
        return self.values


def holding(fp64sim, init, **how):
    config = {"time": {"steps": 0}, "fields": {"m": init, "w": 0}, "step": {"w": 1}}
    return fp64sim.Simulation(config, backend="reference", **how)


def assert_taken_as(fp64sim, given, wanted):
    """By each way that a field can get an array."""
    assigned = holding(fp64sim, np.zeros(wanted.shape))
    assigned.fields["m"] = given
    for sim in holding(fp64sim, {"file": given}), holding(fp64sim, 0, fields={"m": given}), assigned:
        assert_array_equal(sim.fields["m"], wanted)


def test_a_masked_cell_is_nan(fp64sim, tmp_path):
    stored = np.arange(60, dtype="i2").reshape(VOLUME.shape)
    masked, wanted = np.ma.masked_equal(stored, 7), np.where(stored == 7, np.nan, stored)
    write_netcdf(tmp_path / "a.nc", stored, fill_value=7)
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        for given in masked, list(masked), [[list(row) for row in plane] for plane in masked], file["m"]:
            assert_taken_as(fp64sim, given, wanted)
            assert_array_equal(fp64sim.conv3d(given, [2.0], backend="reference"), 2 * wanted)
    assert masked.data[0, 1, 2] == 7
    with pytest.raises(fp64sim.ConfigError, match="NaN"):
        holding(fp64sim, VOLUME, set={"kernels.k.weights": list(masked)})


def test_named_axes_are_read_by_their_names(fp64sim, tmp_path):
    write_netcdf(
        tmp_path / "a.nc",
        VOLUME.T,
        "abc",
        {"a": (np.arange(5), {"axis": "X"}), "b": (np.arange(4), {"axis": "Y"})},
    )
    with netCDF4.Dataset(tmp_path / "a.nc") as netcdf, h5py.File(tmp_path / "a.h5", "w") as hdf5:
        for dim, label in zip(hdf5.create_dataset("m", data=VOLUME.T).dims, "xyz"):
            dim.label = label
        for given in DataArray(VOLUME.T, ["lon", "lat", "depth"]), netcdf["m"], hdf5["m"]:
            assert_taken_as(fp64sim, given, VOLUME)
            along_x = fp64sim.conv3d(given, [-1, 1], padding="valid", backend="reference")
            assert_array_equal(along_x, np.diff(VOLUME).T)
    along_z = fp64sim.conv3d(VOLUME, DataArray(np.array([-1, 1]), "z"), padding="valid", backend="reference")
    assert_array_equal(along_z, np.diff(VOLUME, axis=0))


@pytest.mark.parametrize(
    ("given", "words", "keys", "wanted"),
    [
        (DataArray(VOLUME, "zyx", y=[3, 2, 1, 0]), "fall along y", {"reverse": "y"}, VOLUME[:, ::-1]),
        (DataArray(VOLUME, "zyx", z=[0, 5, 15]), "uneven steps along z", {"reverse": []}, VOLUME),
        (DataArray(VOLUME, "ayx", a=np.arange(3).astype("M8[D]")), "several times", {"frame": 2}, VOLUME[2:]),
    ],
)
def test_what_the_labels_leave_open_is_refused(fp64sim, given, words, keys, wanted):
    with pytest.raises(fp64sim.ConfigError, match=words):
        holding(fp64sim, given)
    with pytest.raises(fp64sim.ConfigError, match=words):
        holding(fp64sim, VOLUME).fields["m"] = given
    assert_array_equal(holding(fp64sim, 0, fields={"m": {"file": given, **keys}}).fields["m"], wanted)


@pytest.mark.parametrize("keys", [{"axes": "xyz"}, {"layout": "channels_first"}, {"reverse": "x"}])
def test_a_new_array_must_say_how_it_lies_if_the_old_one_did(fp64sim, keys):
    start = np.stack([VOLUME, -VOLUME])
    sim = holding(fp64sim, {"file": start, **keys})
    first = sim.fields["m"]
    with pytest.raises(fp64sim.ConfigError, match="bare array"):
        sim.reset(fields={"m": start})
    with pytest.raises(fp64sim.ConfigError, match="bare array"):
        holding(fp64sim, {"init": {"file": start, **keys}}, fields={"m": start})
    with pytest.raises(fp64sim.ConfigError, match="no field 'mm'"):
        sim.reset(fields={"mm": {"file": start}})
    sim.reset(fields={"m": {"file": 2 * start, **keys}})
    assert_array_equal(sim.fields["m"], 2 * first)
    sim.reset(fields={"m": {"file": VOLUME}})
    sim.reset(fields={"m": -VOLUME})
    assert_array_equal(sim.fields["m"], -VOLUME)


@pytest.mark.parametrize("unit", ["m", "ns"])
def test_every_time_must_be_the_step_of_labelled_times(fp64sim, unit):
    times = (np.datetime64("2020-01-01") + np.arange(3) * np.timedelta64(10, "m")).astype(f"M8[{unit}]")
    film = DataArray(VOLUME, ["time", "y", "x"], time=times)
    holding(fp64sim, {"file": film, "frames": {"every_time": 600}})
    with pytest.raises(fp64sim.ConfigError, match="600 seconds apart"):
        holding(fp64sim, {"file": film, "frames": {"every_time": 60}})
