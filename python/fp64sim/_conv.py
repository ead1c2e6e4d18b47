from __future__ import annotations  # so that help() shows ArrayLike, and not all that it stands for

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fp64sim import _core
from fp64sim._arguments import Communicator, Devices, as_array, labelled, options, text, triple, whole
from fp64sim._arrays import convolved, writable
from fp64sim._dlpack import on_gpu
from fp64sim._errors import ConfigError
from fp64sim._labels import labels_of

Counts = int | Sequence[int]
Padding = str | int | Sequence[int | Sequence[int]]

GRADIENTS = "input", "weights", "bias"
# What each option is along an axis that the arrays lack.
NEUTRAL = {"strides": 1, "dilations": 1, "padding": 0, "output_padding": 0, "center": 0}
KEPT_SETTINGS: dict[str, tuple[_core.ConvOptions, _core.Options]] = {}
MOST_KEPT_SETTINGS = 256


def is_list(value: Any) -> bool:
    return not isinstance(value, (int, str)) and np.iterable(value)


def for_three_axes(value: Any, space_axes: int, what: str) -> Any:
    """A list with an entry for each axis of a 1D or 2D array gets those for the axes that it lacks."""
    if space_axes < 3 and is_list(value) and len(value := list(value)) == space_axes:
        return [NEUTRAL[what]] * (3 - space_axes) + value
    return value


def space_axes_of(input: Any, axes: Any) -> int:
    """3 if names or `axes` say which axes the array has, since a short list would then be ambiguous."""
    if type(input) is np.ndarray:
        return min(input.ndim, 3) if axes is None else 3
    if axes is not None or labels_of(input):
        return 3
    return min(len(input.shape if hasattr(input, "shape") else as_array(input, "input").shape), 3)


def padding_text(padding: Any) -> str:
    """As the command's option is written."""
    if isinstance(padding, str):
        return padding
    axes = list(padding) if is_list(padding) else [padding]
    return ",".join(
        ":".join(str(whole(n, "padding")) for n in (axis if is_list(axis) else [axis])) for axis in axes
    )


def dtype_name(dtype: DTypeLike) -> str:
    try:
        return np.dtype(dtype).name
    except TypeError:
        raise ConfigError(f"error: dtype takes float64 or float32, not {dtype!r}") from None


def settings(
    space_axes: int,
    strides: Counts = 1,
    padding: Padding = "same",
    center: Counts | None = None,
    dilations: Counts = 1,
    layout: str | None = None,
    axes: str | None = None,
    groups: int = 1,
    transpose: bool = False,
    output_padding: Counts = 0,
    boundary: str = "zero",
    flip: bool = False,
    method: str | None = None,
    dtype: DTypeLike = "float64",
    memory: str | int | None = None,
    backend: str | None = None,
    devices: Devices | None = None,
    ranks: int | None = None,
    threads: int | None = None,
    decomposition: Sequence[int] | None = None,
    comm: Communicator | None = None,
) -> tuple[_core.ConvOptions, _core.Options]:
    """All of conv3d's keywords but its arrays, as the library takes them."""

    def counts(value: Any, what: str) -> list[int]:
        return triple(for_three_axes(value, space_axes, what), what)

    conv = _core.ConvOptions()
    conv.strides, conv.dilations = counts(strides, "strides"), counts(dilations, "dilations")
    conv.padding = padding_text(for_three_axes(padding, space_axes, "padding"))
    conv.groups, conv.boundary = whole(groups, "groups"), text(boundary, "boundary")
    conv.transpose, conv.output_padding = bool(transpose), counts(output_padding, "output_padding")
    conv.flip, conv.dtype = bool(flip), dtype_name(dtype)
    if center is not None:
        conv.center = counts(center, "center")
    if layout is not None:
        conv.layout = text(layout, "layout")
    if axes is not None:
        conv.axes = text(axes, "axes")
    if method is not None:
        conv.method = text(method, "method")
    if memory is not None:
        conv.memory = memory if isinstance(memory, str) else f"{whole(memory, 'memory')}B"
    return conv, options(backend, devices, ranks, threads, decomposition, comm, quiet=True)


def is_plain(value: Any) -> bool:
    """Whether its repr says all about it."""
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, str) or value is np.float64 or value is np.float32


