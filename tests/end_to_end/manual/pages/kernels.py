import numpy as np
import tifffile


def prepare():
    tifffile.imwrite("psf.tif", np.ones((5, 5, 5)))
