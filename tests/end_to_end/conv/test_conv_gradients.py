"""conv3d_gradients against the NumPy model of a layer, and the calls that equal SciPy's."""

import copy

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal

from product import assert_close, full, same_bits
from random_layer import Layer


def model_with(layer, **arrays):
    changed = copy.copy(layer)
    vars(changed).update({"b": 0 * layer.b} | arrays)
    return changed.by_numpy()


def gradients_of(fp64sim, layer, dy, layout="pytorch", **hardware):
    if layout == "pytorch":
        return fp64sim.conv3d_gradients(layer.x, layer.w, dy, layout=layout, **layer.options, **hardware)
    x, w, dy = np.moveaxis(layer.x, 1, 4), layer.w.transpose(2, 3, 4, 1, 0), np.moveaxis(dy, 1, 4)
    dx, dw, db = fp64sim.conv3d_gradients(x, w, dy, **layer.options, **hardware)
    return np.moveaxis(dx, 4, 1), dw.transpose(4, 3, 0, 1, 2), db


@pytest.mark.parametrize("seeds", [range(60), full(range(60, 600))])
def test_gradients_are_the_transposes_of_the_model(fp64sim, seeds):
    """The layer is linear in each array, so a gradient times any change is the change of sum(y * dy)."""
    for seed in seeds:
        layer, rng = Layer(seed), np.random.default_rng(seed)
        dy = rng.normal(size=layer.by_numpy().shape)
        dx, dw, db = gradients_of(fp64sim, layer, dy, ["pytorch", "tensorflow"][seed % 2], backend="cpu")
        for name, gradient in ("x", dx), ("w", dw):
            change = rng.normal(size=getattr(layer, name).shape)
            wanted = np.vdot(model_with(layer, **{name: change}), dy)
            assert gradient.shape == change.shape
            assert np.vdot(gradient, change) == pytest.approx(wanted, abs=1e-10), (seed, name)
        np.testing.assert_allclose(db, dy.sum((0, 2, 3, 4)), rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    ("seed", "backend", "ranks"),
    [(1, "cpu", 3), (2, "cpu", 4), (4, "cpu", 1)]
    + [full(seed, "cpu", 1 + seed % 7) for seed in range(10, 60)],
)
def test_gradients_have_the_same_bits_on_any_ranks(fp64sim, seed, backend, ranks):
    layer = Layer(seed)
    dy = np.random.default_rng(seed).normal(size=layer.by_numpy().shape)
    wanted = gradients_of(fp64sim, layer, dy, backend="reference")
    assert all(map(same_bits, gradients_of(fp64sim, layer, dy, backend=backend, ranks=ranks), wanted))


def windows_times(x, dy, window, strides):
    """The gradient of [z, y, x, in, out] without padding."""
    gradient = np.empty((*window, x.shape[-1], dy.shape[-1]))
    for tap in np.ndindex(window):
        cut = x[tuple(slice(a, a + s * (n - 1) + 1, s) for a, s, n in zip(tap, strides, dy.shape))]
        gradient[tap] = cut.reshape(-1, x.shape[-1]).T @ dy.reshape(-1, dy.shape[-1])
    return gradient


@pytest.mark.parametrize(
    ("shape", "window", "channels", "stride"),
    [
        ((53, 47, 131), (3, 2, 2), (4, 5), 1),
        ((1, 1, 1_300_003), (1, 1, 11), (1, 1), 1),
        ((1, 331, 290), (1, 3, 3), (7, 16), 2),
        ((5, 5, 6), (3, 3, 3), (50, 67), 1),
    ],
)
def test_gradient_of_weights_over_many_tiles(fp64sim, shape, window, channels, stride):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(*shape, channels[0])), np.zeros((*window, *channels))
    dy = rng.normal(size=(*((n - k) // stride + 1 for n, k in zip(shape, window)), channels[1]))
    x[-1, -1, -1, 0] = np.nan  # which reaches the last tap alone, if any

    def gradient(**hardware):
        how = {"padding": "valid", "strides": stride, "backend": "cpu"}
        return fp64sim.conv3d_gradients(x, w, dy, wrt="weights", **how, **hardware)

    dx, dw, db = gradient(threads=1)
    assert dx is None and db is None
    np.testing.assert_allclose(dw, windows_times(x, dy, window, [stride] * 3), rtol=0, atol=1e-9)
    for hardware in {"threads": 1}, {"threads": 3}, {"ranks": 3}:
        np.testing.assert_array_equal(gradient(**hardware)[1], dw)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strides": (2, 1), "boundary": "mirror", "padding": "full"},
        {"center": (-2, 7), "flip": True},
        {"center": (1, 0), "strides": 2, "transpose": True},
        {"center": (0, 5), "strides": 3, "boundary": "periodic"},
    ],
)
@pytest.mark.parametrize("shape", [(6, 7), (2, 1, 6, 7, 3)])
def test_gradients_of_weights_that_all_channels_share(fp64sim, shape, options):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=shape), rng.normal(size=(2, 3))
    if len(shape) > 2:
        options = {
            key: (1 if key == "strides" else 0, *np.broadcast_to(value, 2))
            if key in ("strides", "center")
            else value
            for key, value in options.items()
        }
    dy = rng.normal(size=fp64sim.conv3d(x, w, **options).shape)
    gradients = fp64sim.conv3d_gradients(x, w, dy, **options)
    for place, array in enumerate((x, w)):
        for cell in np.ndindex(array.shape):
            pair = [x, w]
            pair[place] = np.zeros(array.shape)
            pair[place][cell] = 1
            wanted = np.vdot(fp64sim.conv3d(*pair, backend="reference", **options), dy)
            assert gradients[place][cell] == pytest.approx(wanted, abs=1e-12)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"padding": "valid"}, r"the cotangent has the shape \[4, 5\], but the layer's result has \[2, 3\]"),
        ({"wrt": ["x"]}, "wrt takes some of"),
        ({"dtype": "float32"}, "gradients are float64"),
        ({"center": 1, "padding": 1}, 'center needs padding="same"'),
        ({"center": 3, "transpose": True}, "with transpose=True it must lie among the weights"),
    ],
)
def test_what_the_gradients_refuse(fp64sim, options, words):
    with pytest.raises(fp64sim.ConfigError, match=words):
        fp64sim.conv3d_gradients(np.ones((4, 5)), np.ones((3, 3)), np.ones((4, 5)), **options)


