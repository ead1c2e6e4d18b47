"""A convolution's way from the caller's arrays to the library, and back."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fp64sim import _core
from fp64sim._arguments import FLOAT64, Labelled, is_sliceable, labelled
from fp64sim._dlpack import on_gpu
from fp64sim._errors import ConfigError
from fp64sim._slabs import Slabs, goes_by_slabs, is_in_plain_memory, may_share_values, spooled

READ_AT_ONCE = 1 << 16  # values; so few are not worth a plan for slabs


def convolved(
    input: Any, weights: Any, bias: Any, out: Any, conv: _core.ConvOptions, options: _core.Options
) -> Any:
    taps = labelled(weights, "weights")
    biases = [] if bias is None else [labelled_bias(bias)]
    if out is None and type(input) is np.ndarray:
        return in_dtype(_core.convolve(labelled(input, "input"), taps, biases, conv, options), conv.dtype)

    slabs = Slabs()
    is_large = goes_by_slabs(input) and (conv.memory is not None or math.prod(input.shape) > READ_AT_ONCE)
    values = slabs.source(input, "input") if is_large else labelled(input, "input")
    with slabs.raising_their_errors():
        if out is None:
            return in_dtype(_core.convolve(values, taps, biases, conv, options), conv.dtype)
        target = writable(out)
        if is_float32(target):
            conv.dtype = "float32"
        arguments = values, taps, biases, conv, options
        if isinstance(target, _core.DeviceArray) and is_float32(target):
            fill_floats_on_gpu(target, _core.convolve(*arguments))
        elif isinstance(target, _core.DeviceArray):
            _core.convolve_into(target, *arguments)
        else:
            fill_on_host(target, input if is_large else values[0], slabs, arguments)
    return out


def fill_on_host(target: Any, source: Any, slabs: Slabs, arguments: tuple[Any, ...]) -> None:
    """The library itself sees only an overlap of addresses."""
    is_direct = type(target) is np.ndarray and target.dtype == FLOAT64 and target.flags.aligned
    if is_direct and type(source) is np.ndarray and is_in_plain_memory(target):
        _core.convolve_into(target, *arguments)
    elif may_share_values(source, target):
        with spooled(target) as store:
            _core.convolve_into(slabs.target(target, store), *arguments)
    else:
        _core.convolve_into(target if is_direct else slabs.target(target, target.__setitem__), *arguments)


def labelled_bias(bias: Any) -> Labelled:
    values = labelled(bias, "bias")[0]
    return (values if values.ndim > 0 else np.asarray(values).reshape(1)), []


def in_dtype(result: NDArray[Any] | _core.DeviceArray, dtype: str) -> Any:
    """The values have been rounded already."""
    if dtype == "float64":
        return result
    return result._as_floats() if isinstance(result, _core.DeviceArray) else result.astype(dtype)


def is_float32(target: Any) -> bool:
    return np.dtype(target.dtype).itemsize == 4


def writable(out: Any) -> Any:
    """A DeviceArray, a NumPy array that shares the memory of `out`, or else `out` itself if it takes slices."""
    target: Any = out
    if hasattr(out, "__dlpack__") and not isinstance(out, np.ndarray):
        if type(out).__module__.partition(".")[0] in ("jax", "jaxlib", "tensorflow"):
            raise ConfigError("error: out is read-only, as all of JAX's and TensorFlow's arrays are")
        target = on_gpu(out, "out") or shared_with_numpy(out)
    elif not is_sliceable(out) or not hasattr(type(out), "__setitem__"):
        raise ConfigError(f"error: out takes an array, not {type(out).__name__}")
    name = str(target.dtype) if isinstance(target, _core.DeviceArray) else np.dtype(target.dtype).name
    if name not in ("float64", "float32"):
        raise ConfigError(f"error: out holds {name}, but the result is float64 or float32")
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        raise ConfigError("error: out is read-only")
    return target


def shared_with_numpy(out: Any) -> NDArray[Any]:
    try:
        return _core.as_numpy(out.__dlpack__())
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ConfigError(f"error: out cannot be written by DLPack: {error}") from error


def fill_floats_on_gpu(target: _core.DeviceArray, result: NDArray[Any] | _core.DeviceArray) -> None:
    if result.shape != target.shape:
        raise ConfigError(
            f"error: out has the shape {list(target.shape)}, but the result has {list(result.shape)}"
        )
    target._fill((result, []))
