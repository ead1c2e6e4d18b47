"""Input files as NumPy, h5py and netCDF4 write them."""

import gzip

import h5py
import netCDF4
import numpy as np
import pytest
import yaml

from product import final

SHAPE = (5, 6, 7)
VOLUME = np.random.default_rng(2).normal(size=SHAPE)
CHANNELS = np.random.default_rng(3).normal(size=(*SHAPE, 3))
TYPES = ["?", "i1", "u1", *(order + kind for order in "<>" for kind in "i2 i4 i8 u2 u4 u8 f2 f4 f8".split())]


def config_of(product, fields, shape=SHAPE, **more):
    config = {"grid": {"shape": list(shape)}, "time": {"steps": 0}, "fields": {**fields, "w": 0}}
    return product.config(yaml.safe_dump({**config, "step": {"w": 1}, **more}, sort_keys=False))


def assert_read(product, wanted, shape=SHAPE, ranks=1):
    """`wanted` is a list of (how the config names a file, the values that it holds)."""
    config = config_of(product, {f"f{i}": init for i, (init, _) in enumerate(wanted)}, shape)
    out = product.run(config, "--backend", "reference", ranks=ranks)
    for i, (init, values) in enumerate(wanted):
        np.testing.assert_array_equal(final(out, f"f{i}"), values.astype(float), str(init))


def extremes(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return VOLUME > 0
    values = (abs(VOLUME) * 20).astype(dtype)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    values.flat[:2] = limits.min, limits.max
    if dtype.kind == "f":
        values.flat[2:5] = limits.smallest_subnormal, np.nan, -np.inf
    return values


def test_every_number_type_in_every_format(product, tmp_path):
    wanted = []
    with h5py.File(tmp_path / "all.h5", "w") as file:
        for i, dtype in enumerate([*TYPES, "longdouble"]):
            values = VOLUME.astype(dtype) if dtype == "longdouble" else extremes(dtype)
            np.save(tmp_path / f"{i}.npy", values)
            values.tofile(tmp_path / f"{i}.raw")
            file[f"group/{i}"] = values
            inits = [{"file": f"{i}.npy"}, {"file": "all.h5", "dataset": f"/group/{i}"}]
            wanted += [(init, values) for init in [*inits, {"file": f"{i}.raw", "dtype": values.dtype.str}]]
        file.create_dataset("enum", data=extremes("i2"), dtype=h5py.enum_dtype({"bone": 1}, basetype=">i2"))
        bits = h5py.h5d.create(file.id, b"bits", h5py.h5t.STD_B8LE, h5py.h5s.create_simple(SHAPE))
        bits.write(h5py.h5s.ALL, h5py.h5s.ALL, extremes("u1"), mtype=h5py.h5t.STD_B8LE)
    wanted += [({"file": "all.h5", "dataset": "enum"}, extremes("i2"))]
    wanted += [({"file": "all.h5", "dataset": "bits"}, extremes("u1"))]
    assert_read(product, wanted)


@pytest.mark.parametrize("ranks", [1, 4])
def test_every_order_of_axes(product, tmp_path, ranks):
    wanted = []
    for layout in "channels_last", "channels_first":
        for axes in "zyx", "xyz":
            stored = CHANNELS if axes == "zyx" else CHANNELS.transpose(2, 1, 0, 3)
            stored = np.ascontiguousarray(stored if layout == "channels_last" else np.moveaxis(stored, 3, 0))
            name = f"données {layout} {axes}"
            np.save(tmp_path / f"{name}.npy", stored)
            np.save(tmp_path / f"{name} fortran.npy", np.asfortranarray(stored[None]))
            stored.tofile(tmp_path / f"{name}.raw")
            with h5py.File(tmp_path / f"{name}.mat", "w", userblock_size=512) as file:
                file.create_dataset("a", data=stored, chunks=(2, 3, 2, 2), compression="gzip", shuffle=True)
            for ending in ".npy", " fortran.npy", ".mat", ".raw":
                init = {"file": name + ending, "layout": layout, "axes": axes}
                wanted.append(({**init, "dtype": "float64"} if ending == ".raw" else init, CHANNELS))
    for version in 1, 2, 3:
        with (tmp_path / f"version{version}").open("wb") as file:
            np.lib.format.write_array(file, VOLUME, (version, 0))
        wanted.append(({"file": f"version{version}"}, VOLUME))
    assert_read(product, wanted, ranks=ranks)


def test_fewer_than_three_axes_fill_the_last_ones(product, tmp_path):
    picture, line = VOLUME[0], VOLUME[0, 0]
    np.save(tmp_path / "picture.npy", picture)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(picture))
    np.save(tmp_path / "turned.npy", picture.T.copy())
    with h5py.File(tmp_path / "line.h5", "w") as file:
        file.create_dataset("line", data=line, chunks=(3,))
    wanted = [
        ({"file": "picture.npy", "layout": "channels_first"}, picture[None]),
        ({"file": "fortran.npy", "reverse": "y"}, picture[None, ::-1]),
        ({"file": "turned.npy", "axes": "zxy"}, picture[None]),
    ]
    assert_read(product, wanted, (1, 6, 7), ranks=2)
    assert_read(product, [({"file": "line.h5"}, line[None, None])], (1, 1, 7))


