"""The workloads in PyTorch, in float64: convolutions through cuDNN, and stencils through torch.compile.

scripts/gpu-check runs this. The grids are those of workloads/, and the walls are zero.
"""

import argparse
import itertools
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from equations import EQUATIONS, Offset

Step = Callable[[], None]
CONVOLUTIONS = {"conv9": (9, 3), "dense7": (1, 7)}  # channels, and taps along an axis
STEPS = 6


def random(device: str, *shape: int) -> torch.Tensor:
    return torch.rand(shape, dtype=torch.float64, device=device)


def convolution(name: str, cells: int, device: str) -> Step:
    channels, taps = CONVOLUTIONS[name]
    weights = random(device, channels, channels, taps, taps, taps)
    weights /= weights.sum(dim=(1, 2, 3, 4), keepdim=True)
    volume = random(device, 1, channels, cells, cells, cells)

    def step() -> None:
        nonlocal volume
        volume = torch.nn.functional.conv3d(volume, weights, padding=taps // 2)

    return step


def stencil(name: str, cells: int, device: str) -> Step:
    """Each level is padded with its ghosts, and a step writes the inside of the oldest one."""
    equations, reach = EQUATIONS[name], EQUATIONS[name].reach
    levels = {
        field: [torch.nn.functional.pad(random(device, *[cells] * 3) / 10, [reach] * 6) for _ in range(count)]
        for field, count in equations.levels.items()
    }

    @torch.compile(dynamic=False)
    def update(levels: dict[str, list[torch.Tensor]]) -> None:
        def at(field: str, offset: Offset = (0, 0, 0), back: int = 0) -> torch.Tensor:
            return levels[field][back][tuple(slice(reach + d, reach + d + cells) for d in offset)]

        for field, value in equations.step(at).items():
            at(field, back=-1).copy_(value)

    def step() -> None:
        update(levels)
        for ring in levels.values():
            ring.insert(0, ring.pop())

    return step


def seconds_per_step(step: Step, device: str) -> float:
    def now_after(steps: int) -> float:
        for _ in range(steps):
            step()
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    times = [now_after(STEPS) for _ in range(4)]  # the first round compiles and tunes
    return statistics.median(after - before for before, after in itertools.pairwise(times)) / STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--cells", type=int, help="along each axis, in place of the workload's")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {options.device}")
    for name in "conv9", "heat7", "box27", "wave25", "grayscott", "dense7":
        config = (Path(__file__).parent / f"workloads/{name}.yaml").read_text()
        cells = options.cells or int(re.findall(r"grid: \{shape: (\d+)\}", config)[0])
        make, way = (convolution, "conv3d") if name in CONVOLUTIONS else (stencil, "torch.compile")
        rate = cells**3 / seconds_per_step(make(name, cells, options.device), options.device)
        print(f"{name:10} {way:14} {rate / 1e6:10.1f} Mpoints/s", flush=True)


if __name__ == "__main__":
    main()
