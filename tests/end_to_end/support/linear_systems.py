"""Systems of equations in two dimensions, each as a config and as SciPy solves the same scheme.

NumPy evaluates the equations' own text, on arrays that are padded by the walls' rules. That gives the matrix.
"""

import json
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from product import final

PAD = 2
PERIODIC, CLAMPED = {"x": "periodic", "y": "periodic"}, {"x": {"dirichlet": 0}, "y": {"dirichlet": 0}}
SEALED = {"x": "reflect", "y": "reflect"}


@dataclass
class Shift:
    axis: int
    by: int = 0

    def __add__(self, by):
        return Shift(self.axis, by)

    def __sub__(self, by):
        return Shift(self.axis, -by)


class Padded(np.ndarray):
    def __getitem__(self, key):
        return np.roll(np.asarray(self), -key.by, key.axis).view(Padded)


def padded(values, walls, with_values):
    for axis, name in (-1, "x"), (-2, "y"):
        ghosts = []
        for side, inner in ("low", np.arange(PAD)[::-1]), ("high", -1 - np.arange(PAD)):
            rule, mirrored = walls.get(f"{name}_{side}", walls.get(name)), values.take(inner, axis)
            if isinstance(rule, dict):
                ghosts.append(2 * rule["dirichlet"] * with_values - mirrored)
            else:
                ghosts.append(
                    {"periodic": values.take(-1 - inner, axis), "reflect": mirrored, "zero": 0 * mirrored}[
                        rule
                    ]
                )
        values = np.concatenate([ghosts[0], values, ghosts[1]], axis)
    return values.view(Padded)


@dataclass
class System:
    shape: tuple
    spacing: float
    equations: dict  # by unknown
    walls: dict  # by unknown
    given: dict = field(default_factory=dict)  # arrays
    starts: dict = field(default_factory=dict)  # numbers or arrays
    free_levels: tuple = ()  # each has the letters of the unknowns that share it

    def start(self, name):
        return np.broadcast_to(self.starts.get(name, 0.0), self.shape).astype(float)

    def walls_of(self, name):
        first = next(iter(self.walls.values()))
        return self.walls.get(name) or {
            a: "periodic" if first.get(a) == "periodic" else "reflect" for a in "xy"
        }

    def config(self, folder, **options):
        fields = {}
        for name, values in {**self.given, **{name: self.start(name) for name in self.equations}}.items():
            np.save(folder / f"{name}.npy", values[None].astype(float))
            fields[name] = {"init": {"file": str(folder / f"{name}.npy")}, "boundary": self.walls_of(name)}
        return json.dumps(
            {
                "grid": {
                    "shape": dict(zip("yx", self.shape)),
                    "spacing": {"x": self.spacing, "y": self.spacing},
                },
                "time": {"steps": 1},
                "fields": fields,
                "kernels": {"lap": {"type": "laplacian"}},
                "step": {"solve": list(self.equations.values()), "for": list(self.equations), **options},
                "monitors": {"values": {"iterations": f"iterations({next(iter(self.equations))})"}},
            }
        )

    def residuals(self, values):
        """Of a batch of vectors, with all the unknowns in each."""
        x, y, h = Shift(-1), Shift(-2), self.spacing
        names = {"x": x, "y": y, "dx": h, "dy": h, "where": lambda *three: np.where(*three).view(Padded)}
        names["lap"] = lambda u: (u[x + 1] + u[x - 1] + u[y + 1] + u[y - 1] - 4 * u) / h**2
        arrays = dict(zip(self.equations, values.reshape(len(values), -1, *self.shape).swapaxes(0, 1)))
        for name, array in {**self.given, **arrays}.items():
            names[name] = padded(array.astype(values.dtype), self.walls_of(name), True)
        rows = [eval("(" + text.replace("==", ") - (") + ")", names) for text in self.equations.values()]
        return np.stack([np.asarray(row)[..., PAD:-PAD, PAD:-PAD] for row in rows], 1).reshape(values.shape)

    def solution(self):
        cells, names = int(np.prod(self.shape)), list(self.equations)
        size, huge = cells * len(names), 2.0**200  # beside which the right side is lost
        at_zero = self.residuals(np.zeros((1, size)))
        matrix = (self.residuals(huge * np.eye(size)) - at_zero).T / huge
        matrix[np.abs(matrix) < 1e-40] = 0
        is_solved = matrix.any(1)
        is_solved &= matrix[:, is_solved].any(1)
        owners = np.repeat(names, cells)
        levels = np.array([np.isin(owners, list(sharing)) for sharing in self.free_levels], float)
        matrix = sparse.csr_matrix(matrix[is_solved][:, is_solved])
        rows = sparse.diags(1 / abs(matrix).max(1).toarray().ravel())
        matrix = rows @ matrix
        if self.free_levels:
            border = sparse.csr_matrix(levels[:, is_solved])
            matrix = sparse.bmat([[matrix, border.T], [border, None]])
        factors = splu(matrix.tocsc())
        values = np.concatenate([self.start(name).ravel() for name in names]).astype(np.longdouble)
        for _ in range(4):
            residual = rows @ self.residuals(values[None])[0, is_solved].astype(float)
            values[is_solved] -= factors.solve(np.r_[residual, np.zeros(len(levels))])[: is_solved.sum()]
        return dict(zip(names, values.astype(float).reshape(-1, *self.shape)))

    def errors(self, out):
        """By unknown, as a share of its range or of its change, whichever is less, beyond rounding."""
        shares = {}
        for name, exact in self.solution().items():
            error = np.abs(final(out, name).squeeze() - exact).max() - 2e-14 * np.abs(exact).max()
            shares[name] = max(error, 0) / min(np.ptp(exact), np.abs(exact - self.start(name)).max())
        return shares


