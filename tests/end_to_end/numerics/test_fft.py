"""Kernels by FFT, against SciPy and against the direct method, which the NumPy model checks."""

import json

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import yaml

from product import assert_close, final, full, same_bits, summary

SCIPY_MODES = {
    "zero": "constant",
    "periodic": "wrap",
    "reflect": "reflect",
    "mirror": "mirror",
    "nearest": "nearest",
}
WITH_VALUES = [
    {"constant": "1 + x - 2*y*z + t"},
    {"dirichlet": "x*y + z/3 + ic"},
    {"neumann": "0.3 - y/7 + z*x/50"},
    {"robin": {"h": "0.1 + abs(x + y + z)/40", "ambient": "2 - z/5 + y"}},
]


def run(product, config, *options, backend="reference", **how):
    return product.run(
        product.config(yaml.safe_dump(config, sort_keys=False)), "--backend", backend, *options, **how
    )


def one_step(product, volume, kernel, boundary="zero", step="K(u)", outputs=1):
    np.save(product.work / "u.npy", volume)
    if "weights" in kernel:
        np.save(product.work / "w.npy", kernel.pop("weights"))
        kernel["file"] = "w.npy"
    fields = {"u": {"init": {"file": "u.npy"}, "boundary": boundary}, "v": {"channels": outputs}}
    return {"time": {"steps": 1}, "fields": fields, "kernels": {"K": kernel}, "step": {"v": step}}


def by_method(config, method):
    return {**config, "kernels": {**config["kernels"], "K": {**config["kernels"]["K"], "method": method}}}


@pytest.mark.parametrize("rule", SCIPY_MODES)
@pytest.mark.parametrize(
    ("shape", "size"), [((11, 15, 24), (5, 7, 3)), ((1, 9, 7), (1, 11, 9)), ((6, 1, 50), (1, 1, 21))]
)
def test_agrees_with_scipy(product, rule, shape, size):
    rng = np.random.default_rng(1)
    volume, weights = rng.normal(size=shape), rng.normal(size=size)
    out = run(product, one_step(product, volume, {"weights": weights, "method": "fft"}, rule))
    assert_close(
        "v", final(out, "v"), scipy.ndimage.correlate(volume, weights, mode=SCIPY_MODES[rule]), 1e-13
    )


def random_case(product, seed):
    """Any rules, shifts, dilations and centres, with channels that mix or do not."""
    rng = np.random.default_rng(seed)
    shape, size = rng.integers(9, 17, 3), rng.choice([1, 2, 3, 4], 3)
    rules = [rule for rule in SCIPY_MODES if rule != "periodic"] + WITH_VALUES
    boundary = {}
    for axis in "zyx":
        low, high = (
            ["periodic"] * 2 if rng.random() < 0.25 else (rules[i] for i in rng.integers(len(rules), size=2))
        )
        boundary |= {f"{axis}_low": low, f"{axis}_high": high}
    mixes = seed % 2 == 1
    kernel = {
        "weights": rng.normal(size=(*size, 2, 3) if mixes else size),
        "dilation": rng.integers(1, 3, 3).tolist(),
        "center": rng.integers(0, 4, 3).tolist(),
    }
    step = ["K(u)", "K(u[x+1]) - K(u[y-2, z+1])", "K(u[y+shifts])", "K(u[turned]) / (1 + mean(K(u)^2))"][
        seed // 2 % 4
    ]
    config = one_step(product, rng.normal(size=(*shape, 2)), kernel, boundary, step, 3 if mixes else 2)
    return {**config, "params": {"shifts": [1, -1], "turned": [1, 0]}, "time": {"steps": 2}}


@pytest.mark.parametrize("seed", [*range(24), *(full(seed) for seed in range(24, 200))])
def test_agrees_with_the_direct_method(product, seed):
    config = random_case(product, seed)
    got, want = (final(run(product, by_method(config, method)), "v") for method in ("fft", "direct"))
    assert_close("v", got, want, 1e-13)
    assert not same_bits(got, want)


