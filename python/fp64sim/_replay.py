"""A simulation as a function from named inputs to named outputs, for the frameworks to differentiate."""

import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from fp64sim import _core
from fp64sim._arguments import Array, Inputs, as_array
from fp64sim._errors import ConfigError, UnknownName
from fp64sim._simulation import Simulation

NO_SECOND_DERIVATIVE = "error: simulate has no second derivative"

# A framework may run two calls on one simulation at once.
_turns: weakref.WeakKeyDictionary[Simulation, threading.Lock] = weakref.WeakKeyDictionary()


class Replay:
    """It keeps the config as it is now, so a later `reset` does not change the function."""

    def __init__(self, sim: Simulation, inputs: Iterable[str], outputs: Sequence[str]) -> None:
        if not isinstance(sim, Simulation):
            raise ConfigError(f"error: simulate takes a Simulation, not {type(sim).__name__}")
        if isinstance(outputs, str) or len(set(outputs)) != len(outputs):
            raise ConfigError(f"error: outputs takes a list of different names, not {outputs!r}")
        self._sim, self._turn = sim, _turns.setdefault(sim, threading.Lock())
        self._inputs, self._outputs = list(inputs), list(outputs)
        with self._turn:
            self._origin = sim._core.origin()
            self._fields, probes = list(sim.fields), list(sim.probes)
        if self._origin.lacks_assignments():
            raise ConfigError(
                "error: simulate starts from the config's values, but a field or a scalar has been assigned to"
                "\n  give it among the inputs, or to reset"
            )
        self._remembered: tuple[_core.Origin, list[Array]] | None = (
            None  # the run that the simulation can go back on
        )
        for name in self._outputs:
            if name in self._fields and name in probes:
                raise ConfigError(
                    f"error: the output {name!r} is both a field and a probe\n  rename the probe"
                )
            if name not in self._fields and name not in probes:
                raise UnknownName(
                    f"error: there is no field or probe {name!r}\n  the choices are {self._fields + probes}"
                )
        self._keys = {name: self._keys_of(name) for name in self._inputs if name not in self._fields}

    def _keys_of(self, name: str) -> list[str]:
        """The key of the config that takes the input, and then those that have to go."""
        under = self._origin.keys_under
        for section in "params", "scalars":
            if name in under(section):
                return [f"{section}.{name}"]
        if name in under("kernels"):
            form = under(f"kernels.{name}")
            if not {"file", "weights", "fill"} & set(form):
                raise ConfigError(
                    f"error: the kernel {name!r} is not given by an array, so it cannot be an input"
                    "\n  give it 'weights', or take the params in its formula as inputs"
                )
            gone = [key for key in form if key in ("weights", "fill", "shape", "dataset", "dtype", "offset")]
            return [f"kernels.{name}.{key}" for key in ["file", *gone]]
        if name.startswith("sources.") and (amount := {"add", "rate"} & set(under(name))):
            return [f"{name}.{amount.pop()}"]
        choices = [*self._fields, *under("params"), *under("scalars"), *under("kernels")]
        raise UnknownName(f"error: there is no input {name!r}\n  the choices are {choices}, and sources.N")

    def _reset(self, values: Sequence[Any]) -> None:
        changes: dict[str, Any] = {}
        fields = {}
        for name, value in zip(self._inputs, values):
            if name in self._fields:
                fields[name] = value
                continue
            key, *gone = self._keys[name]
            changes |= dict.fromkeys(gone) | {key: as_array(value, f"inputs[{name!r}]")}
        self._sim._core.reset_from(self._origin, Inputs().changes(changes, fields))

    @contextmanager
    def _borrowed(self) -> Iterator[None]:
        """Afterwards the simulation has the config that it had, which may be another than this one's."""
        before = self._sim._core.origin()
        try:
            yield
        finally:
            self._sim._core.reset_from(before, Inputs().changes(None, None))

    def _results(self) -> list[Array]:
        sim = self._sim
        return [sim.fields[name] if name in self._fields else sim.probes[name] for name in self._outputs]

    def output_shapes(self) -> list[tuple[int, ...]]:
        """With the config's own values in place of the inputs."""
        with self._turn, self._borrowed():
            self._reset([])
            if not set(self._outputs) <= set(self._fields):
                self._sim.run()
            return [each.shape for each in self._results()]

    def _wanted(self, wanted: Sequence[bool]) -> list[str]:
        return [name for name, is_wanted in zip(self._inputs, wanted) if is_wanted]

    def outputs(self, values: Sequence[Any], wanted: Sequence[bool] = ()) -> list[Array]:
        """If some gradients will be wanted, the run keeps what the way back needs."""
        with self._turn:
            self._reset(values)
            if not any(wanted):
                self._sim.run()
                return self._results()
            fields = [name for name in self._outputs if name in self._fields]
            probes = [name for name in self._outputs if name not in self._fields]
            self._sim.run_for_vjp(self._wanted(wanted), fields=fields, probes=probes)
            self._remembered = self._sim._core.origin(), [np.array(each) for each in values]
            return self._results()

    def _is_remembered(self, values: Sequence[Any]) -> bool:
        if self._remembered is None:
            return False
        origin, earlier = self._remembered
        return origin.is_same(self._sim._core.origin()) and all(map(np.array_equal, values, earlier))

    def gradients(
        self, values: Sequence[Any], wanted: Sequence[bool], cotangents: Sequence[Any]
    ) -> list[Array]:
        """Of the inputs that are wanted. A cotangent is None if the loss does not depend on that output."""
        given = {name: each for name, each in zip(self._outputs, cotangents) if each is not None}
        fields = {name: each for name, each in given.items() if name in self._fields}
        probes = {name: each for name, each in given.items() if name not in self._fields}
        with self._turn:
            is_remembered = self._is_remembered(values)
            with nullcontext() if is_remembered else self._borrowed():
                if not is_remembered:
                    self._reset(values)
                found = self._sim.vjp(self._wanted(wanted), fields=fields, probes=probes)
        return [
            np.reshape(found[name], np.shape(value))
            for name, value in zip(self._inputs, values)
            if name in found
        ]
