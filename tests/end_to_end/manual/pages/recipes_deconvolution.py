import numpy as np
import tifffile
from scipy import signal

SHAPE = (10, 12, 14)


def prepare():
    rng = np.random.default_rng(1)
    tifffile.imwrite("stack.tif", rng.uniform(1, 2, SHAPE))
    tifffile.imwrite("psf.tif", rng.uniform(size=(7, 7, 7)))


def verify(names):
    seen, psf = tifffile.imread("stack.tif"), tifffile.imread("psf.tif")
    psf /= psf.sum()
    sources = np.pad(np.arange(seen.size).reshape(SHAPE), 3, "symmetric")

    def blur(image):
        return signal.convolve(image.ravel()[sources], psf, "valid")

    def back(image):
        return np.bincount(sources.ravel(), signal.convolve(image, np.flip(psf)).ravel()).reshape(SHAPE)

    wanted = seen
    for _ in range(30):
        wanted = wanted * back(seen / blur(wanted)) / back(np.ones(SHAPE))
    np.testing.assert_allclose(names["sharp"], wanted, rtol=1e-11)
    np.testing.assert_allclose(tifffile.imread("sharp.tif"), wanted, rtol=1e-7)
