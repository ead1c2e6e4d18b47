"""NetCDF's conventions, against the netCDF4 library."""

import itertools
import re

import h5py
import netCDF4
import numpy as np
import pytest
import yaml
from numpy.testing import assert_array_equal
from scipy import ndimage

from input_files import add_variable, by_netcdf4, config_reading, read, refusal, write_netcdf
from product import assert_close, final

TYPES = "i1 u1 i2 u2 i4 u4 i8 u8 f4 f8".split()
VOLUME = np.random.default_rng(4).normal(size=(3, 4, 5))


def line(dtype):
    """Small numbers, and the default fill value with both of its neighbours."""
    kind = np.dtype(dtype)
    fill = np.array(netCDF4.default_fillvals[kind.str[1:]], kind.str[1:])
    bits = fill.view(f"u{kind.itemsize}")
    near = (np.array([-1, 0, 1]).astype(bits.dtype) + bits).view(fill.dtype)
    return np.concatenate([np.array([-100, -3, 0, 1, 2, 3, 7, 100]).astype(fill.dtype), near]).astype(kind)[
        None, None
    ]


def conventions(dtype):
    def own(numbers):
        return np.array(numbers).astype(dtype)

    yield from [
        {},
        {"fill_value": False},
        {"fill_value": own(2)},
        {"fill_value": own(2), "missing_value": own(7)},
    ]
    yield from [{"missing_value": own([1, 100])}, {"missing_value": 3.0}, {"missing_value": np.int8(3)}]
    yield from [{"valid_min": own(1)}, {"valid_max": own(3)}, {"valid_min": own(1), "valid_max": own(3)}]
    yield {"valid_range": own([1, 7]), "valid_max": own(2)}
    yield from [
        {"_Unsigned": "true"},
        {"_Unsigned": "true", "fill_value": own(-3), "valid_range": own([1, -2])},
    ]
    yield {"_Unsigned": "true", "missing_value": own(-100), "scale_factor": np.float32(0.1)}
    # NumPy 1 and 2 agree on the type of these results.
    for real in [np.float32] if dtype == "f4" else [np.float32, np.float64]:
        yield from [{"scale_factor": real(0.1)}, {"add_offset": real(273.15)}]
        yield {"scale_factor": real(-0.1), "add_offset": real(273.15), "valid_max": own(7)}
        yield {"scale_factor": real(1), "add_offset": real(0)}


