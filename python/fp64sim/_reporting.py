"""Where the library's messages and its progress go."""

import logging
import shutil
import sys
import threading

LOGGER = logging.getLogger("fp64sim")
BAR_WIDTH = 20


class _Line(threading.local):
    length = 0  # of the progress line that this thread has on the screen


_line = _Line()


def log(is_warning: bool, text: str) -> None:
    level = logging.WARNING if is_warning else logging.INFO
    if LOGGER.isEnabledFor(level):
        erase()
        LOGGER.log(level, "%s", text)


def show(fraction_done: float, text: str) -> None:
    if sys.stderr is None or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        return
    filled = "#" * int(BAR_WIDTH * fraction_done)
    _write(f"[{filled:{BAR_WIDTH}}] {text}"[: shutil.get_terminal_size((120, 1)).columns - 1])


def erase() -> None:
    if _line.length > 0:
        _write("")


def _write(text: str) -> None:
    """With spaces over the old text, since a notebook knows no code to erase a line."""
    print(f"\r{text:{_line.length}}", end="" if text else "\r", file=sys.stderr, flush=True)
    _line.length = len(text)
