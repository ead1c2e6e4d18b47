"""Axes that a file names: what it says plainly is applied, and the keys that a refusal offers settle the rest."""

import itertools

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from input_files import add_variable, config_reading, offers, read, refusal, write_netcdf
from product import final

VOLUME = np.random.default_rng(4).normal(size=(3, 4, 5))
TWO = np.stack([VOLUME, -VOLUME])


def assert_read_as(product, wanted, *inits, **how):
    fields, said = read(product, *inits, **how)
    assert_array_equal(fields, [wanted] * len(inits))
    assert said == ""


@pytest.mark.parametrize("ranks", [1, 2])
def test_any_order_is_read_by_the_names(product, tmp_path, ranks):
    inits = []
    for i, order in enumerate(itertools.permutations(range(3))):
        names = [["depth", "lat", "lon"][axis] for axis in order]
        write_netcdf(tmp_path / f"{i}.nc", VOLUME.transpose(order), names)
        write_netcdf(tmp_path / f"{i}t.nc", VOLUME.transpose(order)[:, None], [names[0], "time", *names[1:]])
        inits += [{"file": f"{i}.nc"}, {"file": f"{i}t.nc"}]
    assert_read_as(product, VOLUME, *inits, ranks=ranks)


def test_an_axis_is_known_by_its_coordinates_and_labels_too(product, tmp_path):
    described = {
        "a": (np.arange(5), {"units": "degrees_east"}),
        "b": (np.arange(3), {"positive": "up"}),
        "c": (np.arange(4), {"axis": "Y"}),
    }
    write_netcdf(tmp_path / "cf.nc", VOLUME.transpose(2, 0, 1), "abc", described)
    write_netcdf(tmp_path / "left_over.nc", VOLUME.T, ["lon", "lat", "sigma"])
    write_netcdf(tmp_path / "picture.nc", VOLUME, ["depth", "height", "width"])
    write_netcdf(tmp_path / "numbered.nc", VOLUME, ["x3", "x2", "x1"])
    with h5py.File(tmp_path / "labels.h5", "w") as file:
        for dim, label in zip(file.create_dataset("m", data=VOLUME.T).dims, "xyz"):
            dim.label = label
    with h5py.File(tmp_path / "nexus.h5", "w") as file:
        file["data/counts"] = VOLUME.T
        file["data"].attrs.update(NX_class="NXdata", signal="counts", axes=["x", "y", "z"])
    assert_read_as(product, VOLUME, *({"file": path.name} for path in tmp_path.glob("*.[nh][c5]")))


def test_axes_overrides_the_names(product, tmp_path):
    write_netcdf(tmp_path / "a.nc", VOLUME, "xyz")
    write_netcdf(tmp_path / "b.nc", VOLUME[..., None], ["time", "z", "y", "x"])
    both = {"axes": "zyx", "layout": "channels_last"}
    assert_read_as(product, VOLUME, {"file": "a.nc", "axes": "zyx"}, {"file": "b.nc", **both})


def test_a_section_lies_in_its_own_plane(product, tmp_path):
    write_netcdf(tmp_path / "a.nc", VOLUME[:, 0], ["depth", "lon"])
    write_netcdf(tmp_path / "b.nc", VOLUME[:, :1].T, ["lon", "lat", "depth"])
    assert_read_as(product, VOLUME[:, :1], {"file": "a.nc"}, {"file": "b.nc"})
    write_netcdf(tmp_path / "open.nc", VOLUME[0].T, ["x", "station"])
    assert offers(product, {"file": "open.nc"}) == [{"axes": "zxy"}]
    assert_read_as(product, VOLUME[:1], {"file": "open.nc", "axes": "zxy"})


def test_the_fourth_axis_is_of_channels_wherever_it_lies(product, tmp_path):
    write_netcdf(tmp_path / "first.nc", TWO, ["member", "z", "y", "x"])
    write_netcdf(tmp_path / "middle.nc", TWO.transpose(3, 0, 2, 1), ["x", "member", "y", "z"])
    write_netcdf(tmp_path / "bands.nc", TWO, ["band", "k", "j", "i"])
    inits = [{"file": name} for name in ("first.nc", "middle.nc", "bands.nc")]
    assert_read_as(product, np.moveaxis(TWO, 0, 3), *inits)


