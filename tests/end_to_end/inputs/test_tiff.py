"""TIFF stacks as tifffile and PIL write them, and as `conv` does."""

import re
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

from input_files import config_reading, read, refusal
from product import final

RNG = np.random.default_rng(4)
VOLUME = RNG.integers(0, 250, (5, 37, 42)).astype("u2")
CHANNELS = RNG.integers(0, 250, (*VOLUME.shape, 3)).astype("u1")
GREY = {"photometric": "minisblack"}


def assert_read(product, wanted, **how):
    """`wanted` maps a file's name to its values."""
    fields, said = read(product, *({"file": name} for name in wanted), **how)
    assert said == ""
    for (name, values), field in zip(wanted.items(), fields):
        np.testing.assert_array_equal(field, values.astype(float), name)


def save_with_pil(path, volume, **options):
    first, *rest = map(Image.fromarray, volume)
    first.save(path, save_all=True, append_images=rest, **options)


def test_every_type_of_sample(product, tmp_path):
    wanted = {}
    for kind in "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split():
        for order, ending in ("<", "little"), (">", "big"):
            values = wanted[f"{kind}{ending}.tif"] = (VOLUME.astype("i8") * 101 - 999).astype(kind)
            tifffile.imwrite(tmp_path / f"{kind}{ending}.tif", values, byteorder=order)
    wanted["bits.tif"] = VOLUME > 99
    tifffile.imwrite(tmp_path / "bits.tif", VOLUME > 99)
    assert_read(product, wanted)
    twelve = VOLUME[:1] * 16 + 9
    packed = np.packbits(twelve[..., None] >> np.arange(12)[::-1] & 1).reshape(37, -1)
    with_tags(stack(packed, metadata=None), ImageWidth=42, BitsPerSample=12)(tmp_path / "twelve.tif")
    assert_read(product, {"twelve.tif": twelve})


@pytest.mark.parametrize("split", ["1,1,1", "2,1,2"])
def test_every_way_to_store_pages(product, tmp_path, split):
    ways = {
        "bare": {"metadata": None},
        "big": {"bigtiff": True, "byteorder": ">"},
        "strips": {"rowsperstrip": 5, "compression": "zlib", "predictor": True},
        "tiles": {"tile": (16, 32)},
        "lzma": {"tile": (32, 16), "compression": "lzma"},
        "private": {"extratags": [(65000, "s", 0, "note", False)]},
        "imagej": {"imagej": True, "metadata": {"axes": "ZYX"}},
        "one header": {"imagej": True, "metadata": {"axes": "ZYX"}, "truncate": True, "byteorder": ">"},
        "truncated": {"truncate": True},
        "ome": {"ome": True, "metadata": {"axes": "ZYX"}},
    }
    for name, options in ways.items():
        tifffile.imwrite(tmp_path / name, VOLUME, **options)
    methods = ["tiff_lzw", "packbits", "tiff_adobe_deflate"]
    for method in methods:
        save_with_pil(tmp_path / method, VOLUME.astype("f4"), format="TIFF", compression=method)
    with tifffile.TiffWriter(tmp_path / "one by one") as file:
        for page in VOLUME:
            file.write(page)
            file.write(page[::4, ::4], subfiletype=1)
    names = [*ways, *methods, "one by one"]
    config = config_reading(product, [{"file": name} for name in names])
    ranks = np.prod([int(each) for each in split.split(",")])
    out = product.run(config, "--backend", "reference", "--decomposition", split, ranks=ranks)
    for i, name in enumerate(names):
        np.testing.assert_array_equal(final(out, f"f{i}"), VOLUME, name)


def arranged(axes):
    return CHANNELS.transpose(["ZYXC".index(letter) for letter in axes.replace("S", "C")])