@pytest.mark.parametrize("window", [(4,), (5,), (2, 5), (4, 3, 2)])
def test_the_calls_that_equal_scipys(fp64sim, window):
    """As the manual's table has them."""
    rng = np.random.default_rng(0)
    x, w = rng.integers(-9, 9, (6, 7, 8)[-len(window) :]), rng.integers(-9, 9, window)
    half = [n // 2 for n in window]
    for wanted, options in [
        (scipy.ndimage.convolve(x, w), {"flip": True, "boundary": "reflect"}),
        (scipy.ndimage.correlate(x, w), {"center": half, "boundary": "reflect"}),
        (scipy.ndimage.correlate(x, w, origin=-1), {"center": [n - 1 for n in half], "boundary": "reflect"}),
        (scipy.signal.convolve(x, w), {"flip": True, "padding": "full"}),
        (scipy.signal.correlate(x, w), {"padding": "full"}),
        (scipy.signal.convolve(x, w, "same"), {"flip": True, "center": half}),
        (scipy.signal.correlate(x, w, "same"), {"center": half}),
        (scipy.signal.convolve(x, w, "valid"), {"flip": True, "padding": "valid"}),
    ]:
        for call in fp64sim.conv3d, getattr(fp64sim, f"conv{len(window)}d"):
            assert np.array_equal(call(x, w, **options), wanted), options


@pytest.mark.parametrize("axes", [1, 2])
@pytest.mark.parametrize("transpose", [False, True])
def test_layers_with_fewer_axes(fp64sim, axes, transpose):
    rng, call = np.random.default_rng(0), getattr(fp64sim, f"conv{axes}d")
    layer = Layer(2 if transpose else 1, groups=1, method="direct")
    lacks = (slice(None), slice(None), *[0] * (3 - axes))
    x, w = layer.x[lacks], layer.w[lacks]
    layer.x, layer.w = (np.expand_dims(each, tuple(range(2, 5 - axes))) for each in (x, w))
    pads = rng.integers(0, 2, (axes, 2)).tolist()
    short = {"strides": 2, "dilations": [1, 2][:axes], "padding": pads, "output_padding": int(transpose)}
    layer.options |= {
        "strides": np.array([1] * (3 - axes) + [2] * axes),
        "dilations": np.array([1] * (3 - axes) + [1, 2][:axes]),
        "padding": [[0, 0]] * (3 - axes) + pads,
        "output_padding": np.array([0] * (3 - axes) + [int(transpose)] * axes),
    }
    layer.window = (np.array(layer.w.shape[2:]) - 1) * layer.options["dilations"] + 1
    wanted, options = layer.by_numpy()[lacks], layer.options | short | {"bias": layer.b}
    assert_close("pytorch", call(x, w, layout="pytorch", **options), wanted, 1e-13)
    out = np.empty(wanted.shape[1:])
    assert call(x[0], w, layout="pytorch", out=out, **options) is out
    assert_close("one item", out, wanted[0], 1e-13)
    got = call(np.moveaxis(x, 1, -1), np.moveaxis(w, (0, 1), (-1, -2)), **options)
    assert_close("tensorflow", np.moveaxis(got, -1, 1), wanted, 1e-13)
    with pytest.raises(fp64sim.ConfigError, match=f"strides takes one number, or a list with {axes}"):
        call(x, w, strides=(1, 1, 1))
