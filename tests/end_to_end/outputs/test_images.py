"""The PNG slices: what they show, and that they obey the run folder's rules."""

import errno
import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from product import BUILD, contents, full

LOPSIDED = """
grid: {shape: [6, 8, 12], spacing: 0.1, origin: {y: -1}}
time: {steps: 5}
fields:
  still: 1
  u: ix + 12 * iy + 96 * iz
  v: [0, "mod(7 * ix + 3 * iy + 5 * iz, 11)", 0]
step: {u: u + 1, v: v}
images: {every: 2}
run: {backend: reference}
"""
Z, Y, X = np.indices((6, 8, 12))
U, V = X + 12 * Y + 96 * Z, (7 * X + 3 * Y + 5 * Z) % 11
GREY, BLACK, WHITE = 253, 254, 255  # in the palette, after the colour map


def run(product, *settings, **how):
    return product.run(product.config(LOPSIDED), *(f"--set={setting}" for setting in settings), **how)


def panels(out, name="u-00000000"):
    """The palette numbers inside the plot's frame and the colour bar's, from the bottom up."""
    pixels = np.array(Image.open(out / f"images/{name}.png"))
    boxes = ndimage.find_objects(ndimage.label(pixels != BLACK)[0])[1:]  # the first is the margin
    plot, bar = sorted((box for box in boxes if pixels[box].shape[0] > 30), key=lambda box: box[1].start)
    return pixels[plot][::-1], pixels[bar][::-1]


def assert_shows(plot, values, low=None, high=None):
    low, high = (values.min(), values.max()) if low is None else (low, high)
    centres = [((np.arange(n) + 0.5) * pixels / n).astype(int) for n, pixels in zip(values.shape, plot.shape)]
    wanted = np.clip((values - low) / (high - low), 0, 1) * (GREY - 1)
    assert np.abs(plot[np.ix_(*centres)] - wanted).max() <= 0.5 + 1e-9


def pictures(out):
    return {path.name: path.read_bytes() for path in (out / "images").iterdir()}


def test_the_defaults(product):
    out = product.folder()
    said = product.attempt(product.config(LOPSIDED), out)
    assert set(pictures(out)) == {f"{field}-{step:08}.png" for field in "uv" for step in (0, 2, 4, 5)}
    assert str(out / "images/u-00000005.png") in said
    plot, bar = panels(out)
    assert plot.shape[1] / plot.shape[0] == 12 / 8
    assert_shows(plot, U[3])
    assert (bar[0, 0], bar[-1, 0]) == (0, GREY - 1) and (np.diff(bar[:, 0].astype(int)) >= 0).all()
    assert len({Image.open(path).size for path in out.glob("images/u-*")}) == 1
    plan = json.loads(product.call("check", product.config(LOPSIDED), "--json").stdout)
    assert sum(map(len, pictures(out).values())) <= plan["disk_bytes"]["images"]


def test_the_colours_grow_evenly_lighter(product):
    srgb = np.reshape(Image.open(run(product) / "images/u-00000000.png").getpalette(), (-1, 3))[:GREY] / 255
    luminance = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]
    rises = np.diff(116 * np.cbrt(luminance[::12]))  # of CIE L*
    assert rises.sum() > 70 and 0.75 * rises.mean() < rises.min() and rises.max() < 1.25 * rises.mean()


@pytest.mark.parametrize(
    ("where", "cut"), [("z: 0.3", np.s_[3]), ("y: -0.2", np.s_[:, 7]), ("x: 0.19", np.s_[:, :, 1])]
)
def test_every_key(product, where, cut):
    out = run(product, f"images={{every: 9, fields: [v, u], slice: {{{where}}}, channel: 1, range: [2, 9]}}")
    assert_shows(panels(out, "v-00000000")[0], V[cut], 2, 9)
    assert_shows(panels(out, "u-00000005")[0], U[cut] + 5, 2, 9)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("images={fields: [u]}", "'every'"),
        ("images.every=0", "not 0"),
        ("images.fields=[w]", "'w'"),
        ("images.fields=[]", "would show no field"),
        ("images.channel=3", "the channel"),
        ("images.slice=0.3", "a slice"),
        ("images.slice={}", "a slice names one axis"),
        ("images.slice={z: }", "a slice names one axis"),
        ("images.slice={z: 0.61}", "outside"),
        ("images.slice={z: 0.1, x: 0.1}", "a slice names one axis"),
        ("images.range=[1, 1]", "from 1 to 1 is empty"),
        ("images.range=[0, 1/0]", "finite"),
        ("images.range=[1]", "two numbers"),
    ],
)
def test_bad_settings_are_refused(product, setting, cause):
    assert not run(product, setting, expect=2, saying=cause).exists()