def test_files_larger_than_one_piece(product, tmp_path):
    shape = (70, 130, 150)
    values = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(values))
    with h5py.File(tmp_path / "chunks.h5", "w") as file:
        for name, chunks in ("small", (33, 17, 20)), ("whole", shape):
            file.create_dataset(name, data=values, chunks=chunks, compression="gzip", compression_opts=1)
    wanted = [({"file": "chunks.h5", "dataset": name}, values) for name in ("small", "whole")]
    stretched = {"init": {"file": "fortran.npy"}, "channels": 2}
    wanted += [(stretched, np.stack([values, values], 3)), ("f0 + f2[1]", 2 * values)]
    assert_read(product, wanted, shape)


def test_netcdf_is_unpacked_as_its_own_library_does(product, tmp_path):
    with netCDF4.Dataset(tmp_path / "sea.nc", "w") as file:
        for axis, length in zip("zyx", SHAPE):
            file.createDimension(axis, length)
        file.createVariable("x", "f4", ["x"])[:] = range(SHAPE[2])
        variable = file.createVariable("heat", "i2", list("zyx"), zlib=True, fill_value=-999)
        variable.scale_factor, variable.add_offset = 0.01, 280.0
        variable[:] = np.ma.masked_where(VOLUME > 1, 280 + VOLUME)
    with netCDF4.Dataset(tmp_path / "sea.nc") as file:
        values = file["heat"][:].filled(np.nan)
    assert np.isnan(values).any()
    assert_read(product, [({"file": "sea.nc"}, values)])


def test_a_file_counts_by_its_values(product, tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(VOLUME))
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.create_dataset("b", data=VOLUME, chunks=(2, 2, 2))
    config, backend = config_of(product, {"u": {"file": "a.npy"}}), ("--backend", "reference")
    out = product.run(config, *backend)
    product.attempt(config, out, *backend, "--set", "fields.u.file=b.h5")
    np.save(tmp_path / "a.npy", VOLUME[::-1])
    assert "fields.u.init" in product.attempt(config, out, *backend, expect=2)


def npy(array):
    def write(path):
        with path.open("wb") as file:
            np.save(file, array)

    return write


def hdf5(compression=None, **datasets):
    def write(path):
        with h5py.File(path, "w") as file:
            for name, data in datasets.items():
                file.create_dataset(name, data=data, compression=compression)

    return write


