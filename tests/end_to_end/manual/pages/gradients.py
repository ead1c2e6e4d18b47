import numpy as np


def verify(names):
    """Each step multiplies the sine by 1 - alpha k, and the squares of its 32 values add up to 16."""
    k = 4 * np.sin(np.pi / 32) ** 2
    assert np.isclose(names["g"]["alpha"], -16 * 40 * k * (1 - 0.2 * k) ** 39, rtol=1e-12)
