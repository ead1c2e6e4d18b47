"""What a TIFF's tags say about its axes and values, and the recipes for those that cannot be read."""

import re
import textwrap

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

from input_files import config_reading, offers, read, refusal
from product import assert_close, final

RNG = np.random.default_rng(7)
STACK = RNG.integers(1, 250, (5, 6, 7)).astype("u2")
COLOURS = RNG.integers(1, 250, (*STACK.shape, 3)).astype("u1")
GREY = {"photometric": "minisblack"}
NAN = np.nan


def assert_read(product, init, wanted):
    (field,), said = read(product, init)
    assert_array_equal(field, np.asarray(wanted, float))
    assert said == ""


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"ome": True},
        {"imagej": True, "metadata": {"axes": "TYX"}},
        {"metadata": {"axes": "TYX"}},
    ],
)
def test_the_pages_of_one_plane_are_z_or_channels_as_the_key_says(product, tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options)
    *frame, as_z, as_channels = offers(product, {"file": "a.tif"})
    assert (as_z, list(as_channels), bool(frame)) == ({"axes": "zyx"}, ["layout"], "metadata" in options)
    assert_read(product, {"file": "a.tif", **as_z}, STACK)
    assert_read(product, {"file": "a.tif", **as_channels}, np.moveaxis(STACK, 0, 2)[None])
    assert_read(product, {"file": "a.tif", "frame": 3}, STACK[3:4])


