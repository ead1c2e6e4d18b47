import json
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fp64sim import _core
from fp64sim._arguments import Array, Communicator, Config, Devices, Fields, Inputs, PathLike, options, path
from fp64sim._errors import ConfigError
from fp64sim._gradients import Gradients, by_input
from fp64sim._views import View, monitors_of, probes_of, profile_times_of, profiles_of, read_only


def _fields_of(state: _core.SavedState) -> View[str, Array]:
    return View("field", state.field_names, lambda name: read_only(state.field(name, 0)))


class Result:
    """A run folder, as `run` and `open` return it.

    A field is read from the disk when you ask for it, as a read-only array, and its checksum is verified.
    A name that the run does not have raises an error that is both a ConfigError and a KeyError.
    """

    __slots__ = "__weakref__", "_core"

    def __init__(self, core: _core.Results) -> None:
        self._core = core

    def __reduce__(self) -> tuple[Any, ...]:
        return open, (self.folder,)

    @property
    def folder(self) -> Path:
        """Its absolute path."""
        return self._core.folder

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return json.loads(self._core.summary)

    @property
    def step(self) -> int:
        """The step that `fields` are at."""
        return self._core.last_state().step

    @property
    def time(self) -> float:
        """The time that `fields` are at."""
        return self._core.last_state().time

    @property
    def fields(self) -> View[str, Array]:
        """The fields at the end. Of a run that has not finished, those in its newest checkpoint."""
        return _fields_of(self._core.last_state())

    @property
    def scalars(self) -> View[str, float]:
        """The scalars, at the same step as `fields`."""
        state = self._core.last_state()
        return View("scalar", state.scalar_names, state.scalar)

    @property
    def gradient(self) -> Gradients:
        """What gradient.h5 holds, by input. It is all read at once."""
        return by_input(self._core.gradient())

    @property
    def snapshots(self) -> View[int, View[str, Array]]:
        """The fields in each snapshot, by step: `snapshots[100]["u"]`."""
        return View("snapshot", self._core.snapshot_steps, lambda step: _fields_of(self._core.snapshot(step)))

    @property
    def monitors(self) -> View[str, NDArray[Any]]:
        """Each monitor, with a value for each row. "step" and "time" say when the rows were taken."""
        return monitors_of(self._core)

    @property
    def probes(self) -> View[str, Array]:
        """Each probe, as [rows, points] or [rows, points, channels]."""
        return probes_of(self._core)

    @property
    def profiles(self) -> View[str, Array]:
        """Each profile, as [rows, cells along its axis]."""
        return profiles_of(self._core)

    @property
    def profile_times(self) -> View[str, Array]:
        """The times of each profile's rows."""
        return profile_times_of(self._core)

    def __repr__(self) -> str:
        return f"<fp64sim.Result in {self.folder}>"


def open(folder: PathLike) -> Result:
    """Reads the folder of a run, whether `run` or the command has made it.

    Args:
        folder: The run folder, such as "runs/heat". The run need not have finished.

    Returns:
        Its fields, records and summary.

    Raises:
        ConfigError: The folder holds no run.
    """
    return Result(_core.Results(path(folder, "open")))


def _seconds(walltime: Any) -> float:
    seconds = float(walltime) if isinstance(walltime, Real) else _core.parse_duration(str(walltime))
    if seconds is None:
        raise ConfigError(f"error: walltime takes seconds, or 90s, 30m, 2h or HH:MM:SS, not {walltime!r}")
    return seconds


def run(
    config: Config,
    *,
    out: PathLike | None = None,
    fresh: bool = False,
    restart: PathLike | None = None,
    walltime: float | str | None = None,
    fields: Fields | None = None,
    set: Mapping[str, Any] | None = None,
    backend: str | None = None,
    devices: Devices | None = None,
    ranks: int | None = None,
    threads: int | None = None,
    decomposition: Sequence[int] | None = None,
    comm: Communicator | None = None,
    quiet: bool = False,
) -> Result:
    """Runs a config in a folder, or continues its run there, as `fp64sim run` does.

    The arguments that are not listed are those of Simulation.

    Args:
        out: The run folder. The default is runs/NAME for NAME.yaml, and runs/config for a dict.
        fresh: Whether to remove first what an earlier run wrote there.
        restart: Another run's checkpoint, to start from.
        walltime: The most time that this call may take: seconds, or a text such as "2h".

    Returns:
        The finished run.

    Raises:
        ConfigError: The config, an input or an option is wrong, or the folder holds another problem.
        DivergedError: The run diverged. Its last checkpoint is kept.
        MachineError: The disk, the memory, the GPU or the compiler failed.
        Interrupted: The walltime ran out. A checkpoint is written, and the same call continues the run.
        KeyboardInterrupt: Likewise, for Ctrl-C.
    """
    folder = _core.FolderOptions()
    folder.fresh = bool(fresh)
    if out is not None:
        folder.out = path(out, "out")
    if restart is not None:
        folder.restart = path(restart, "restart")
    if walltime is not None:
        folder.walltime_seconds = _seconds(walltime)
    inputs = Inputs()
    given = options(backend, devices, ranks, threads, decomposition, comm, quiet)
    return Result(_core.run(inputs.config(config), folder, inputs.changes(set, fields), given))
