from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

LOG = """time,T [K]
2025-06-01 06:00,285
2025-06-01 14:00,303
2025-06-01 22:00,289
2025-06-02 06:00,284
"""


def prepare():
    Path("surface.csv").write_text(LOG)


def warming(t, T):
    surface = np.interp(t / 3600, [0, 8, 16, 24], [285, 303, 289, 284])
    return 5e-7 * np.diff([2 * surface - T[0], *T, T[-1]], 2) / 0.01**2


def verify(names):
    times = np.arange(1441) * 60.0
    T = solve_ivp(warming, times[[0, -1]], np.load("start.npy"), "LSODA", times, rtol=1e-9).y
    np.testing.assert_allclose(names["buried"].ravel(), (T[9] + T[10]) / 2, rtol=0, atol=1e-4)
