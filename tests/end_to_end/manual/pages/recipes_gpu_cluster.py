from pathlib import Path

import numpy as np

SMALLER = {"sbatch cube.yaml": "sbatch cube.yaml --set grid.shape=16"}
VARIES = ["memory "]


def verify(names):
    small = names["fp64sim"].open("runs/small")
    line = np.sin(np.pi * (np.arange(16) + 0.5) / 16)
    wanted = np.einsum("i,j,k", line, line, line) * np.exp(-3 * np.pi**2 * small.summary["time"])
    np.testing.assert_allclose(small.fields["u"], wanted, rtol=0.002)
    if Path("job.sh").exists():
        job = names["fp64sim"].open("runs/cube")
        assert job.summary["backend"] == "cuda" and (job.fields["u"] == small.fields["u"]).all()
