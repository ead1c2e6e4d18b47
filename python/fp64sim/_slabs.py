"""Arrays that are read or written a slab at a time: h5py's, Zarr's, netCDF4's, nibabel's, memmaps and the like."""

import math
import mmap
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fp64sim import _core
from fp64sim._arguments import Array, as_array, is_sliceable
from fp64sim._errors import ConfigError, Error
from fp64sim._labels import labels_of

SPOOLED_IN_MEMORY = 4 << 20  # bytes


def goes_by_slabs(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return isinstance(values, np.memmap) and values.ndim > 0
    return is_sliceable(values) and not hasattr(values, "__dlpack__") and len(values.shape) > 0


def chunk_of(values: Any) -> list[int]:
    chunks = values.chunking() if hasattr(type(values), "chunking") else getattr(values, "chunks", None)
    if not isinstance(chunks, (list, tuple)) or len(chunks) != len(values.shape):
        return []
    return [int(np.max(lengths)) for lengths in chunks]  # Dask lists them all


def slices(start: Sequence[int], count: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(first, first + length) for first, length in zip(start, count))


class Slabs:
    """The slabs of one call. Other threads ask for them, but one at a time, since netCDF4 is not thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._failure: BaseException | None = None

    def source(self, values: Any, what: str) -> tuple[_core.Slabs, list[_core.AxisLabel]]:
        shape = [int(length) for length in values.shape]
        is_fortran = (
            np.isfortran(values) if isinstance(values, np.ndarray) else getattr(values, "order", "") == "F"
        )
        strides = [math.prod(shape[:axis]) for axis in range(len(shape))] if is_fortran else []

        def read(start: list[int], count: list[int]) -> Array:
            with self._turn():
                slab = as_array(values[slices(start, count)], what)
                if list(slab.shape) != count:
                    raise ConfigError(
                        f"error: {what} gave the shape {list(slab.shape)} for a slice of {count}"
                    )
                return slab.ravel("F" if is_fortran else "C")

        return _core.Slabs.to_read(shape, strides, chunk_of(values), read), labels_of(values)

    def target(self, out: Any, store: Callable[[tuple[slice, ...], Array], None]) -> _core.Slabs:
        def write(start: list[int], slab: Array) -> None:
            with self._turn():
                store(slices(start, slab.shape), slab)

        return _core.Slabs.to_write([int(length) for length in out.shape], chunk_of(out), write)

    @contextmanager
    def raising_their_errors(self) -> Iterator[None]:
        """Round the call, so that the caller gets what the arrays raised."""
        try:
            yield
        except Error:
            if self._failure is None:
                raise
            raise self._failure from self._failure.__cause__

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except BaseException as error:
                self._failure = self._failure or error
                raise


@contextmanager
def spooled(out: Any) -> Iterator[Callable[[tuple[slice, ...], Array], None]]:
    """Takes slabs into a temporary file, and writes them to `out` once all have come."""
    places: list[tuple[slice, ...]] = []
    with tempfile.SpooledTemporaryFile(SPOOLED_IN_MEMORY) as file:

        def store(place: tuple[slice, ...], slab: Array) -> None:
            places.append(place)
            file.write(slab.data)

        yield store
        file.seek(0)
        for place in places:
            slab = np.empty([axis.stop - axis.start for axis in place])
            file.readinto(slab.data)
            out[place] = slab


def home_of(values: Any) -> Path | None:
    """The file or folder that surely holds all of an array. No package is imported, so each is known by its members."""
    name: Any = None
    if isinstance(values, np.memmap):
        name = values.filename
    elif hasattr(type(values), "make_scale"):  # h5py
        name = None if values.is_virtual or values.external else values.file.filename
    elif hasattr(type(values), "get_dims"):  # netCDF4
        name = values.group().filepath()
    elif hasattr(values, "file_like"):  # nibabel
        name = values.file_like
    elif hasattr(values, "store") and isinstance(getattr(values, "path", None), str):  # Zarr
        root = getattr(values.store, "root", None) or getattr(values.store, "path", None)
        name = Path(root, values.path) if isinstance(root, (str, Path)) and os.path.isdir(root) else None
    return Path(name) if isinstance(name, (str, Path)) and os.path.exists(name) else None


def is_in_plain_memory(values: Any) -> bool:
    while isinstance(values, np.ndarray) and values.base is not None:
        values = values.base.obj if isinstance(values.base, memoryview) else values.base
    return not isinstance(values, mmap.mmap) and (
        isinstance(values, np.ndarray) or not is_sliceable(values) or hasattr(values, "__dlpack__")
    )


def may_share_values(a: Any, b: Any) -> bool:
    """False only if that is sure: two objects of unknown kinds may stand for the same file or memory."""
    if is_in_plain_memory(a) and is_in_plain_memory(b):
        return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.may_share_memory(a, b)
    homes = home_of(a), home_of(b)
    if homes[0] is None or homes[1] is None:
        return not all(home is not None or is_in_plain_memory(each) for home, each in zip(homes, (a, b)))
    if not homes[0].samefile(homes[1]):
        return False
    return bool(a == b) if hasattr(type(a), "make_scale") and type(a) is type(b) else True
