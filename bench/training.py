"""Training through fp64sim.torch, and through PyTorch's own float64 convolutions."""

import importlib
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from conv_arrays import CHANNELS, PLANES
from convolutions import import_fp64sim

LAYER_SIDE = 200  # as in configs/conv3d.yaml
UNET_SIDE, UNET_BATCH, UNET_WIDTH, UNET_STEPS = 32, 2, 8, 20
TOLERANCE = 1e-9  # of the largest value; training lets roundings grow

Report = dict[str, Any]


def layer_step(functional: Any, x: Any, w: Any, dy: Any, planes: int) -> tuple[Any, Any]:
    """Forward and back, for the input and the weights. PyTorch has to take a few planes at a time."""
    import torch

    w, depth = w.detach().requires_grad_(), x.shape[2]
    if planes >= depth:
        x = x.detach().requires_grad_()
        return torch.autograd.grad(functional.conv3d(x, w, padding=1), (x, w), dy)
    dx = torch.zeros_like(x)
    for z in range(0, depth, planes):
        read = slice(max(z - 1, 0), z + planes + 1)
        slab = x[:, :, read].detach().requires_grad_()
        padded = torch.nn.functional.pad(slab, (0, 0, 0, 0, int(z == 0), int(z + planes >= depth)))
        functional.conv3d(padded, w, padding=(0, 1, 1)).backward(dy[:, :, z : z + planes])
        dx[:, :, read] += slab.grad
    return dx, w.grad


def train_unet(functional: Any, side: int) -> float:
    """Learns to take the noise off blobs, and returns the last loss. It has three levels."""
    import torch

    random = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> Any:
        return torch.randn(shape, generator=random, dtype=torch.float64)

    def layer(inputs: int, outputs: int, size: int = 3) -> list[Any]:
        weights = normal(outputs, inputs, size, size, size) * (2 / (inputs * size**3)) ** 0.5
        return [weights.requires_grad_(), torch.zeros(outputs, dtype=torch.float64, requires_grad=True)]

    def block(inputs: int, outputs: int) -> list[Any]:
        return layer(inputs, outputs) + layer(outputs, outputs)

    def through(x: Any, parameters: list[Any]) -> Any:
        x = functional.conv3d(x, *parameters[:2], padding=1).relu()
        return functional.conv3d(x, *parameters[2:], padding=1).relu()

    widths = [UNET_WIDTH, 2 * UNET_WIDTH, 4 * UNET_WIDTH]
    down = [block(inputs, outputs) for inputs, outputs in zip([1, *widths], widths)]
    rise = [layer(width, 2 * width, 2)[:1] for width in widths[1::-1]]
    up = [block(2 * width, width) for width in widths[1::-1]]
    last = layer(UNET_WIDTH, 1, 1)
    coarse = normal(UNET_BATCH, 1, 4, 4, 4)
    clean = torch.nn.functional.interpolate(coarse, size=[side] * 3, mode="trilinear")
    noisy = clean + 0.3 * normal(*clean.shape)

    optimizer = torch.optim.Adam([each for part in [*down, *rise, *up, last] for each in part], 2e-3)
    for _ in range(UNET_STEPS):
        levels = [through(noisy, down[0])]
        for parameters in down[1:]:
            levels.append(through(torch.nn.functional.avg_pool3d(levels[-1], 2), parameters))
        x = levels.pop()
        for weights, parameters in zip(rise, up):
            x = through(
                torch.cat([functional.conv_transpose3d(x, *weights, stride=2), levels.pop()], 1), parameters
            )
        loss = (functional.conv3d(x, *last) - clean).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


def median_seconds(work: Callable[[], Any], runs: int) -> tuple[float, Any]:
    seconds = []
    for _ in range(runs):
        result = None  # frees the last one
        begin = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - begin)
    return statistics.median(seconds), result


def time_training(build: Path, size: int | None, runs: int, threads: int) -> dict[str, Report]:
    """The median seconds of each, and how far their results differ, as a share of the largest."""
    import torch

    import_fp64sim(build)
    ours, theirs = importlib.import_module("fp64sim.torch"), torch.nn.functional
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    side = size or LAYER_SIDE
    x, dy = (torch.rand(1, CHANNELS, side, side, side, dtype=torch.float64) for _ in range(2))
    w = torch.rand(CHANNELS, CHANNELS, 3, 3, 3, dtype=torch.float64)

    def compared(our_work: Callable[[], Any], their_work: Callable[[], Any]) -> Report:
        (our_seconds, got), (their_seconds, wanted) = (
            median_seconds(work, runs) for work in (our_work, their_work)
        )
        difference = max(float((a - b).abs_().max() / b.abs().max()) for a, b in zip(got, wanted))
        return {"seconds": our_seconds, "pytorch_seconds": their_seconds, "difference": difference}

    def losses(functional: Any) -> list[Any]:
        return [torch.tensor(train_unet(functional, UNET_SIDE), dtype=torch.float64)]

    return {
        f"a step forward and back, {CHANNELS} channels of {side}³": compared(
            lambda: layer_step(ours, x, w, dy, side), lambda: layer_step(theirs, x, w, dy, PLANES)
        ),
        f"a U-Net on {UNET_BATCH} of {UNET_SIDE}³, {UNET_STEPS} steps of Adam": compared(
            lambda: losses(ours), lambda: losses(theirs)
        ),
    }


def table(results: dict[str, Report]) -> str:
    rows = [["job", "fp64sim", "PyTorch", "gain", "difference"], ["---"] * 5]
    for name, each in results.items():
        ours, theirs = each["seconds"], each["pytorch_seconds"]
        rows.append(
            [name, f"{ours:.3g} s", f"{theirs:.3g} s", f"{theirs / ours:.1f}×", f"{each['difference']:.0e}"]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
