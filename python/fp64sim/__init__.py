"""Finite-difference simulations and large convolutions in double precision, on CPUs and GPUs.

`conv3d` applies one convolution to an array. `Simulation` steps a config in memory. `run` does what the
command `fp64sim run` does, and `open` reads the folder that either leaves. The modules `fp64sim.torch`,
`fp64sim.jax` and `fp64sim.tensorflow` let those frameworks differentiate them, and are imported on request.
"""

import os
import sys

from fp64sim import _core
from fp64sim._conv import conv1d, conv2d, conv3d, conv3d_gradients
from fp64sim._core import DeviceArray
from fp64sim._errors import ConfigError, DivergedError, Error, Interrupted, MachineError
from fp64sim._results import Result, run
from fp64sim._results import open as open
from fp64sim._simulation import Simulation

__version__: str = _core.version()

# `open` is left out, so that `from fp64sim import *` does not hide the built-in one.
__all__ = [
    "ConfigError",
    "DeviceArray",
    "DivergedError",
    "Error",
    "Interrupted",
    "MachineError",
    "Result",
    "Simulation",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv3d_gradients",
    "run",
]

_core.set_package_folders([folder for folder in sys.path if os.path.isabs(folder)])

# A forked child has none of OpenMP's threads, and would wait for them for ever.
os.register_at_fork(before=_core.end_idle_threads)
