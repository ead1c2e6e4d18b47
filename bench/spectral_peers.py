"""Shipped configs' jobs as a user of NumPy would write them, with FFTs."""

import numpy as np


def pfhub_1a(end: float = 1000, dt: float = 0.1, cells: int = 200) -> tuple[np.ndarray, float]:
    """The composition, [y, x], and its free energy at the end of configs/pfhub_1a.yaml.

    The usual semi-implicit scheme, of first order: the fourth derivative is taken at the new time. With the
    default step the energy at t = 1000 is 1% from the converged 85.95, and the config's is 0.3% from it.
    """
    mobility, kappa, rho, side = 5.0, 2.0, 5.0, 200.0
    spacing = side / cells
    x = spacing * np.arange(cells)
    y = x[:, None]
    c = 0.5 + 0.01 * (
        np.cos(0.105 * x) * np.cos(0.11 * y)
        + (np.cos(0.13 * x) * np.cos(0.087 * y)) ** 2
        + np.cos(0.025 * x - 0.15 * y) * np.cos(0.07 * x - 0.02 * y)
    )
    k2 = (2 * np.pi) ** 2 * (
        np.fft.fftfreq(cells, spacing)[:, None] ** 2 + np.fft.rfftfreq(cells, spacing) ** 2
    )
    damping = 1 / (1 + dt * mobility * kappa * k2**2)
    forcing = dt * mobility * k2 * damping
    spectrum = np.fft.rfft2(c)
    for _ in range(round(end / dt)):
        slope = 2 * rho * (c - 0.3) * (0.7 - c) * (1 - 2 * c)
        spectrum = damping * spectrum - forcing * np.fft.rfft2(slope)
        c = np.fft.irfft2(spectrum)
    density = rho * (c - 0.3) ** 2 * (0.7 - c) ** 2 + kappa / 2 * c * np.fft.irfft2(k2 * spectrum)
    return c, float(density.sum()) * spacing**2
