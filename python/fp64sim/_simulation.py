from __future__ import annotations  # so that help() shows ArrayLike, and not all that it stands for

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from fp64sim import _core
from fp64sim._arguments import (
    Array,
    Communicator,
    Config,
    Devices,
    Fields,
    Inputs,
    PathLike,
    options,
    path,
    text,
    whole,
)
from fp64sim._gradients import Gradients, Names, arrays, by_input, names, numbers
from fp64sim._views import (
    FieldsView,
    Params,
    Scalars,
    View,
    WritableView,
    monitors_of,
    probes_of,
    profile_times_of,
    profiles_of,
    read_only,
)


class Simulation:
    """A config that is stepped in memory. It writes nothing to disk but the kernel cache, unless asked to.

    Making one compiles its kernels, gives the fields their starting values and runs `setup`.

    Args:
        config: A YAML file's path, or a dict with the same keys. In a dict, an array may stand in place of a
            `{file: ...}` map, or as the value of `file` or `weights`.
        fields: Arrays that replace those fields' `init`. Where that has a `layout`, `axes` or `reverse`, say
            how the new one lies: `{"file": array, "axes": "xyz"}`.
        set: New values for keys of the config, as in `{"params.c": 2}`. `None` removes a key.
        backend: "auto", "cuda", "cpu" or "reference".
        devices: The GPUs to take, as `fp64sim devices` names them, or "all". Each gets a rank. The default
            is the first.
        ranks: Splits the grid into this many blocks, all in this process.
        threads: For each rank. The default is the cores that it may use.
        decomposition: The blocks along z, y and x.
        comm: An mpi4py communicator to split the grid over. All its ranks then make the same calls, with the
            same arguments. Without it, MPI is not used.
        quiet: Whether to leave out the progress bar.
    """

    __slots__ = "__weakref__", "_core", "_hardware"

    def __init__(
        self,
        config: Config,
        *,
        fields: Fields | None = None,
        set: Mapping[str, Any] | None = None,
        backend: str | None = None,
        devices: Devices | None = None,
        ranks: int | None = None,
        threads: int | None = None,
        decomposition: Sequence[int] | None = None,
        comm: Communicator | None = None,
        quiet: bool = False,
    ) -> None:
        inputs = Inputs()
        self._hardware = backend, devices, ranks, threads, decomposition, comm, quiet
        self._core = _core.Simulation(
            inputs.config(config), inputs.changes(set, fields), options(*self._hardware)
        )

    def __getstate__(self) -> tuple[Any, ...]:
        return self._core.to_bytes(), self._hardware, getattr(self, "__dict__", None)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        packed, self._hardware, of_subclass = state
        self._core = _core.Simulation.from_bytes(packed, options(*self._hardware))
        if of_subclass:
            self.__dict__.update(of_subclass)

    def advance(self, steps: int = 1) -> None:
        """Takes this many steps, or fewer if the run ends first. After Ctrl-C it can go on."""
        self._core.advance(whole(steps, "advance"))

    def run(self) -> None:
        """Steps to the end, or until `stop_when` holds."""
        self._core.run()

    def reset(self, *, set: Mapping[str, Any] | None = None, fields: Fields | None = None) -> None:
        """Goes back to step 0, with these changes on top of all earlier ones.

        It compiles only if the arithmetic changes its form. A mistake in the changes changes nothing.
        """
        self._core.reset(Inputs().changes(set, fields))

    def gradient(self, of: str | None = None, wrt: Names | None = None) -> tuple[float, Gradients]:
        """Runs from step 0 to the end and back. Returns the objective, and its gradient by each input.

        The simulation then shows its last step. Give it new inputs with `reset`.

        Args:
            of: The objective, in place of the config's `gradient.of`.
            wrt: The inputs, in place of `gradient.for`. Each gradient has the shape of its input.
        """
        inputs = None if wrt is None else names(wrt, "wrt")
        value, found = self._core.gradient(None if of is None else text(of, "of"), inputs)
        return value, by_input(found, inputs or ())

    def vjp(
        self,
        wrt: Names,
        *,
        fields: Mapping[str, ArrayLike] | None = None,
        probes: Mapping[str, ArrayLike] | None = None,
        scalars: Mapping[str, ArrayLike] | None = None,
    ) -> Gradients:
        """As `gradient`, for a loss that is computed elsewhere from the results.

        Args:
            wrt: The inputs.
            fields: The loss's derivatives by these fields at the last step, each in its field's shape.
            probes: Those by the probes' rows.
            scalars: Those by the scalars at the last step.
        """
        inputs = names(wrt, "wrt")
        found = self._core.vjp(
            inputs, arrays(fields, "fields"), arrays(probes, "probes"), numbers(scalars, "scalars")
        )
        return by_input(found, inputs)

    def run_for_vjp(self, wrt: Names, *, fields: Names = (), probes: Names = (), scalars: Names = ()) -> None:
        """Runs from step 0 to the end, so that a `vjp` with some of these results only has to go back."""
        self._core.run_for_vjp(
            names(wrt, "wrt"), names(fields, "fields"), names(probes, "probes"), names(scalars, "scalars")
        )

    def save(self, file: PathLike) -> None:
        """Writes a checkpoint, which `--restart` and `run(restart=...)` take."""
        self._core.save(path(file, "save"))

    def local(self, name: str) -> tuple[Array, tuple[slice, ...]]:
        """This rank's block of a field as a read-only copy, and the slices of the whole that it is."""
        values, first = self._core.local(text(name, "local"))
        return read_only(values), tuple(slice(low, low + length) for low, length in zip(first, values.shape))

    @property
    def step(self) -> int:
        """The number of steps taken."""
        return self._core.step

    @property
    def time(self) -> float:
        """The time that the fields are at."""
        return self._core.time

    @property
    def finished(self) -> bool:
        """Whether the last step is reached, or `stop_when` has held."""
        return self._core.finished

    @property
    def fields(self) -> FieldsView:
        """Each field as a read-only copy, [z, y, x] or [z, y, x, channels].

        Assign an array of that shape, or one number, to change a field. Its past levels stay as they are.
        """
        return FieldsView(self._core)

    @property
    def params(self) -> Params:
        """Each param as a number, or as a read-only array if it is a list. `reset` changes them."""
        return Params(self._core.params())

    @property
    def scalars(self) -> Scalars:
        """The present value of each scalar. Assign a number to change one."""
        return Scalars(self._core)

    @property
    def history(self) -> View[str, WritableView[int]]:
        """The past levels: `history["u"][1]` is u[t-1]. They can be assigned to, like the fields."""
        core = self._core

        def levels_of(name: str) -> WritableView[int]:
            return WritableView(
                "past level",
                lambda: list(range(1, core.past_levels(name) + 1)),
                lambda level: read_only(core.field(name, level)),
                lambda level, values: core.set_field(name, values, level),
            )

        return View("field", core.field_names, levels_of)

    @property
    def monitors(self) -> View[str, NDArray[Any]]:
        """Each monitor, with a value for each row so far. "step" and "time" say when the rows were taken."""
        return monitors_of(self._core)

    @property
    def probes(self) -> View[str, Array]:
        """Each probe so far, as [rows, points] or [rows, points, channels].

        With `every`, row i is of step i * every.
        """
        return probes_of(self._core)

    @property
    def profiles(self) -> View[str, Array]:
        """Each profile so far, as [rows, cells along its axis]."""
        return profiles_of(self._core)

    @property
    def profile_times(self) -> View[str, Array]:
        """The times of each profile's rows."""
        return profile_times_of(self._core)

    def __repr__(self) -> str:
        return f"<fp64sim.Simulation of {', '.join(self.fields)} at step {self.step}>"
