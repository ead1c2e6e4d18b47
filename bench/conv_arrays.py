"""conv3d from a NumPy array to a new one, as a Python program would call it: fp64sim's and PyTorch's."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from convolutions import import_fp64sim

CHANNELS = 9
PLANES = 8  # that PyTorch gets at a time: on the whole volume it would unfold 27 copies of it

Convolve = Callable[[np.ndarray, np.ndarray], np.ndarray]


def with_pytorch(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    import torch

    kernel = torch.from_numpy(weights).permute(4, 3, 0, 1, 2).contiguous()
    volume = torch.from_numpy(values).permute(0, 4, 1, 2, 3)
    depth = values.shape[1]
    result = np.empty_like(values)
    for z in range(0, depth, PLANES):
        walls = (0, 0, 0, 0, int(z == 0), int(z + PLANES >= depth))
        slab = torch.nn.functional.pad(volume[:, :, max(z - 1, 0) : z + PLANES + 1], walls)
        planes = torch.nn.functional.conv3d(slab, kernel, padding=(0, 1, 1))
        result[:, z : z + PLANES] = planes.permute(0, 2, 3, 4, 1).numpy()
    return result


def timed(convolve: Convolve, values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    begin = time.perf_counter()
    result = convolve(values, weights)
    return time.perf_counter() - begin, result


def time_conv3d(build: Path, shape: list[int], runs: int, threads: int) -> dict[str, float]:
    """The median seconds of a call for each, and how far the results differ, as a share of the largest."""
    fp64sim = import_fp64sim(build)

    def with_fp64sim(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return fp64sim.conv3d(values, weights, backend="cpu", threads=threads)

    random = np.random.default_rng(0)
    values = random.uniform(1, 2, (1, *shape, CHANNELS))
    weights = random.uniform(1, 2, (3, 3, 3, CHANNELS, CHANNELS))
    ours = with_fp64sim(values, weights)  # this call compiles
    our_seconds = [timed(with_fp64sim, values, weights)[0] for _ in range(runs)]
    their_seconds = []
    for _ in range(runs):
        seconds, theirs = timed(with_pytorch, values, weights)
        their_seconds.append(seconds)
    return {
        "seconds": statistics.median(our_seconds),
        "pytorch_seconds": statistics.median(their_seconds),
        "difference": float(np.abs(ours - theirs).max() / np.abs(ours).max()),
    }
