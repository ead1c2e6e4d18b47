#!/usr/bin/env python3
"""Learns the 3 x 3 stencil that took one picture to another in five steps."""

import numpy as np
from scipy import ndimage
from scipy.optimize import minimize

import fp64sim

STEPS = 5
TRUTH = np.array([[0.0, 0.1, 0.0], [0.25, 0.5, 0.05], [0.0, 0.1, 0.0]])  # diffusion, with a drift along x


def main() -> None:
    after = before = np.random.default_rng(0).normal(size=(32, 32))
    for _ in range(STEPS):
        after = ndimage.correlate(after, TRUTH, mode="wrap")

    start = np.full((1, 3, 3), 1 / 9)
    config = {
        "time": {"steps": STEPS},
        "boundary": "periodic",
        "fields": {"u": before[None], "seen": after[None]},
        "kernels": {"rule": {"weights": start}},
        "step": {"u": "rule(u)"},
        "gradient": {"of": "sum((u - seen)^2)", "for": ["rule"]},
    }
    sim = fp64sim.Simulation(config, quiet=True)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        sim.reset(set={"kernels.rule.weights": weights.reshape(start.shape)})
        value, gradient = sim.gradient()
        return value, gradient["rule"].ravel()

    found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B").x.reshape(TRUTH.shape)
    print(np.round(found, 4) + 0.0)
    print(f"the largest error is {np.abs(found - TRUTH).max():.0e}")


if __name__ == "__main__":
    main()
