"""The input files of the configs in cases/."""

import h5py
import numpy as np


def write_inputs(folder):
    rng = np.random.default_rng(1)
    folder.mkdir()
    np.save(folder / "ndhwc.npy", rng.normal(size=(1, 10, 13, 19, 9)))
    np.save(folder / "w9.npy", rng.normal(size=(3, 3, 3, 9, 9)))
    np.save(folder / "lopsided.npy", rng.uniform(size=(3, 4, 5)))
    np.save(folder / "wavelet.npy", rng.normal(size=25).astype("f4"))
    np.save(folder / "scan.npy", np.asfortranarray(rng.integers(0, 60000, (6, 14, 15)).astype(">u2")))
    (rng.uniform(size=(1, 12, 15)) < 0.05).astype("u1").tofile(folder / "mask.raw")
    with h5py.File(folder / "channels_first.h5", "w") as file:
        volume = rng.normal(size=(3, 9, 12, 17)).astype("f4")
        file.create_dataset("scan/volume", data=volume, chunks=(1, 4, 5, 6), compression="gzip")
    with h5py.File(folder / "layers.h5", "w") as file:
        file["a"], file["b"] = rng.normal(size=(5, 3, 3, 3, 3)) / 9, rng.normal(size=(3, 5, 1, 2, 4)) / 6
