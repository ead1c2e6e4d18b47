"""Other libraries' arrays on a GPU."""

from typing import Any

from fp64sim import _core
from fp64sim._errors import ConfigError

ON_HOST = 1, 3  # DLPack's devices: plain and pinned memory
ON_GPU = 2, 13  # CUDA's own and managed memory
DEFAULT_STREAM = 1


def on_gpu(values: Any, what: str) -> _core.DeviceArray | None:
    """It shares the values. The owner puts its own stream before the default one, which the library waits for."""
    if isinstance(values, _core.DeviceArray):
        return values
    try:
        device = int(values.__dlpack_device__()[0])
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError):
        return None  # NumPy may yet take it, or says why not
    if device in ON_HOST:
        return None
    if device not in ON_GPU:
        raise ConfigError(f"error: {what} is on a device that is not CUDA's\n  move it to the CPU first")
    try:
        try:
            capsule = values.__dlpack__(stream=DEFAULT_STREAM)
        except (RuntimeError, TypeError):  # TensorFlow takes no stream, and finishes its work instead
            capsule = values.__dlpack__()
        array = _core.DeviceArray(capsule)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ConfigError(f"error: {what} cannot be taken by DLPack: {error}") from error
    if not array.dtype:
        raise ConfigError(f"error: {what} holds values that are not real numbers of a usual type")
    return array
