"""Layers on the tensor cores: their bits, the trial that they must pass, and their machine code."""

import numpy as np
import pytest

from gpu import compile_for_real, observe
from product import assert_same_bits, final, full, same_bits
from sass import innermost_loops

pytestmark = pytest.mark.usefixtures("stand_in")

FORCED = {"FP64SIM_CUDA_SCHEDULE": 1}


def layer(product, weights, shape=(2, 5, 15)):
    np.save(product.work / "w.npy", weights)
    inputs, outputs = weights.shape[3:]
    return product.config(
        f"grid: {{shape: {list(shape)}}}\ntime: {{steps: 2}}\nboundary: reflect\nkernels: {{K: {{file: w.npy}}}}\n"
        f"fields: {{u: {{channels: {inputs}, init: uniform(1) - 0.5}}, v: {{channels: {outputs}}}}}\n"
        "step: {v: K(u) + t}"
    )


def random_weights(*shape):
    return np.random.default_rng(1).normal(size=shape)


def on_tensor_cores(run):
    return {name for name in run.kernels if name.startswith("layer_mma")}


@pytest.mark.parametrize(
    ("architecture", "outputs"),
    [(90, 256), full(80, 256), full(100, 256), *(full(90, 2 * width) for width in (40, 48, 56))],
)
def test_a_wide_layer_takes_the_tensor_cores_unasked(product, architecture, outputs):
    config = layer(product, random_weights(1, 1, 1, 256, outputs))
    run = observe(product, config, env={"FP64SIM_STAND_IN_ARCHITECTURE": architecture})
    assert_same_bits(product.run(config, "--backend", "reference"), run.out)
    (kernel,) = on_tensor_cores(run)
    assert run.counters[0]["launches"][kernel] >= 2, "more than in a trial"
    source = run.source_of(kernel)
    assert compile_for_real(source, architecture).local_bytes == {kernel: 0}
    (loop,) = (each for each in innermost_loops(source, architecture, kernel) if "DMMA" in each)
    assert {"LDG", "LDS", "STS"} <= set(loop)
    assert not {"DFMA", "LD", "ST"} & set(loop)
    assert loop.count("BAR") == 1


def test_a_tensor_core_that_rounds_otherwise_is_not_used(product, tmp_path):
    env = {"FP64SIM_CACHE_DIR": tmp_path / "cache", "FP64SIM_STAND_IN_BACKWARD_MMA": 1}
    # This table has one tap, so any order gives the same sum. Its verdict must not serve the next one.
    innocent = observe(product, layer(product, random_weights(1, 1, 1, 1, 128)), env=env)
    assert on_tensor_cores(innocent)
    assert "gave other bits" not in innocent.printed

    config = layer(product, random_weights(1, 1, 3, 9, 128))
    base = product.run(config, "--backend", "reference")
    first, second = (observe(product, config, env=env) for _ in range(2))
    assert on_tensor_cores(first) == on_tensor_cores(innocent)
    assert not on_tensor_cores(second)
    for run in first, second:
        assert "gave other bits" in run.printed
        assert_same_bits(base, run.out)


def test_a_card_without_fp64_tensor_cores_takes_the_plain_layer(product):
    config = layer(product, random_weights(1, 1, 3, 9, 128))
    run = observe(product, config, env={**FORCED, "FP64SIM_STAND_IN_ARCHITECTURE": 86})
    assert "layer" in run.kernels
    assert not on_tensor_cores(run)


def test_groups_of_unequal_size_and_outputs_without_weights(product):
    weights = np.zeros((1, 3, 1, 70, 90))
    for inputs, outputs in (
        (slice(0, 7), slice(0, 37)),
        (slice(7, 8), slice(37, 38)),
        (slice(9, 20), slice(38, 83)),
    ):
        weights[..., inputs, outputs] = random_weights(*weights.shape)[..., inputs, outputs]
    config = layer(product, weights)
    run = observe(product, config, env=FORCED, cards=2)
    assert on_tensor_cores(run)
    assert same_bits(final(run.out, "v"), final(product.run(config, "--backend", "reference"), "v"))


@pytest.mark.parametrize(
    ("inputs", "outputs", "groups", "options", "ranks"),
    [
        (67, 75, 1, [], 1),
        (5, 37, 2, ["--strides=1,2,2"], 3),
        full(3, 5, 7, ["--dilations=1,2,1"], 2),
        full(11, 19, 3, ["--strides=2,1,3"], 1),
        full(7, 29, 1, ["--strides=1,2,2", "--transpose"], 2),
        full(256, 256, 1, [], 4),
    ],
)
def test_conv_has_the_bits_of_reference(product, inputs, outputs, groups, options, ranks):
    """Channels count those of one group. A weight of 0 makes NaN of infinity, and a tap past the last must not."""
    rng = np.random.default_rng(inputs)
    x = rng.normal(size=(1, inputs * groups, 3, 7, 11))
    x[0, :, 0] = -1e-300  # times the tiny weights, each product and so each sum is -0
    x[0, :, 1, :3] = -0.0
    x[0, 0, 2, 0, 0], x[0, -1, 2, 3, 5], x[0, 1, 2, 6, 10] = np.nan, np.inf, -np.inf
    is_transposed = "--transpose" in options
    w = rng.normal(size=(outputs * groups, inputs, 1, 2, 3))
    w *= rng.random(w.shape) < 0.9
    w[1] = 1e-300
    b = rng.normal(size=outputs * groups)
    b[1] = -0.0
    np.savez(product.work / "layer.npz", x=x, w=w.swapaxes(0, 1) if is_transposed else w, b=b)

    def words(out):
        how = "--bias=layer.npz:b", "--layout=pytorch", f"--groups={groups}", *options
        return "layer.npz:x", "layer.npz:w", out, *how

    product.call("conv", *words("want.npy"), "--backend", "reference")
    assert on_tensor_cores(observe(product, *words("got.npy"), command="conv", env=FORCED, cards=ranks))
    got, want = (np.load(product.work / name) for name in ("got.npy", "want.npy"))
    assert np.isnan(want).any() and np.isinf(want).any() and np.signbit(want[want == 0]).any()
    assert same_bits(*(np.where(np.isnan(each), np.nan, each) for each in (got, want)))