def centres(shape):
    return np.meshgrid(*[(np.arange(n) + 0.5) / n for n in shape], indexing="ij")


def disc(shape, radius=0.25):
    y, x = centres(shape)
    return np.hypot(x - 0.47, y - 0.52) < radius


def bump(shape):
    y, x = centres(shape)
    return np.exp(-((x - 0.4) ** 2 + (y - 0.3) ** 2) / 0.02)


def stokes(shape, pore=None, h=1, viscosity=1, force=1, pressure=0, scales=(1, 1, 1)):
    pore = ~disc(shape) if pore is None else pore
    return System(
        shape,
        h,
        {
            "u": f"{scales[0]} * open_x * ({viscosity} * lap(u) - (p - p[x-1])/dx + {force}) == 0",
            "v": f"{scales[1]} * open_y * ({viscosity} * lap(v) - (p - p[y-1])/dy) == 0",
            "p": f"{scales[2]} * pore * ((u[x+1] - u)/dx + (v[y+1] - v)/dy) == 0",
        },
        dict.fromkeys("uvp", PERIODIC),
        {"pore": pore, "open_x": pore & np.roll(pore, 1, 1), "open_y": pore & np.roll(pore, 1, 0)},
        {"p": pressure},
        ("p",),
    )


def cavity(shape, reynolds=0, mass=0, viscosity=1):
    """With a lid that slides. A Reynolds number adds the Jacobian of a vortex's advection."""
    y, x = centres(shape)
    wind = {
        "a": np.sin(np.pi * x) ** 2 * np.sin(2 * np.pi * y),
        "b": -np.sin(2 * np.pi * x) * np.sin(np.pi * y) ** 2,
    }

    def rest(u, own):
        along = lambda a, b, u: f"{a} * ({u}[x+1] - {u}[x-1]) + {b} * ({u}[y+1] - {u}[y-1])"  # noqa: E731
        flow = f" - {reynolds} * ({along('a', 'b', u)} + {along('u', 'v', own)}) / (2*dx)" if reynolds else ""
        return (
            f"mu * lap({u}) - {mass} * {u}{flow}" if np.ndim(viscosity) else f"lap({u}) - {mass} * {u}{flow}"
        )

    return System(
        shape,
        1 / shape[1],
        {
            "u": f"open_x * ({rest('u', 'a')}) == open_x * (p - p[x-1])/dx",
            "v": f"open_y * ({rest('v', 'b')}) == open_y * (p - p[y-1])/dy",
            "p": "u[x+1] - u == v - v[y+1]",
        },
        {
            "u": {"x": "zero", "y_low": {"dirichlet": 0}, "y_high": {"dirichlet": 1}},
            "v": {"x": {"dirichlet": 0}, "y": "zero"},
            "p": SEALED,
        },
        {"open_x": x > x.min(), "open_y": y > y.min(), "mu": viscosity + 0 * x, **wind},
        free_levels=("p",),
    )


