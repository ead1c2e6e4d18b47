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
    """A config that is stepped in memory.

    Making one plans the step, gives the fields their starting values and runs `setup`. It ignores the
    config's checkpoints, snapshots, images and walltime, and writes nothing but the kernel cache unless you
    call `save`.

    It can be copied and pickled with its state, for the same release; input files are then read again.
    It takes one call at a time, and refuses a second from another thread.

    Args:
        config: A YAML file's path, or a dict with the same keys. In a dict, an array may be a field or its
            `init`, a kernel's `weights`, a table's `points`, a source's amounts, a list of points, or the
            value of any `file`.
        fields: Arrays that replace those fields' `init`, before `setup` runs. An array keeps the `frames` of
            the file that it replaces. If that file has a `layout`, `axes` or `reverse`, say how the array
            lies: `{"c": {"file": array, "axes": "xyz"}}`.
        set: New values for keys of the config, as in `{"params.c": 2}`. `None` removes a key.
        backend: "auto", "cuda", "cpu" or "reference".
        devices: The GPUs to take, as `fp64sim devices` names them, or "all". Each gets a rank. The default
            is the first.
        ranks: Splits the grid into this many blocks, each on a thread of this process.
        threads: The threads of each rank. The default is the cores that it may use.
        decomposition: The number of blocks along z, y and x.
        comm: An mpi4py communicator to split the grid over. All its ranks then make the same calls, with the
            same arguments. fp64sim uses the MPI library that mpi4py has loaded, and none without `comm`.
        quiet: Whether to leave out the progress bar, which long calls show on a terminal and in a notebook.

    Raises:
        ConfigError: The config, an input or an option is wrong.
        DivergedError: `setup` failed, as in a solve without a solution.
        MachineError: The memory, the GPU or the compiler failed.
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
        """Takes this many steps, or fewer if the run ends first.

        Raises:
            DivergedError: The run diverged. `reset` starts again.
            KeyboardInterrupt: Ctrl-C stopped it at a whole step, from which it can go on.
        """
        self._core.advance(whole(steps, "advance"))

    def run(self) -> None:
        """Steps to the end, or until `stop_when` holds. It raises what `advance` does."""
        self._core.run()

    def reset(self, *, set: Mapping[str, Any] | None = None, fields: Fields | None = None) -> None:
        """Goes back to step 0, with these changes on top of all earlier ones.

        It compiles only if a new value changes the form of the arithmetic, as 0 or 1 may.

        Args:
            set: New values for keys of the config, as in `{"params.c": 2}`. `None` removes a key.
            fields: Arrays that replace those fields' `init`.

        Raises:
            ConfigError: A change is wrong. The simulation is then as it was.
        """
        self._core.reset(Inputs().changes(set, fields))

    def gradient(self, of: str | None = None, wrt: Names | None = None) -> tuple[float, Gradients]:
        """Runs from step 0 to the end and back, for the gradient of one number.

        The simulation then shows its last step. Give it new inputs with `reset`.

        Args:
            of: The objective, in place of the config's `gradient.of`.
            wrt: The inputs, in place of `gradient.for`: fields, params, scalars, kernels and "sources.N".

        Returns:
            The objective's value, and a dict with its gradient by each input, in that input's shape. A
                separable kernel's is a dict of its lines.

        Raises:
            ConfigError: An input cannot be differentiated, or a field or a scalar has been assigned to.
            DivergedError: The run diverged, or the gradient is NaN or infinite.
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
        """As `gradient`, for a loss that you compute yourself from the results.

        Args:
            wrt: The inputs.
            fields: The loss's derivatives by these fields at the last step, each in its field's shape.
            probes: Its derivatives by the rows of these probes.
            scalars: Its derivatives by these scalars at the last step.

        Returns:
            The loss's gradient by each input.
        """
        inputs = names(wrt, "wrt")
        found = self._core.vjp(
            inputs, arrays(fields, "fields"), arrays(probes, "probes"), numbers(scalars, "scalars")
        )
        return by_input(found, inputs)

    def run_for_vjp(self, wrt: Names, *, fields: Names = (), probes: Names = (), scalars: Names = ()) -> None:
        """Runs from step 0 to the end, and keeps what a `vjp` needs, so that this only has to go back.

        Args:
            wrt: The inputs that the `vjp` will take.
            fields: The names of the fields that the loss may read.
            probes: Likewise for probes.
            scalars: Likewise for scalars.
        """
        self._core.run_for_vjp(
            names(wrt, "wrt"), names(fields, "fields"), names(probes, "probes"), names(scalars, "scalars")
        )

    def save(self, file: PathLike) -> None:
        """Writes a checkpoint to this file, which `--restart` and `run(restart=...)` take."""
        self._core.save(path(file, "save"))

    def local(self, name: str) -> tuple[Array, tuple[slice, ...]]:
        """Gives this process's part of a field, for a grid that is too large to gather.

        Returns:
            A read-only copy of the block, and the slices that say where it lies in the whole field.
        """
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
        `fields.dlpack(name)` gives a copy on the simulation's device.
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
