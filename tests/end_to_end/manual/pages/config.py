from pathlib import Path

import h5py
import numpy as np

CONTEXT = {
    "+ drive)": "params: {drive: 1}",
    "- energy:": "fields: {energy: 0}",
    "{field: p,": "fields: {p: 0}",
}
SMALLER = {"shape: 64,": "shape: 8,", "steps: 200,": "steps: 20,"}


def prepare():
    Path("steel.csv").write_text("T,conductivity\n300,50\n900,30\n")
    with h5py.File("head.h5", "w") as file:
        file["ct"] = np.ones((8, 8, 8))


def verify(names):
    decay = 1 - np.sin(np.pi / 8) ** 2  # of the first config's mode, in each step
    peak = names["fp64sim"].open("runs/whole1").monitors["peak"][-1]
    np.testing.assert_allclose(peak, np.cos(np.pi / 8) ** 2 * decay**20, rtol=1e-12)
