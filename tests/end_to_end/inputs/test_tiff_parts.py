"""Volumes in parts: a file for each slice, slabs that were appended, and GDAL's masks."""

import json
import resource
import subprocess

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from input_files import config_reading, read, refusal
from product import PATIENCE, full

RNG = np.random.default_rng(8)
VOLUME = RNG.integers(0, 250, (12, 37, 42)).astype("u2")
COLOURS = RNG.integers(0, 250, (*VOLUME.shape, 3)).astype("u1")


def save_slices(folder, name="s{}.tif", volume=VOLUME, first=0, **options):
    folder.mkdir(exist_ok=True)
    for number, picture in enumerate(volume, first):
        tifffile.imwrite(folder / name.format(number), picture, **options)


def test_slices_as_people_save_them(product, tmp_path):
    save_slices(tmp_path / "plain", first=1)
    for stray in ".DS_Store", "._s1.tif", "Thumbs.db", "scan.log", "s3.tif.aux.xml":
        (tmp_path / "plain" / stray).write_bytes(b"\0\5\x16\7")
    (tmp_path / "plain/previews").mkdir()
    (tmp_path / "plain/s12.tif").rename(tmp_path / "plain/s12.TIF")
    save_slices(tmp_path / "a [b]", "Scan 2024_{:04}.TIFF", first=95, compression="zlib", tile=(16, 16))
    save_slices(tmp_path / "colours", volume=COLOURS)
    save_slices(tmp_path / "two", "a_c0_z{}.tif", ome=True)
    save_slices(tmp_path / "two", "a_c1_z{}.tif", VOLUME + 1, imagej=True)
    save_slices(tmp_path / "stamped", "{0}_{0}0.5um.tif")
    wanted = {
        "plain": VOLUME,
        "plain/*.tif": VOLUME,
        "plain/*": VOLUME,
        "a [b]/": VOLUME,
        "a [b]/Scan*.tiff": VOLUME,
        "colours": COLOURS,
        "two/*_c0_*": VOLUME,
        "two/*_c1_*": VOLUME + 1,
        "stamped": VOLUME,
    }
    inits = [*({"file": name} for name in wanted), {"file": "colours", "reverse": "z"}]
    fields, said = read(product, *inits, ranks=3)
    assert said == ""
    for field, (name, values) in zip(fields, [*wanted.items(), ("reversed", COLOURS[::-1])], strict=True):
        assert_array_equal(field, values, name)


def replacing(name, picture, **options):
    return lambda folder: tifffile.imwrite(folder / name, picture, **options)


WRONG = {  # name: (what is done to the folder, the pattern, words of the message)
    "gap": (
        lambda folder: (folder / "s10.tif").unlink(),
        "",
        ["slice 10 is missing", "'s9.tif' and 's11.tif'"],
    ),
    "twice": (replacing("s05.tif", VOLUME[0]), "", ["two slices with one number", "s05.tif"]),
    "copy": (replacing("s5 (1).tif", VOLUME[0]), "", ["'s5 (1).tif' is not named like", "'s*[0-9].tif'"]),
    "size": (replacing("s7.tif", VOLUME[0, 1:]), "", ["'s7.tif' is 36 by 42"]),
    "type": (
        replacing("s7.tif", VOLUME[0].astype("u1")),
        "",
        ["'s7.tif' is 37 by 42 with 1 sample of 8 bits"],
    ),
    "stack": (replacing("s7.tif", VOLUME), "", ["s7.tif' holds 12 pages"]),
    "turned": (replacing("s7.tif", VOLUME[0], extratags=[(274, "H", 1, 3)]), "", ["orientation", "s7.tif"]),
    "empty": (lambda folder: (folder / "s7.tif").write_bytes(b""), "", ["s7.tif' is empty"]),
    "dead link": (lambda folder: (folder / "s12.tif").symlink_to("gone"), "", ["s12.tif' does not exist"]),
    "png": (lambda folder: Image.fromarray(COLOURS[0]).save(folder / "a.png"), "/*.png", ["PNG"]),
    "no match": (lambda folder: None, "/t*.tif", ["matches no file"]),
    "two series": (
        lambda folder: [save_slices(folder, f"c{c}_z{{}}.tif", VOLUME[:3]) for c in (0, 1)],
        "/c*",
        ["more than one series", "'c0_z2.tif' and 'c1_z0.tif'"],
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_slices_get_one_error(product, tmp_path, name):
    change, pattern, words = WRONG[name]
    save_slices(tmp_path / "scan")
    change(tmp_path / "scan")
    message = refusal(product, {"file": "scan" + pattern})
    assert [word for word in words if word not in message] == [], message
    assert message.count("error:") == 1


def test_slices_count_in_the_identity(product, tmp_path):
    save_slices(tmp_path / "scan")
    config = config_reading(product, [{"file": "scan"}], run={"backend": "reference"})
    out = product.run(config)
    (tmp_path / "scan/notes.txt").write_text("sample 4")
    product.attempt(config, out, "--set", "time.steps=1")
    tifffile.imwrite(tmp_path / "scan/s11.tif", VOLUME[0])
    product.attempt(config, out, "--set", "time.steps=2", expect=2, saying="has changed")


def test_conv_and_inspect_take_more_slices_than_files_can_be_open(product, tmp_path):
    volume = RNG.normal(size=(100, 2, 3))
    save_slices(tmp_path / "scan", volume=volume)
    np.save(tmp_path / "w.npy", np.full((1, 1, 1), 2.0))

    def call(*arguments):
        return subprocess.check_output(
            product.argv(*arguments),
            cwd=tmp_path,
            timeout=PATIENCE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24)),
        )

    call("conv", "scan/*.tif", "w.npy", "out.npy", "--backend", "reference")
    assert_array_equal(np.load(tmp_path / "out.npy"), 2 * volume)
    report = json.loads(call("inspect", "scan", "--json"))
    assert (report["shape"], report["min"], report["max"]) == ([100, 2, 3], volume.min(), volume.max())
    assert report["files"] == [f"scan/s{number}.tif" for number in range(100)]


