"""What makes calls cheap: kept plans, built-in kernels, separable weights and blocks of FFTs."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.ndimage

from product import assert_close, full, same_bits
from random_layer import NUMPY_MODES, Layer

SCIPY_MODES = NUMPY_MODES | {"reflect": "reflect", "mirror": "mirror", "nearest": "nearest"}


def outer(*lines):
    return functools.reduce(np.multiply.outer, lines)


def afresh(fp64sim, x, w, **how):
    """Other strides of the weights make another plan, and no other call has these."""
    afresh.gap = getattr(afresh, "gap", 1) + 1
    return fp64sim.conv3d(x, np.repeat(w, afresh.gap, -1)[..., :: afresh.gap], **how)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("seeds", [range(40), full(range(40, 600))])
def test_a_repeated_layer_takes_new_arrays(fp64sim, backend, seeds):
    for seed in seeds:
        layer, rng = Layer(seed), np.random.default_rng(seed)
        for _ in range(3):
            got = layer.by_python(fp64sim, ["pytorch", "tensorflow"][seed % 2], backend)
            assert_close(f"layer {seed}", got, layer.by_numpy(), 1e-13)
            layer.x, layer.w, layer.b = (rng.normal(size=each.shape) for each in (layer.x, layer.w, layer.b))


@pytest.mark.parametrize("method", ["direct", "auto", "fft"])
def test_the_bits_do_not_depend_on_earlier_calls(fp64sim, method):
    rng = np.random.default_rng(0)
    x, how = rng.normal(size=(40, 50)), {"method": method, "flip": True, "backend": "cpu"}
    kinds = [
        lambda: rng.normal(size=(9, 11)),
        lambda: outer(rng.normal(size=9), rng.normal(size=11)),
        lambda: outer(rng.normal(size=9), rng.normal(size=11) * (np.arange(11) % 2)),
        lambda: rng.normal(size=(9, 11)) * (rng.random((9, 11)) < 0.2),
        lambda: np.ones((9, 11)),
    ]
    for kind in [0, 0, 1, 1, 0, 4, 1, 2, 2, 3, 3, 0]:
        w = kinds[kind]()
        got = fp64sim.conv3d(x, w, **how)
        assert_close("output", got, scipy.ndimage.convolve(x, w, mode="constant"), 1e-13)
        assert same_bits(got, afresh(fp64sim, x, w, **how))


def test_equal_weights_do_not_join_the_phases_of_later_ones(fp64sim):
    x = np.arange(1.0, 6)
    for w in [1.0, 1.0], [2.0, 3.0]:
        assert np.array_equal(fp64sim.conv3d(x, w, strides=2, transpose=True, backend="cpu"), np.kron(x, w))


def test_a_small_kernel_skips_its_zeros_wherever_they_are(fp64sim):
    x = np.where(np.arange(9) == 4, np.nan, 1)
    for w in [1.0, 0, 2], [0.0, 1, 2], [3.0, 1, 2], [3.0, 0, 5]:
        got = fp64sim.conv3d(x, w, backend="cpu")
        assert np.array_equal(got, scipy.ndimage.correlate(x, w, mode="constant"), equal_nan=True)


@pytest.mark.parametrize("seeds", [range(60), full(range(60, 1000))])
def test_filters_of_any_shape_have_the_bits_of_reference(fp64sim, seeds):
    """The rows are short and long, the taps share rows, planes or nothing, and the channels are few."""
    for seed in seeds:
        rng = np.random.default_rng(seed)
        shape, size = rng.integers(1, [9, 12, 80]), rng.choice([1, 1, 2, 3, 5], 3)
        inputs, outputs = rng.integers(1, [4, 11])
        x = rng.normal(size=(*shape, inputs))
        w = rng.normal(size=(*size, inputs, outputs) if seed % 2 else size)
        w.flat[rng.integers(w.size)] *= seed % 5 > 0 or w.size == 1
        how = {"dilations": rng.choice([1, 1, 1, 2], 3), "boundary": list(NUMPY_MODES)[seed % 5]}
        ours, theirs = (fp64sim.conv3d(x, w, backend=name, threads=2, **how) for name in ("cpu", "reference"))
        assert same_bits(ours, theirs), seed


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("shape", [(300_001,), (3, 200_000), (2, 2, 100_000)])
def test_a_long_filter_gives_the_same_on_the_arrays_as_on_copies(fp64sim, shape, backend):
    """Every other cell of an array cannot be read in place."""
    rng = np.random.default_rng(5)
    spaced = rng.normal(size=(*shape, 2))[..., 0]
    for how in {}, {"padding": "valid", "dilations": (1, 1, 3)}, {"transpose": True}, {"boundary": "mirror"}:
        for _ in range(2):
            w, how = (
                rng.normal(size=[2, 2, 4][-len(shape) :]),
                how | {"bias": rng.normal(), "backend": backend},
            )
            assert same_bits(fp64sim.conv3d(spaced.copy(), w, **how), fp64sim.conv3d(spaced, w, **how))


@pytest.mark.parametrize("boundary", list(NUMPY_MODES))
@pytest.mark.parametrize(
    ("shape", "size"), [((60, 70), (13, 9)), ((20, 21, 37), (7, 1, 9)), ((18,) * 3, (7,) * 3)]
)
def test_auto_applies_an_outer_product_axis_by_axis(fp64sim, boundary, shape, size):
    """An FFT would refuse the NaN, and the direct method rounds differently."""
    rng = np.random.default_rng(1)
    x, w = rng.normal(size=shape), outer(*(rng.normal(size=n) for n in size))
    x.flat[0] = np.nan
    got, direct = (
        fp64sim.conv3d(x, w, boundary=boundary, method=m, backend="cpu") for m in ("auto", "direct")
    )
    want = scipy.ndimage.correlate(x, w, mode=SCIPY_MODES[boundary])
    assert np.array_equal(np.isnan(got), np.isnan(want))
    assert_close("output", np.nan_to_num(got), np.nan_to_num(want), 1e-13)
    assert not np.array_equal(got, direct, equal_nan=True)


def test_auto_keeps_a_small_departure_from_an_outer_product(fp64sim):
    x, w = np.random.default_rng(2).normal(size=(60, 70)), np.ones((9, 9))
    w[2, 3] += 1e-11
    got = fp64sim.conv3d(x, w, method="auto", backend="cpu")
    assert_close("output", got, scipy.ndimage.correlate(x, w, mode="constant"), 1e-14)


LONG = [((30_011,), (101,)), ((3, 9001), (1, 40)), ((9001, 2), (33, 1)), ((1300, 1201), (5, 4))]


@pytest.mark.parametrize("boundary", ["zero", "periodic", full("reflect"), full("mirror"), full("nearest")])
@pytest.mark.parametrize(("shape", "size"), [*LONG, ((700, 9, 600), (3, 3, 2))])
def test_blocks_of_ffts_agree_with_scipy(fp64sim, boundary, shape, size):
    rng = np.random.default_rng(3)
    x, w = rng.normal(300, 1, shape), rng.uniform(0, 1, size)
    want = scipy.ndimage.correlate(x, w, mode=SCIPY_MODES[boundary], origin=[n % 2 - 1 for n in size])
    assert_close("output", fp64sim.conv3d(x, w, boundary=boundary, method="fft", backend="cpu"), want, 1e-14)


def test_blocks_of_ffts_with_channels_and_strides(fp64sim):
    for seed in 1, 2:
        layer = Layer(seed, method="fft", strides=np.array([1, 1, 2]), padding="same")
        layer.x = np.random.default_rng(seed).normal(size=(*layer.x.shape[:2], 1, 2, 20_000))
        assert_close("output", layer.by_python(fp64sim, backend="cpu"), layer.by_numpy(), 1e-13)


def test_a_spike_disturbs_only_its_own_block_and_nan_is_found_in_any(fp64sim):
    x, w = np.ones(100_000), np.ones(101)
    x[0] = 1e30
    assert np.allclose(fp64sim.conv3d(x, w, method="fft", backend="cpu")[10_000:-50], 101, 1e-13, 0)
    for place in 0, 55_555, -1:
        with pytest.raises(fp64sim.DivergedError, match="which an FFT would spread"):
            fp64sim.conv3d(
                np.where(np.arange(x.size) == place % x.size, np.nan, 1), w, method="fft", backend="cpu"
            )


@pytest.mark.parametrize(
    ("case", "backend", "ranks"),
    [(0, "reference", 3), (0, "cuda", 1), (3, "cpu", 4), full(1, "cuda", 2), full(2, "cpu", 2)],
)
def test_blocks_of_ffts_have_the_same_bits_on_any_backend_and_ranks(product, fp64sim, case, backend, ranks):
    x, w = (np.random.default_rng(4).normal(size=each) for each in LONG[case])
    np.savez(product.work / "all.npz", x=x, w=w)
    words = "--method=fft", "--backend", backend, "--ranks", ranks
    product.call("conv", "all.npz:x", "all.npz:w", "out.npy", *words, gpu=backend == "cuda")
    assert same_bits(np.load(product.work / "out.npy"), fp64sim.conv3d(x, w, method="fft", backend="cpu"))


def test_no_call_needs_a_compiler(product, fp64sim):
    code = """
        import numpy as np, fp64sim
        x = np.ones((12, 12, 12, 2))
        for size in (1, 1, 1), (3, 3, 3), (9, 9, 9), (1, 1, 1, 2, 3), (3, 3, 3, 2, 40):
            for method in "direct", "auto", "fft":
                y = fp64sim.conv3d(x, np.ones(size), method=method, backend="cpu")
                assert np.isclose(y[6, 6, 6, 0], np.prod(size[:4]))
        """
    env = {
        "FP64SIM_CXX": "no-such-compiler",
        "FP64SIM_CACHE_DIR": product.folder(),
        "FP64SIM_KERNELS": "compiled",
    }
    product.python(code, env=env)


@pytest.mark.full
def test_new_weights_on_a_gpu_compile_nothing_and_have_the_bits_of_cpu(product, fp64sim):
    code = """
        import os, pathlib, numpy as np, fp64sim
        rng = np.random.default_rng(0)
        x = rng.normal(size=(4, 16, 20, 2))
        for size, method in ((3, 3, 3), None), ((1, 3, 3, 2, 3), None), ((1, 1, 1, 2, 40), None), ((1, 3, 3), "fft"):
            entries = []
            for _ in range(3):
                w = rng.integers(1, 4, size) / 10
                how = {"method": method, "bias": rng.normal(size=size[4] if len(size) == 5 else 2)}
                ours, theirs = (fp64sim.conv3d(x, w, backend=name, **how) for name in ("cuda", "cpu"))
                assert ours.tobytes() == theirs.tobytes()
                entries.append(len(list(pathlib.Path(os.environ["FP64SIM_CACHE_DIR"]).rglob("*"))))
            assert entries[0] == entries[-1] > 0
        if os.fork() == 0:
            try:
                fp64sim.conv3d(x, w, backend="cuda", **how)
            except fp64sim.MachineError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        """
    assert "was forked" in product.python(code, gpu=True, env={"FP64SIM_CACHE_DIR": product.folder()})


def test_threads_and_forks_share_no_plan(product, fp64sim):
    x = np.arange(3000.0)

    def is_right(number):
        w = [1 + number, 2, 3]
        return np.array_equal(fp64sim.conv3d(x, w, backend="cpu"), np.correlate(x, w, "same"))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(2000)))
    code = """
        import multiprocessing, numpy as np, fp64sim
        def total(weight):
            return fp64sim.conv3d(np.ones((300, 300)), np.full((3, 3), weight), padding="valid", threads=2).sum()
        assert total(1) == 9 * 298**2
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(total, [2, 3]) == [2 * total(1), 3 * total(1)]
        """
    product.python(code)


@pytest.mark.full
def test_what_is_kept_stays_within_its_bound(product, fp64sim):
    code = """
        import numpy as np, fp64sim
        def megabytes():
            return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6
        w = np.ones((3, 3, 3, 200, 200))
        before = megabytes()
        for length in range(1, 60):
            fp64sim.conv3d(np.ones((1, 1, length, 200)), w, backend="cpu")
        print(megabytes() - before)
        """
    assert 256 < float(product.python(code)) < 600
