"""`conv3d` on arrays that go a slab at a time, and with `out`."""

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.ndimage

from input_files import write_netcdf
from product import assert_close, same_bits

RANDOM = np.random.default_rng(28)
X = RANDOM.integers(0, 999, (20, 33, 41)).astype(float)
W = RANDOM.normal(size=(3, 5, 3))


class Sliced:
    """It has nothing but a shape, a dtype and slices, whose sizes it notes."""

    def __init__(self, values, **more):
        self._values, self.shape, self.dtype, self.sizes = values, values.shape, values.dtype, []
        self.__dict__.update(more)

    def __getitem__(self, place):
        self.sizes.append(self._values[place].size)
        return self._values[place].copy()

    def __setitem__(self, place, values):
        self.sizes.append(values.size)
        self._values[place] = values


class Packed:
    """It has nothing but DLPack."""

    def __init__(self, values):
        self._values = values

    def __dlpack__(self, **options):
        return self._values.__dlpack__(**options)

    def __dlpack_device__(self):
        return 1, 0


@pytest.fixture
def blur(fp64sim):
    def call(given, **how):
        return fp64sim.conv3d(
            given, W, **{"boundary": "periodic", "backend": "reference", "memory": "200kB", **how}
        )

    return call


@pytest.fixture
def want(blur):
    result = blur(X)
    assert_close("result", result, scipy.ndimage.correlate(X, W, mode="wrap"), 1e-13)
    return result


@pytest.mark.parametrize(
    ("more", "ranks"), [({}, 1), ({"order": "F"}, 1), ({"chunks": (4, 11, 8)}, 1), ({}, 3)]
)
def test_slices_are_small_and_give_the_same_bits(blur, want, more, ranks):
    result = np.zeros_like(X)
    given, out = Sliced(X.astype("u2"), **more), Sliced(result, **more)
    assert same_bits(blur(given, ranks=ranks), want)
    assert blur(given, out=out, ranks=ranks) is out and same_bits(result, want)
    assert max(given.sizes + out.sizes) < X.size / 4 and sum(out.sizes) == X.size


def test_from_file_to_file(blur, want, tmp_path):
    write_netcdf(tmp_path / "x.nc", X.astype("i2"), "zyx")
    np.save(tmp_path / "x.npy", np.asfortranarray(X, ">f4"))
    with h5py.File(tmp_path / "a.h5", "w") as hdf5, netCDF4.Dataset(tmp_path / "x.nc", "a") as netcdf:
        stored = hdf5.create_dataset("x", data=X, chunks=(4, 8, 8), compression="gzip")
        outs = [
            hdf5.create_dataset("y", X.shape, "f8", chunks=(3, 7, 9)),
            netcdf.createVariable("y", "f8", tuple("zyx")),
            np.lib.format.open_memmap(tmp_path / "y.npy", "w+", "f4", X.shape),
            np.zeros(X.shape[::-1]).T,
        ]
        for given in stored, netcdf["m"], np.load(tmp_path / "x.npy", mmap_mode="r"), X:
            for out in outs:
                out[...] = 0
                blur(given, out=out)
                assert same_bits(np.asarray(out[...]), want.astype(out.dtype))


def test_an_out_that_overlaps_the_input(blur, want, tmp_path):
    def check(given, out, **how):
        given[:, :, :] = X
        blur(given, out=out, **how)
        assert same_bits(np.asarray(out[:, :, :]), want)

    x, path = np.zeros((21, 33, 41)), tmp_path / "x.npy"
    check(x[1:], x[1:]), check(x[1:], x[:-1][::-1], ranks=2)
    check(Sliced(x[1:]), x[1:]), check(x[1:], Sliced(x[:-1])), check(Sliced(x[1:]), Sliced(x[1:]))
    np.save(path, X)
    first, second = np.load(path, mmap_mode="r+"), np.load(path, mmap_mode="r+")
    check(first, second), check(np.asarray(first), np.asarray(second), ranks=2)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = X
        file["link"] = file["x"]
        check(file["x"], file["link"])


def test_what_a_slice_raises_reaches_the_caller(blur, fp64sim):
    class Failing(Sliced):
        def __getitem__(self, place):
            if len(self.sizes) == 5:
                raise OSError("the disk is gone")
            return super().__getitem__(place)

    with pytest.raises(OSError, match="the disk is gone"):
        blur(Failing(X), ranks=2)
    with pytest.raises(fp64sim.ConfigError, match="not real numbers"):
        blur(Sliced(X.astype(complex)))


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (np.zeros((20, 33, 40)), r"out has the shape \[20, 33, 40\], but the result has \[20, 33, 41\]"),
        (Sliced(np.zeros((20, 33))), "out has the shape"),
        (np.zeros(X.shape, int), "out holds int64"),
        (np.broadcast_to(0.0, X.shape), "read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(1), X.shape, (0, 0, 0)), "broadcast"),
        ([0.0], "out takes an array, not list"),
    ],
)
def test_an_out_that_cannot_take_the_result_is_refused(blur, fp64sim, out, words):
    with pytest.raises(fp64sim.ConfigError, match=words):
        blur(X, out=out)


def test_dlpack_on_the_host(blur, want, fp64sim):
    result = np.zeros_like(X)
    blur(Packed(X.astype("f4")), out=Packed(result))
    assert same_bits(result, want)
    config = {"time": {"steps": 1}, "fields": {"u": Packed(X), "v": 0, "w": 0}, "step": {"u": "u + v + w"}}
    sim = fp64sim.Simulation(config, fields={"v": Packed(X)}, backend="reference")
    sim.fields["w"] = Packed(X)
    sim.run()
    assert same_bits(np.from_dlpack(sim.fields.dlpack("u")), 3 * X)
