"""Jobs with a linear equation or a stiff one in them, beside hypre, SciPy and NumPy."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import elastic_solids
import spectral_peers
from convolutions import Report, import_fp64sim, median_seconds, require_agreement
from stiff_reactions import time_robertson

BENCH = Path(__file__).resolve().parent
CONFIGS = BENCH.parent / "configs"
VORTEX_STEPS = 10


def run_hypre(folder: Path, side: int, ranks: int) -> tuple[int, float]:
    """Its iterations and seconds. Its threads are ranks, since Debian builds it without OpenMP."""
    launcher = ["mpirun", "--oversubscribe", "-n", str(ranks)]
    command = [*launcher, "./hypre_poisson", str(side), "right_side", "solution", "conductivity"]
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    environment = {**os.environ, **as_root, "OMP_NUM_THREADS": "1"}
    iterations, seconds = subprocess.check_output(command, cwd=folder, env=environment, text=True).split()
    return int(iterations), float(seconds)


def time_beside_hypre(
    fp64sim: Any, right_side: np.ndarray, conductivity: np.ndarray | None, runs: int, threads: int
) -> tuple[Report, np.ndarray]:
    """Each is timed from arrays in memory to the solution, with the set-up of any coarse grids."""
    varies = conductivity is not None
    config: dict[str, Any] = {
        "time": {"steps": 1},
        "fields": {"f": right_side, "u": {"boundary": {"dirichlet": 0}}},
        "step": {"solve": "div(k * grad(u)) == f" if varies else "div(grad(u)) == f", "for": "u"},
        "monitors": {"values": {"count": "iterations(u)"}},
    }
    if varies:
        config["fields"]["k"] = {"init": conductivity, "boundary": "nearest"}
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compiler = ["mpicc", "-O2", "-I/usr/include/hypre", "-o", "hypre_poisson"]
        subprocess.run([*compiler, BENCH / "hypre_poisson.c", "-lHYPRE"], cwd=folder, check=True)
        right_side.tofile(folder / "right_side")
        (np.ones_like(right_side) if conductivity is None else conductivity).tofile(folder / "conductivity")
        for _ in range(runs):
            simulation = fp64sim.Simulation(config, backend="cpu", threads=threads, quiet=True)
            begin = time.perf_counter()
            simulation.advance(1)
            ours.append(time.perf_counter() - begin)
            iterations, seconds = run_hypre(folder, len(right_side), threads)
            theirs.append(seconds)
        solution = np.fromfile(folder / "solution").reshape(right_side.shape)
    require_agreement("hypre", simulation.fields["u"], solution, 1e-6)
    report = {
        "peer": "hypre's PCG with PFMG",
        "seconds": {"fp64sim": statistics.median(ours), "peer": statistics.median(theirs)},
        "iterations": {"fp64sim": int(simulation.monitors["count"][-1]), "peer": iterations},
    }
    return report, simulation.fields["u"]


def time_poisson(fp64sim: Any, side: int, runs: int, threads: int) -> Report:
    right_side = np.random.default_rng(1).normal(size=(side,) * 3)
    job = f"Poisson's equation on {side}³, to 1e-8"
    constant, solution = time_beside_hypre(fp64sim, right_side, None, runs, threads)
    require_agreement("SciPy", solution, spectral_peers.poisson(right_side, threads), 1e-10)
    by_sines = median_seconds({"peer": lambda: spectral_peers.poisson(right_side, threads)}, runs)
    z, y, x = np.ix_(*[np.sin(4 * np.pi * (np.arange(side) + 0.5) / side)] * 3)
    varying, _ = time_beside_hypre(fp64sim, right_side, 10 ** (z * y * x), runs, threads)
    return {
        "poisson": {"job": job, **constant},
        "poisson_by_sines": {"job": job, "peer": "SciPy's DST", "seconds": constant["seconds"] | by_sines},
        "varying_coefficient": {"job": "the same, with a coefficient from 0.1 to 10", **varying},
    }


def run_config(fp64sim: Any, path: Path, threads: int, changes: dict[str, Any]) -> Any:
    simulation = fp64sim.Simulation(path, set=changes, backend="cpu", threads=threads, quiet=True)
    simulation.run()
    return simulation


def run_shipped(fp64sim: Any, name: str, threads: int, changes: dict[str, Any]) -> Any:
    return run_config(fp64sim, CONFIGS / f"{name}.yaml", threads, changes)


def time_convection(fp64sim: Any, runs: int, threads: int) -> Report:
    def run() -> Any:
        return run_config(fp64sim, BENCH / "flows/convection.yaml", threads, {})

    steady = run()
    calls = {"fp64sim": run, "peer": lambda: spectral_peers.convection(steady.step)}
    require_agreement("NumPy", steady.fields["T"].squeeze(), calls["peer"](), 1e-10)
    job = f"a heated cavity on 48², {steady.step} steps"
    return {"job": job, "peer": "NumPy with SciPy's DCT", "seconds": median_seconds(calls, runs)}


def time_taylor_green(fp64sim: Any, side: int, runs: int, threads: int) -> Report:
    changes = {"grid.shape": side, "time.end": f"{VORTEX_STEPS} * dt"}
    calls = {
        "fp64sim": lambda: run_shipped(fp64sim, "taylor_green", threads, changes).fields["u"],
        "peer": lambda: spectral_peers.taylor_green(side, VORTEX_STEPS)[2],
    }
    require_agreement("NumPy", calls["fp64sim"](), calls["peer"](), 1e-6)
    job = f"Taylor-Green on {side}³, {VORTEX_STEPS} steps"
    return {"job": job, "peer": "NumPy with FFTs", "seconds": median_seconds(calls, runs)}


def time_pfhub(fp64sim: Any, runs: int, threads: int) -> Report:
    calls = {
        "fp64sim": lambda: run_shipped(fp64sim, "pfhub_1a", threads, {}).monitors["free_energy"][-1],
        "peer": lambda: spectral_peers.pfhub_1a()[1],
    }
    require_agreement("NumPy", calls["fp64sim"](), calls["peer"](), 0.02)  # the schemes differ
    return {"job": "PFHub 1a to t = 1000", "peer": "NumPy with FFTs", "seconds": median_seconds(calls, runs)}


def time_jobs(build: Path, side: int | None, runs: int, threads: int) -> Report:
    fp64sim = import_fp64sim(build)
    return {
        **time_poisson(fp64sim, side or 256, runs, threads),
        "taylor_green": time_taylor_green(fp64sim, side or 128, runs, threads),
        "convection": time_convection(fp64sim, runs, threads),
        "pfhub_1a": time_pfhub(fp64sim, runs, threads),
        **elastic_solids.time_solids(fp64sim, side or 128, runs, threads),
        "robertson": time_robertson(fp64sim, runs, threads),
    }


def table(jobs: Report) -> str:
    rows = [["job", "fp64sim", "peer", "its time", "gain"], ["---"] * 5]
    for job in jobs.values():
        ours, theirs = job["seconds"]["fp64sim"], job["seconds"]["peer"]
        rows.append([job["job"], f"{ours:.3g} s", job["peer"], f"{theirs:.3g} s", f"{theirs / ours:.1f}×"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
