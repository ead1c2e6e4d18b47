"""`fp64sim conv` on volumes that are larger than its memory."""

import re
import signal
import subprocess

import h5py
import numpy as np
import pytest
import scipy.ndimage
import tifffile

from input_files import write_netcdf
from product import PATIENCE, assert_close, contents, end, full, same_bits, wait_until

RANDOM = np.random.default_rng(26)
VOLUME = RANDOM.integers(0, 999, (23, 31, 37)).astype("u2")
WEIGHTS = RANDOM.normal(size=(3, 4, 5))
MODES = {
    "zero": "constant",
    "periodic": "wrap",
    "reflect": "reflect",
    "mirror": "mirror",
    "nearest": "nearest",
}


def by_scipy(volume, weights=WEIGHTS, boundary="periodic"):
    origin = [size % 2 - 1 for size in weights.shape]
    return scipy.ndimage.correlate(volume.astype(float), weights, mode=MODES[boundary], origin=origin)


def conv(product, source, *options, memory="100kB", backend="reference", out="y.npy", **how):
    """Under a cap that forces many tiles."""
    cap = ["--memory", memory] if memory else []
    done = product.call("conv", source, "w.npy", out, *options, *cap, "--backend", backend, **how)
    assert not memory or int(re.search(r"in (\d+) tiles", done.stderr)[1]) > 1
    return np.load(product.work / out) if out.endswith(".npy") else None


@pytest.fixture
def work(product):
    np.save(product.work / "x.npy", VOLUME)
    np.save(product.work / "w.npy", WEIGHTS)
    return product.work


@pytest.mark.parametrize("boundary", MODES)
def test_every_boundary_rule(product, work, boundary):
    streamed = conv(product, "x.npy", "--boundary", boundary, memory="30kB")
    assert_close("output", streamed, by_scipy(VOLUME, boundary=boundary), 1e-13)
    assert same_bits(streamed, conv(product, "x.npy", "--boundary", boundary, memory=None))


def random_layer(seed):
    random = np.random.default_rng(seed)
    size, strides, dilations = random.integers(1, [[5], [4], [3]], (3, 3)).tolist()
    groups, inputs, outputs, items = random.integers(1, [3, 3, 3, 4]).tolist()
    keys = {"strides": strides, "dilations": dilations, "groups": groups, "transpose": seed % 3 == 2}
    keys |= {
        "layout": ["tensorflow", "pytorch"][seed % 2],
        "padding": ["same", "valid", "0:5,2,1:0"][seed // 3 % 3],
    }
    keys["boundary"] = "zero" if keys["transpose"] else list(MODES)[seed % 5]
    channels = (outputs, inputs * groups) if keys["transpose"] else (inputs, outputs * groups)
    x = random.normal(300, 1, (items, *random.integers(22, 32, 3), inputs * groups))
    w = random.normal(size=(*size, *channels))
    if keys["layout"] == "pytorch":
        x, w = np.moveaxis(x, 4, 1).copy(), w.transpose(4, 3, 0, 1, 2)
    return x, w, random.normal(size=outputs * groups), keys


@pytest.mark.parametrize(
    ("seed", "backend", "ranks", "launched"),
    [
        *((seed, "reference", 1 + seed % 4, 1) for seed in range(9)),
        (9, "cpu", 1, 1),
        (10, "cpu", None, 3),
        full(11, "cuda", 1, 1),
        full(12, "cuda", 2, 1),
        *(full(seed, "cpu", 1 + seed % 3, 1) for seed in range(13, 60)),
    ],
)
def test_a_layer_has_the_bits_of_a_run_in_memory(product, fp64sim, seed, backend, ranks, launched):
    x, w, bias, keys = random_layer(seed)
    for name, array in ("x", np.asfortranarray(x) if seed % 4 == 3 else x), ("w", w), ("b", bias):
        np.save(product.work / f"{name}.npy", array)
    options = ["--bias", "b.npy", *(["--ranks", ranks] if ranks else [])]
    for key, value in keys.items():
        if key != "transpose":
            options.append(f"--{key}={','.join(map(str, np.ravel(value)))}")
    options += ["--transpose"] * keys["transpose"]
    memory = f"{(ranks or 1) * 100 // (2 if launched > 1 else 1)}kB"
    streamed = conv(product, "x.npy", *options, memory=memory, backend=backend, ranks=launched)
    assert same_bits(streamed, fp64sim.conv3d(x, w, bias=bias, backend="reference", **keys))


def save_hdf5(path, volume, **how):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=volume, **how)


