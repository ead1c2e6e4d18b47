#!/usr/bin/env python3
"""The gradient of a seismic misfit with respect to the wave speed, checked against a finite difference.

One simulation sends a wave from the source to the receivers. A second, the adjoint, sends the receivers'
residuals back, last first. The gradient adds up the product of the two over all steps.
"""

from typing import Any

import numpy as np

import fp64sim

NY, NX, SPACING, DT, STEPS = 48, 64, 10.0, 0.002, 250
SOURCE = (6, 32)  # cells, as y and x
RECEIVERS = [(40, x) for x in range(8, 60, 8)]


def point(cell: tuple[int, int]) -> dict[str, float]:
    """The cell's centre."""
    return {"z": SPACING / 2, "y": (cell[0] + 0.5) * SPACING, "x": (cell[1] + 0.5) * SPACING}


def waves(speed: np.ndarray, sources: dict[tuple[int, int], Any]) -> fp64sim.Simulation:
    return fp64sim.Simulation(
        {
            "grid": {"spacing": SPACING},
            "time": {"steps": STEPS, "dt": DT},
            "boundary": "zero",
            "fields": {"c": speed, "p": 0, "curvature": 0},
            "kernels": {"lap": {"type": "laplacian", "order": 4}},
            "step": {"p": "2*p - p[t-1] + (c * dt)^2 * lap(p)", "curvature": "lap(p)"},
            "sources": [{"field": "p", "at": point(cell), "add": add} for cell, add in sources.items()],
            "probes": {"receivers": {"field": "p", "at": [point(cell) for cell in RECEIVERS]}},
        }
    )


def traces(forward: fp64sim.Simulation, speed: np.ndarray) -> np.ndarray:
    forward.reset(fields={"c": speed})
    forward.run()
    return forward.probes["receivers"]


def gradient(forward: fp64sim.Simulation, speed: np.ndarray, observed: np.ndarray) -> np.ndarray:
    forward.reset(fields={"c": speed})
    curvatures = []
    while not forward.finished:
        forward.advance(1)
        curvatures.append(forward.fields["curvature"])
    residuals = forward.probes["receivers"] - observed

    # Scaled by (c dt)^2, the adjoint field obeys the same equation as the wave.
    scale = (speed * DT) ** 2
    adjoint = waves(speed, {cell: scale[0][cell] * residuals[:0:-1, i] for i, cell in enumerate(RECEIVERS)})
    total = np.zeros_like(speed)
    for curvature in reversed(curvatures):
        adjoint.advance(1)
        total += adjoint.fields["p"] * curvature
    return 2 * total / speed


def main() -> None:
    _, y, x = np.indices((1, NY, NX))
    guess = np.full((1, NY, NX), 1500.0)
    lens = np.exp(-((y - 24) ** 2 + (x - 28) ** 2) / 40)
    phase = (np.pi * 15 * (DT * np.arange(STEPS) - 0.08)) ** 2
    forward = waves(guess, {SOURCE: (1 - 2 * phase) * np.exp(-phase)})  # a Ricker wavelet of 15 Hz
    observed = traces(forward, guess + 150 * lens)

    def misfit(speed: np.ndarray) -> float:
        return np.sum((traces(forward, speed) - observed) ** 2) / 2

    direction = np.random.default_rng(0).uniform(size=guess.shape)
    by_adjoint = np.sum(gradient(forward, guess, observed) * direction)
    by_difference = (misfit(guess + 0.01 * direction) - misfit(guess - 0.01 * direction)) / 0.02
    print(f"by the adjoint:         {by_adjoint:.9e}\nby a finite difference: {by_difference:.9e}")
    np.testing.assert_allclose(by_adjoint, by_difference, rtol=1e-6)


if __name__ == "__main__":
    main()
