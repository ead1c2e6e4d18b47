"""Convolutions from Python, beside what people use for them now: SciPy, scikit-image and PyTorch."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SHAPES = [(128, 128, 128), (150, 180, 210)]
SIZES = [3, 5, 7, 9, 11, 15, 21, 31, 45, 63]
WIDEST_FOR_NDIMAGE = 9  # past it, a call takes many seconds
ITERATIONS = 10
TOLERANCE = 1e-12  # of the largest value
# The input's channels and side; the kernel's outputs and side; the stride; the padding.
LAYERS = {
    "3³, 32 to 64 channels": (32, 64, 64, 3, 1, 1),
    "the same with stride 2": (32, 64, 64, 3, 2, 1),
    "16³ patches, 96 outputs": (1, 128, 96, 16, 16, 0),
    "3³, 256 channels": (256, 16, 256, 3, 1, 1),
}

Report = dict[str, Any]
Calls = dict[str, Callable[[], Any]]


def import_fp64sim(build: Path) -> Any:
    sys.path.insert(0, str(build / "python"))
    import fp64sim

    return fp64sim


def median_seconds(calls: Calls, runs: int) -> dict[str, float]:
    """The calls take turns, so that all meet the same changes in the machine's load."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(runs):
        for name, call in calls.items():
            time.sleep(0.05)  # until the threads of the one before have stopped spinning
            begin = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - begin)
    return {name: statistics.median(each) for name, each in seconds.items()}


def require_agreement(what: str, ours: np.ndarray, theirs: np.ndarray, tolerance: float = TOLERANCE) -> None:
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    if not error <= tolerance:
        raise ArithmeticError(f"fp64sim and {what} differ by {error:.3g}")


def time_size(fp64sim: Any, volume: np.ndarray, size: int, runs: int, threads: int) -> dict[str, float]:
    from scipy import ndimage, signal

    weights = np.random.default_rng(size).uniform(1, 2, (size,) * 3)
    config = {
        "time": {"steps": 1000},
        "boundary": "zero",
        "fields": {"u": volume, "v": 0},
        "kernels": {"K": {"weights": weights, "flip": True, "method": "auto"}},
        "step": {"v": "K(u)"},
    }
    simulation = fp64sim.Simulation(config, backend="cpu", threads=threads, quiet=True)
    simulation.advance(1)
    peers: Calls = {
        "fftconvolve": lambda: signal.fftconvolve(volume, weights, "same"),
        "oaconvolve": lambda: signal.oaconvolve(volume, weights, "same"),
    }
    if size <= WIDEST_FOR_NDIMAGE:
        peers["ndimage"] = lambda: ndimage.convolve(volume, weights, mode="constant")
    for name, peer in peers.items():
        require_agreement(name, simulation.fields["v"], peer())
    return median_seconds({"fp64sim": lambda: simulation.advance(1), **peers}, runs)


def time_deconvolution(fp64sim: Any, runs: int, threads: int) -> dict[str, float]:
    """Seconds for an iteration of Richardson-Lucy, over whole calls from array to array."""
    from skimage.restoration import richardson_lucy

    random = np.random.default_rng(0)
    image, psf = random.uniform(0.1, 1, SHAPES[0]), random.uniform(1, 2, (31, 31, 31))
    psf /= psf.sum()
    config = {
        "time": {"steps": ITERATIONS},
        "boundary": "zero",
        "fields": {"image": image, "estimate": 0.5, "ratio": {"scratch": True}},
        "kernels": {"blur": {"weights": psf, "flip": True, "method": "auto"}, "back": {"adjoint": "blur"}},
        "step": [{"ratio": "image / (blur(estimate) + 1e-12)"}, {"estimate": "estimate * back(ratio)"}],
    }

    def ours() -> np.ndarray:
        simulation = fp64sim.Simulation(config, backend="cpu", threads=threads, quiet=True)
        simulation.run()
        return simulation.fields["estimate"]

    def theirs() -> np.ndarray:
        return richardson_lucy(image, psf, ITERATIONS, clip=False)

    require_agreement("scikit-image", ours(), theirs())
    seconds = median_seconds({"fp64sim": ours, "scikit-image": theirs}, runs)
    return {name: each / ITERATIONS for name, each in seconds.items()}


