"""From Python's values to the library's arguments."""

import json
import math
import operator
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fp64sim import _core
from fp64sim._dlpack import on_gpu
from fp64sim._errors import ConfigError
from fp64sim._labels import labels_of

Array: TypeAlias = NDArray[np.float64]
Labelled: TypeAlias = tuple[Array | _core.DeviceArray, list[_core.AxisLabel]]
Source: TypeAlias = Labelled | tuple[_core.Slabs, list[_core.AxisLabel]]
LARGE_ARRAY = 1 << 24  # values
FLOAT64 = np.dtype(np.float64)
Fields = Mapping[str, ArrayLike | Mapping[str, Any]]
PathLike = str | os.PathLike[str]
Config = PathLike | Mapping[str, Any]
Devices = str | int | Sequence[str | int]

# The keys at which an array stands for a whole `{file: ...}`, and those at which it stands for a path.
IN_PLACE_OF_A_MAP = re.compile(
    r"fields\.[^.]+(\.init|\.history\.\d+)?|kernels\.[^.]+|sources\.\d+\.(add|rate|at)|probes\.[^.]+\.(at|observed)"
    r"|tables\.[^.]+"
)
IN_PLACE_OF_A_PATH = re.compile(rf"({IN_PLACE_OF_A_MAP.pattern})\.file")
# An array at one of these keys becomes the `file` beside it.
LISTS = re.compile(r"kernels\.[^.]+\.weights|tables\.[^.]+\.points")


class Communicator(Protocol):
    """One of mpi4py's."""

    def py2f(self) -> int: ...


def converts_itself(values: Any) -> bool:
    return hasattr(values, "__array__") or hasattr(values, "__array_interface__")


def is_sliceable(values: Any) -> bool:
    return hasattr(type(values), "__getitem__") and hasattr(values, "shape") and hasattr(values, "dtype")


def unmasked(values: Any) -> NDArray[Any]:
    """As numpy.asarray, which would drop a mask, but with NaN in the masked cells."""
    if isinstance(values, (list, tuple)) and not set(map(type, values)) <= {bool, int, float}:
        return np.asarray([unmasked(item) for item in values])
    if hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray):
        values = on_gpu(values, "an array") or (values if converts_itself(values) else np.from_dlpack(values))
    elif not converts_itself(values) and is_sliceable(values):
        values = values[(slice(None),) * len(values.shape)]
    array = np.asanyarray(values)
    if np.ma.is_masked(array) and array.dtype.kind in "biuf":
        return np.where(np.ma.getmaskarray(array), np.nan, np.asarray(array, np.float64))
    return np.asarray(array)


