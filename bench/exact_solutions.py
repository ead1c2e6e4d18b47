"""Exact solutions of shipped configs, for their tests and for the gallery."""

import math

import numpy as np
from scipy import optimize


def sod_density(x: np.ndarray, time: float, g: float = 1.4) -> np.ndarray:
    """The exact solution: a rarefaction to the left, then a contact and a shock (Toro, chapter 4)."""
    sound, k = math.sqrt(g), (g - 1) / (g + 1)

    def behind_rarefaction(p: float) -> float:
        return 2 * sound / (g - 1) * (1 - p ** ((g - 1) / (2 * g)))

    def behind_shock(p: float) -> float:
        return (p - 0.1) * math.sqrt(2 / ((g + 1) * 0.125) / (p + k * 0.1))

    p = optimize.brentq(lambda p: behind_rarefaction(p) - behind_shock(p), 0.1, 1, xtol=1e-15)
    velocity, shocked = behind_shock(p), 0.125 * (p + k * 0.1) / (k * p + 0.1)
    speed = (x - 0.5) / time
    fan = np.clip((2 / (g + 1) - k * speed / sound) ** (2 / (g - 1)), p ** (1 / g), 1)
    return np.select(
        [speed < velocity, speed < velocity * shocked / (shocked - 0.125)], [fan, shocked], 0.125
    )


def misfit_pressure(misfit: float, ball: float, matrix: float, poisson: float, fraction: float) -> float:
    """In a ball that is too large for its shell, which is clamped outside (Lamé). The two have Young's moduli."""
    ball_stiffness = ball / (1 - 2 * poisson)
    shell_stiffness = matrix * (fraction / (1 - 2 * poisson) + 2 / (1 + poisson)) / (1 - fraction)
    return misfit / (1 / ball_stiffness + 1 / shell_stiffness)
