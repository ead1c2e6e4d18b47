#!/usr/bin/python3
"""Compares bench/scale_model.py with runs on two make-believe nodes, whose links are throttled. Needs root.

    bench/scale_check.py build/fp64sim

The model gets the rate of one block alone, and the latency, bandwidth and overlap that mpi4py finds between the
nodes. Nothing is fitted to the runs. It needs two idle cores, and exits 1 if the model is off by more than 15%.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import mpi4py

from scale_model import Machine, plan_for, step_seconds

mpi4py.rc.initialize = False  # or the programs that this one starts would take themselves for its ranks
from mpi4py import MPI  # noqa: E402

NODES = Path(__file__).resolve().parents[1] / "scripts/local-nodes"
TOLERANCE = 0.15
HEAT = """
grid: {shape: [256, 128, 128]}
time: {steps: 200}
boundary: {z: periodic, y: zero, x: zero}
fields: {u: 1 + uniform(1)}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.1 * lap(u)}
run: {backend: cpu, threads: 1}
"""
BLOCK = ["--set", "grid.shape=[128, 128, 128]"]
FACES = 2 * 128**2 * 8  # bytes
PIECES_OF_WORK = 4
SPLIT = ["--decomposition", "2,1,1"]


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return MPI.COMM_WORLD.allreduce(statistics.median(seconds), MPI.MAX)


def exchange_seconds(size: int, repeats: int, work: Callable[[], object] | None = None) -> float:
    """On each of two ranks. As in fp64sim, the send comes first, and MPI is called between pieces of work."""
    world, sent, received = MPI.COMM_WORLD, bytearray(size), bytearray(size)

    def exchange() -> None:
        requests = [world.Isend(sent, 1 - world.rank), world.Irecv(received, 1 - world.rank)]
        if work:
            for _ in range(PIECES_OF_WORK):
                work()
                MPI.Request.Testall(requests)
        MPI.Request.Waitall(requests)

    return median_seconds(exchange, repeats)


def overlap_of(size: int) -> float:
    """What is saved by doing an exchange, and work that takes as long, at the same time."""
    alone, trial = exchange_seconds(size, 50), 10**5
    count = round(trial * alone / PIECES_OF_WORK / median_seconds(lambda: sum(range(trial)), 50))
    work = PIECES_OF_WORK * median_seconds(lambda: sum(range(count)), 50)
    saved = alone + work - exchange_seconds(size, 50, lambda: sum(range(count)))
    return min(max(saved / min(alone, work), 0), 1)


def print_link() -> None:
    MPI.Init()
    latency = exchange_seconds(8, 1000)
    bandwidth = 4 * FACES / (exchange_seconds(4 * FACES, 15) - latency)
    overlap = overlap_of(FACES)
    if MPI.COMM_WORLD.rank == 0:
        print(latency, bandwidth, overlap)
    MPI.Finalize()


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr.strip())
    return done.stdout


def measured_step(command: list[object], out: Path, rounds: int) -> float:
    seconds = []
    for _ in range(rounds):
        output_of(*command, "--out", out, "--fresh")
        summary = json.loads((out / "summary.json").read_text())
        seconds.append(summary["step_seconds"] / summary["steps_taken"])
    return statistics.median(seconds)


def compare(binary: str, throttle: int, depths: list[int], rounds: int, folder: Path) -> bool:
    config, out = folder / "heat.yaml", folder / "run"
    config.write_text(HEAT)
    on_nodes = [NODES, folder, 2, throttle, "mpirun", "--bind-to", "none", "-n", 2]
    link = output_of(*on_nodes, sys.executable, __file__, "--link")
    latency, bandwidth, overlap = map(float, link.split())
    holds = True
    for depth in depths:
        os.environ["FP64SIM_DEPTH"] = str(depth)
        plan = plan_for([binary, "check", str(config), *SPLIT], 2)
        alone = measured_step([binary, "run", config, *BLOCK], out, rounds)
        model = step_seconds(plan, Machine(128**3 / alone, latency, bandwidth, overlap))
        measured = measured_step([*on_nodes, binary, "run", config, *SPLIT], out, rounds)
        holds &= abs(model / measured - 1) <= TOLERANCE
        print(
            f"{bandwidth / 1e6:6.1f} {latency * 1e6:10.0f} {overlap:7.2f} {depth:5} {alone * 1e3:8.2f} "
            f"{model * 1e3:8.2f} {measured * 1e3:11.2f} {model / measured - 1:+6.1%}",
            flush=True,
        )
    return holds


def main() -> None:
    if sys.argv[1:] == ["--link"]:
        return print_link()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary")
    parser.add_argument("--throttles", type=float, nargs="+", default=[20e6, 60e6, 120e6], help="in bytes/s")
    parser.add_argument("--depths", type=int, nargs="+", default=[1, 4], help="steps per sweep")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("  MB/s latency/us overlap depth alone/ms model/ms measured/ms  error")
    with tempfile.TemporaryDirectory() as folder:
        holds = [
            compare(args.binary, int(each), args.depths, args.rounds, Path(folder)) for each in args.throttles
        ]
    sys.exit(0 if all(holds) else 1)


if __name__ == "__main__":
    main()
