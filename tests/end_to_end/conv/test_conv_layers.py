"""Whole layers, with every option of `conv`: against a NumPy model, ONNX's cases and, with --full, PyTorch."""

import importlib
import pickle
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.ndimage
import tifffile

from peers import NEEDS_PEERS, PEERS_PYTHON
from product import assert_close, full, same_bits
from random_layer import NUMPY_MODES, Layer

PYTORCH_SCRIPT = """
import pickle, sys, torch
from torch.nn import functional as F
def layer(x, w, b, pads, how):
    x, w, b = (torch.tensor(array, dtype=torch.float64) for array in (x, w, b))
    if "output_padding" not in how:
        return F.conv3d(F.pad(x, [n for pair in reversed(pads) for n in pair]), w, b, **how).tolist()
    y = F.pad(F.conv_transpose3d(x, w, **how), [-n for pair in reversed(pads) for n in pair])
    return (y + b[:, None, None, None]).tolist()
pickle.dump([layer(*case) for case in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""
ONNX_CASES = Path("/usr/share/libonnx-testdata/data")  # Debian's package of that name


@pytest.mark.parametrize("seeds", [range(150), full(range(150, 2000))])
def test_agrees_with_the_model(fp64sim, seeds):
    for seed in seeds:
        layer = Layer(seed)
        got = layer.by_python(fp64sim, ["pytorch", "tensorflow"][seed % 2])
        assert_close(f"layer {seed}", got, layer.by_numpy(), 1e-13)


@pytest.mark.parametrize(
    ("seed", "method", "backend", "ranks"),
    [(1, "direct", "cpu", 3), (2, "direct", "cpu", 4), (5, "direct", "cuda", 2), (7, "fft", "cpu", 2)]
    + [full(seed, "direct", ["cpu", "cuda"][seed % 2], 1 + seed % 7) for seed in range(10, 60)],
)
def test_same_bits_from_files_on_any_backend_and_ranks(product, fp64sim, seed, method, backend, ranks):
    layer = Layer(seed, method=method)
    assert same_bits(layer.by_command(product, backend, ranks), layer.by_python(fp64sim))


@pytest.mark.full
@pytest.mark.skipif(not PEERS_PYTHON.exists(), reason=NEEDS_PEERS)
def test_agrees_with_pytorch(fp64sim):
    layers = [Layer(seed, boundary="zero", flip=False) for seed in range(200)]
    asked = []
    for layer in layers:
        how = {"stride": "strides", "dilation": "dilations", "groups": "groups"}
        how |= {"output_padding": "output_padding"} if layer.options["transpose"] else {}
        how = {theirs: np.array(layer.options[ours]).tolist() for theirs, ours in how.items()}
        asked.append([layer.x.tolist(), layer.w.tolist(), layer.b.tolist(), layer.pads(), how])
    answers = subprocess.check_output([PEERS_PYTHON, "-c", PYTORCH_SCRIPT], input=pickle.dumps(asked))
    for seed, (layer, answer) in enumerate(zip(layers, pickle.loads(answers), strict=True)):
        assert_close(f"layer {seed}", layer.by_python(fp64sim, backend="cpu"), np.array(answer), 1e-13)


def options_for_onnx(attributes, transpose, cells, size):
    """By the table in docs/conv.md. The axes that a 1D or 2D layer lacks come first."""

    def triple(values, default):
        return np.array([default] * (3 - len(values)) + values)

    strides, dilations = (triple(attributes.get(name, []), 1) for name in ("strides", "dilations"))
    more = triple(attributes.get("output_padding", []), 0)
    pads, auto_pad = attributes.get("pads", []), attributes.get("auto_pad")
    low, high = triple(pads[: len(pads) // 2], 0), triple(pads[len(pads) // 2 :], 0)
    window = (np.array(size) - 1) * dilations + 1
    if "output_shape" in attributes:
        both = (np.array(cells) - 1) * strides + window + more - triple(attributes["output_shape"], 1)
        more, both = more + np.maximum(-both, 0), np.maximum(both, 0)
        low, high = both - both // 2, both // 2
    elif auto_pad == b"SAME_LOWER":
        both = np.maximum(window - ((np.array(cells) - 1) % strides + 1), 0)
        low, high = both - both // 2, both // 2
    padding = {b"SAME_UPPER": "same", b"VALID": "valid"}.get(auto_pad, np.stack([low, high], 1))
    how = {"strides": strides, "dilations": dilations, "padding": padding, "output_padding": more}
    return how | {"groups": attributes.get("group", 1), "transpose": transpose, "layout": "pytorch"}


def cases_of_onnx():
    onnx = pytest.importorskip("onnx", reason="needs ONNX, which `scripts/install-deps test` installs")
    to_array, cases = importlib.import_module("onnx.numpy_helper").to_array, {}
    for path in ONNX_CASES.glob("*/*/model.onnx"):
        graph = onnx.load(path).graph
        if [node.op_type for node in graph.node] not in (["Conv"], ["ConvTranspose"]):
            continue
        [node], tensors = graph.node, {each.name: each for each in graph.initializer}
        names = [each.name for each in graph.input if each.name not in tensors] + [node.output[0]]
        files = sorted(path.parent.glob("test_data_set_0/*.pb"))
        tensors |= zip(names, (onnx.load_tensor(str(file)) for file in files), strict=True)
        arrays = [to_array(tensors[name]) for name in (*node.output, *node.input)]
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        cases[path.parent.name] = node.op_type == "ConvTranspose", attributes, arrays
    return cases


def test_every_case_of_onnx(fp64sim):
    cases = cases_of_onnx()
    assert len(cases) >= 46  # in ONNX 1.12
    for name, (transpose, attributes, (y, x, w, *bias)) in cases.items():
        y, x, w = (np.expand_dims(each, tuple(range(2, 7 - np.ndim(each)))) for each in (y, x, w))
        how = options_for_onnx(attributes, transpose, x.shape[2:], w.shape[2:])
        got = fp64sim.conv3d(x, w, bias=bias[0] if bias else None, backend="reference", **how)
        assert_close(name, got, y, 1e-6)  # ONNX's results are float32


def test_patches_and_their_transpose(fp64sim):
    rng = np.random.default_rng(1)
    x, w = rng.normal(size=(32, 16, 48, 1)), rng.normal(size=(16, 16, 16, 1, 10))
    tokens = fp64sim.conv3d(x, w, strides=16, backend="cpu")
    assert_close(
        "tokens", tokens, np.einsum("azbycx,zyxo->abco", x.reshape(2, 16, 1, 16, 3, 16), w[..., 0, :]), 1e-13
    )
    back = fp64sim.conv3d(tokens, w, strides=16, transpose=True, backend="cpu")
    assert_close("back", back, np.einsum("abco,zyxo->azbycx", tokens, w[..., 0, :]).reshape(x.shape), 1e-13)


@pytest.mark.parametrize("boundary", ["zero", "periodic"])
def test_strides_across_many_tiles(fp64sim, boundary):
    rng = np.random.default_rng(2)
    x, w = rng.normal(size=(181, 178, 170)), rng.normal(size=(3, 3, 3))
    want = scipy.ndimage.correlate(x, w, mode=NUMPY_MODES[boundary])[::2, ::2, ::2]
    assert_close(
        "output", fp64sim.conv3d(x, w, strides=2, padding=1, boundary=boundary, backend="cpu"), want, 1e-13
    )


@pytest.mark.parametrize(
    ("layout", "method"), [("pytorch", "direct"), full("tensorflow", "direct"), full("pytorch", "fft")]
)
def test_a_wide_layer_across_tiles_and_items(fp64sim, layout, method):
    rng = np.random.default_rng(5)
    how = {"strides": [2, 1, 2], "padding": [[1, 1], [2, 0], [1, 2]], "boundary": "zero", "groups": 1}
    layer = Layer(0, dilations=np.ones(3, int), method=method, **how)
    layer.window = np.array([3, 3, 3])
    layer.x, layer.w, layer.b = (
        rng.normal(size=shape) for shape in [(2, 41, 25, 19, 75), (37, 41, 3, 3, 3), 37]
    )
    assert_close("output", layer.by_python(fp64sim, layout, "cpu"), layer.by_numpy(), 1e-13)


@pytest.mark.parametrize(("shape", "size"), [((40,), (5,)), ((9, 12), (3, 5)), ((9, 12), (5,))])
def test_lines_and_pictures(product, fp64sim, shape, size):
    rng = np.random.default_rng(3)
    x, w = rng.normal(size=shape), rng.normal(size=size)
    want = scipy.ndimage.convolve(x, np.array(w, ndmin=x.ndim), mode="mirror")
    got = fp64sim.conv3d(x, w, flip=True, boundary="mirror", backend="reference")
    assert_close("output", got, want)
    assert fp64sim.conv3d(x, w, padding=2, strides=2, backend="reference").ndim == x.ndim
    tifffile.imwrite(product.work / "x.tif", np.array(x, ndmin=2))
    np.save(product.work / "w.npy", w)
    product.call("conv", "x.tif", "w.npy", "out.tif", "--flip", "--boundary=mirror", "--backend=reference")
    assert same_bits(tifffile.imread(product.work / "out.tif").reshape(shape), got)
    with pytest.raises(fp64sim.ConfigError, match="and so no z, but the weights have 3 cells along it"):
        fp64sim.conv3d(x, np.ones((3, 3, 3)))


@pytest.mark.parametrize("name", ["out.npy", "out.h5", "out.tif"])
def test_float32_is_rounded_once_at_the_end(product, fp64sim, name):
    rng = np.random.default_rng(4)
    x, w, b = rng.normal(size=(5, 6, 7, 2)), rng.normal(size=(3, 3, 3, 2, 5)), rng.normal(size=5)
    want = fp64sim.conv3d(x, w, bias=b, backend="reference").astype("f4")
    assert same_bits(fp64sim.conv3d(x, w, bias=b, dtype=np.float32, backend="reference"), want)
    np.savez(product.work / "all.npz", x=x, w=w, b=b)
    product.call(
        "conv",
        "all.npz:x",
        "all.npz:w",
        name,
        "--bias=all.npz:b",
        "--dtype=float32",
        "--backend=reference",
        ranks=2,
    )
    read = {".npy": np.load, ".tif": tifffile.imread, ".h5": lambda path: h5py.File(path)["output"][...]}
    assert same_bits(read[Path(name).suffix](product.work / name), want)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_the_bias_is_added_to_the_rounded_sum(fp64sim, backend):
    """A lone product must not fuse with it, and -0 + 0 is 0."""
    x = np.random.default_rng(6).normal(size=(1, 1, 40, 3))
    x[0, 0, :2] = -0.0
    for bias in [0.0, -0.0, 0.1], [1.0, 0.7, 0.7]:
        assert same_bits(fp64sim.conv3d(x, [0.3], bias=bias, backend=backend), 0.3 * x + np.array(bias))
    assert same_bits(fp64sim.conv3d(x, [0.3], backend=backend), 0.3 * x)


def test_more_ranks_than_results(product):
    np.save(product.work / "x.npy", np.ones((4, 4, 4)))
    for options in [], ["--decomposition=1,3,1"]:
        product.call(
            "conv", "x.npy", "x.npy", "out.npy", "--padding=valid", "--backend=reference", *options, ranks=3
        )
        assert same_bits(np.load(product.work / "out.npy"), np.full((1, 1, 1), 64.0))


def test_an_fft_refuses_nan(fp64sim):
    with pytest.raises(fp64sim.DivergedError, match="which an FFT would spread"):
        fp64sim.conv3d([1, np.nan, 3, 4], [1, 1, 1], method="fft", backend="reference")


@pytest.mark.parametrize(
    ("x", "w", "options", "advice"),
    [
        ((4, 4, 4, 6), (1, 1, 1, 2, 9), {}, "if it is meant for groups, say groups=3"),
        (
            (1, 6, 4, 4, 4),
            (9, 2, 3, 3, 3),
            {"layout": "pytorch"},
            "if it is meant for groups, say groups=3",
        ),
        ((1, 2, 4, 4, 4), (5, 2, 3, 3, 3), {}, 'if both are in pytorch\'s order, say layout="pytorch"'),
        ((4, 4, 4, 5), (1, 1, 1, 2, 9), {}, "and the weights as [z, y, x, in, out]"),
        ((1, 1, 1, 4097), (1, 1, 1, 4097, 1), {}, "and the weights as [z, y, x, in, out]"),
        ((2, 1, 1, 1), (4097, 2, 1, 1, 1), {"layout": "pytorch"}, "and the weights as [out, in, z, y, x]"),
    ],
)
def test_channels_that_do_not_fit_get_only_advice_that_would_help(fp64sim, x, w, options, advice):
    with pytest.raises(fp64sim.ConfigError) as refusal:
        fp64sim.conv3d(np.ones(x), np.ones(w), **options)
    assert str(refusal.value).endswith(advice)
    assert str(refusal.value).count("=") == advice.count("=")
