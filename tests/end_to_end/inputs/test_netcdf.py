"""NetCDF's conventions, against the netCDF4 library."""

import itertools

import h5py
import netCDF4
import numpy as np
import pytest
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


@pytest.mark.parametrize(
    ("form", "types"), [("NETCDF3_CLASSIC", ["i1", "i2", "i4", "f4", "f8"]), ("NETCDF3_64BIT_DATA", TYPES)]
)
def test_every_convention_in_netcdf3(product, tmp_path, form, types):
    cases = [(line(dtype), attributes) for dtype in types for attributes in conventions(dtype)]
    assert assert_read_as_by_netcdf4(product, tmp_path / "all.nc", cases, form) == ""


def test_the_classic_model(product, tmp_path):
    cases = [(line(dtype), attributes) for dtype in ("i1", "f4") for attributes in conventions(dtype)]
    assert_read_as_by_netcdf4(product, tmp_path / "classic.nc", cases, "NETCDF4_CLASSIC")


def test_an_attribute_of_another_type_applies_too(product, tmp_path):
    """netCDF4 ignores most of these."""
    nan = np.nan
    cases = [
        ("f4", [-999.9, 0.1, 7], {"missing_value": -999.9}, [nan, np.float32(0.1), 7]),
        ("f4", [-3.4028235e38, 1, 7], {"missing_value": -3.40282e38}, [nan, 1, 7]),
        ("f8", [1e20, np.float32(1e20), 7], {"missing_value": np.float32(1e20)}, [nan, nan, 7]),
        ("f4", [-9999, 1, 7], {"missing_value": "-9999"}, [nan, 1, 7]),
        ("f4", [0, 1, 7], {"missing_value": "none"}, [0, 1, 7]),
        ("u1", [0, 1, 7], {"missing_value": np.int16(257)}, [0, 1, 7]),
        ("f4", [0, 0.1, 0.2], {"valid_max": 0.1}, [0, np.float32(0.1), nan]),
        ("i2", [0, 2, 3], {"valid_max": 2.5}, [0, 2, nan]),
        (
            "i2",
            [-9, 4, 9],
            {"valid_range": [299.9, 301.1], "scale_factor": 0.25, "add_offset": 300.0},
            [nan, 301, nan],
        ),
    ]
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for i, (dtype, stored, attributes, _) in enumerate(cases):
            add_variable(file, f"v{i}", np.array(stored, dtype), "x", **attributes)
        add_variable(file, "three", np.ones(3), "x", valid_range=[1.0, 2.0, 3.0])
    fields, said = read(product, *({"file": "a.nc", "dataset": f"v{i}"} for i in range(len(cases))))
    assert_array_equal(np.squeeze(fields), np.array([case[3] for case in cases], float))
    assert said == ""
    assert "not two numbers" in refusal(product, {"file": "a.nc", "dataset": "three"})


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
    write_netcdf(tmp_path / "layer.nc", weights[::-1].T[None, None], "oixyz", {"z": [1, 0, -1]})
    kernels = {
        "a": {"file": "psf.nc", "axes": "xyz"},
        "b": {"file": "pytorch.npy", "layout": "pytorch", "axes": "yxz", "reverse": "z"},
        "c": {"file": "psf.nc"},
        "d": {"file": "layer.nc", "reverse": "z"},
    }
    setup = {"f1": "a(f0)", "f2": "b(f0)", "f3": "c(f0)", "f4": "d(f0)"}
    config = config_reading(
        product, [{"file": "u.npy"}, 0, 0, 0, 0], kernels=kernels, setup=setup, boundary="zero"
    )
    out = product.run(config, "--backend", "reference")
    for name in setup:
        assert_close(name, final(out, name), ndimage.correlate(VOLUME, weights, mode="constant"))
    product.call("check", config, "--set", "kernels.d.reverse=", expect=2, saying="fall along z")
    plain = "kernels.b={file: u.npy, layout: pytorch}"
    product.call("check", config, "--set", plain, expect=2, saying="may be a 1D layer")
