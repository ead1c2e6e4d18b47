from pathlib import Path

import h5py
import numpy as np
import tifffile


def prepare():
    volume = np.ones((8, 8, 8))
    np.save("speed.npy", volume)
    with h5py.File("wind.nc", "w") as file:
        file["u10"] = [volume] * 4
    tifffile.imwrite("film.tif", np.array([volume] * 2), metadata={"axes": "TZYX"})
    Path("slices").mkdir()
    for number, plane in enumerate(volume):
        tifffile.imwrite(f"slices/{number}.tif", plane)