FORMATS = {
    "fortran.npy": lambda path, volume: np.save(path, np.asfortranarray(volume)),
    "plain.h5": save_hdf5,
    "chunks.h5": lambda path, volume: save_hdf5(path, volume, chunks=(7, 16, 10), compression="gzip"),
    "volume.nc": lambda path, volume: write_netcdf(path, volume, "zyx"),
    "strips.tif": lambda path, volume: tifffile.imwrite(path, volume, rowsperstrip=9, compression="zlib"),
    "tiles.tif": lambda path, volume: tifffile.imwrite(path, volume, tile=(16, 16)),
    "stored.npz": lambda path, volume: np.savez(path, volume),
    "deflated.npz": lambda path, volume: np.savez_compressed(path, volume),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_of_input(product, work, name):
    FORMATS[name](work / name, VOLUME)
    streamed = conv(product, name, "--boundary", "periodic", memory="300kB")
    assert same_bits(streamed, conv(product, "x.npy", "--boundary", "periodic", memory=None))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_format_of_output(product, work, dtype):
    want = conv(product, "x.npy", memory=None).astype(dtype)
    for name in "y.h5", "y.tif", "x.npy":
        conv(product, "x.npy", "--dtype", dtype, "--ranks", 2, out=name)
    with h5py.File(work / "y.h5") as file:
        for got in file["output"][...], tifffile.imread(work / "y.tif"), np.load(work / "x.npy"):
            assert same_bits(got, want)


@pytest.mark.parametrize("shape", [(40_000,), (150, 260)])
def test_a_signal_and_a_picture(product, work, shape):
    x, w = RANDOM.normal(size=shape), RANDOM.normal(size=(6,) * len(shape))
    np.save(work / "x.npy", x), np.save(work / "w.npy", w)
    assert_close("output", conv(product, "x.npy", "--boundary", "periodic"), by_scipy(x, w), 1e-13)


@pytest.mark.parametrize("dimensions", ["time z y x", "time y x", "z y x time", "x time y z"])
def test_a_time_series_is_a_batch(product, work, dimensions):
    names = dimensions.split()
    film = RANDOM.normal(size=(5, 12, 19, 21) if "z" in names else (5, 1, 70, 80))
    weights = WEIGHTS if "z" in names else WEIGHTS[:1]
    want = np.stack([by_scipy(frame, weights) for frame in film])
    kept = [name for name in ("time", "z", "y", "x") if name in names]

    def as_saved(array):
        return (array if "z" in names else array[:, 0]).transpose([kept.index(name) for name in names])

    write_netcdf(work / "film.nc", as_saved(film), names)
    np.save(work / "w.npy", weights)
    streamed = conv(product, "film.nc", "--boundary", "periodic", memory="60kB")
    assert_close("output", streamed, as_saved(want), 1e-13)


def test_a_time_series_in_chunks_of_several_times_and_as_tiff(product, work):
    film = RANDOM.integers(0, 255, (7, 12, 19, 21)).astype("u1")
    want = np.stack([by_scipy(frame) for frame in film])
    with h5py.File(work / "film.h5", "w") as file:
        file.create_dataset("x", data=film, chunks=(3, 5, 8, 8), compression="gzip").dims[0].label = "time"
    tifffile.imwrite(work / "film.tif", film, imagej=True, metadata={"axes": "TZYX"})
    for name in "film.h5", "film.tif":
        product.call(
            "conv", name, "w.npy", "y.tif", "--boundary=periodic", "--memory=600kB", "--backend=reference"
        )
        with tifffile.TiffFile(work / "y.tif") as file:
            assert file.series[0].axes == "TZYX"
            assert_close("output", file.asarray(), want, 1e-13)


def test_by_fft_the_bits_are_the_same_or_it_refuses(product, work):
    by_fft = "conv", "x.npy", "w.npy", "y.npy", "--method", "fft", "--backend", "reference"
    whole = conv(product, "x.npy", "--method", "fft", memory=None)
    assert_close("output", whole, by_scipy(VOLUME, boundary="zero"), 1e-13)
    refusal = product.call(*by_fft, "--memory", "50kB", expect=2, saying="--method direct").stderr
    for memory in "3MB", re.search(r"needs about (.*?B)", refusal)[1]:
        product.call(*by_fft, "--memory", memory)
        assert same_bits(np.load(work / "y.npy"), whole)


@pytest.mark.parametrize(
    ("shape", "taps"), [((90_000,), (41,)), ((700, 900), (9, 9)), full((600, 90, 500), (5, 3, 5))]
)
def test_blocks_of_an_fft_stream(product, fp64sim, shape, taps):
    x, w = RANDOM.normal(300, 1, shape), RANDOM.normal(size=taps)
    np.save(product.work / "x.npy", x), np.save(product.work / "w.npy", w)
    for boundary, ranks in ("zero", 1), ("periodic", 2):
        want = fp64sim.conv3d(x, w, boundary=boundary, method="fft", backend="cpu")
        options = "--boundary", boundary, "--method", "fft", "--ranks", ranks
        assert same_bits(conv(product, "x.npy", *options, memory=f"{x.nbytes * ranks}B", backend="cpu"), want)


@pytest.mark.parametrize(
    ("source", "memory", "words"),
    [
        ("x.npy", "100", "a size with its unit"),
        ("x.npy", "0GB", "a size with its unit"),
        ("x.npy", "100B", "raise --memory"),
        ("one_chunk.h5", "100kB", "whole chunks of [23, 31, 37]"),
    ],
)
def test_a_memory_that_cannot_be_kept_is_refused(product, work, source, memory, words):
    save_hdf5(work / "one_chunk.h5", VOLUME, chunks=VOLUME.shape, compression="gzip")
    before = contents(work)
    product.call("conv", source, "w.npy", "y.npy", "--memory", memory, expect=2, saying=words)
    assert contents(work) == before


def test_a_damaged_chunk_leaves_the_old_output(product, work):
    save_hdf5(work / "x.h5", VOLUME, chunks=(2, 31, 37), compression="gzip")
    with h5py.File(work / "x.h5") as file:
        place = file["x"].id.get_chunk_info(9).byte_offset
    with (work / "x.h5").open("r+b") as file:
        file.seek(place + 10), file.write(bytes(100))
    np.save(work / "y.npy", [1])
    before = contents(work)
    options = "--memory", "600kB", "--ranks", 2, "--backend", "reference"
    product.call("conv", "x.h5", "w.npy", "y.npy", *options, expect=2, saying="x.h5")
    assert contents(work) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_output(product, work, number):
    np.lib.format.open_memmap(work / "x.npy", "w+", "u1", (200, 200, 200))
    np.save(work / "w.npy", np.ones((31, 31, 31)))  # minutes of work
    before = set(work.iterdir())
    options = "--method=direct", "--memory=8MB", "--backend=reference"
    process = subprocess.Popen(product.argv("conv", "x.npy", "w.npy", "y.npy", *options), cwd=work)
    try:
        wait_until(lambda: process.poll() is not None or (work / "y.npy.part").exists())
        process.send_signal(number)
        assert process.wait(PATIENCE) == 75
    finally:
        end(process)
    assert set(work.iterdir()) == before


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.h5", ""),
        *(full(name, "") for name in FORMATS if name not in ("plain.h5", "chunks.h5")),
        full("stored.npz", "--ranks 2 --strides 2 --boundary periodic"),
    ],
)
def test_the_process_stays_within_its_memory(product, work, name, options):
    FORMATS[name](work / name, np.broadcast_to(np.arange(320.0), (256, 256, 320)))  # 168 MB
    code = """
        import os, sys
        _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
        print(status, usage.ru_maxrss * 1024)
        """
    np.save(work / "w.npy", np.ones((3, 3, 3)))
    np.save(work / "small.npy", np.ones((9, 9, 9)))
    product.call("conv", "small.npy", "w.npy", "y.npy", "--backend=cpu")
    command = product.argv("conv", name, "w.npy", "y.npy", "--memory=70MB", "--backend=cpu", *options.split())
    status, peak = map(int, product.python(code, *command).split())
    assert status == 0 and peak <= 70e6
    assert np.load(work / "y.npy", mmap_mode="r")[9, 9, 9] == 27 * (19 if "--strides" in options else 9)


def test_the_most_channels(product, work):
    x = RANDOM.normal(size=(2, 3, 4, 4096))
    np.save(work / "x.npy", x), np.save(work / "w.npy", [1.0, -2.0])
    got = conv(product, "x.npy", "--padding", "valid", memory=None)
    assert same_bits(got, x[:, :, :-1] - 2 * x[:, :, 1:])
    np.save(work / "x.npy", np.ones((1, 1, 2, 4097)))
    product.call("conv", "x.npy", "w.npy", "y.npy", expect=2, saying="the limit is 4096")
