import numpy as np
from scipy.special import j0


def verify(names):
    """In open water, each Bessel wave of the first hump oscillates by itself. It rests at t = -dt/2."""
    k, t = np.linspace(0, 2.5, 2001), np.arange(201)[:, None] * 0.5 + 0.25
    wanted = (8 * np.exp(-4 * k**2) * j0(20 * k) * np.cos(k * t) * k).sum(axis=1) * k[1]
    error = np.abs(names["small"].ravel() - wanted) / wanted.max()
    assert error.max() < 0.05 and error[80:].max() < 0.001