def elasticity(shape, poisson=0.3, contrast=1, modulus=1, h=1, stiff=None, walls=CLAMPED):
    """Plane strain on a staggered grid, with an inclusion and a body force."""
    shear = modulus / (2 + 2 * poisson) * np.where(disc(shape) if stiff is None else stiff, contrast, 1)
    spread = f"{2 * poisson / (1 - 2 * poisson)} * (u[x+1] - u + v[y+1] - v)"
    xx, yy = (f"(g * ({spread} + 2 * ({u}[{a}+1] - {u})))" for u, a in ("ux", "vy"))
    xy = "(4 / (1/g + 1/g[x-1] + 1/g[y-1] + 1/g[x-1][y-1]) * (u - u[y-1] + v - v[x-1]))"
    return System(
        shape,
        h,
        {
            "u": f"({xx} - {xx}[x-1] + {xy}[y+1] - {xy}) / (dx*dx) == f",
            "v": f"({yy} - {yy}[y-1] + {xy}[x+1] - {xy}) / (dx*dx) == 0",
        },
        dict.fromkeys("uv", walls),
        {"g": shear, "f": bump(shape) - (walls == PERIODIC) * bump(shape).mean()},
        free_levels=("u", "v") if walls == PERIODIC else (),
    )


def reaction(shape, rate=1e6, diffusion=(1, 0.01, 0)):
    """An implicit step of a <-> b <-> c, at rates that vary in space."""
    a, b, c = (f"{name} - {d} * lap({name})" if d else name for name, d in zip("abc", diffusion))
    return System(
        shape,
        1 / shape[1],
        {
            "a": f"{a} + k * (a - 3*b) == 300 + old",
            "b": f"{b} - k * (a - 3*b) + {rate} * (b - c) == 100",
            "c": f"{c} - {rate} * (b - c) == 100",
        },
        dict.fromkeys("abc", SEALED),
        {"old": bump(shape), "k": rate * (0.01 + centres(shape)[1])},
        {"a": 300, "b": 100, "c": 100},
    )


def cahn_hilliard(shape, dt=1, walls=PERIODIC):
    old = np.tanh(4 * np.sin(14 * bump(shape)) + np.random.default_rng(1).normal(size=shape))
    return System(
        shape,
        1,
        {"c": f"c - {dt} * lap(mu) == old", "mu": "mu == (old*old + 1) * c - 2 * old - lap(c)"},
        dict.fromkeys(["c", "mu"], walls),
        {"old": old},
        {"c": old},
    )


def helmholtz(shape, wavelengths=2, loss=0.1):
    k2 = (2 * np.pi * wavelengths) ** 2
    return System(
        shape,
        1 / shape[1],
        {
            "re": f"lap(re) + {k2} * (re - {loss} * im) == f",
            "im": f"lap(im) + {k2} * (im + {loss} * re) == 0",
        },
        dict.fromkeys(["re", "im"], CLAMPED),
        {"f": bump(shape)},
    )


def eddy_currents(shape, rate=1e4):
    return System(
        shape,
        1 / shape[1],
        {"re": f"lap(re) + {rate} * s * im == f", "im": f"1e9 * ({rate} * s * re - lap(im)) == 0"},
        dict.fromkeys(["re", "im"], SEALED),
        {"f": bump(shape), "s": disc(shape)},
    )


def darcy(shape, contrast=1e3):
    """The fluxes are unknowns too."""
    return System(
        shape,
        1e-3,
        {
            "p": "(u[x+1] - u)/dx + (v[y+1] - v)/dy == 0",
            "u": "u * 1e-3 / k + (p - p[x-1])/dx == 1e4",
            "v": "v * 1e-3 / k + (p - p[y-1])/dy == 0",
        },
        dict.fromkeys("uvp", PERIODIC),
        {"k": 1e-12 / np.where(disc(shape), contrast, 1)},
        {"p": 101325},
        ("p",),
    )


def consolidation(shape, conductance=1e-3):
    """An implicit step of Biot's equations, with a shear modulus of 1e9."""
    spread = "(u[x+1] - u + v[y+1] - v)"
    return System(
        shape,
        1,
        {
            "u": f"1e9 * (lap(u) + 2 * ({spread} - {spread}[x-1])) - (p - p[x-1]) == 1e4 * f",
            "v": f"1e9 * (lap(v) + 2 * ({spread} - {spread}[y-1])) - (p - p[y-1]) == 0",
            "p": f"{spread} - {conductance}e-9 * lap(p) == 0",
        },
        dict.fromkeys("uvp", PERIODIC),
        {"f": bump(shape) - bump(shape).mean()},
        free_levels=("u", "v", "p"),
    )


def potentials(shape):
    """Inside and outside the cells of a tissue. Nothing fixes the level that they share."""
    return System(
        shape,
        1,
        {"a": "lap(a) - k * (a - b) == f", "b": "3 * lap(b) + k * (a - b) == -f[x+1][y+1]"},
        dict.fromkeys("ab", PERIODIC),
        {"f": bump(shape), "k": 1 + 10 * disc(shape)},
        {"a": -80, "b": 5},
        ("ab",),
    )
