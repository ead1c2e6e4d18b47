"""Jobs as a user of NumPy would write them, with fast transforms."""

import numpy as np
from scipy import fft


def poisson(right_side: np.ndarray, workers: int) -> np.ndarray:
    """On unit cells, with 0 on the walls."""
    lines = [-4 * np.sin(np.pi / 2 * np.arange(1, n + 1) / n) ** 2 for n in right_side.shape]
    amplitudes = fft.dstn(right_side, workers=workers)
    amplitudes /= sum(np.ix_(*lines))
    return np.asarray(fft.idstn(amplitudes, overwrite_x=True, workers=workers))


def convection(steps: int, cells: int = 48) -> np.ndarray:
    """The temperature, [y, x], after steps of bench/flows/convection.yaml. The scheme is the config's.

    Each array has a rim of ghosts. Those that are never set are the zero velocity through a wall.
    """
    rayleigh, prandtl, h = 1e4, 0.71, 1 / cells
    dt = 0.2 * h**2
    u, v, heat = np.zeros((3, cells + 2, cells + 2))
    heat[:] = 1 - h * (np.arange(cells + 2) - 0.5)
    line = -4 * np.sin(np.pi / 2 * np.arange(cells) / cells) ** 2
    eigenvalues = line[:, None] + line
    eigenvalues[0, 0] = np.inf
    inner = np.s_[1:-1, 1:-1]

    def diffusion(a: np.ndarray) -> np.ndarray:
        return np.asarray(a[1:-1, 2:] + a[1:-1, :-2] + a[2:, 1:-1] + a[:-2, 1:-1] - 4 * a[inner])

    def outflow(along_x: np.ndarray, along_y: np.ndarray) -> np.ndarray:
        return np.asarray(along_x[:, 1:] - along_x[:, :-1] + along_y[1:] - along_y[:-1])

    for _ in range(steps):
        u[0], u[-1], v[:, 0], v[:, -1] = -u[1], -u[-2], -v[:, 1], -v[:, -2]
        heat[0], heat[-1], heat[:, 0], heat[:, -1] = heat[1], heat[-2], 2 - heat[:, 1], -heat[:, -2]
        corners = (u[:-1, :-1] + u[1:, :-1]) * (v[:-1, :-1] + v[:-1, 1:])
        on_x_faces, on_y_faces = heat[1:-1, :-1] + heat[1:-1, 1:], heat[:-1, 1:-1] + heat[1:, 1:-1]
        carried_u = outflow((u[1:-1, :-1] + u[1:-1, 1:]) ** 2, corners[:, 1:])
        carried_v = outflow(corners[1:], (v[:-1, 1:-1] + v[1:, 1:-1]) ** 2)
        carried_heat = outflow(u[1:-1, :-1] * on_x_faces, v[:-1, 1:-1] * on_y_faces)
        buoyancy = dt * rayleigh * prandtl / 2 * (on_y_faces[1:] - 1)
        u[inner] += dt * prandtl / h**2 * diffusion(u) - dt / (4 * h) * carried_u
        v[inner] += dt * prandtl / h**2 * diffusion(v) - dt / (4 * h) * carried_v + buoyancy
        heat[inner] += dt / h**2 * diffusion(heat) - dt / (2 * h) * carried_heat
        u[:, -2] = v[-2] = 0
        pressure = fft.idctn(fft.dctn(outflow(u[1:-1, :-1], v[:-1, 1:-1])) / eigenvalues)
        u[1:-1, 1:-2] -= pressure[:, 1:] - pressure[:, :-1]
        v[1:-2, 1:-1] -= pressure[1:] - pressure[:-1]
    return np.asarray(heat[inner])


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


def taylor_green(cells: int, steps: int) -> list[np.ndarray]:
    """The velocities along z, y and x after steps of configs/taylor_green.yaml.

    The scheme is the config's, but the pressure comes from a pair of FFTs, so the two must agree.
    """
    reynolds, spacing = 100.0, 2 * np.pi / cells
    dt = min(0.8 * spacing, 0.2 * reynolds * spacing**2)
    z, y, x = np.ix_(*[spacing * (np.arange(cells) + 0.5)] * 3)
    velocity = [
        np.zeros((cells,) * 3),
        -np.cos(x) * np.sin(y + spacing / 2) * np.cos(z),
        np.sin(x + spacing / 2) * np.cos(y) * np.cos(z),
    ]
    line = 2 * np.cos(spacing * np.arange(cells)) - 2
    eigenvalues = line[:, None, None] + line[:, None] + line[: cells // 2 + 1]
    eigenvalues[0, 0, 0] = np.inf

    def rates(velocity: list[np.ndarray]) -> list[np.ndarray]:
        result = [np.zeros_like(a) for a in velocity]
        for i, a in enumerate(velocity):
            for j, b in enumerate(velocity):
                above = np.roll(a, -1, j)
                carried = (a + above) * (b + np.roll(b, -1, i)) * (0.25 / spacing)
                flux = (above - a) * (1 / (reynolds * spacing**2)) - carried
                result[i] += flux - np.roll(flux, 1, j)
        return result

    def advanced(share: float, slopes: list[np.ndarray]) -> list[np.ndarray]:
        moved = [a + share * dt * slope for a, slope in zip(velocity, slopes)]
        divergence = sum(a - np.roll(a, 1, i) for i, a in enumerate(moved))
        pressure = np.fft.irfftn(np.fft.rfftn(divergence) / eigenvalues, (cells,) * 3, (0, 1, 2))
        return [a - (np.roll(pressure, -1, i) - pressure) for i, a in enumerate(moved)]

    for _ in range(steps):
        slopes = [rates(velocity)]
        for share in 0.5, 0.5, 1:
            slopes.append(rates(advanced(share, slopes[-1])))
        velocity = advanced(1 / 6, [a + 2 * (b + c) + d for a, b, c, d in zip(*slopes)])
    return velocity