def time_filters(build: Path, side: int | None, runs: int, threads: int) -> Report:
    import scipy.fft

    fp64sim = import_fp64sim(build)
    report: Report = {"sizes": []}
    with scipy.fft.set_workers(threads):
        for shape in SHAPES if side is None else [(side,) * 3]:
            volume = np.random.default_rng(0).uniform(1, 2, shape)
            seconds = {size: time_size(fp64sim, volume, size, runs, threads) for size in SIZES}
            report["sizes"].append({"shape": shape, "seconds": seconds})
        report["deconvolution"] = time_deconvolution(fp64sim, runs, threads)
    return report


def layer_arrays(name: str) -> list[np.ndarray]:
    inputs, side, outputs, size, _, _ = LAYERS[name]
    random = np.random.default_rng(0)
    shapes = (1, inputs, side, side, side), (outputs, inputs, size, size, size), (outputs,)
    return [random.uniform(1, 2, shape) for shape in shapes]


def our_layer(build: Path, name: str, threads: int) -> Callable[[], np.ndarray]:
    fp64sim = import_fp64sim(build)
    *_, stride, padding = LAYERS[name]
    x, w, b = layer_arrays(name)
    how = {"strides": stride, "padding": padding, "layout": "pytorch", "backend": "cpu", "threads": threads}
    return lambda: fp64sim.conv3d(x, w, bias=b, **how)


def time_layer(build: Path, name: str, runs: int, threads: int) -> dict[str, float]:
    import torch

    *_, stride, padding = LAYERS[name]
    tensors = [torch.from_numpy(array) for array in layer_arrays(name)]
    calls: Calls = {
        "fp64sim": our_layer(build, name, threads),
        "PyTorch": lambda: torch.nn.functional.conv3d(*tensors, stride=stride, padding=padding).numpy(),
    }
    require_agreement("PyTorch", calls["fp64sim"](), calls["PyTorch"]())
    return median_seconds(calls, runs)


def time_layers(build: Path, runs: int, threads: int) -> Report:
    return {name: time_layer(build, name, runs, threads) for name in LAYERS}


def time_first_call(build: Path, name: str, threads: int) -> float:
    """With an empty kernel cache. The process must be new, too."""
    os.environ.pop("FP64SIM_KERNELS", None)
    with tempfile.TemporaryDirectory() as os.environ["FP64SIM_CACHE_DIR"]:
        return median_seconds({name: our_layer(build, name, threads)}, 1)[name]


def gain(seconds: dict[str, float]) -> float:
    """Over the fastest peer."""
    return min(each for name, each in seconds.items() if name != "fp64sim") / seconds["fp64sim"]


def tables(report: Report) -> str:
    lines = [f"| kernel | {' | '.join(f'{size}³' for size in SIZES)} |", "|---" * (len(SIZES) + 1) + "|"]
    for result in report["sizes"]:
        cells = [f"{1e3 * each['fp64sim']:.3g} ms, {gain(each):.1f}×" for each in result["seconds"].values()]
        lines.append(f"| {'×'.join(map(str, result['shape']))} | {' | '.join(cells)} |")
    lines += ["", "| job | fp64sim | peer | gain | first call |", "|---|---|---|---|---|"]
    jobs = {"Richardson-Lucy, 31³ PSF, an iteration": report["deconvolution"], **report["layers"]}
    for name, seconds in jobs.items():
        (_, ours), (peer, theirs) = seconds.items()
        first = f"{report['first_calls'][name]:.1f} s" if name in LAYERS else ""
        cells = [
            name,
            f"{1e3 * ours:.4g} ms",
            f"{peer}, {1e3 * theirs:.4g} ms",
            f"{gain(seconds):.2f}×",
            first,
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
