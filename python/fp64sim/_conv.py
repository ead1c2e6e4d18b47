from collections.abc import Sequence

from numpy.typing import ArrayLike

from fp64sim import _core
from fp64sim._arguments import Array, Communicator, Devices, as_array, options, text, triple


def conv3d(
    input: ArrayLike,
    weights: ArrayLike,
    *,
    strides: int | Sequence[int] = 1,
    padding: str = "same",
    dilations: int | Sequence[int] = 1,
    layout: str = "tensorflow",
    axes: str | None = None,
    backend: str | None = None,
    devices: Devices | None = None,
    threads: int | None = None,
    decomposition: Sequence[int] | None = None,
    comm: Communicator | None = None,
) -> Array:
    """One float64 conv3d, as TensorFlow or PyTorch would compute it. The weights are not flipped.

    The arguments that are not listed are those of Simulation.

    Args:
        input: [batch, z, y, x, channels], or that without the batch, or [z, y, x].
        weights: [z, y, x, in, out], or [z, y, x] to act on each channel alone.
        strides: One number, or three for z, y and x.
        padding: "same" or "valid", by TensorFlow's rules.
        dilations: One number, or three.
        layout: With "pytorch", the input is [batch, channels, z, y, x] and the weights are [out, in, z, y, x].
        axes: How z, y and x lie in all three arrays, such as "xyz".

    Returns:
        A new array, with its axes in the order of the input's.
    """
    conv = _core.ConvOptions()
    conv.strides, conv.dilations = triple(strides, "strides"), triple(dilations, "dilations")
    conv.padding, conv.layout = text(padding, "padding"), text(layout, "layout")
    if axes is not None:
        conv.axes = text(axes, "axes")
    given = options(backend, devices, threads, decomposition, comm, quiet=True)
    return _core.convolve(as_array(input, "input"), as_array(weights, "weights"), conv, given)