def test_channels_come_from_samples_or_from_an_axis(product, tmp_path):
    ways = {
        "rgb": ("ZYXS", {"photometric": "rgb", "metadata": None, "tile": (16, 16)}),
        "shaped rgb": ("ZYXS", {"photometric": "rgb", "metadata": {}}),
        "planar": ("ZSYX", {"photometric": "rgb", "planarconfig": "separate", "rowsperstrip": 8}),
        "imagej": ("ZCYX", {"imagej": True}),
        "imagej rgb": ("ZYXS", {"imagej": True}),
        "one header": ("ZCYX", {"imagej": True, "truncate": True}),
        "ome zc": ("ZCYX", {"ome": True, **GREY}),
        "ome cz": ("CZYX", {"ome": True, **GREY}),
        "ome rgb": ("ZYXS", {"ome": True, "photometric": "rgb"}),
        "named": ("CZYX", GREY),
    }
    for name, (axes, options) in ways.items():
        tifffile.imwrite(tmp_path / name, arranged(axes), **{"metadata": {"axes": axes}, **options})
    save_with_pil(tmp_path / "jpeg.tif", CHANNELS, compression="jpeg")
    with Image.open(tmp_path / "jpeg.tif") as image:
        decoded = np.array([image.seek(z) or np.array(image) for z in range(len(CHANNELS))])
    assert_read(product, {**dict.fromkeys(ways, CHANNELS), "jpeg.tif": decoded}, ranks=2)
    (field,), said = read(product, {"file": "ome cz", "layout": "channels_first"})
    assert (field.tolist(), said) == (CHANNELS.tolist(), "")


def test_ome_says_which_page_holds_which_plane(product, tmp_path):
    order = [3, 0, 4, 1, 2]
    runs = "".join(f"<o:TiffData IFD='{page}'\nFirstZ='{z}'/>" for page, z in enumerate(order))
    xml = f'<o:OME><o:Pixels DimensionOrder="XYCZT" PhysicalSizeZ="2" SizeZ="5">{runs}</o:Pixels></o:OME>'
    tifffile.imwrite(tmp_path / "a.tif", VOLUME[order], description=xml, metadata=None)
    assert_read(product, {"a.tif": VOLUME})


def test_a_picture_is_one_layer(product, tmp_path):
    Image.fromarray(VOLUME[0]).save(tmp_path / "grey.tif")
    tifffile.imwrite(tmp_path / "rgb.tif", CHANNELS[0])
    assert_read(product, {"grey.tif": VOLUME[:1], "rgb.tif": CHANNELS[:1]})


def conv(product, *arguments, **how):
    return product.call("conv", *arguments, "--backend", "reference", **how)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3, 3, 3), {"photometric": "rgb"}),
        ((3, 2, 5), {"photometric": "rgb", "planarconfig": "separate"}),
        ((2, 3, 3, 1, 1), GREY),
        ((3, 5), GREY),
    ],
)
def test_weights_keep_the_shape_that_tifffile_was_given(product, tmp_path, shape, options):
    weights = np.random.default_rng(5).normal(size=shape)
    np.save(tmp_path / "w.npy", weights)
    tifffile.imwrite(tmp_path / "w.tif", weights, **options)
    np.save(tmp_path / "u.npy", VOLUME)

    def result(name):
        config = {"kernels": {"K": {"file": name}}, "boundary": "zero", "setup": {"w": "K(f0)"}}
        return final(
            product.run(config_reading(product, [{"file": "u.npy"}], **config), "--backend", "reference"), "w"
        )

    np.testing.assert_array_equal(result("w.tif"), result("w.npy"))


