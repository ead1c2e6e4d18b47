"""HDF5 files that do not hold what they seem to."""

import re
import subprocess
import sys
import textwrap

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from input_files import add_variable, config_reading, read, refusal, write_virtual
from product import final

VOLUME = np.random.default_rng(6).normal(size=(3, 4, 5))


def write(path, values=VOLUME, name="m", **options):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset(name, data=values, **options)


def whole(name):
    return ..., h5py.VirtualSource(str(name), "m", VOLUME.shape)


def test_sources_are_found_where_hdf5_finds_them(product, tmp_path):
    data = tmp_path / "data"
    for place in data / "beside.h5", tmp_path / "working.h5", tmp_path / "far/prefixed.h5", data / "100%.h5":
        write(place)
    sources = [
        "beside.h5",
        "working.h5",
        "prefixed.h5",
        data / "beside.h5",
        "/moved/beside.h5",
        "0.h5",
        "100%%.h5",
    ]
    for i, source in enumerate(sources):
        write_virtual(data / f"{i}.h5", VOLUME.shape, whole(source))
    for prefix in f"nowhere:{tmp_path / 'far'}", "${ORIGIN}/../far":
        inits = [{"file": f"data/{i}.h5"} for i in range(len(sources))]
        assert_array_equal(read(product, *inits, env={"HDF5_VDS_PREFIX": prefix})[0], [VOLUME] * len(sources))


@pytest.mark.parametrize(
    ("write_source", "words"),
    [
        (lambda path: None, "'second.h5' is missing"),
        (lambda path: path.write_text("no HDF5"), "'second.h5' has no 'm'"),
        (lambda path: write(path, name="other"), "'second.h5' has no 'm'"),
        (lambda path: write(path, VOLUME[:2]), "'second.h5' has a 'm' of only [2, 4, 5]"),
        (lambda path: write(path, compression="lzf"), "lzf"),
        (lambda path: write_virtual(path, VOLUME.shape, whole("third.h5")), "'third.h5' is missing"),
        (lambda path: write_virtual(path, VOLUME.shape, whole("all.h5")), "lead back"),
    ],
)
def test_a_source_that_cannot_be_read(product, tmp_path, write_source, words):
    write(tmp_path / "first.h5")
    write_source(tmp_path / "second.h5")
    parts = [(np.s_[:1], "first.h5"), (np.s_[1:], "second.h5")]
    write_virtual(tmp_path / "all.h5", VOLUME.shape, *((part, whole(name)[1][part]) for part, name in parts))
    assert words in refusal(product, {"file": "all.h5"}, env={"HDF5_PLUGIN_PATH": tmp_path / "none"})


def test_numbered_sources(product, tmp_path):
    """Two series of files take turns to give the planes."""
    storage = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    space = h5py.h5s.create_simple((0, 4, 5), (h5py.h5s.UNLIMITED, 4, 5))
    for first, series in enumerate([b"even%b.h5", b"odd%b.h5"]):
        space.select_hyperslab((first, 0, 0), (h5py.h5s.UNLIMITED, 1, 1), (2, 1, 1), (1, 4, 5))
        storage.set_virtual(space, series, b"m", h5py.h5s.create_simple((4, 5)))
    with h5py.File(tmp_path / "all.h5", "w") as file:
        h5py.h5d.create(file.id, b"m", h5py.h5t.IEEE_F64LE, space, dcpl=storage)
    for name, plane in zip(["even0", "odd0", "even1"], VOLUME):
        write(tmp_path / f"{name}.h5", plane)
    assert_array_equal(read(product, {"file": "all.h5"})[0][0], VOLUME)
    (tmp_path / "odd0.h5").unlink()
    assert "'odd0.h5' is missing" in refusal(product, {"file": "all.h5"})


def test_more_sources_than_open_files(product, tmp_path):
    planes = np.arange(1.0, 101).reshape(-1, 1, 1)
    for i, plane in enumerate(planes):
        write(tmp_path / f"{i}.h5", plane)
    mappings = [(i, h5py.VirtualSource(f"{i}.h5", "m", (1, 1))) for i in range(len(planes))]
    write_virtual(tmp_path / "all.h5", planes.shape, *mappings)
    out = product.folder()
    command = product.command(config_reading(product, [{"file": "all.h5"}]), out, "--backend", "reference")
    refused = subprocess.run(
        ["prlimit", "--nofile=64:64", *command], capture_output=True, text=True, check=False
    )
    assert refused.returncode == 2 and "ulimit -n" in refused.stderr
    subprocess.run(["prlimit", "--nofile=64:", *command], check=True)
    assert_array_equal(final(out, "f0"), planes)


