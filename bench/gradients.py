"""The cost of a gradient, in forward runs and beside JAX's, on the same schemes.

Both get the memory for about twice the root of the number of steps: JAX by a checkpoint round each step and
round each segment of them. A wave, a Cahn-Hilliard run and a solve must also agree with JAX to 1e-10.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from convolutions import Report, import_fp64sim, median_seconds, require_agreement

Array = Any
EIGHTH_ORDER = [-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560]
AGREEMENT = 1e-10


def neighbour(padded: Array, depth: int, axis: int, shift: int) -> Array:
    starts = [depth + shift * (each == axis) for each in range(3)]
    return padded[tuple(slice(first, first + n - 2 * depth) for first, n in zip(starts, padded.shape))]


def laplacian(jnp: Any, u: Array, weights: list[float], mode: str) -> Array:
    depth = len(weights) - 1
    padded = jnp.pad(u, depth, mode)
    rings = (
        weight * sum(neighbour(padded, depth, axis, side * cells) for axis in range(3) for side in (-1, 1))
        for cells, weight in enumerate(weights[1:], 1)
    )
    return 3 * weights[0] * u + sum(rings)


def conduction(jnp: Any, k: Array, u: Array) -> Array:
    """div(k * grad(u)) between closed walls, with the harmonic mean of k on each face."""
    total = 0
    for axis in range(3):
        low, high = (
            tuple(part if each == axis else slice(None) for each in range(3))
            for part in (slice(-1), slice(1, None))
        )
        flux = 2 * k[low] * k[high] / (k[low] + k[high]) * (u[high] - u[low])
        total += jnp.diff(jnp.pad(flux, [(int(each == axis),) * 2 for each in range(3)]), axis=axis)
    return total


@dataclass
class Job:
    """The objective is sum(u^2) at the end, and the input is the field c."""

    name: str
    steps: int
    config: dict[str, Any]
    step: Callable[[Any, Array, tuple[Array, ...]], tuple[Array, ...]]  # of jax, c and the levels of u
    levels: int = 1


def implicit_step(jax: Any, c: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
    return (
        jax.scipy.sparse.linalg.cg(lambda u: u - 9 * conduction(jax.numpy, c, u), state[0], tol=1e-14)[0],
    )


def cahn_hilliard_step(jax: Any, c: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
    (u,) = state
    potential = u**3 - u - 9 * c * laplacian(jax.numpy, u, [-2, 1], "wrap")
    return (u + 0.005 * laplacian(jax.numpy, potential, [-2, 1], "wrap"),)


WAVE = Job(
    "eighth-order wave",
    196,
    {
        "boundary": "zero",
        "kernels": {"lap": {"type": "laplacian", "order": 8}},
        "step": {"u": "2*u - u[t-1] + c * lap(u)"},
    },
    lambda jax, c, u: (2 * u[0] - u[1] + c * laplacian(jax.numpy, u[0], EIGHTH_ORDER, "constant"), u[0]),
    levels=2,
)
DIFFUSION = Job(
    "heat, c * lap(u)",
    100,
    {"boundary": "reflect", "kernels": {"lap": {"type": "laplacian"}}, "step": {"u": "u + c * lap(u)"}},
    lambda jax, c, u: (u[0] + c * laplacian(jax.numpy, u[0], [-2, 1], "symmetric"),),
)
HEAT = Job(
    "heat, div(c * grad(u))",
    100,
    {"boundary": "reflect", "step": {"u": "u + div(c * grad(u))"}},
    lambda jax, c, u: (u[0] + conduction(jax.numpy, c, u[0]),),
)
CAHN_HILLIARD = Job(
    "Cahn-Hilliard",
    100,
    {
        "boundary": "periodic",
        "kernels": {"lap": {"type": "laplacian"}},
        "step": {"u": "u + 0.005 * lap(u^3 - u - 9 * c * lap(u))"},
    },
    cahn_hilliard_step,
)
SOLVE = Job(
    "implicit heat",
    4,
    {
        "boundary": "reflect",
        "step": [{"old": "u"}, {"solve": "u - 9 * div(c * grad(u)) == old", "for": "u", "tolerance": 1e-13}],
    },
    implicit_step,
)


def by_jax(job: Job, start: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    import jax

    jax.config.update("jax_enable_x64", True)
    root = math.isqrt(job.steps)

    def objective(c: Array, u: Array) -> Array:
        def repeated(advance: Callable[[Any], Any]) -> Callable[[Any], Any]:
            body = jax.checkpoint(lambda state, _: (advance(state), None))
            return lambda state: jax.lax.scan(body, state, length=root)[0]

        return (repeated(repeated(lambda state: job.step(jax, c, state)))((u,) * job.levels)[0] ** 2).sum()

    gradient = jax.jit(jax.grad(objective)).lower(start, start).compile()
    return lambda c: np.asarray(gradient(c, start))


def time_job(fp64sim: Any, job: Job, side: int, runs: int, threads: int) -> Report:
    rng = np.random.default_rng(1)
    c, start = rng.uniform(0.05, 0.1, (side,) * 3), rng.uniform(-1, 1, (side,) * 3)
    scratch = {"old": {"scratch": True}} if job is SOLVE else {}
    config = {**job.config, "time": {"steps": job.steps}, "fields": {"c": c, "u": start, **scratch}}
    memory = f"{2 * math.isqrt(job.steps) * job.levels * start.nbytes}B"
    asking = {**config, "gradient": {"of": "sum(u^2)", "for": ["c"], "memory": memory}}
    forward, both_ways = (
        fp64sim.Simulation(each, backend="cpu", threads=threads, quiet=True) for each in (config, asking)
    )
    peer = by_jax(job, start)
    theirs = []
    seconds = median_seconds({"jax": lambda: theirs.append(peer(c))}, runs if side < 128 else 1)
    require_agreement("JAX", both_ways.gradient()[1]["c"], theirs[-1], AGREEMENT)

    def run() -> None:
        forward.reset()
        forward.run()

    def gradient() -> None:
        both_ways.reset()
        both_ways.gradient()

    seconds |= median_seconds({"forward": run, "gradient": gradient}, 3 * runs if side < 128 else runs)
    return {"job": f"{job.name}, {side}³, {job.steps} steps", "seconds": seconds}


def time_jobs(build: Path, side: int | None, runs: int, threads: int) -> list[Report]:
    fp64sim = import_fp64sim(build)
    sized = [(job, each) for job in (WAVE, DIFFUSION, HEAT) for each in ([side] if side else [64, 192])]
    return [
        time_job(fp64sim, job, each, runs, threads)
        for job, each in [*sized, (CAHN_HILLIARD, 48), (SOLVE, 48)]
    ]


def table(jobs: list[Report]) -> str:
    rows = [["job", "forward", "gradient", "in forward runs", "JAX's gradient", "gain"], ["---"] * 6]
    for job in jobs:
        forward, ours, theirs = (job["seconds"][name] for name in ("forward", "gradient", "jax"))
        times = [f"{forward:.3g} s", f"{ours:.3g} s", f"{ours / forward:.1f}", f"{theirs:.3g} s"]
        rows.append([job["job"], *times, f"{theirs / ours:.1f}×"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