@pytest.mark.parametrize("name", ["time", "band"])
def test_times_or_bands_of_a_plane_are_z_or_channels_only_if_asked(product, tmp_path, name):
    write_netcdf(tmp_path / "a.nc", VOLUME.T, ["lon", "lat", name])
    *frame, as_z, as_channels = offers(product, {"file": "a.nc"})
    assert frame == ([{"frame": "N"}] if name == "time" else [])
    assert_read_as(product, VOLUME, {"file": "a.nc", **as_z})
    assert_read_as(product, np.moveaxis(VOLUME, 0, 2)[None], {"file": "a.nc", **as_channels})


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_frame_is_one_time(product, tmp_path, ranks):
    write_netcdf(tmp_path / "first.nc", TWO, ["time", "z", "y", "x"])
    described = {"record": ([0, 31], {"units": "days since 2000-01-01"})}
    write_netcdf(tmp_path / "last.nc", TWO.T, ["x", "y", "z", "record"], described)
    np.save(tmp_path / "plain.npy", np.asfortranarray(TWO))
    inits = [{"file": name, "frame": "n"} for name in ("first.nc", "last.nc", "plain.npy")]
    out = product.run(config_reading(product, inits, params={"n": 1}), "--backend", "reference", ranks=ranks)
    assert_array_equal([final(out, f"f{i}") for i in range(3)], [-VOLUME] * 3)


def test_several_times_of_a_volume_are_refused(product, tmp_path):
    write_netcdf(tmp_path / "first.nc", TWO, ["time", "z", "y", "x"])
    write_netcdf(tmp_path / "last.nc", np.moveaxis(TWO, 0, 3), ["z", "y", "x", "time"])
    for name in "first", "last":
        assert offers(product, {"file": f"{name}.nc"}) == [{"frame": "N"}, {"layout": f"channels_{name}"}]
        inits = [{"file": f"{name}.nc", "layout": f"channels_{name}"}, {"file": f"{name}.nc", "axes": "zyx"}]
        assert_read_as(product, np.moveaxis(TWO, 0, 3), *inits)
    assert "no frame 2" in refusal(product, {"file": "first.nc", "frame": 2})


def test_falling_coordinates_need_reverse(product, tmp_path):
    falling = {"lat": [60, 20, -20, -60], "lev": (np.arange(3, dtype="i2"), {"scale_factor": -100.0})}
    write_netcdf(tmp_path / "a.nc", VOLUME[::-1, ::-1].T, ["lon", "lat", "lev"], falling)
    turned, as_they_lie = offers(product, {"file": "a.nc"})
    assert_read_as(product, VOLUME, {"file": "a.nc", **turned})
    assert_read_as(product, VOLUME[::-1, ::-1], {"file": "a.nc", **as_they_lie})


def test_steps_are_even_to_a_hundredth_or_to_their_rounding(product, tmp_path):
    even = [
        np.array([0, 0.992, 1.992, 2.992, 3.984]),
        (5e6 + 1.3 * np.arange(5)).astype("f4"),
        np.array([0, 33, 67, 100, 133]),
        1e-9 * np.arange(5),
    ]
    uneven = [
        [0, 1, 2, 3, 4.02],
        [0, 1, 2, 3, 5],
        [2, 3, 4, 0, 1],
        even[1].astype("f8"),
        1e-9 * 2 ** np.arange(5),
    ]
    for i, x in enumerate(even + uneven):
        write_netcdf(tmp_path / f"{i}.nc", VOLUME, coordinates={"x": x})
    inits = [{"file": f"{i}.nc"} for i in range(len(even + uneven))]
    for init in inits[len(even) :]:
        assert "uneven steps along x" in refusal(product, init)
        init["reverse"] = []
    assert_read_as(product, VOLUME, *inits)


def test_coordinates_may_be_in_another_variable(product, tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        add_variable(file, "m", VOLUME.T, "xyk", coordinates="depth absent")
        add_variable(file, "depth", np.array([0.0, 5, 15]), "k", positive="down")
    init = {"file": "a.nc", "dataset": "m"}
    assert "uneven steps along depth" in refusal(product, init)
    assert_read_as(product, VOLUME, {**init, "reverse": []})


def test_a_sources_times_may_come_last(product, tmp_path):
    write_netcdf(tmp_path / "amounts.nc", np.array([[1.0, 2], [10, 20]]), ["station", "time"])
    np.save(tmp_path / "points.npy", [[0.5, 0.5, 0.5], [1.5, 0.5, 0.5]])
    config = product.config("""
    grid: {shape: {x: 2}}
    time: {steps: 2}
    fields: {u: 0}
    step: {u: u}
    sources: [{field: u, at: {file: points.npy}, add: {file: amounts.nc}}]
    """)
    assert final(product.run(config, "--backend", "reference")).ravel().tolist() == [3, 30]