def as_array(values: ArrayLike, what: str) -> Array:
    """It copies only what is not float64 already."""
    try:
        array = unmasked(values)
    except (BufferError, TypeError, ValueError, RuntimeError) as error:
        raise ConfigError(f"error: {what} is not an array that NumPy can take: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ConfigError(f"error: {what} holds values of the type {array.dtype}, not real numbers")
    return np.require(array, np.float64, "A")


def labelled(values: Any, what: str) -> Labelled:
    """An array on a GPU stays there."""
    if type(values) is np.ndarray:
        if values.dtype is FLOAT64 and values.flags.aligned:
            return values, []
    elif (array := on_gpu(values, what)) is not None:
        return array._as_doubles(), []
    return as_array(values, what), labels_of(values)


def whole(value: Any, what: str, bits: int = 63) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ConfigError(f"error: {what} takes a whole number, not {value!r}") from None
    if number.bit_length() > bits:
        raise ConfigError(f"error: {what} is out of range: {number}")
    return number


def triple(value: Any, what: str) -> list[int]:
    numbers = list(value) if np.iterable(value) and not isinstance(value, str) else [value] * 3
    if len(numbers) != 3:
        raise ConfigError(f"error: {what} takes one number, or three for z, y and x, not {value!r}")
    return [whole(number, what) for number in numbers]


def text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise ConfigError(f"error: {what} takes a string, not {value!r}")
    return value


def path(value: Any, what: str) -> PathLike:
    if not isinstance(value, (str, os.PathLike)):
        raise ConfigError(f"error: {what} takes a path, not {type(value).__name__}")
    return value


def items(value: Any, what: str) -> list[tuple[str, Any]]:
    if value is not None and not isinstance(value, Mapping):
        raise ConfigError(f"error: {what} takes a dict, not {type(value).__name__}")
    return [(text(key, f"a key of {what}"), item) for key, item in (value or {}).items()]


def is_array(value: Any) -> bool:
    return (
        isinstance(value, memoryview)
        or converts_itself(value)
        or hasattr(value, "__dlpack__")
        or is_sliceable(value)
    )


class Inputs:
    """Writes values as JSON, which is YAML too. Arrays that stand for files get a name, and stay arrays."""

    def __init__(self) -> None:
        self.arrays: dict[str, Source] = {}
        self._films: set[str] = set()  # the keys of files that have `frames`
        self._slabs: Any = None

    def config(self, config: Config) -> _core.Yaml:
        if isinstance(config, Mapping):
            return _core.Yaml("config", json.dumps(self._plain(config, ""), indent=1, ensure_ascii=False))
        return _core.Yaml(path(config, "config, unless it is a dict,"), None)

    def changes(self, set: Mapping[str, Any] | None, fields: Fields | None) -> _core.Changes:
        assignments = [line for key, value in items(set, "set") for line in self._assignments(key, value)]
        inits: dict[str, Source] = {}
        files: dict[str, str] = {}
        for name, values in items(fields, "fields"):
            if isinstance(values, Mapping):
                files[name] = json.dumps(self._plain(values, f"fields.{name}.init"), ensure_ascii=False)
                continue
            if film := self._left_in_place(values, f"fields.{name}"):
                inits[name] = film
                continue
            inits[name] = array = labelled(values, f"fields[{name!r}]")
            if array[0].ndim == 0:
                raise ConfigError(
                    f"error: fields[{name!r}] is one number\n  give it as set={{'fields.{name}.init': ...}}"
                )
        return _core.Changes(assignments, inits, self.arrays, files)

    def _assignments(self, key: str, value: Any) -> list[str]:
        if value is None:
            return [f"{key}="]
        file = key.rpartition(".")[0] + ".file"
        if LISTS.fullmatch(key) and is_array(value):
            return [f"{key}=", *self._assignments(file, value)]
        in_place_of = [f"{file}="] if LISTS.fullmatch(key) else []  # an earlier array became that
        return [*in_place_of, f"{key}={json.dumps(self._plain(value, key), ensure_ascii=False)}"]

    def _plain(self, value: Any, key: str) -> Any:
        if isinstance(value, Mapping):
            if value.get("frames") is not None:
                self._films.add(f"{key}.file")
            return dict(self._entry(name, item, key) for name, item in items(value, key or "the config"))
        if isinstance(value, (list, tuple)) and IN_PLACE_OF_A_PATH.fullmatch(key):
            return self._name(labelled(value, key), key)
        if isinstance(value, (list, tuple, range)):
            return [self._plain(item, f"{key}.{number}") for number, item in enumerate(value)]
        if value is None or isinstance(value, (str, int, float)):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if not is_array(value):
            raise ConfigError(f"error: {key} cannot be a {type(value).__name__}")
        if film := self._left_in_place(value, key):
            name = self._name(film, key)
            return {"file": name} if IN_PLACE_OF_A_MAP.fullmatch(key) else name
        array = labelled(value, key)
        if array[0].ndim > 0 and IN_PLACE_OF_A_MAP.fullmatch(key):
            return {"file": self._name(array, key)}
        return self._name(array, key) if IN_PLACE_OF_A_PATH.fullmatch(key) else unmasked(value).tolist()

    def _left_in_place(self, values: Any, key: str) -> Source | None:
        """A field's array that may be a film is not copied, but read in slabs whenever the run needs them."""
        from fp64sim._slabs import Slabs, goes_by_slabs  # which imports this module

        is_a_file = IN_PLACE_OF_A_MAP.fullmatch(key) or IN_PLACE_OF_A_PATH.fullmatch(key)
        if not (key.startswith("fields.") and is_a_file and is_sliceable(values) and len(values.shape) > 0):
            return None
        is_large = isinstance(values, np.memmap) or math.prod(values.shape) > LARGE_ARRAY
        if key not in self._films and not (is_large and goes_by_slabs(values)):
            return None
        self._slabs = self._slabs or Slabs()
        source: Source = self._slabs.source(values, key)
        return source

    def _entry(self, name: str, value: Any, parent: str) -> tuple[str, Any]:
        key = f"{parent}.{name}" if parent else name
        if LISTS.fullmatch(key) and is_array(value):
            return self._entry("file", value, parent)
        return name, self._plain(value, key)

    def _name(self, array: Source, key: str) -> str:
        name = f"<{key.removesuffix('.file')}>"
        if name in self.arrays:
            name = f"{name[:-1]} {len(self.arrays)}>"
        self.arrays[name] = array
        return name


def options(
    backend: str | None,
    devices: Devices | None,
    ranks: int | None,
    threads: int | None,
    decomposition: Sequence[int] | None,
    comm: Communicator | None,
    quiet: bool,
) -> _core.Options:
    given = _core.Options(not quiet)
    if backend is not None:
        given.backend = text(backend, "backend")
    if devices is not None:
        given.devices = ",".join(map(str, np.asarray(devices, dtype=object).ravel()))
    if ranks is not None:
        given.ranks = whole(ranks, "ranks", bits=31)
    if threads is not None:
        given.threads = whole(threads, "threads", bits=31)
    if decomposition is not None:
        given.decomposition = triple(decomposition, "decomposition")
    if comm is not None:
        if not hasattr(comm, "py2f"):
            raise ConfigError(f"error: comm takes a communicator of mpi4py, not {type(comm).__name__}")
        given.communicator = comm.py2f()
    return given
