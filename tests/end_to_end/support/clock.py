"""Clocks for fp64sim that do not depend on the machine's speed or load. See shims/clock.cpp."""

from product import shim

WALLTIME = 1_000_000  # seconds, which only a Clock can use up


def ticking(seconds):
    """The environment in which each look at the clock takes this long, and nothing else takes any time.

    A wait looks many times, so a run that must get somewhere should have one rank and nothing to compile.
    """
    return {"LD_PRELOAD": shim(), "CLOCK_TICK": seconds}


def standing_still():
    return ticking(0)


class Clock:
    """Under `env`, a run has the real clock until the test sets it."""

    def __init__(self, product):
        self.path = product.folder().with_suffix(".clock")
        self.env = {"LD_PRELOAD": shim(), "CLOCK_FILE": self.path}

    def leave(self, seconds):
        """Stops the clock this long before the end of WALLTIME."""
        draft = self.path.with_suffix(".draft")
        draft.write_text(str(WALLTIME - seconds))
        draft.replace(self.path)

    def release(self):
        self.path.unlink()
