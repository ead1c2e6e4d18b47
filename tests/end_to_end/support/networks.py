"""Random problems of conduction for `solve`, and their exact answers.

The answers come from Gaussian elimination in extended precision that never subtracts: a pivot is the sum of its
row's conductances. So they are right at any contrast.
"""

import numpy as np
from scipy import ndimage

AXES = {"y": 0, "x": 1}
SPELLINGS = {
    "fluxes": "across(x) - across(x)[x-1] + across(y) - across(y)[y-1]",
    "neighbours": "tie(x) * u[x+1] + tie(x)[x-1] * u[x-1] + tie(y) * u[y+1] + tie(y)[y-1] * u[y-1]"
    " - (tie(x) + tie(x)[x-1] + tie(y) + tie(y)[y-1]) * u",
}


def material(rng, shape, kind):
    """From 0 to 1: the exponent of the contrast in each cell."""
    noise = rng.normal(size=shape)
    if kind == "layers":
        return np.broadcast_to(np.arange(shape[1]) // rng.integers(2, 8) % 2, shape)
    if kind == "islands":
        return ndimage.gaussian_filter(noise, 1.5) > 0.08
    if kind == "smooth":
        smooth = ndimage.gaussian_filter(noise, 2)
        return (smooth - smooth.min()) / np.ptp(smooth)
    return {"speckles": noise > 0.3, "grains": rng.random(shape)}[kind]


class Network:
    """sink * (u - old) - div(k grad u) = source, between walls in x of which the first has a value."""

    def __init__(self, seed, most_digits, shapes=((1, 61), (12, 16), (20, 23))):
        rng = np.random.default_rng(seed)
        self.shape = shapes[rng.integers(len(shapes))]
        self.kind = rng.choice(["layers", "islands", "smooth", "speckles", "grains"])
        self.contrast = 10.0 ** rng.choice([most_digits, rng.uniform(0, most_digits)])
        self.scale, conductance = 10.0 ** rng.uniform(-20, 20, 2)
        self.offset = self.scale * rng.choice([0, 300, 1e8, -(10 ** rng.uniform(0, 8))])
        self.k = conductance * self.contrast ** material(rng, self.shape, self.kind)
        self.is_masked = self.shape[0] > 1 and rng.random() < 0.4
        if self.is_masked:
            is_open = ndimage.gaussian_filter(rng.normal(size=self.shape), 1) < 0.15
            is_open[0, 0] = True
            self.k = self.k * is_open
        self.sink = conductance * rng.choice([0, 0, 10 ** rng.uniform(-3, 6)])
        self.old = self.offset + self.scale * rng.random(self.shape)
        self.far_wall = rng.choice(["dirichlet", "dirichlet", "neumann", "robin"])
        self.far_value = {
            "dirichlet": self.offset + self.scale,
            "neumann": self.scale / self.contrast / self.shape[1],
            "robin": self.offset + self.scale,
        }[self.far_wall]
        self.transfer = 10 ** rng.uniform(-6, 1)
        self.is_fixed = self.fixed_cells()
        self.source = rng.choice([0, 1]) * conductance * self.scale * rng.normal(size=self.shape) / 100
        self.source *= self.is_fixed
        self.spelling = rng.choice(list(SPELLINGS))
        self.exact = self.solution()
        self.start_kind = rng.choice(["cold", "level", "rough", "warm", "exact"])
        near = self.exact.astype(float)
        self.start = {
            "cold": np.zeros(self.shape),
            "level": np.full(self.shape, self.offset),
            "rough": self.old,
            "warm": near + 1e-4 * self.scale * rng.normal(size=self.shape),
            "exact": near,
        }[self.start_kind]

    def __str__(self):
        return (
            f"{self.shape} {self.kind} contrast {self.contrast:.0e} offset {self.offset / self.scale:.0e} "
            f"{'masked ' * self.is_masked}{'sink ' * bool(self.sink)}{self.far_wall} {self.spelling} {self.start_kind}"
        )

    def fixed_cells(self):
        """The others are solid, or lie in sealed pores, which may take any level."""
        if self.sink:
            return np.ones(self.shape, bool)
        labels, _ = ndimage.label(self.k > 0)
        touching = labels[:, 0] if self.far_wall == "neumann" else labels[:, [0, -1]]
        if self.far_wall == "neumann" and not np.isin(labels[:, -1], [0, *touching]).all():
            self.far_value = 0.0
        return np.isin(labels, touching[touching > 0])

    def solution(self):
        """Of u - offset, to which the offset is added last."""
        wide = np.longdouble
        k, count = self.k.astype(wide), self.k.size
        number = np.arange(count).reshape(self.shape)
        ties = np.zeros((count, count), wide)
        for first, second in (number[:, :-1], number[:, 1:]), (number[:-1], number[1:]):
            a, b = k.flat[first], k.flat[second]
            ties[first, second] = ties[second, first] = 2 * a * b / np.where(a + b > 0, a + b, 1)
        held = np.full(self.shape, wide(self.sink)) + ~self.is_fixed
        right = self.source + self.sink * (self.old.astype(wide) - self.offset)
        held[:, 0] += 2 * k[:, 0]
        if self.far_wall == "neumann":
            right[:, -1] += k[:, -1] * self.far_value
        else:
            tie = k[:, -1] * (2 if self.far_wall == "dirichlet" else 1 / (0.5 + 1 / wide(self.transfer)))
            held[:, -1] += tie
            right[:, -1] += tie * (wide(self.far_value) - self.offset)
        held, right, u = held.ravel(), right.ravel(), np.zeros(count, wide)
        bands = [slice(i + 1, i + 1 + self.shape[1]) for i in range(count)]
        pivots = np.zeros(count, wide)
        for i, band in enumerate(bands):
            pivots[i] = held[i] + ties[i, band].sum()
            shares = ties[i, band] / pivots[i]
            ties[band, band] += np.outer(shares, ties[i, band])
            held[band] += shares * held[i]
            right[band] += shares * right[i]
        for i in reversed(range(count)):
            u[i] = (right[i] + ties[i, bands[i]] @ u[bands[i]]) / pivots[i]
        return u.reshape(self.shape) + self.offset

    def config(self, folder):
        for name in "k", "old", "source", "start":
            np.save(folder / f"{name}.npy", getattr(self, name))
        far = {"h": self.transfer, "ambient": self.far_value} if self.far_wall == "robin" else self.far_value
        walls = {"x_low": {"dirichlet": self.offset}, "x_high": {str(self.far_wall): far}, "y": "reflect"}
        return {
            "params": {"sink": self.sink},
            "time": {"steps": 1},
            "boundary": "nearest",
            "define": {
                "tie(a)": "where(k * k[a+1], 2 * (k * k[a+1]) / (k + k[a+1]), 0)",
                "across(a)": "tie(a) * (u[a+1] - u)",
            },
            "fields": {name: {"file": f"{name}.npy"} for name in ("k", "old", "source")}
            | {"u": {"init": {"file": "start.npy"}, "boundary": walls}},
            "step": {"solve": f"sink * (u - old) == source + ({SPELLINGS[self.spelling]})", "for": "u"},
            "monitors": {"values": {"count": "iterations(u)"}},
        }

    def error_of(self, u, tolerance):
        """As a share of what is allowed."""
        exact = self.exact[self.is_fixed]
        scale = np.ptp(exact)
        allowed = max(tolerance * scale, 100 * np.finfo(float).eps * np.abs(exact).max(), 1e-300)
        return float(np.abs(u.reshape(self.shape)[self.is_fixed] - exact).max() / allowed)