def test_an_object_that_is_too_new_is_not_passed_over(product, tmp_path):
    """The dataset's layout message, which holds its address, gets a version that no HDF5 has."""
    path = tmp_path / "new.h5"
    with h5py.File(path, "w") as file:
        file["mask"], file["volume"] = VOLUME > 0, VOLUME
        layout = b"\x01" + file["volume"].id.get_offset().to_bytes(8, "little")
    assert path.read_bytes().count(b"\x03" + layout) == 1
    path.write_bytes(path.read_bytes().replace(b"\x03" + layout, b"\x63" + layout))
    for keys in {}, {"dataset": "/volume"}:
        assert "'volume', an object too new for this HDF5" in refusal(product, {"file": "new.h5", **keys})
    assert_array_equal(read(product, {"file": "new.h5", "dataset": "mask"})[0][0], VOLUME > 0)


def test_nor_is_a_link_to_a_missing_file(product, tmp_path):
    with h5py.File(tmp_path / "links.h5", "w") as file:
        file["mask"], file["scan"] = VOLUME > 0, h5py.ExternalLink("scan.h5", "/")
    for keys in {}, {"dataset": "scan/m"}:
        assert "in 'scan.h5', which cannot be opened" in refusal(product, {"file": "links.h5", **keys})
    write(tmp_path / "scan.h5")
    assert_array_equal(read(product, {"file": "links.h5", "dataset": "scan/m"})[0][0], VOLUME)


def test_formats_with_a_scaling_of_their_own(product, tmp_path):
    stored = np.ones(VOLUME.shape, "i2")
    write(tmp_path / "2.mnc", stored, "minc-2.0/image/0/image")
    for name, form in ("1.mnc", "NETCDF3_CLASSIC"), ("converted.nc", "NETCDF4"):
        with netCDF4.Dataset(tmp_path / name, "w", format=form) as file:
            add_variable(file, "image", stored, ["zspace", "yspace", "xspace"])
            add_variable(file, "image-max", np.ones(3), ["zspace"])
    for name in "2.mnc", "1.mnc", "converted.nc":
        assert re.search("is a MINC volume.*nibabel", refusal(product, {"file": name}), re.DOTALL)
    with h5py.File(tmp_path / "satellite.h5", "w") as file:
        file.create_dataset("m", data=stored).attrs["Slope"] = 0.5
    said = refusal(product, {"file": "satellite.h5"})
    recipe = textwrap.dedent(re.search(r"^ +import .*\n.*", said, re.MULTILINE)[0])
    product.python(f"FILE = 'satellite.h5'\n{recipe}")
    assert_array_equal(read(product, {"file": "satellite.h5"})[0][0], stored)


def test_nexus_adds_its_offset_and_then_scales(product, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name in "factor", "both", "placed", "old/counts", "new/counts", "new/other":
            file[name] = VOLUME
        file["factor"].attrs["scaling_factor"] = 0.5
        file["both"].attrs.update(scaling_factor=0.5, offset=3)
        file["placed"].attrs["offset"] = [1, 2, 3]
        for group, prefix in ("old", ""), ("new", "counts_"):
            file[group].attrs.update(NX_class="NXdata", signal="counts")
            file[group].update({prefix + "scaling_factor": 0.5, prefix + "offset": 3})
    names = "factor", "both", "old/counts", "new/counts", "new/other", "placed"
    fields, _ = read(product, *({"file": "a.h5", "dataset": name} for name in names))
    assert_array_equal(fields, [VOLUME / 2, *[(VOLUME + 3) / 2] * 3, VOLUME, VOLUME])


def test_the_advice_for_lzf_works(product, tmp_path):
    with h5py.File(tmp_path / "lzf.h5", "w") as file:
        data = file.create_dataset("scan/m", data=VOLUME.T, compression="lzf")
        data.attrs["scale_factor"] = 2.0
        for dim, name, length in zip(data.dims, "xyz", data.shape):
            dim.attach_scale(file.create_dataset(name, data=np.arange(length)))
    no_plugins = {"HDF5_PLUGIN_PATH": tmp_path / "none"}
    advice = refusal(product, {"file": "lzf.h5"}, env=no_plugins).split("in Python: ")[1]
    subprocess.run([sys.executable, "-c", advice], cwd=tmp_path, check=True)
    assert_array_equal(read(product, {"file": "out.h5"}, env=no_plugins)[0][0], 2 * VOLUME)