def test_conv_writes_a_stack(product, tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", VOLUME, compression="zlib")
    np.save(tmp_path / "w.npy", np.full((1, 1, 1), 0.1))
    done = conv(product, "in.tif", "w.npy", "out.TIF", ranks=2)
    assert "warning" not in done.stderr
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.TIF"), 0.1 * VOLUME)
    with tifffile.TiffFile(tmp_path / "out.TIF") as file:
        np.testing.assert_array_equal([page.asarray() for page in file.pages], 0.1 * VOLUME)
    assert_read(product, {"out.TIF": 0.1 * VOLUME})
    np.save(tmp_path / "layer.npy", VOLUME[:1])
    conv(product, "layer.npy", "w.npy", "layer.tif")
    conv(product, "layer.tif", "w.npy", "again.npy")
    assert np.load(tmp_path / "again.npy").shape == (1, 37, 42)
    np.save(tmp_path / "batch.npy", np.stack([CHANNELS] * 2))
    assert "cannot hold a batch" in conv(product, "batch.npy", "w.npy", "batch.tif", expect=2).stderr
    assert list(tmp_path.glob("*batch.tif*")) == []


def stack(array=VOLUME, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


def edited(write, change):
    def write_and_change(path):
        write(path)
        path.write_bytes(change(path.read_bytes()))

    return write_and_change


def with_tags(write, **values):
    def write_and_change(path):
        write(path)
        with tifffile.TiffFile(path, mode="r+b") as file:
            for name, value in values.items():
                file.pages[0].tags[name].overwrite(value)

    return write_and_change


def series(*arrays, **options):
    def write(path):
        with tifffile.TiffWriter(path, **options) as file:
            for array in arrays:
                file.write(array)

    return write


def looping(data):
    end = 10 + 12 * struct.unpack_from("<H", data, 8)[0]
    return data[:end] + struct.pack("<I", 8) + data[end + 4 :]


TIMES = np.stack([VOLUME] * 2)
ONE_HEADER = stack(imagej=True, metadata={"axes": "ZYX"}, truncate=True)
HUGE = {"ImageWidth": 60000, "ImageLength": 30000, "RowsPerStrip": 30000}
WRONG = {  # name: (writer, words of the message)
    "imagej time": (
        stack(TIMES, imagej=True, metadata={"axes": "TZYX"}),
        ["T (time) = 2, Z = 5, Y = 37", "frame: N"],
    ),
    "ome time": (stack(TIMES, ome=True, metadata={"axes": "ZTYX"}), ["Z = 2, T (time) = 5"]),
    "two images": (series(VOLUME, VOLUME, ome=True), ["2 OME images", "series=i"]),
    "two stacks": (series(VOLUME, VOLUME[:, 1:]), ["page 5 is 36 by 42"]),
    "two types": (
        series(VOLUME, VOLUME.astype("i2")),
        ["page 5 is 37 by 42 with 1 sample of 16 bits, signed"],
    ),
    "short description": (with_tags(stack(), ImageDescription='{"shape": [2, 37, 42]}'), ["not one stack"]),
    "odd page": (series(VOLUME[0], VOLUME[0, 1:]), ["page 1 is 36 by 42"]),
    "complex": (stack(VOLUME * 1j), ["complex"]),
    "lsm": (stack(extratags=[(34412, "B", 8, bytes(8), True)]), ["Zeiss LSM"]),
    "method": (with_tags(stack(VOLUME[0]), Compression=33003), ["method 33003", "tifffile.imread"]),
    "header only": (lambda path: path.write_bytes(b"II*\0\x08\0\0\0\0\0"), ["damaged"]),
    "half": (edited(stack(), lambda data: data[: len(data) // 2]), ["cut short"]),
    "last byte": (edited(stack(compression="zlib", metadata=None), lambda data: data[:-1]), ["cut short"]),
    "short ome": (edited(stack(TIMES, ome=True), lambda data: data[:-50]), ["cut short"]),
    "short imagej": (edited(ONE_HEADER, lambda data: data[:-99]), ["cut short"]),
    "garbled": (edited(stack(compression="zlib"), lambda data: data[:-99] + bytes(99)), ["damaged"]),
    "loop": (edited(stack(metadata=None), looping), ["damaged"]),
    "huge": (with_tags(stack(VOLUME[0]), **HUGE), ["30000 by 60000"]),
    "huge and packed": (with_tags(stack(VOLUME[0], compression="zlib"), **HUGE), ["30000 by 60000"]),
    "many images": (with_tags(ONE_HEADER, ImageDescription="ImageJ=1\nimages=2000000000\n"), ["too small"]),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_stack_gets_one_error(product, tmp_path, name):
    write, words = WRONG[name]
    write(tmp_path / "input.tif")
    message = refusal(product, {"file": "input.tif"})
    assert [word for word in words if word not in message.replace(str(tmp_path), "")] == [], message
    assert len(re.findall(r"^\S", message, re.MULTILINE)) == 1, message
