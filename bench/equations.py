"""The workloads as the code generators take them: each gives the new fields in terms of the old."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

Expression = Any  # of SymPy
Offset = tuple[int, ...]  # z, y, x


class Reader(Protocol):
    def __call__(self, field: str, offset: Offset = (0, 0, 0), back: int = 0) -> Expression: ...


@dataclass(frozen=True)
class Equations:
    step: Callable[[Reader], dict[str, Expression]]
    levels: dict[str, int]  # how many time levels of each field a step touches; 1 for a static field
    reach: int


def laplacian(at: Reader, field: str, weights: tuple[float, ...] = (-2, 1)) -> Expression:
    """Taps of equal weight are added first, as someone who tunes by hand would write it."""
    result = 3 * weights[0] * at(field)
    for d, weight in enumerate(weights[1:], 1):
        ring = [(d, 0, 0), (-d, 0, 0), (0, d, 0), (0, -d, 0), (0, 0, d), (0, 0, -d)]
        result += weight * sum(at(field, offset) for offset in ring)
    return result


def dense(at: Reader, radius: int) -> Expression:
    n = 2 * radius + 1
    offsets = itertools.product(range(-radius, radius + 1), repeat=3)
    weights = {(z, y, x): 2 + math.sin(1 + x + n * y + n * n * z) for z, y, x in offsets}
    total = sum(weights.values())
    return sum(weight / total * at("u", offset) for offset, weight in weights.items())


def wave(at: Reader) -> dict[str, Expression]:
    eighth_order = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)
    return {"u": 2 * at("u") - at("u", back=1) + at("c") * laplacian(at, "u", eighth_order)}


def gray_scott(at: Reader) -> dict[str, Expression]:
    u, v = at("u"), at("v")
    return {
        "u": u + 0.12 * laplacian(at, "u") - u * v**2 + 0.04 * (1 - u),
        "v": v + 0.06 * laplacian(at, "v") + u * v**2 - 0.1 * v,
    }


EQUATIONS = {
    "heat7": Equations(lambda at: {"u": at("u") + 0.1 * laplacian(at, "u")}, {"u": 2}, 1),
    "box27": Equations(lambda at: {"u": dense(at, 1)}, {"u": 2}, 1),
    "wave25": Equations(wave, {"u": 3, "c": 1}, 4),
    "grayscott": Equations(gray_scott, {"u": 2, "v": 2}, 1),
    "dense7": Equations(lambda at: {"u": dense(at, 3)}, {"u": 2}, 3),
}