@pytest.mark.parametrize("count", [full(100_000)])
def test_the_limit_on_slices(product, tmp_path, count):
    save_slices(tmp_path, "{}.one", VOLUME[:10, :2, :2])
    (tmp_path / "scan").mkdir()
    for number in range(count):
        (tmp_path / f"scan/{number}.tif").hardlink_to(tmp_path / f"{number % 10}.one")
    assert f"Z = {count}, Y = 2" in product.call("inspect", "scan").stdout
    (tmp_path / f"scan/{count}.tif").hardlink_to(tmp_path / "0.one")
    product.call("inspect", "scan", expect=2, saying="more than 100000 slices")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of slabs that tifffile takes for colours
def test_slabs_that_were_appended(product, tmp_path):
    grey = {"photometric": "minisblack"}
    ways = {
        "even": (VOLUME, [6], grey),
        "uneven": (VOLUME, [1, 6, 8], {**grey, "compression": "zlib", "bigtiff": True}),
        "as colours": (VOLUME, [5, 8], {}),
        "all as colours": (VOLUME, [4, 8], {}),
        "named": (VOLUME, [1, 7], {**grey, "metadata": {"axes": "ZYX"}}),
        "one header each": (VOLUME, [5], {"truncate": True}),
        "colours": (COLOURS, [5, 6], {}),
    }
    for name, (volume, cuts, options) in ways.items():
        for slab in np.split(volume, cuts):
            tifffile.imwrite(tmp_path / name, slab, append=True, **options)
    for part in VOLUME[0], VOLUME[1:]:
        tifffile.imwrite(tmp_path / "picture first", part, append=True)
    for picture in VOLUME:
        tifffile.imwrite(
            tmp_path / "copied", picture, append=True, metadata=None, description='{"shape": [12, 37, 42]}'
        )
    for volume in VOLUME + 1, VOLUME:
        tifffile.imwrite(tmp_path / "times", volume[None], append=True, metadata={"axes": "TZYX"})
    inits = [*({"file": name} for name in [*ways, "picture first", "copied"]), {"file": "times", "frame": 1}]
    for init, field in zip(inits, read(product, *inits, ranks=2)[0]):
        assert_array_equal(field, COLOURS if init["file"] == "colours" else VOLUME, init["file"])


def save_as_gdal(path, picture, has_data, **options):
    """The picture, its mask, an overview, and that one's mask."""
    with tifffile.TiffWriter(path) as file:
        for step, reduced in (1, 0), (2, 1):
            tags = [(33550, "d", 3, (30, 30, 0))] if step == 1 else []
            file.write(picture[::step, ::step], subfiletype=reduced, metadata=None, extratags=tags, **options)
            file.write(
                has_data[::step, ::step],
                subfiletype=4 + reduced,
                photometric="mask",
                metadata=None,
                **options,
            )


def test_a_mask_page_makes_nan(product, tmp_path):
    has_data = RNG.uniform(size=VOLUME.shape[1:]) < 0.8
    save_as_gdal(tmp_path / "grey.tif", VOLUME[0].astype("f4"), has_data, tile=(16, 16))
    save_as_gdal(tmp_path / "colours.tif", COLOURS[0], has_data, rowsperstrip=5)
    (grey, colours), _ = read(
        product, *({"file": name, "reverse": "y"} for name in ("grey.tif", "colours.tif")), ranks=2
    )
    assert_array_equal(grey[0, ::-1], np.where(has_data, VOLUME[0], np.nan))
    assert_array_equal(colours[0, ::-1], np.where(has_data[..., None], COLOURS[0], np.nan))
    save_as_gdal(tmp_path / "odd.tif", VOLUME[0], has_data[1:])
    assert "a mask that does not fit page 0" in refusal(product, {"file": "odd.tif", "reverse": "y"})
