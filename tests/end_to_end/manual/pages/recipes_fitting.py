import numpy as np


def verify(names):
    np.testing.assert_allclose(np.exp(names["best"].x), 1.2e-5, rtol=0.003)
