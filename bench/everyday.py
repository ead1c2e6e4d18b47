"""Everyday calls of conv3d with method="auto", each beside the fastest of NumPy, SciPy and PyTorch."""

import functools
import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from convolutions import Calls, Report, import_fp64sim, require_agreement

SHORTEST_RUN = 0.02  # seconds
NOTICEABLE = 1e-4  # seconds; a peer's quicker calls are mostly overhead
MOST_DIRECT_PRODUCTS = 1.5e8  # past it, the peers' direct methods are far behind their FFTs
MOST_UNFOLDED = 2e7  # PyTorch copies the input once for each tap

Clock = Callable[[], float]


def size_text(side: int, axes: int) -> str:
    return f"{side:,}{['', '²', '³'][axes - 1]}"


@dataclass
class Filter:
    """One channel, with zeros beyond the walls. The kind is "random", "Gaussian" or "box"."""

    axes: int
    side: int
    taps: int
    kind: str = "random"

    def __str__(self) -> str:
        what = ["signal", "image", "volume"][self.axes - 1]
        return f"{what} {size_text(self.side, self.axes)}, {self.kind} {size_text(self.taps, self.axes)}"

    @functools.cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(0)
        x = random.uniform(1, 2, (self.side,) * self.axes)
        if self.kind == "random":
            return x, random.uniform(1, 2, (self.taps,) * self.axes)
        sigmas = np.linspace(-4, 4, self.taps)
        line = np.exp(-(sigmas**2) / 2) if self.kind == "Gaussian" else np.ones(self.taps)
        return x, functools.reduce(np.multiply.outer, [line / line.sum()] * self.axes)

    def ours(self, fp64sim: Any, threads: int) -> Callable[[], Any]:
        x, w = self.arrays
        return lambda: fp64sim.conv3d(x, w, flip=True, method="auto", backend="cpu", threads=threads)

    def peers(self) -> Calls:
        import torch
        from scipy import ndimage, signal

        x, w = self.arrays
        if self.kind == "Gaussian":
            sigma = (self.taps - 1) / 8
            return {"gaussian_filter": lambda: ndimage.gaussian_filter(x, sigma, mode="constant")}
        if self.kind == "box":
            return {"uniform_filter": lambda: ndimage.uniform_filter(x, self.taps, mode="constant")}
        peers: Calls = {
            "fftconvolve": lambda: signal.fftconvolve(x, w, "same"),
            "oaconvolve": lambda: signal.oaconvolve(x, w, "same"),
        }
        if x.size * w.size <= MOST_DIRECT_PRODUCTS:
            direct = ndimage.convolve1d if self.axes == 1 else ndimage.convolve
            peers["ndimage"] = lambda: direct(x, w, mode="constant")
            if self.axes == 1:
                peers["numpy.convolve"] = lambda: np.convolve(x, w, "same")
        if x.size * w.size <= MOST_UNFOLDED:
            conv = getattr(torch.nn.functional, f"conv{self.axes}d")
            tensors = [torch.from_numpy(each[None, None].copy()) for each in (x, np.flip(w))]
            peers["PyTorch"] = lambda: conv(*tensors, padding=self.taps // 2)[0, 0]
        return peers


@dataclass
class Layer:
    """With a bias. The kind is "layer", "gradients", "transposed", "depthwise" or "channels last"."""

    axes: int
    side: int
    taps: int
    inputs: int
    outputs: int
    kind: str = "layer"
    batch: int = 1
    stride: int = 1

    def __str__(self) -> str:
        return (
            f"{self.kind} {self.batch} × {size_text(self.side, self.axes)}, {size_text(self.taps, self.axes)},"
            f" {self.inputs} to {self.outputs}{f', stride {self.stride}' if self.stride > 1 else ''}"
        )

    @property
    def groups(self) -> int:
        return self.inputs if self.kind == "depthwise" else 1

    def along_zyx(self, value: int, missing: int) -> tuple[int, ...]:
        return (missing,) * (3 - self.axes) + (value,) * self.axes

    @functools.cached_property
    def arrays(self) -> list[np.ndarray]:
        """The input, the weights, the bias and the output's gradient, in PyTorch's layout."""
        pair = (self.outputs, self.inputs // self.groups)
        shapes = [
            (self.batch, self.inputs, *self.along_zyx(self.side, 1)),
            (*(pair[::-1] if self.kind == "transposed" else pair), *self.along_zyx(self.taps, 1)),
            (self.outputs,),
            (self.batch, self.outputs, *self.along_zyx(math.ceil(self.side / self.stride), 1)),
        ]
        random = np.random.default_rng(0)
        return [random.uniform(1, 2, shape) for shape in shapes]

    def with_channels_last(self) -> tuple[np.ndarray, np.ndarray]:
        x, w, _, _ = self.arrays
        return np.moveaxis(x, 1, 4).copy(), w.transpose(2, 3, 4, 1, 0).copy()

    def ours(self, fp64sim: Any, threads: int) -> Callable[[], Any]:
        x, w, b, dy = self.arrays
        how = {
            "strides": self.along_zyx(self.stride, 1),
            "padding": self.along_zyx((self.taps - 1) // 2, 0),
            "groups": self.groups,
            "transpose": self.kind == "transposed",
            "layout": "tensorflow" if self.kind == "channels last" else "pytorch",
            "method": "auto",
            "backend": "cpu",
            "threads": threads,
        }
        if self.kind == "gradients":
            return lambda: fp64sim.conv3d_gradients(x, w, dy, **how)
        if self.kind == "channels last":
            x, w = self.with_channels_last()
        return lambda: fp64sim.conv3d(x, w, bias=b, **how)

    def peers(self) -> Calls:
        import torch

        x, w, b, dy = (torch.from_numpy(array) for array in self.arrays)
        missing = tuple(range(2, 5 - self.axes))
        x, w, dy = (each.squeeze(missing) if missing else each for each in (x, w, dy))
        strides, padding = [self.stride] * self.axes, [(self.taps - 1) // 2] * self.axes
        how = (strides, padding, [1] * self.axes, self.kind == "transposed", [0] * self.axes, self.groups)
        if self.kind == "gradients":
            backward = torch.ops.aten.convolution_backward
            return {"PyTorch": lambda: backward(dy, x, w, [self.outputs], *how, [True] * 3)}
        if self.kind != "channels last":
            return {"PyTorch": lambda: torch.convolution(x, w, b, *how)}
        cells, matrix = self.with_channels_last()
        cells, matrix = cells.reshape(-1, self.inputs), matrix.reshape(self.inputs, self.outputs)
        tensors = b, torch.from_numpy(cells), torch.from_numpy(matrix)
        return {
            "numpy.matmul": lambda: cells @ matrix + b.numpy(),
            "torch.addmm": lambda: torch.addmm(*tensors),
        }


CASES: list[Filter | Layer] = [
    *(Filter(1, 1000, taps) for taps in (3, 31, 501)),
    *(Filter(1, 10**6, taps) for taps in (3, 11, 131, 1001)),
    Filter(1, 10**6, 81, "Gaussian"),
    Filter(1, 10**6, 1001, "box"),
    *(Filter(2, 64, taps) for taps in (3, 15)),
    *(Filter(2, 512, taps) for taps in (3, 9, 31)),
    *(Filter(2, 2048, taps) for taps in (3, 15, 101)),
    Filter(2, 512, 17, "Gaussian"),
    Filter(2, 2048, 65, "Gaussian"),
    Filter(2, 512, 5, "box"),
    Filter(2, 2048, 31, "box"),
    Filter(3, 8, 3),
    *(Filter(3, 32, taps) for taps in (3, 9)),
    *(Filter(3, 128, taps) for taps in (3, 7, 31)),
    Filter(3, 64, 13, "Gaussian"),
    Filter(3, 128, 33, "Gaussian"),
    Filter(3, 128, 9, "box"),
    Layer(3, 32, 3, 1, 8),
    Layer(3, 24, 3, 9, 9),
    Layer(1, 1000, 5, 32, 32, batch=8),
    Layer(2, 224, 7, 3, 64, stride=2),
    Layer(2, 28, 3, 64, 64, batch=4),
    Layer(3, 32, 1, 64, 64),
    Layer(3, 8, 1, 256, 256),
    Layer(3, 4, 3, 256, 256),
    Layer(2, 7, 3, 256, 256, batch=4),
    Layer(3, 32, 1, 64, 64, "channels last"),
    Layer(3, 16, 3, 32, 32, "depthwise"),
    Layer(3, 16, 2, 32, 16, "transposed", stride=2),
    Layer(3, 32, 3, 1, 8, "gradients"),
    Layer(3, 16, 3, 16, 16, "gradients", batch=2),
    Layer(3, 16, 1, 64, 64, "gradients"),
    Layer(3, 4, 3, 256, 256, "gradients"),
]


def chosen_cases(words: list[str] | None) -> list[int]:
    return [i for i, case in enumerate(CASES) if not words or any(word in str(case) for word in words)]


def seconds_of(call: Callable[[], Any], count: int, clock: Clock) -> float:
    begin = clock()
    for _ in range(count):
        call()
    return (clock() - begin) / count


def time_case(fp64sim: Any, case: Filter | Layer, runs: int, threads: int, clock: Clock) -> dict[str, float]:
    """The median seconds of a repeated call. The calls take turns, as in convolutions.py."""
    calls = {"fp64sim": case.ours(fp64sim, threads), **case.peers()}
    results = {name: call() for name, call in calls.items()}
    ours, *theirs = (each if isinstance(each, tuple) else (each,) for each in results.values())
    for name, arrays in zip(list(calls)[1:], theirs):
        for own, other in zip(ours, arrays, strict=True):
            require_agreement(f"{name}, on {case},", own.ravel(), np.asarray(other).ravel())
    trials = {name: seconds_of(call, 1, clock) for name, call in calls.items()}
    quickest = min(each for name, each in trials.items() if name != "fp64sim")
    rivals = [name for name in calls if name == "fp64sim" or trials[name] <= 2 * quickest]
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(runs):
        for name in rivals:
            time.sleep(0.05 if threads > 1 else 0)
            seconds[name].append(seconds_of(calls[name], math.ceil(SHORTEST_RUN / trials[name]), clock))
    return {name: statistics.median(each) for name, each in seconds.items()}


def time_cases(build: Path, cases: list[int], runs: int, threads: int, clock: Clock) -> Report:
    import scipy.fft

    fp64sim = import_fp64sim(build)
    with scipy.fft.set_workers(threads):
        return {str(CASES[i]): time_case(fp64sim, CASES[i], runs, threads, clock) for i in cases}


def time_first_calls(build: Path, cases: list[int], threads: int, clock: Clock) -> dict[str, float]:
    """Each in a process that has only imported fp64sim, with an empty kernel cache."""
    fp64sim = import_fp64sim(build)
    seconds = {}
    for case in (CASES[i] for i in cases):
        reader, writer = os.pipe()
        os.environ.pop("FP64SIM_KERNELS", None)
        with tempfile.TemporaryDirectory() as os.environ["FP64SIM_CACHE_DIR"]:
            if (child := os.fork()) == 0:
                try:
                    os.write(writer, repr(seconds_of(case.ours(fp64sim, threads), 1, clock)).encode())
                finally:
                    os._exit(0)
            os.close(writer)
            os.waitpid(child, 0)
        with open(reader) as pipe:
            seconds[str(case)] = float(pipe.read())
    return seconds


def duration_text(seconds: float) -> str:
    return f"{1e6 * seconds:.3g} µs" if seconds < 0.9995e-3 else f"{1e3 * seconds:.3g} ms"


def table(report: Report) -> str:
    lines = ["| call | fp64sim | first call | fastest peer | gain |", "|---" * 5 + "|"]
    gains = []
    for name, seconds in report["seconds"].items():
        ours = seconds["fp64sim"]
        theirs, peer = min((each, peer) for peer, each in seconds.items() if peer != "fp64sim")
        gains += [theirs / ours] if theirs > NOTICEABLE else []
        cells = [name, duration_text(ours), duration_text(report["first_calls"][name])]
        lines.append(f"| {' | '.join(cells)} | {peer}, {duration_text(theirs)} | {theirs / ours:.2f}× |")
    level = sum(gain >= 1 for gain in gains)
    verdict = (
        f"The peer takes over 0.1 ms in {len(gains)} calls, and fp64sim is at least level in {level} of them."
    )
    return "\n".join([*lines, "", verdict])
