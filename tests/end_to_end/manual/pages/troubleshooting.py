import re
import subprocess
from pathlib import Path

import numpy as np

PAGE = Path(__file__).parents[4] / "docs/troubleshooting.md"
HELD = "--set 'fields.u.boundary={dirichlet: 0}'"
RUN = "fp64sim run rod.yaml --fresh"
# What provokes each message that a table quotes. Those about GPUs depend on the machine.
CAUSES = {
    "has no solution: its": f"{RUN} --set 'step={{solve: lap(u) == 1, for: u}}'",
    "has no solution that": f"{RUN} {HELD} --set 'step={{solve: lap(u) + 5 * exp(u) == 0, for: u}}'",
    "has not converged": f"{RUN} {HELD} --set 'step={{solve: div(x * grad(u)) == 1, for: u, limit: 1}}'",
    "stop_when never": f"{RUN} --set 'monitors={{values: {{top: max(u)}}, stop_when: top < 0}}'",
    "falling back": f"FP64SIM_KERNELS= FP64SIM_CXX=none FP64SIM_CACHE_DIR=empty {RUN}",
}


def prepare():
    np.save("map.npy", np.ones((40, 30)))


def verify(names):
    for start, command in CAUSES.items():
        (quoted,) = re.findall(rf"^\| `({start}.*?)` \|", PAGE.read_text(), re.M)
        assert quoted in subprocess.getoutput(command), quoted
