"""What fp64sim raises. The text of each is what the command prints, with keywords in place of its flags."""


class Error(Exception):
    """The base of all of fp64sim's errors. It is raised itself only for a bug in fp64sim."""


class ConfigError(Error, ValueError):
    """A config, an array, a name or an option is wrong. The call has changed nothing."""


class UnknownName(ConfigError, KeyError):
    """A name that is not among the fields, monitors, probes, profiles or snapshots."""

    __str__ = Exception.__str__  # that of KeyError adds quotes


class DivergedError(Error):
    """The run has ended as the command would with exit 3.

    A field or a scalar holds NaN or infinity, `dt` is unstable, or a solver, a loop or a table failed. NaN
    and infinity are also looked for when `run` ends, and before a field is handed back. A Simulation's
    records can still be read, and `reset` starts again.
    """


class MachineError(Error):
    """The disk, the memory, the GPU or the compiler failed. A Simulation's `reset` starts again."""


class Interrupted(Error):
    """The walltime, or Ctrl-C on another rank, ended the call early. Call it again to go on."""