def cut(write):
    def write_half(path):
        write(path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    return write_half


def literal(data):
    return lambda path: path.write_bytes(data)


def netcdf3(path):
    netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC").close()


WRONG = {  # name: (writer, keys beside `file`, words of the message)
    "png": (literal(b"\x89PNG\r\n\x1a\n"), {}, ["PNG", "import numpy, PIL.Image\n", "numpy.save"]),
    "nifti": (literal(bytes(344) + b"n+1\0"), {}, ["import numpy, nibabel\n", "axes: xyz"]),
    "netcdf3": (netcdf3, {}, ["NetCDF-3", "without any dataset"]),
    "lfs": (literal(b"version https://git-lfs.github.com/spec/v1\nsize 9\n"), {}, ["git lfs pull"]),
    "gzip": (literal(gzip.compress(b"data")), {}, ["gunzip"]),
    "text": (lambda path: np.savetxt(path, VOLUME[0]), {}, ["is text", "loadtxt"]),
    "empty": (literal(b""), {}, ["is empty"]),
    "folder": (lambda path: path.mkdir(), {}, ["is a folder"]),
    "misspelt": (lambda path: path.with_name("inputs").touch(), {}, ["did you mean 'inputs'"]),
    "raw without dtype": (VOLUME.tofile, {}, ["dtype: float32"]),
    "raw of another size": (VOLUME[1:].tofile, {"dtype": "float64"}, ["1344 bytes", "1680"]),
    "raw of another type": (VOLUME.tofile, {"dtype": "float32"}, ["2 values for each cell", "layout"]),
    "npy with dtype": (npy(VOLUME), {"dtype": "float64"}, ["remove 'dtype'"]),
    "short npy": (cut(npy(VOLUME)), {}, ["cut short", "1680"]),
    "short hdf5": (cut(hdf5(a=VOLUME)), {}, ["cut short"]),
    "complex npy": (npy(VOLUME * 1j), {}, ["complex"]),
    "complex hdf5": (hdf5(a=VOLUME * 1j), {}, ["complex"]),
    "objects": (npy(np.array([{}])), {}, ["Python objects"]),
    "strings": (hdf5(a=np.array([b"a"])), {}, ["text"]),
    "picture": (npy(VOLUME[0]), {}, ["[6, 7]", "[5, 6, 7]"]),
    "number": (npy(np.float64(1)), {}, ["one number"]),
    "batch": (npy(np.stack([CHANNELS] * 2)), {}, ["batch"]),
    "transposed": (npy(VOLUME.T.copy()), {}, ["[7, 6, 5]", "[5, 6, 7]", "axes: xyz"]),
    "channels first": (npy(np.moveaxis(CHANNELS, 3, 0)), {}, ["layout: channels_first"]),
    "several datasets": (hdf5(heat=VOLUME, salt=VOLUME), {}, ["heat, salt"]),
    "unknown dataset": (hdf5(heat=VOLUME), {"dataset": "/haet"}, ["did you mean 'heat'"]),
    "lzf": (hdf5("lzf", a=np.zeros(SHAPE)), {}, ["lzf", "gzip"]),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_file_is_named_for_what_it_is(product, tmp_path, name):
    write, keys, words = WRONG[name]
    write(tmp_path / "input")
    config, out = config_of(product, {"u": {"file": "input", **keys}}), product.folder()
    message = product.attempt(config, out, expect=2, env={"HDF5_PLUGIN_PATH": tmp_path / "none"})
    assert f"{config.name}:{'11:12' if name == 'raw of another type' else '10:11'}: error:" in message
    assert [word for word in words if word not in message.replace(str(tmp_path), "")] == [], message
    assert not out.exists()


def test_weights_must_be_finite(product, tmp_path):
    np.save(tmp_path / "k.npy", np.array([[[1, np.nan]]]))
    config = config_of(product, {}, kernels={"K": {"file": "k.npy"}})
    assert "must be finite" in product.attempt(config, product.folder(), expect=2)
