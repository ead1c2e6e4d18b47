"""Fields, monitors, probes and profiles as mappings, which fetch an array when it is asked for."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fp64sim import _core
from fp64sim._arguments import Array, Labelled, as_array, labelled
from fp64sim._errors import ConfigError, UnknownName

Key = TypeVar("Key")
Value = TypeVar("Value")


class View(Mapping[Key, Value]):
    __slots__ = "_fetch", "_keys", "_noun"

    def __init__(self, noun: str, keys: Callable[[], list[Key]], fetch: Callable[[Key], Value]) -> None:
        self._noun, self._keys, self._fetch = noun, keys, fetch

    def __getitem__(self, key: Key) -> Value:
        return self._fetch(self._known(key))

    def __contains__(self, key: object) -> bool:
        return key in self._keys()

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())

    def __repr__(self) -> str:
        return f"<{self._noun}s: {', '.join(map(str, self)) or 'none'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a dict, with the values as they are now."""
        return dict, (dict(self),)

    def _known(self, key: Key) -> Key:
        if key not in self:
            raise UnknownName(f"error: there is no {self._noun} {key!r}\n  the choices are {self._keys()}")
        return key


class WritableView(View[Key, Array]):
    __slots__ = ("_store",)

    def __init__(
        self,
        noun: str,
        keys: Callable[[], list[Key]],
        fetch: Callable[[Key], Array],
        store: Callable[[Key, Labelled], None],
    ) -> None:
        super().__init__(noun, keys, fetch)
        self._store = store

    def __setitem__(self, key: Key, values: Any) -> None:
        self._store(self._known(key), labelled(values, f"the value for the {self._noun} {key!r}"))


class FieldsView(WritableView[str]):
    __slots__ = ("_core",)

    def __init__(self, core: _core.Simulation) -> None:
        super().__init__(
            "field",
            core.field_names,
            lambda name: read_only(core.field(name, 0)),
            lambda name, values: core.set_field(name, values, 0),
        )
        self._core = core

    def dlpack(self, name: str) -> Array | _core.DeviceArray:
        """A copy on the simulation's device, for `torch.from_dlpack` and the like."""
        return self._core.field_on_device(self._known(name), 0)


class Params(View[str, Any]):
    __slots__ = ()

    def __init__(self, values: Mapping[str, list[float]]) -> None:
        def fetch(name: str) -> Any:
            return values[name][0] if len(values[name]) == 1 else read_only(np.array(values[name]))

        super().__init__("param", lambda: list(values), fetch)

    def __setitem__(self, name: str, value: Any) -> None:
        raise TypeError(
            f"params are read-only: reset(set={{'params.{name}': ...}}) starts again with another value"
        )

    def __repr__(self) -> str:
        return repr(dict(self))


class Scalars(View[str, float]):
    __slots__ = ("_store",)

    def __init__(self, core: _core.Simulation) -> None:
        super().__init__("scalar", core.scalar_names, core.scalar)
        self._store = core.set_scalar

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        number = as_array(value, f"the value for the scalar {name!r}")
        if number.size != 1:
            raise ConfigError(f"error: the scalar {name!r} takes one number, not {number.size}")
        self._store(self._known(name), number.item())

    def __repr__(self) -> str:
        return repr(dict(self))


def read_only(array: Array) -> Array:
    """So that `sim.fields["u"][0] = 1` fails, where it would change only the copy."""
    array.flags.writeable = False
    return array


def monitors_of(holder: _core.Simulation | _core.Results) -> View[str, NDArray[Any]]:
    def fetch(name: str) -> NDArray[Any]:
        names = holder.monitor_names()
        if name in names:
            return holder.monitor(name).values
        if name == "step":
            return np.array(holder.monitor(names[0]).steps if names else [], np.int64)
        return np.array(holder.monitor(names[0]).times if names else [], np.float64)

    return View("monitor", lambda: ["step", "time", *holder.monitor_names()], fetch)


def probes_of(holder: _core.Simulation | _core.Results) -> View[str, Array]:
    return View("probe", holder.probe_names, lambda name: holder.probe(name).values)


def profiles_of(holder: _core.Simulation | _core.Results) -> View[str, Array]:
    return View("profile", holder.profile_names, lambda name: holder.profile(name).values)


def profile_times_of(holder: _core.Simulation | _core.Results) -> View[str, Array]:
    return View(
        "profile", holder.profile_names, lambda name: np.array(holder.profile(name).times, np.float64)
    )
