import numpy as np

COMPILES = True


def verify(names):
    """400 members leave a standard error of 4.5%."""
    for alpha in 1, 2:
        variance = names["fp64sim"].open(f"runs/{alpha}").monitors["variance"][-1]
        np.testing.assert_allclose(variance, 1 / (12 * alpha), rtol=0.15)
    assert variance == names["sim"].monitors["variance"][-1]
