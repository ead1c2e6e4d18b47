#!/usr/bin/env python3
"""Finds a plate's conductivity from its steady temperature, by the gradient through a `solve`."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

import fp64sim

N = 24
PLATE: dict[str, Any] = {
    "grid": {"shape": {"y": N, "x": N}, "size": {"y": 0.1, "x": 0.1}},
    "params": {"heating": 1e6},  # W/m^3
    "time": {"steps": 1},
    "fields": {
        "log_k": {"init": "log(15)", "boundary": "reflect"},  # the logarithm keeps k positive
        "measured": 0,
        "T": {"init": 300, "boundary": {"x": {"dirichlet": 300}, "y": {"dirichlet": 300}}},
    },
    "step": {"solve": "div(exp(log_k) * grad(T)) + heating == 0", "for": "T", "tolerance": 1e-10},
    "gradient": {"of": "sum((T - measured)^2) + 1e-7 * sum(dot(grad(log_k), grad(log_k)))", "for": ["log_k"]},
}


def main() -> None:
    _, y, x = (np.indices((1, N, N)) + 0.5) / N
    truth = 15 + 30 * np.exp(-((x - 0.3) ** 2 + (y - 0.6) ** 2) / 0.03)
    plate = fp64sim.Simulation(PLATE, fields={"log_k": np.log(truth)}, quiet=True)
    plate.run()
    measured = plate.fields["T"]

    def objective(log_k: np.ndarray) -> tuple[float, np.ndarray]:
        plate.reset(fields={"log_k": log_k.reshape(truth.shape), "measured": measured})
        value, gradient = plate.gradient()
        return value, gradient["log_k"].ravel()

    start = np.full(truth.size, np.log(15))
    found = np.exp(minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x)
    print(f"the greatest conductivity is {truth.max():.1f} W/(m K), and comes out as {found.max():.1f}")
    print(f"the mean error is {np.mean(np.abs(found / truth.ravel() - 1)):.1%}")


if __name__ == "__main__":
    main()
