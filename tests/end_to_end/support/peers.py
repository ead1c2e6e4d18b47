"""The Python that has PyTorch, JAX and TensorFlow."""

import os
from pathlib import Path

PEERS_PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fp64sim-bench/bin/python"
NEEDS_PEERS = "needs the frameworks that `bench/compare --help` installs"
