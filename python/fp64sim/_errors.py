"""What fp64sim raises. The text of each is what the command prints, with keywords in place of its flags."""


class Error(Exception):
    """The base of all of fp64sim's errors. It is raised itself only for a bug in fp64sim."""


class ConfigError(Error, ValueError):
    """A bad config, array or option."""


class UnknownName(ConfigError, KeyError):
    """A name that is not among the fields, monitors, probes, profiles or snapshots."""

    __str__ = Exception.__str__  # that of KeyError adds quotes


class DivergedError(Error):
    """A field holds NaN or infinity."""


class MachineError(Error):
    """The disk, the memory, the GPU or the compiler failed."""


class Interrupted(Error):
    """The walltime, or Ctrl-C on another rank, ended the call early. Call it again to go on."""
