"""The command `fp64sim`, as pip installs it. It is outside the package, so that it starts without NumPy."""

import os
import signal
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def main() -> int:
    # Python's own handlers would wait for the command to end.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    package = find_spec("fp64sim")
    spec = package and PathFinder.find_spec("fp64sim._core", package.submodule_search_locations)
    if spec is None:
        sys.exit("error: the package fp64sim is not installed whole; install it again")
    core = module_from_spec(spec)
    if spec.loader is not None:
        spec.loader.exec_module(core)
    core.set_package_folders([folder for folder in sys.path if os.path.isabs(folder)])
    return int(core.run_command_line(sys.argv))