@pytest.mark.parametrize(
    ("seed", "backend", "ranks"),
    [(2, "cpu", 1), (3, "cpu", 3), (5, "cuda", 2), (3, "cuda", 4), (6, "reference", 8)]
    + [full(seed, backend, 1 + seed % 6) for seed in range(30) for backend in ("cpu", "cuda")],
)
def test_same_bits_on_any_backend_and_ranks(product, seed, backend, ranks):
    config = by_method(random_case(product, seed), "fft")
    assert same_bits(
        final(run(product, config, backend=backend, ranks=ranks), "v"), final(run(product, config), "v")
    )


@pytest.mark.parametrize(
    ("backend", "shape", "ranks"),
    [("cpu", (70, 40, 3), 1), ("cpu", (2, 3, 90), 6), ("cuda", (1, 2, 7000), 1)],
)
def test_thin_grids_and_long_lines(product, backend, shape, ranks):
    rng = np.random.default_rng(4)
    volume, weights = rng.normal(size=shape), rng.normal(size=np.minimum(shape, 5) // 2 * 2 + 1)
    config = one_step(product, volume, {"weights": weights, "method": "fft"})
    got = final(run(product, config, backend=backend, ranks=ranks), "v")
    assert_close("v", got, scipy.ndimage.correlate(volume, weights, mode="constant"), 1e-13)
    assert same_bits(got, final(run(product, config), "v"))


def test_the_adjoint_is_the_transpose(product):
    rng = np.random.default_rng(5)
    u, w = rng.normal(size=(8, 9, 10, 2)), rng.normal(size=(8, 9, 10, 3))
    config = one_step(product, u, {"weights": rng.normal(size=(4, 3, 6, 2, 3)), "method": "fft"}, outputs=3)
    np.save(product.work / "other.npy", w)
    config["fields"] |= {"w": {"init": {"file": "other.npy"}, "boundary": "zero"}, "back": {"channels": 2}}
    config["kernels"]["T"] = {"adjoint": "K"}
    config["step"]["back"] = "T(w)"
    out = run(product, config)
    assert np.sum(final(out, "v") * w) == pytest.approx(np.sum(u * final(out, "back")), rel=1e-12)
    assert described(product, config)["stencils"]["T"]["method"] == "fft"


def described(product, config, *options):
    path = product.config(yaml.safe_dump(config, sort_keys=False))
    return json.loads(product.call("check", path, "--json", "--backend", "reference", *options).stdout)


def test_a_psf_larger_than_the_image(product):
    rng = np.random.default_rng(6)
    volume, psf = rng.normal(size=(5, 80, 70)), rng.normal(size=(13, 141, 161))
    out = run(product, one_step(product, volume, {"weights": psf, "flip": True, "method": "fft"}))
    assert_close("v", final(out, "v"), scipy.signal.fftconvolve(volume, psf, "same"), 1e-13)


@pytest.mark.parametrize(
    ("sigma", "order", "method"),
    [
        ((32, 32, 32), (0, 0, 0), None),
        ((0, 2, 20), (0, 1, 0), "direct"),
        ((1.5, 2, 3), (1, 2, 3), "direct"),
        ((2, 2, 1), (4, 0, 1), "fft"),
    ],
)
def test_gaussians_and_their_derivatives(product, sigma, order, method):
    volume, spacing = np.random.default_rng(7).normal(size=(12, 20, 30)), np.array([0.5, 2, 4])
    kernel = {"type": "gaussian", "sigma": (sigma * spacing).tolist(), "order": list(order), "method": method}
    config = {**one_step(product, volume, kernel, "reflect"), "grid": {"spacing": spacing.tolist()}}
    want = scipy.ndimage.gaussian_filter(volume, sigma, order) / np.prod(spacing**order)
    assert np.abs(final(run(product, config), "v") - want).max() < 1e-13


def test_the_method_follows_from_the_shapes(product):
    def attempt(size, method):
        config = {
            "grid": {"shape": 64},
            "time": {"steps": 1},
            "boundary": "zero",
            "fields": {"u": 0},
            "kernels": {"K": {"radius": size // 2, "profile": "1 + r", "method": method}},
            "step": {"u": "K(u)"},
        }
        said = product.call("check", product.config(yaml.safe_dump(config)), "--backend", "reference").stderr
        return described(product, config)["stencils"]["K"]["method"], "method: fft" in said

    assert [attempt(3, "auto"), attempt(21, "auto")] == [("direct", False), ("fft", False)]
    assert [attempt(3, None), attempt(21, None), attempt(21, "direct")] == [
        ("direct", False),
        ("direct", True),
        ("direct", False),
    ]


def test_the_fft_is_never_chosen_unasked(product):
    """It would turn the zeros beyond the kernel's support into noise."""
    volume = np.zeros((1, 1, 400))
    volume[0, 0, 10] = 1
    config = one_step(product, volume, {"type": "gaussian", "sigma": 40})
    assert described(product, by_method(config, "auto"))["stencils"]["K"]["method"] == "fft"
    assert np.flatnonzero(final(run(product, config), "v")).tolist() == list(range(11 + 160))

    out, path = product.folder(), product.config(yaml.safe_dump(config))
    product.attempt(path, out, "--backend", "reference", "--set", "kernels.K.method=auto")
    product.attempt(path, out, "--set", "time.steps=2", expect=2, saying="give that kernel 'method: fft'")
    product.attempt(
        path, out, "--backend", "reference", "--set", "time.steps=2", "--set", "kernels.K.method=fft"
    )
    assert summary(out)["step"] == 2


def test_a_wide_kernel_that_would_be_very_slow_needs_a_method(product):
    config = one_step(product, np.ones((1, 200, 200)), {"weights": np.ones((1, 131, 131))})
    run(product, config, expect=2, saying="this kernel needs a 'method'")
    assert described(product, by_method(config, "direct"))["stencils"]["K"]["method"] == "direct"
    product.call("conv", "u.npy", "w.npy", "out.npy", expect=2, saying="these weights need a method")


def test_conv_does_not_choose_the_fft_unasked(product):
    np.save(product.work / "u.npy", np.arange(2000) == 10)
    np.save(product.work / "w.npy", np.ones(601))
    product.call("conv", "u.npy", "w.npy", "out.npy", "--backend", "reference")
    assert np.array_equal(np.load(product.work / "out.npy"), np.arange(2000) <= 310)


def test_check_counts_the_memory_and_no_rank_holds_it_all(product):
    config = {
        "grid": {"shape": 1024},
        "time": {"steps": 1},
        "boundary": "zero",
        "fields": {"u": 0},
        "kernels": {"K": {"type": "gaussian", "sigma": 64, "method": "fft"}},
        "step": {"u": "K(u)"},
    }
    field, padded = 8 * 1024**3, 8 * 1280**3
    alone, shared = (described(product, config, "--ranks", ranks) for ranks in (1, 4096))
    assert 2 * field + 2 * padded < alone["memory_bytes_per_rank"] < 2.1 * field + 3.1 * padded
    assert alone["bytes_per_step"] > 10 * padded
    assert shared["memory_bytes_per_rank"] < field / 200
    assert shared["halo"] == [0, 0, 0]


@pytest.mark.parametrize(("backend", "ranks"), [("cpu", 1), ("reference", 3)])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_in_the_input_is_named(product, backend, ranks, bad):
    volume = np.ones((6, 7, 8))
    volume[4, 5, 6] = bad
    config = one_step(
        product, volume, {"weights": np.ones((1, 3, 3)), "method": "fft"}, step="where(K(u) > 0, 1, 0)"
    )
    out = product.folder()
    said = product.attempt(
        product.config(yaml.safe_dump(config)), out, "--backend", backend, ranks=ranks, expect=3
    )
    assert (
        "u is NaN or infinite at step 1, first in cell z=4, y=5, x=6, and the FFT of the kernel 'K'" in said
    )
    assert summary(out)["status"] == "diverged"


def test_a_run_continues_with_the_same_bits_and_the_same_method(product):
    config = one_step(product, np.random.default_rng(8).normal(size=(8, 9, 10)), {"type": "box", "radius": 2})
    config = {
        **by_method(config, "fft"),
        "step": {"repeat": 2, "until": "max(K(u)) < 0", "otherwise": "continue", "do": {"u": "K(u)"}},
    }
    path, out = product.config(yaml.safe_dump(config)), product.folder()
    product.attempt(path, out, "--backend", "reference")
    product.attempt(path, out, "--backend", "reference", "--set", "time.steps=3", ranks=2)
    assert same_bits(final(out), final(run(product, config, "--set", "time.steps=3")))
    assert "kernels.K.method" in product.attempt(path, out, "--set", "kernels.K.method=direct", expect=2)
