"""Plane strain round an inclusion, as a system of two equations, beside SciPy's direct solver."""

import statistics
import time
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from convolutions import Report, require_agreement

SOLIDS = {"rubber": (0.49, 1), "stiff_inclusion": (0.3, 1000), "stiff_in_rubber": (0.49, 1000)}


def config_of(soft: np.ndarray, free: np.ndarray, poisson: float) -> dict[str, Any]:
    """On a staggered grid, under its own weight. `soft` is 1 over the shear modulus."""
    return {
        "time": {"steps": 1},
        "boundary": "periodic",
        "define": {
            "normal(q, a)": f"2 / soft * (q[a+1] - q + {poisson / (1 - 2 * poisson)} * (u[x+1] - u + v[y+1] - v))",
            "shear": "4 / (soft + soft[x-1] + soft[y-1] + soft[x-1][y-1]) * (u - u[y-1] + v - v[x-1])",
            "force(q, a, b)": "normal(q, a) - normal(q, a)[a-1] + shear[b+1] - shear",
        },
        "fields": {"soft": soft[None], "free": free[None], "u": 0, "v": 0},
        "step": {
            "solve": ["free * force(u, x, y) == 0", "free * (force(v, y, x) - 1) == 0"],
            "for": ["u", "v"],
        },
        "monitors": {"values": {"count": "iterations(u)"}},
    }


def matrix_of(soft: np.ndarray, poisson: float) -> Any:
    side = len(soft)
    forward = sparse.eye(side, k=1) + sparse.eye(side, k=1 - side) - sparse.eye(side)
    along_x, along_y = sparse.kron(sparse.eye(side), forward), sparse.kron(forward, sparse.eye(side))
    corners = sum(np.roll(soft, (y, x), (0, 1)) for y in (0, 1) for x in (0, 1))
    moduli_and_strains: list[tuple[Any, list[Any]]] = [
        (2 / soft, [along_x, 0 * along_y]),
        (2 / soft, [0 * along_x, along_y]),
        (2 / soft * poisson / (1 - 2 * poisson), [along_x, along_y]),
        (4 / corners, [along_y.T, along_x.T]),
    ]
    energy: Any = sum(
        sparse.hstack(strain).T @ sparse.diags(modulus.ravel()) @ sparse.hstack(strain)
        for modulus, strain in moduli_and_strains
    )
    return -energy.tocsr()


def time_solid(fp64sim: Any, side: int, solid: tuple[float, float], runs: int, threads: int) -> Report:
    """The first row and column are clamped. SciPy's time leaves out the making of its matrix."""
    poisson, contrast = solid
    y, x = np.indices((side, side))
    soft = np.where(np.hypot(x - side / 2, y - side / 2) < side / 4, 1 / contrast, 1.0)
    free = (x > 0) & (y > 0)
    solved = np.tile(free.ravel(), 2)
    matrix = matrix_of(soft, poisson)[solved][:, solved].tocsc()
    weight = np.repeat([0.0, 1.0], free.sum())
    config = config_of(soft, free.astype(float), poisson)
    ours, theirs = [], []
    for _ in range(runs):
        simulation = fp64sim.Simulation(config, backend="cpu", threads=threads, quiet=True)
        begin = time.perf_counter()
        simulation.advance(1)
        middle = time.perf_counter()
        solution = spsolve(matrix, weight)
        ours.append(middle - begin)
        theirs.append(time.perf_counter() - middle)
    require_agreement("SciPy", np.ravel([simulation.fields[name] for name in "uv"])[solved], solution, 1e-7)
    return {
        "job": f"elasticity on {side}², ν = {poisson}, contrast {contrast}",
        "peer": "SciPy's spsolve",
        "seconds": {"fp64sim": statistics.median(ours), "peer": statistics.median(theirs)},
        "iterations": {"fp64sim": int(simulation.monitors["count"][-1])},
    }


def time_solids(fp64sim: Any, side: int, runs: int, threads: int) -> Report:
    return {name: time_solid(fp64sim, side, solid, runs, threads) for name, solid in SOLIDS.items()}