def test_stacks_of_colours_and_of_times(product, tmp_path):
    tifffile.imwrite(tmp_path / "rgb.tif", COLOURS, imagej=True)
    assert offers(product, {"file": "rgb.tif"}) == [{"axes": "zyx"}]
    assert_read(product, {"file": "rgb.tif", "axes": "zyx"}, COLOURS)
    film = np.stack([COLOURS, COLOURS // 2]).transpose(0, 1, 4, 2, 3)
    tifffile.imwrite(tmp_path / "imagej.tif", film, imagej=True, metadata={"axes": "TZCYX"})
    tifffile.imwrite(tmp_path / "ome.tif", film.swapaxes(0, 2), ome=True, metadata={"axes": "CZTYX"}, **GREY)
    for name in "imagej.tif", "ome.tif":
        assert offers(product, {"file": name}) == [{"frame": "N"}]
        assert_read(product, {"file": name, "frame": 1}, COLOURS // 2)


def test_axes_that_tifffile_was_told_are_read_by_their_letters(product, tmp_path):
    tifffile.imwrite(tmp_path / "turned.tif", STACK.T, metadata={"axes": "XYZ"})
    assert_read(product, {"file": "turned.tif"}, STACK)
    tifffile.imwrite(tmp_path / "twice.tif", STACK, metadata={"axes": "ZYY"})
    assert_read(product, {"file": "twice.tif"}, STACK)
    tifffile.imwrite(
        tmp_path / "three.tif", STACK[:3], metadata={"axes": "ZYX"}, photometric="rgb", planarconfig=2
    )
    assert_read(product, {"file": "three.tif"}, STACK[:3])
    tifffile.imwrite(tmp_path / "channels.tif", STACK, metadata={"axes": "CYX"})
    assert_read(product, {"file": "channels.tif"}, np.moveaxis(STACK, 0, 2)[None])


def test_weights_and_conv_follow_the_same_rule(product, tmp_path):
    weights = RNG.normal(size=(3, 5, 7)).astype("f4")
    want = ndimage.correlate(STACK.astype(float), weights.astype(float), mode="constant")
    tifffile.imwrite(tmp_path / "x.tif", STACK, imagej=True)
    tifffile.imwrite(tmp_path / "w.tif", weights, imagej=True)
    tifffile.imwrite(tmp_path / "planes.tif", weights, ome=True, photometric="rgb", planarconfig=2)
    kernels = {"a": {"file": "w.tif", "axes": "zyx"}, "b": {"file": "planes.tif"}}
    more = {"kernels": kernels, "boundary": "zero", "setup": {"w": "(a(f0) + b(f0)) / 2"}}
    config = config_reading(product, [{"file": "x.tif", "axes": "zyx"}], **more)
    assert_close("w", final(product.run(config, "--backend", "reference"), "w"), want)
    product.call("check", config, "--set", "kernels.a.axes=", expect=2, saying="'axes: zyx'")

    conv = "conv", "--backend", "reference", "x.tif"
    product.call(*conv, "w.tif", "out.npy", expect=2, saying="--axes zyx")
    product.call(*conv, "w.tif", "out.npy", "--axes", "zyx")
    assert_close("output", np.load(tmp_path / "out.npy"), want)
    np.save(tmp_path / "two.npy", [2.0])
    product.call(*conv, "two.npy", "out.npy", "--layout", "tensorflow")
    assert_array_equal(np.load(tmp_path / "out.npy"), 2 * np.moveaxis(STACK, 0, 2)[None])


def calibrated(path, values, lines):
    tifffile.imwrite(path, values, description="ImageJ=1.53t\n" + "\n".join(lines.split()), metadata=None)


def test_imagejs_calibration(product, tmp_path):
    stored = np.array([[0, 100, 200]], "u2")
    cases = [
        (stored + 32668, "cf=0 c0=-32768.0 c1=1.0 vunit=HU", [-100, 0, 100]),
        (stored.astype("u1"), "cf=0 c0=273.5 c1=2.5E-1 vunit=K", [273.5, 298.5, 323.5]),
        (stored, "cf=1 c0=-5 c1=0 c2=0.5 vunit=K zeroclip=true", [0, 4995, 19995]),
        (stored, "cf=20 vunit=K", [0, 100, 200]),
        (stored.astype("i2") - 100, "cf=0 c0=-32768.0 c1=1.0 vunit=HU", [-100, 0, 100]),
    ]
    for i, (values, lines, _) in enumerate(cases):
        calibrated(tmp_path / f"{i}.tif", values, lines)
    fields, _ = read(product, *({"file": f"{i}.tif"} for i in range(len(cases))))
    assert_array_equal(np.squeeze(fields), [case[2] for case in cases])
    for lines in "cf=4 c0=1 c1=0.01 vunit=K", "cf=21 vunit=OD":
        calibrated(tmp_path / "curve.tif", stored, lines)
        assert "32-bit" in refusal(product, {"file": "curve.tif"})


def test_gdals_no_data_and_scale(product, tmp_path):
    lowest = np.finfo("f4").min
    cases = [
        ("i2", -9999, "-9999"),
        ("u1", 255, "255"),
        ("f4", -999.9, "-999.9"),
        ("f4", lowest, "-3.4028234663852886e+38"),
        ("f4", lowest, "-3.40282e+38"),
        ("f8", np.finfo("f8").min, "-1.79769313486232e+308"),
        ("f4", NAN, "nan"),
    ]
    for i, (dtype, mark, text) in enumerate(cases):
        tifffile.imwrite(
            tmp_path / f"{i}.tif", np.array([[0, mark, 2]], dtype), extratags=[(42113, "s", 0, text)]
        )
    fields, _ = read(product, *({"file": f"{i}.tif"} for i in range(len(cases))))
    assert_array_equal(np.squeeze(fields), [[0, NAN, 2]] * len(cases))

    items = '<Item name="SCALE" sample="1" role="scale">0.5</Item><Item name="OFFSET" sample="1" role="offset">3</Item>'
    tags = [
        (42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>"),
        (42113, "s", 0, str(COLOURS[0, 0, 0, 1])),
    ]
    want = np.where(COLOURS[:1] == COLOURS[0, 0, 0, 1], NAN, COLOURS[:1] * [1, 0.5, 1] + [0, 3, 0])
    for planar, bands in (1, COLOURS[0]), (2, np.moveaxis(COLOURS[0], 2, 0)):
        tifffile.imwrite(
            tmp_path / "bands.tif", bands, planarconfig=planar, extratags=tags, metadata=None, **GREY
        )
        assert_read(product, {"file": "bands.tif"}, want)


def test_a_map_and_a_turned_picture_need_reverse(product, tmp_path):
    tifffile.imwrite(tmp_path / "map.tif", STACK[0], extratags=[(33550, "d", 3, (30.0, 30.0, 0.0))])
    assert offers(product, {"file": "map.tif"}) == [{"reverse": "y"}, {"reverse": []}]
    for orientation, shown in (3, STACK[0, ::-1, ::-1]), (6, np.rot90(STACK[0], -1)), (8, np.rot90(STACK[0])):
        tifffile.imwrite(tmp_path / "a.tif", STACK[0], extratags=[(274, "H", 1, orientation)])
        assert_read(product, {"file": "a.tif", **offers(product, {"file": "a.tif"})[0]}, shown[None])


def follow_recipe(product, monkeypatch, name):
    """The arrays that the refusal's Python saves."""
    monkeypatch.chdir(product.work)
    recipe = re.search(r"^ +import .*\n.*", refusal(product, {"file": name}), re.MULTILINE)[0]
    exec(textwrap.dedent(recipe), {"FILE": name})
    return [np.load(path) for path in sorted(product.work.glob("out*.npy"))]


@pytest.mark.parametrize(
    ("parts", "options", "saved"),
    [
        ([STACK, np.stack([STACK] * 2)], {}, [np.concatenate([STACK] * 3)]),
        ([STACK, 2 * STACK], {"ome": True}, [STACK, 2 * STACK]),
        ([*STACK, STACK[0, 1:]], {}, [STACK, STACK[0, 1:]]),
    ],
)
def test_the_recipe_for_several_images_keeps_them_all(product, monkeypatch, parts, options, saved):
    with tifffile.TiffWriter(product.work / "a.tif", **options) as file:
        for part in parts:
            file.write(part)
    got = follow_recipe(product, monkeypatch, "a.tif")
    assert [each.tolist() for each in got] == [each.tolist() for each in saved]


def test_the_recipe_for_further_axes_makes_channels_of_them(product, monkeypatch):
    both = np.stack([COLOURS, COLOURS // 2], 1)
    tifffile.imwrite(product.work / "a.tif", both, imagej=True, metadata={"axes": "ZCYXS"})
    follow_recipe(product, monkeypatch, "a.tif")
    assert_read(product, {"file": "out.npy"}, np.concatenate([COLOURS, COLOURS // 2], 3))


def test_the_recipe_for_a_picture_keeps_its_colours_as_channels(product, monkeypatch):
    Image.fromarray(COLOURS[0]).save(product.work / "a.png")
    follow_recipe(product, monkeypatch, "a.png")
    assert_read(product, {"file": "out.npy"}, COLOURS[:1])
