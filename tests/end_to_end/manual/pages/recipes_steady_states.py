import numpy as np
from scipy.optimize import brentq


def verify(names):
    """Bratu's peak is 2 log cosh(a/4), for each root of a = sqrt(2 heating) cosh(a/4)."""
    roots = [brentq(lambda a: a - np.sqrt(6) * np.cosh(a / 4), *bracket) for bracket in [(0, 5), (5, 20)]]
    peaks = 2 * np.log(np.cosh(np.array(roots) / 4))
    np.testing.assert_allclose(peaks, [0.640, 1.975], atol=5e-4)
    np.testing.assert_allclose(names["sim"].fields["u"].max(), peaks[1], rtol=1e-4)