def kept_settings(*arguments: Any, **keywords: Any) -> tuple[_core.ConvOptions, _core.Options]:
    """Making them takes as long as a small convolution. The caller must not change them."""
    key = repr((arguments, keywords))
    if (known := KEPT_SETTINGS.get(key)) is not None:
        return known
    made = settings(*arguments, **keywords)
    if is_plain([*arguments, *keywords.values()]):
        if len(KEPT_SETTINGS) >= MOST_KEPT_SETTINGS:
            KEPT_SETTINGS.clear()
        KEPT_SETTINGS[key] = made
    return made


def conv3d(
    input: ArrayLike,
    weights: ArrayLike,
    *,
    strides: Counts = 1,
    padding: Padding = "same",
    center: Counts | None = None,
    dilations: Counts = 1,
    layout: str | None = None,
    axes: str | None = None,
    bias: ArrayLike | None = None,
    groups: int = 1,
    transpose: bool = False,
    output_padding: Counts = 0,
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
    """Applies one float64 convolution, as TensorFlow's or PyTorch's conv3d would.

    `backend`, `devices`, `ranks`, `threads`, `decomposition` and `comm` are as for Simulation.

    A repeated call is cheap: the process keeps the plans and buffers of its last 128 kinds of call, within
    512 MB. On the CPU, only a filter of all zeros waits for a compiler. On a GPU a new shape may, but new
    weights do not. To apply one convolution many times over, make it the `step` of a Simulation.

    Args:
        input: [batch, z, y, x, channels], or that without the batch, or [z, y, x], [y, x] or [x]. It may be
            on a GPU. An object with `shape`, `dtype` and slicing is read a slab at a time, such as an array
            of h5py, Zarr or netCDF4, a memmap, or nibabel's `dataobj`. Open a .nii.gz with
            `keep_file_open=True`, or each slab inflates it from its start.
        weights: [z, y, x, in, out], or up to three axes to act on each channel alone.
        strides: The cells from one output to the next: one number, or one for each axis of space.
        padding: "same" or "valid", by TensorFlow's rules, or "full". Or one count, or for each axis a count
            or (low, high).
        center: With "same", the cells from the first weight to the one that is computed.
        dilations: The cells from one weight to the next, given like the strides.
        layout: "tensorflow" is the default. With "pytorch", the input is [batch, channels, z, y, x] and the
            weights are [out, in, z, y, x].
        axes: How z, y and x lie in all three arrays, such as "xyz". It overrides the names of their axes.
        bias: One value to add to each output channel.
        groups: Splits the channels into so many groups that do not mix. The weights' `in` axis then has the
            channels of one group.
        transpose: Whether it is a transposed convolution. The weights' `in` and `out` then change places,
            and the padding crops.
        output_padding: With `transpose`, more cells at the far end.
        boundary: What the padding holds: "zero", "periodic", "reflect", "mirror" or "nearest".
        flip: Whether to reverse the weights, for a true convolution as in SciPy.
        method: "direct", "fft", or "auto" for the cheaper. The default is "direct", but it must be named if
            the weights reach past 64 cells and an FFT would be over 30 times as fast.
        dtype: float64, or float32 to round the result once. A result beyond float32's range is refused.
        out: An array of float64 or float32 to fill. It may be on a GPU, or be written a slab at a time. If
            it may overlap the input, the result waits in a temporary file until it is whole. With `comm`,
            each process gets all of it, by way of its memory.
        memory: The most to hold of arrays that go a slab at a time, as bytes or as in "2GB".

    Returns:
        `out`, or a new array with its axes in the order of the input's: a DeviceArray if that is on a GPU.

    Raises:
        ConfigError: An array or an option is wrong, or the job cannot fit in memory.
        DivergedError: An FFT met NaN or infinity.
        MachineError: The disk, the memory, the GPU or the compiler failed.
    """
    conv, given = (kept_settings if out is None else settings)(
        space_axes_of(input, axes),
        *(
            strides,
            padding,
            center,
            dilations,
            layout,
            axes,
            groups,
            transpose,
            output_padding,
            boundary,
            flip,
        ),
        *(method, dtype, memory, backend, devices, ranks, threads, decomposition, comm),
    )
    return convolved(input, weights, bias, out, conv, given)


def gradients(
    input: Any,
    weights: Any,
    cotangent: Any,
    wanted: tuple[bool, ...],
    conv: _core.ConvOptions,
    given: _core.Options,
) -> tuple[Any, ...]:
    arrays = labelled(input, "input"), labelled(weights, "weights"), labelled(cotangent, "cotangent")
    return _core.convolve_gradients(*arrays, wanted, conv, given)


def conv3d_gradients(
    input: ArrayLike,
    weights: ArrayLike,
    cotangent: ArrayLike,
    *,
    wrt: Collection[str] = GRADIENTS,
    **options: Any,
) -> tuple[Any, Any, Any]:
    """Gives the gradients of `sum(conv3d(input, weights, **options) * cotangent)`.

    The weights' gradient is summed directly under any `method`. On a GPU, the input's gradient passes through
    the host if `boundary` is not "zero", `center` lies outside the weights, or `output_padding` reaches the
    stride.

    Args:
        input: As for conv3d.
        weights: As for conv3d.
        cotangent: A loss's gradient by conv3d's result, and so of that shape.
        wrt: Which of "input", "weights" and "bias" to compute.
        **options: The keywords of conv3d, except `out`.

    Returns:
        The gradients by the input, the weights and a bias, with None for those that `wrt` leaves out. They
            are float64, on the cotangent's device, and each has the shape of its own array.

    Raises:
        ConfigError: An array or an option is wrong.
        MachineError: The memory, the GPU or the compiler failed.
    """
    names = [wrt] if isinstance(wrt, str) else list(wrt)
    if not set(names) <= set(GRADIENTS):
        raise ConfigError(f"error: wrt takes some of {GRADIENTS}, not {wrt!r}")
    options.pop("bias", None)  # no gradient depends on it
    conv, given = kept_settings(space_axes_of(input, options.get("axes")), **options)
    dx, dw, db = gradients(input, weights, cotangent, tuple(name in names for name in GRADIENTS), conv, given)
    return dx, dw, db


def as_view(values: Any, what: str) -> Any:
    """Something that can get further axes without a copy."""
    return on_gpu(values, what) or as_array(values, what)


def with_axes(array: Any, place: int, count: int) -> Any:
    """A view with so many more axes of length 1 at this place, or so many fewer."""
    shape = (*array.shape[:place], *[1] * count, *array.shape[place + max(-count, 0) :])
    return array._with_unit_axes(shape) if isinstance(array, _core.DeviceArray) else array.reshape(shape)


def with_fewer_axes(space_axes: int, input: Any, weights: Any, options: dict[str, Any]) -> Any:
    missing = 3 - space_axes
    if options.get("axes") is not None:
        raise ConfigError(f"error: conv{space_axes}d takes the axes as they lie, so it has no axes=")
    for what in NEUTRAL.keys() & options.keys():
        if (value := options[what]) is None or isinstance(value, str):
            continue
        entries = list(value) if is_list(value) else [value] * space_axes
        if len(entries) != space_axes:
            raise ConfigError(
                f"error: {what} takes one number, or a list with {space_axes} of them, not {value!r}"
            )
        options[what] = [NEUTRAL[what]] * missing + entries
    x, w = as_view(input, "input"), as_view(weights, "weights")
    if w.ndim not in (space_axes, space_axes + 2) or not space_axes <= x.ndim <= space_axes + 2:
        raise ConfigError(
            f"error: conv{space_axes}d takes an input of {space_axes} to {space_axes + 2} axes, and weights of"
            f" {space_axes} or {space_axes + 2}, not the shapes {list(x.shape)} and {list(w.shape)}"
        )
    channels_first = str(options.get("layout")).lower() == "pytorch"
    place = x.ndim - space_axes if channels_first else max(x.ndim - space_axes - 1, 0)
    if x.ndim == w.ndim == space_axes:
        options.pop("layout", None)
    out = options.get("out")
    if out is not None:
        target = writable(out)
        if not isinstance(target, (np.ndarray, _core.DeviceArray)):
            raise ConfigError(f"error: only conv3d writes to a {type(out).__name__}")
        options["out"] = with_axes(target, place, missing)
    w = with_axes(w, w.ndim - space_axes if channels_first else 0, missing)
    result = conv3d(with_axes(x, place, missing), w, **options)
    return with_axes(result, place, -missing) if out is None else out


def conv2d(input: ArrayLike, weights: ArrayLike, **options: Any) -> Any:
    """As conv3d, for arrays without z: the input is [batch, y, x, channels], and the weights [y, x, in, out].

    It takes the keywords of conv3d, except `axes`. A list among them has an entry for y and one for x.
    """
    return with_fewer_axes(2, input, weights, options)


def conv1d(input: ArrayLike, weights: ArrayLike, **options: Any) -> Any:
    """As conv3d, for arrays with x alone: the input is [batch, x, channels], and the weights [x, in, out].

    It takes the keywords of conv3d, except `axes`.
    """
    return with_fewer_axes(1, input, weights, options)