@pytest.mark.parametrize(("backend", "split"), [("reference", "2,1,2"), full("cuda", "1,3,1")])
def test_the_same_bytes_on_any_split(product, backend, split):
    ranks = np.prod([int(n) for n in split.split(",")])
    for settings in ["images.channel=1", "images.slice={x: 1}"], ["grid.shape=[2, 3, 4101]"]:
        many = run(
            product,
            *settings,
            f"run.decomposition={split}",
            f"run.backend={backend}",
            ranks=ranks,
            gpu=backend == "cuda",
        )
        assert pictures(many) == pictures(run(product, *settings))


def test_a_long_axis_is_thinned(product):
    plot, _ = panels(run(product, "grid.shape=[1, 2, 4101]", "images.channel=1"), "v-00000000")
    assert_shows(plot, (7 * np.arange(0, 4101, 3) + [[0], [3]]) % 11)


def test_flat_grids_and_lines(product):
    assert_shows(panels(run(product, "grid.shape=[6, 1, 12]"))[0], U[:, 0])
    plot, _ = panels(run(product, "grid.shape=[6, 1, 1]"))
    heights = (plot != WHITE).sum(axis=0)[:: plot.shape[1] // 6]
    np.testing.assert_allclose(heights, np.linspace(1, plot.shape[0], 6), atol=1)
    assert pictures(run(product, "grid.shape=1"))


def test_constant_huge_and_missing_values(product):
    def plot(expression):
        return panels(run(product, f"fields.still={expression}", "images.fields=still"), "still-00000000")[0]

    assert (plot("7") == GREY // 2).all()
    assert_shows(plot("(ix - 5.5) * 3e307"), X[0])
    assert_shows(plot("1 + ix * 2^-52"), X[0])
    assert (plot("sqrt(-x)") == GREY).all()
    half = plot("where(ix < 6, sqrt(-x), ix)")
    assert (half[:, :192] == GREY).all()
    assert_shows(half[:, 192:], X[0, :, 6:])


def test_continuing_and_starting_afresh(product):
    config, out = product.config(LOPSIDED), product.folder()
    product.attempt(config, out, "--set", "time.steps=3")
    (out / "images/u-best.png").write_bytes(b"mine")
    (out / "images/u-00000040.png").write_bytes(b"from past the checkpoint")
    product.attempt(config, out)
    assert pictures(out) == {**pictures(run(product)), "u-best.png": b"mine"}
    product.attempt(config, out, "--fresh", "--set", "images=")
    assert pictures(out) == {"u-best.png": b"mine"}


def test_a_strangers_picture_is_left_alone(product):
    out = product.folder()
    (out / "images").mkdir(parents=True)
    (out / "images/v-00000002.png").write_bytes(b"mine")
    assert "v-00000002.png is in the way" in product.attempt(
        product.config(LOPSIDED), out, "--fresh", expect=2
    )
    assert list(contents(out).values()) == [b"mine"]


@pytest.mark.parametrize("call", ["pwrite", "fsync", "rename"])
@pytest.mark.parametrize("error", [errno.ENOSPC, ""], ids=["full disk", "kill"])
def test_a_failed_write_leaves_no_broken_picture(product, call, error):
    config, out, wanted = product.config(LOPSIDED), product.folder(), pictures(run(product))
    fault = {
        "FAULT_FOLDER": out / "images/u-00000004",
        "FAULT_ONLY": call,
        "FAULT_AT": 1,
        "FAULT_ERRNO": error,
    }
    env = {"LD_PRELOAD": BUILD / "tests/libfault_shim.so", **fault}
    said = product.attempt(config, out, "--set", "checkpoint.every=3", env=env, expect=1 if error else -9)
    assert not error or "images/u-00000004.png" in said
    assert "u-00000004.png" not in pictures(out)
    product.attempt(config, out)
    assert pictures(out) == wanted
