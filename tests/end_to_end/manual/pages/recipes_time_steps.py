import numpy as np


def verify(names):
    """The last method leaves only the error of the differences in space."""
    x, rate = (np.arange(100) + 0.5) / 100, (200 * np.sin(np.pi / 200)) ** 2
    wanted = np.sin(np.pi * x) * np.exp(-rate * 0.1)
    np.testing.assert_allclose(names["sim"].fields["u"].ravel(), wanted, atol=5e-6)
