from __future__ import annotations  # so that help() shows ArrayLike, and not all that it stands for

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fp64sim import _core
from fp64sim._arguments import Communicator, Devices, options, text, triple, whole
from fp64sim._arrays import convolved
from fp64sim._errors import ConfigError

Padding = str | int | Sequence[int | Sequence[int]]


def padding_text(padding: Any) -> str:
    """As the command's option is written."""
    if isinstance(padding, str):
        return padding
    axes = list(padding) if np.iterable(padding) else [padding]
    return ",".join(
        ":".join(str(whole(n, "padding")) for n in np.ravel(np.array(axis, object))) for axis in axes
    )


def dtype_name(dtype: DTypeLike) -> str:
    try:
        return np.dtype(dtype).name
    except TypeError:
        raise ConfigError(f"error: dtype takes float64 or float32, not {dtype!r}") from None


def conv3d(
    input: ArrayLike,
    weights: ArrayLike,
    *,
    strides: int | Sequence[int] = 1,
    padding: Padding = "same",
    dilations: int | Sequence[int] = 1,
    layout: str | None = None,
    axes: str | None = None,
    bias: ArrayLike | None = None,
    groups: int = 1,
    transpose: bool = False,
    output_padding: int | Sequence[int] = 0,
    boundary: str = "zero",
    flip: bool = False,
    method: str | None = None,
    dtype: DTypeLike = "float64",
    out: Any = None,
    memory: str | int | None = None,
    backend: str | None = None,
    devices: Devices | None = None,
    ranks: int | None = None,
    threads: int | None = None,
    decomposition: Sequence[int] | None = None,
    comm: Communicator | None = None,
) -> Any:
    """One float64 conv3d, as TensorFlow or PyTorch would compute it.

    The arguments that are not listed are those of Simulation.

    Args:
        input: [batch, z, y, x, channels], or that without the batch, or [z, y, x], [y, x] or [x].
        weights: [z, y, x, in, out], or [z, y, x] to act on each channel alone.
        strides: One number, or three for z, y and x.
        padding: "same" or "valid", by TensorFlow's rules. Or one count, or three, each a number or (low, high).
        dilations: One number, or three.
        layout: "tensorflow" is the default. With "pytorch", the input is [batch, channels, z, y, x] and the
            weights are [out, in, z, y, x].
        axes: How z, y and x lie in all three arrays, such as "xyz". It overrides the names of their axes.
        bias: One value to add to each output channel.
        groups: As in PyTorch. The weights' `in` axis then has the channels of one group.
        transpose: conv_transpose3d. The weights' `in` and `out` change places, and the padding crops.
        output_padding: With `transpose`, more cells at the far end.
        boundary: What the padding holds: "zero", "periodic", "reflect", "mirror" or "nearest", as in SciPy.
        flip: Reverses the weights, for a true convolution.
        dtype: With float32, the result is rounded once, at the end. One beyond its range is refused.
        method: "direct", "fft", or "auto" for the cheaper. Without it, "direct"; but weights
            that reach past 64 cells are refused if that would take over 30 times as long as an FFT.
        out: An array of float64 or float32 to fill. It may be on a GPU, take slices, or overlap the input.
        memory: The most to hold of arrays that go a slab at a time, as bytes or as in "2GB".

    Returns:
        `out`, or a new array with its axes in the order of the input's: a DeviceArray if that is on a GPU.
    """
    conv = _core.ConvOptions()
    conv.strides, conv.dilations = triple(strides, "strides"), triple(dilations, "dilations")
    conv.padding = padding_text(padding)
    conv.groups, conv.boundary = whole(groups, "groups"), text(boundary, "boundary")
    conv.transpose, conv.output_padding = bool(transpose), triple(output_padding, "output_padding")
    conv.flip, conv.dtype = bool(flip), dtype_name(dtype)
    if layout is not None:
        conv.layout = text(layout, "layout")
    if axes is not None:
        conv.axes = text(axes, "axes")
    if method is not None:
        conv.method = text(method, "method")
    if memory is not None:
        conv.memory = memory if isinstance(memory, str) else f"{whole(memory, 'memory')}B"
    given = options(backend, devices, ranks, threads, decomposition, comm, quiet=True)
    return convolved(input, weights, bias, out, conv, given)