def assert_read_as_by_netcdf4(product, path, cases, form="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=form) as file:
        for i, (stored, attributes) in enumerate(cases):
            add_variable(file, f"v{i}", stored, "zyx", **attributes)
    fields, said = read(product, *({"file": path.name, "dataset": f"v{i}"} for i in range(len(cases))))
    wanted = by_netcdf4(path)
    for i, (stored, attributes) in enumerate(cases):
        assert_array_equal(fields[i], wanted[f"v{i}"], f"{stored.dtype} with {attributes}")
    return said


def test_every_convention_on_every_type(product, tmp_path):
    cases = [(line(dtype), attributes) for dtype in TYPES for attributes in conventions(dtype)]
    cases += [(line(dtype), {"missing_value": 3.0}) for dtype in (">i2", ">i8", ">f4")]
    cases += [(line("f4"), {"missing_value": np.float32("nan")}), (line("f8"), {"fill_value": np.nan})]
    assert assert_read_as_by_netcdf4(product, tmp_path / "all.nc", cases) == ""
    assert np.isnan(by_netcdf4(tmp_path / "all.nc")["v0"]).sum() == 1


def test_the_classic_model(product, tmp_path):
    cases = [(line(dtype), attributes) for dtype in ("i1", "f4") for attributes in conventions(dtype)]
    assert_read_as_by_netcdf4(product, tmp_path / "classic.nc", cases, "NETCDF4_CLASSIC")


def test_an_attribute_that_does_not_fit_the_type_is_ignored_aloud(product, tmp_path):
    cases = [
        (line("i2"), {"valid_max": 2.5}),
        (line("u1"), {"missing_value": np.int16(257)}),
        (line("f4") / 10, {"missing_value": 0.1}),
        (line("f4"), {"missing_value": "7"}),
        (line("f8"), {"valid_range": [1.0, 2.0, 3.0], "valid_min": 0.0}),
    ]
    said = assert_read_as_by_netcdf4(product, tmp_path / "unfit.nc", cases)
    assert re.findall(r"warning: .* has a '(\w+)'", said) == [next(iter(given)) for _, given in cases]


def test_what_older_libraries_get_wrong(product, tmp_path):
    """Under NumPy 1 the first wraps round and the second is rounded; netCDF4 1.6.2 takes "false" as true."""
    stored = np.array([[[-1, 300]]])
    write_netcdf(tmp_path / "a.nc", stored.astype("i2"), scale_factor=1000)
    write_netcdf(tmp_path / "b.nc", stored.astype("f4"), scale_factor=0.1)
    write_netcdf(tmp_path / "c.nc", stored.astype("i2"), _Unsigned="false")
    fields, _ = read(product, {"file": "a.nc"}, {"file": "b.nc"}, {"file": "c.nc"})
    assert_array_equal(fields, [stored * 1000, stored * 0.1, stored])


def test_plain_hdf5_has_no_default_fill_value(product, tmp_path):
    with h5py.File(tmp_path / "plain.h5", "w") as file:
        for dtype in TYPES:
            file.create_dataset(dtype, data=line(dtype), fillvalue=1)
        file["packed"] = line("i2")
        file["packed"].attrs.update(scale_factor=np.float32(0.1), missing_value=np.int16(7))
    (*fields, packed), _ = read(
        product, *({"file": "plain.h5", "dataset": name} for name in [*TYPES, "packed"])
    )
    assert_array_equal(fields, [line(dtype).astype(float) for dtype in TYPES])
    assert_array_equal(
        packed, np.where(line("i2") == 7, np.nan, line("i2").astype(float) * float(np.float32(0.1)))
    )


@pytest.mark.parametrize("ranks", [1, 4])
def test_what_was_never_written_is_missing(product, tmp_path, ranks):
    with netCDF4.Dataset(tmp_path / "records.nc", "w") as file:
        for dim, length in ("z", None), ("y", 4), ("x", 5):
            file.createDimension(dim, length)
        file.createVariable("whole", "f8", list("zyx"))[:3] = VOLUME
        file.createVariable("x", "f4", list("zyx"))[:1, :3] = VOLUME[:1, :3]  # named like a dimension
        file.createGroup("inner").createVariable("none", "i2", list("zyx"))
    names = ["whole", "x", "inner/none"]
    fields, _ = read(product, *({"file": "records.nc", "dataset": name} for name in names), ranks=ranks)
    assert_array_equal(fields, [*by_netcdf4(tmp_path / "records.nc").values(), np.full(VOLUME.shape, np.nan)])
    assert np.isnan(fields[1]).sum() == 45
    assert "has no dataset 'z'" in refusal(product, {"file": "records.nc", "dataset": "z"})


def test_one_time_is_no_axis(product, tmp_path):
    write_netcdf(tmp_path / "named.nc", VOLUME[None], ["time", "z", "y", "x"])
    described = {"record": ([6.0], {"units": "hours since 2000-01-01"})}
    write_netcdf(tmp_path / "described.nc", VOLUME[None], ["record", "k", "j", "i"], described)
    write_netcdf(tmp_path / "turned.nc", VOLUME.T[None], ["Time", "lon", "lat", "lev"])
    inits = [{"file": "named.nc"}, {"file": "described.nc"}, {"file": "turned.nc", "axes": "xyz"}]
    fields, said = read(product, *inits, {"file": "named.nc", "layout": "channels_first"})
    assert_array_equal(fields, [VOLUME] * 4)
    assert said == ""
    write_netcdf(tmp_path / "bands.nc", VOLUME[None], ["time", "y", "x", "band"])
    assert_array_equal(read(product, {"file": "bands.nc"})[0][0], VOLUME[None])


def follow_advice(product, init):
    """The field, once the keys that the warnings name are set."""
    said = read(product, init)[1]
    advice = re.findall(r"(?:with|and|say) '(\w+: [^']+)'", said.replace("mirrored with", ""))
    assert advice
    (field,), said = read(product, init | yaml.safe_load("\n".join(advice)))
    assert said == ""
    return field


@pytest.mark.parametrize("order", list(itertools.permutations(range(3)))[1:])
def test_a_warning_names_the_order_of_the_axes(product, tmp_path, order):
    write_netcdf(
        tmp_path / "a.nc", VOLUME.transpose(order), [["depth", "lat", "lon"][axis] for axis in order]
    )
    assert_array_equal(follow_advice(product, {"file": "a.nc"}), VOLUME)


def test_an_axis_is_known_by_its_coordinates_too(product, tmp_path):
    described = {
        "a": (np.arange(5), {"units": "degrees_east"}),
        "b": (np.arange(3), {"positive": "up"}),
        "c": (np.arange(4), {"axis": "Y"}),
    }
    write_netcdf(tmp_path / "a.nc", VOLUME.transpose(2, 0, 1), "abc", described)
    assert_array_equal(follow_advice(product, {"file": "a.nc"}), VOLUME)
    with h5py.File(tmp_path / "labels.h5", "w") as file:
        for dim, label in zip(file.create_dataset("m", data=VOLUME.T).dims, "xyz"):
            dim.label = label
    assert_array_equal(follow_advice(product, {"file": "labels.h5"}), VOLUME)


def test_a_warning_names_the_layout_and_the_direction(product, tmp_path):
    stored = np.stack([VOLUME, -VOLUME])[:, ::-1, ::-1].transpose(0, 3, 2, 1)
    falling = {"lat": [60, 20, -20, -60], "lev": (np.arange(3, dtype="i2"), {"scale_factor": -100.0})}
    write_netcdf(tmp_path / "a.nc", stored, ["time", "lon", "lat", "lev"], falling)
    assert_array_equal(follow_advice(product, {"file": "a.nc"}), np.stack([VOLUME, -VOLUME], 3))


def test_other_doubts_about_dimensions(product, tmp_path):
    write_netcdf(tmp_path / "film.nc", VOLUME, ["time", "y", "x"])
    assert_array_equal(follow_advice(product, {"file": "film.nc"}), VOLUME)
    write_netcdf(tmp_path / "a.nc", VOLUME, coordinates={"x": [2, 3, 4, 0, 1], "y": [3, 2, 1, 0]})
    assert "'x' that neither rise nor fall" in read(product, {"file": "a.nc", "reverse": "y"})[1]
    (field,), said = read(product, {"file": "a.nc", "reverse": []})
    assert_array_equal(field, VOLUME)
    assert said == ""
    write_netcdf(tmp_path / "picture.nc", VOLUME, ["depth", "height", "width"])
    assert read(product, {"file": "picture.nc"})[1] == ""


@pytest.mark.parametrize("ranks", [1, 4])
def test_any_order_and_direction_in_any_format(product, tmp_path, ranks):
    inits = []
    for i, order in enumerate(itertools.permutations(range(3))):
        backwards = [axis for axis in range(3) if (i + 2) >> axis & 1]
        stored = np.flip(VOLUME, backwards).transpose(order)
        np.save(tmp_path / f"{i}.npy", np.asfortranarray(stored))
        stored.tofile(tmp_path / f"{i}.raw")
        with h5py.File(tmp_path / f"{i}.h5", "w") as file:
            file.create_dataset("m", data=stored, chunks=(2, 2, 2))
        keys = {
            "axes": "".join("zyx"[axis] for axis in order),
            "reverse": ["zyx"[axis] for axis in backwards],
        }
        files = [{"file": f"{i}.npy"}, {"file": f"{i}.h5"}, {"file": f"{i}.raw", "dtype": "f8"}]
        inits += [file | keys for file in files]
    assert_array_equal(read(product, *inits, ranks=ranks)[0], [VOLUME] * len(inits))


def test_axes_and_reverse_count_by_the_values_that_they_give(product, tmp_path):
    np.save(tmp_path / "plain.npy", VOLUME)
    np.save(tmp_path / "turned.npy", VOLUME[::-1].T)
    config = config_reading(product, [{"file": "plain.npy"}], kernels={"k": {"file": "plain.npy"}})
    out = product.run(config, "--backend", "reference")
    for key in "fields.f0", "kernels.k":
        for same in "{file: plain.npy, axes: zyx, reverse: []}", "{file: turned.npy, axes: xyz, reverse: z}":
            product.attempt(config, out, "--backend", "reference", "--set", f"{key}={same}")
        assert key in product.attempt(config, out, "--set", f"{key}.reverse=x", expect=2)


def test_a_kernels_axes(product, tmp_path):
    weights = np.random.default_rng(5).normal(size=(3, 1, 5))
    np.save(tmp_path / "u.npy", VOLUME)
    np.save(tmp_path / "pytorch.npy", weights[::-1].transpose(1, 2, 0)[None, None])
    write_netcdf(tmp_path / "psf.nc", weights.T, "xyz")
    kernels = {
        "a": {"file": "psf.nc", "axes": "xyz"},
        "b": {"file": "pytorch.npy", "layout": "pytorch", "axes": "yxz", "reverse": "z"},
    }
    setup = {"f1": "a(f0)", "f2": "b(f0)"}
    config = config_reading(product, [{"file": "u.npy"}, 0, 0], kernels=kernels, setup=setup, boundary="zero")
    out = product.run(config, "--backend", "reference")
    for name in setup:
        assert_close(name, final(out, name), ndimage.correlate(VOLUME, weights, mode="constant"))
    said = product.call("check", config, "--backend", "reference", "--set", "kernels.a.axes=").stderr
    assert "psf.nc' has the dimensions (x, y, z)" in said and "'axes: xyz'" in said
