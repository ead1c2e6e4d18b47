import numpy as np


def verify(names):
    """A standing wave, with `u` on the upper faces and half a step behind."""
    p, u = (names["fp64sim"].open("runs/tube").fields[name].ravel() for name in "pu")
    x = (np.arange(100) + 0.5) / 100
    np.testing.assert_allclose(p, np.cos(np.pi * x) * np.cos(np.pi * 0.75), atol=1e-4)
    np.testing.assert_allclose(u, np.sin(np.pi * (x + 0.005)) * np.sin(np.pi * 0.7475), atol=1e-4)
    assert abs(u[-1]) < 1e-15
