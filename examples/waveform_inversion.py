#!/usr/bin/env python3
"""Finds a buried body from the waves that cross it: full-waveform inversion, with SciPy's L-BFGS.

docs/inversion.md goes through it, and shows the picture that it draws.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize

import fp64sim

NY, NX, SPACING = 48, 64, 10.0  # cells, of 10 m
RING = [  # round the rim of the box
    {"x": 320 + 270 * np.cos(angle), "y": 240 + 190 * np.sin(angle)}
    for angle in np.linspace(0, 2 * np.pi, 48, endpoint=False)
]
SHOTS = RING[::8]
SURVEY: dict[str, Any] = {
    "grid": {"shape": {"y": NY, "x": NX}, "spacing": {"y": SPACING, "x": SPACING}},
    "time": {"steps": 280, "dt": 0.002},
    "boundary": "zero",
    "define": {"phase": "(pi * 15 * (t - 0.08))^2"},
    "fields": {"c": 1500, "p": {"channels": len(SHOTS)}},  # a channel for each shot
    "kernels": {"lap": {"type": "laplacian", "order": 4}},
    "step": {"p": "2*p - p[t-1] + (c * dt)^2 * lap(p)"},
    "sources": [
        {"field": f"p[{shot}]", "at": point, "add": "(1 - 2*phase) * exp(-phase)"}
        for shot, point in enumerate(SHOTS)
    ],
    "probes": {"receivers": {"field": "p", "at": RING}},
}


def buried_body() -> np.ndarray:
    _, y, x = (np.indices((1, NY, NX)) + 0.5) * SPACING
    return np.where(np.hypot((x - 290) / 90, (y - 250) / 55) < 1, 1700.0, 1500.0)


def traces_through(speed: np.ndarray) -> np.ndarray:
    survey = fp64sim.Simulation(SURVEY, fields={"c": speed}, quiet=True)
    survey.run()
    return survey.probes["receivers"]


def invert(observed: np.ndarray, iterations: int) -> tuple[np.ndarray, list[float]]:
    """Returns the speed, and the misfit of each try."""
    fitting = {
        **SURVEY,
        "probes": {"receivers": {"field": "p", "at": RING, "observed": observed}},
        "gradient": {"of": "misfit(receivers)", "for": ["c"]},
    }
    sim = fp64sim.Simulation(fitting, quiet=True)
    misfits = []

    def misfit_and_gradient(km_per_second: np.ndarray) -> tuple[float, np.ndarray]:
        sim.reset(fields={"c": 1000 * km_per_second.reshape(1, NY, NX)})
        misfit, gradient = sim.gradient()
        misfits.append(misfit)
        return misfit, 1000 * gradient["c"].ravel()

    start = np.full(NY * NX, 1.5)
    found = minimize(
        misfit_and_gradient,
        start,
        jac=True,
        bounds=[(1.3, 2.0)] * start.size,
        options={"maxiter": iterations},
    )
    return 1000 * found.x.reshape(1, NY, NX), misfits


def draw(truth: np.ndarray, found: np.ndarray, misfits: list[float]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10.5, 2.8), layout="constrained")
    *maps, history = figure.subplots(1, 3, width_ratios=[1, 1, 0.8])
    for axes, title, speed in zip(maps, ("the body", "what the waves found"), (truth, found)):
        extent = (0, NX * SPACING, 0, NY * SPACING)
        image = axes.imshow(speed[0], origin="lower", extent=extent, vmin=1480, vmax=1720)
        axes.set(title=title, xlabel="x (m)")
        for points, style in (RING, "w."), (SHOTS, "r*"):
            axes.plot([each["x"] for each in points], [each["y"] for each in points], style)
    figure.colorbar(image, ax=maps, label="speed (m/s)")
    history.semilogy(misfits)
    history.set(title="misfit", xlabel="gradients")
    figure.savefig("inversion.png", dpi=90)


def main() -> None:
    truth = buried_body()
    found, misfits = invert(traces_through(truth), iterations=30)
    print(f"{len(misfits)} gradients took the misfit from {misfits[0]:.3g} to {min(misfits):.3g}")
    print(f"the body's speed comes out as {found[truth > 1500].mean():.0f} m/s")
    draw(truth, found, misfits)


if __name__ == "__main__":
    main()
