import h5py
import numpy as np
import tifffile


def prepare():
    volume, weights = np.ones((6, 6, 6)), np.ones((5, 5, 5))
    np.save("volume.npy", volume)
    np.save("weights.npy", weights)
    tifffile.imwrite("stack.tif", volume)
    tifffile.imwrite("psf.tif", weights)
    with h5py.File("scan.h5", "w") as scan, h5py.File("model.h5", "w") as model:
        scan["raw"], model["conv1/kernel"] = volume, weights


def verify(names):
    assert np.load("result.npy").max() == 125 and (tifffile.imread("blurred.tif") == 125).all()
    with h5py.File("scan.h5") as scan:
        assert scan["raw"].shape == (6, 6, 6) and scan["features"].shape == (2, 1, 1)
