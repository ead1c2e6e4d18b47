"""Robertson's stiff reactions in many cells, beside SciPy's BDF."""

from typing import Any

import numpy as np

from convolutions import Report, median_seconds

CELLS = 1000
END = 40
CONFIG = {
    "grid": {"shape": {"x": CELLS}},
    "time": {"end": END, "dt": END},
    "define": {"k": "0.04 * (1 + ix / nx)"},
    "fields": {"a": 1, "b": 0, "c": 0},
    "step": {
        "integrate": {"a": "-k*a + 1e4*b*c", "b": "k*a - 1e4*b*c - 3e7*b^2", "c": "3e7*b^2"},
        "method": "stiff",
    },
}
RATES = 0.04 * (1 + np.arange(CELLS) / CELLS)


def derivative(time: float, state: np.ndarray) -> np.ndarray:
    a, b, c = state.reshape(CELLS, 3).T
    slow, fast = RATES * a - 1e4 * b * c, 3e7 * b * b
    return np.stack([-slow, slow - fast, fast], axis=1).ravel()


def jacobian(time: float, state: np.ndarray) -> Any:
    from scipy import sparse

    _, b, c = state.reshape(CELLS, 3).T
    rows = [[-RATES, 1e4 * c, 1e4 * b], [RATES, -1e4 * c - 6e7 * b, -1e4 * b], [0 * b, 6e7 * b, 0 * b]]
    blocks = np.array(rows).transpose(2, 0, 1)
    return sparse.bsr_matrix((blocks, np.arange(CELLS), np.arange(CELLS + 1))).tocsc()


def by_scipy(method: str, **options: Any) -> np.ndarray:
    from scipy.integrate import solve_ivp

    start = np.tile([1.0, 0, 0], CELLS)
    return np.reshape(solve_ivp(derivative, (0, END), start, method, [END], **options).y, (CELLS, 3))


def by_bdf(tolerance: float) -> np.ndarray:
    """With the exact sparse Jacobian, and each species on its own scale."""
    return by_scipy("BDF", jac=jacobian, rtol=tolerance, atol=tolerance * np.tile([1, 4e-5, 1], CELLS))


def time_robertson(fp64sim: Any, runs: int, threads: int) -> Report:
    """BDF gets the loosest tolerance that comes within twice fp64sim's error. Reading the config counts."""

    def ours() -> np.ndarray:
        simulation = fp64sim.Simulation(CONFIG, backend="cpu", threads=threads, quiet=True)
        simulation.run()
        return np.stack([simulation.fields[name].ravel() for name in "abc"], axis=1)

    exact = by_scipy("LSODA", rtol=1e-12, atol=1e-18, lband=2, uband=2)

    def error_of(state: np.ndarray) -> float:
        return float(np.abs(state / exact - 1).max())

    error = error_of(ours())
    if not error < 1e-6:
        raise ArithmeticError(f"fp64sim and SciPy differ by {error:.3g}")
    tolerance = next(each for each in np.logspace(-6, -12, 13) if error_of(by_bdf(each)) <= 2 * error)
    return {
        "job": f"Robertson's reactions in {CELLS:,} cells, to {error:.0e}",
        "peer": "SciPy's BDF with a sparse Jacobian",
        "seconds": median_seconds({"fp64sim": ours, "peer": lambda: by_bdf(tolerance)}, runs),
    }
