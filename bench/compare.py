"""Times the standard workloads on fp64sim and on its peers, checks that all agree, and draws the chart."""

import argparse
import importlib.metadata
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml

import convolutions
import everyday
import gradients
import solvers
import training
from chart import draw, draw_convolutions
from conv_arrays import CHANNELS, time_conv3d
from peers import PEERS, Fields, Peer

ROOT = Path(__file__).resolve().parents[1]
BINARY = Path(os.environ.get("FP64SIM_BUILD_DIR") or ROOT / "build") / "fp64sim"
WORKLOADS = ["heat7", "box27", "wave25", "grayscott", "dense7", "conv9"]
FROM_PYTHON = [
    "convolutions",
    "everyday",
    "gradients",
    "solvers",
    "training",
]  # these are whole jobs, and need the Python package
SAMPLE = 48  # the side of the grid on which results are compared
TOLERANCE = 1e-12  # of the largest value
SHORTEST_RUN = 0.5  # seconds

Report = dict[str, Any]


def config_path(workload: str) -> Path:
    return ROOT / f"bench/workloads/{workload}.yaml"


def fp64sim(*arguments: object) -> str:
    command = [str(word) for word in (BINARY, *arguments, "--backend", "cpu")]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def sample_after(workload: str, steps: int) -> Fields:
    with tempfile.TemporaryDirectory() as out:
        sizes = (f"--set=grid.shape={SAMPLE}", f"--set=time.steps={steps}")
        fp64sim("run", config_path(workload), *sizes, "--out", out, "--quiet")
        with h5py.File(f"{out}/final.h5") as file:
            return {name: data[...] for name, data in file["fields"].items()}


def time_peer(kind: type[Peer], workload: str, shape: list[int], runs: int) -> Report:
    """The peer's grid is the sample, repeated. So the very code that is timed must reproduce fp64sim's
    result in the sample's low corner, which nothing from the sample's far walls has reached yet."""
    padding = [(0, n - SAMPLE) for n in shape] + [(0, 0)]
    sample = sample_after(workload, 0)
    peer = kind(workload, {name: np.pad(u, padding[: u.ndim], "wrap") for name, u in sample.items()})
    trials = [peer.advance(1, setting) for setting in peer.settings]

    corner = (slice(SAMPLE - len(trials) * peer.reach),) * 3
    expected = sample_after(workload, len(trials))
    error = max(
        np.abs(peer.field(name)[corner] - u[corner]).max() / np.abs(u).max() for name, u in expected.items()
    )
    if not error <= TOLERANCE:
        raise ArithmeticError(f"{kind.label} and fp64sim differ by {error:.3g} on {workload}")

    best = peer.settings[int(np.argmin(trials))]
    steps = min(math.ceil(SHORTEST_RUN / min(trials)), 100)
    rates = [math.prod(shape) * steps / peer.advance(steps, best) for _ in range(runs)]
    return {
        "version": importlib.metadata.version(kind.package),
        "setting": best,
        "steps": steps,
        "difference": float(error),
        "points_per_second": statistics.median(rates),
        "points_per_second_by_run": rates,
    }


def time_fp64sim(options: argparse.Namespace) -> Report:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.yaml") for name in options.workloads]
        for path in paths:
            config = yaml.safe_load(config_path(path.stem).read_text())
            config["time"]["steps"] = min(config["time"]["steps"], options.steps)
            config["grid"]["shape"] = options.size or config["grid"]["shape"]
            path.write_text(json.dumps(config))
        how = ("--json", "--runs", options.runs, "--threads", options.threads)
        report = json.loads(fp64sim("bench", *paths, *how))
    for result, name in zip(report["workloads"], options.workloads):
        result.update(name=name, peers={})
    return report


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else os.uname().machine


def add_peers(report: Report, runs: int) -> None:
    for kind in PEERS:
        # Each peer has a process of its own, since each brings its own thread pool.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            for result in report["workloads"]:
                if result["name"] in kind.workloads:
                    print(f"{result['name']} on {kind.label}", file=sys.stderr)
                    job = process.submit(time_peer, kind, result["name"], result["shape"], runs)
                    result["peers"][kind.label] = job.result()


def in_own_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, BINARY.parent, *arguments).result()


def has_python_package(what: str) -> bool:
    if any(BINARY.parent.glob("python/fp64sim/_core.*.so")):
        print(f"{what}, on fp64sim and its peers", file=sys.stderr)
        return True
    print(f"Left out: {what}, since the Python package is not built; scripts/test builds it", file=sys.stderr)
    return False


def compare_convolutions(report: Report, options: argparse.Namespace) -> None:
    result = in_own_process(convolutions.time_filters, options.size, options.runs, options.threads)
    result["layers"] = in_own_process(convolutions.time_layers, options.runs, options.threads)
    result["first_calls"] = {
        name: in_own_process(convolutions.time_first_call, name, options.threads) for name in result["layers"]
    }
    report["convolutions"] = result
    draw_convolutions(report, options.out / "convolutions.svg")
    print(f"\nA step, and its gain over the fastest of SciPy's:\n\n{convolutions.tables(result)}")


def compare_everyday(report: Report, options: argparse.Namespace) -> None:
    cases = everyday.chosen_cases(options.cases)
    how = options.threads, time.process_time if options.cpu_time else time.perf_counter
    report["everyday"] = {
        "seconds": in_own_process(everyday.time_cases, cases, options.runs, *how),
        "first_calls": in_own_process(everyday.time_first_calls, cases, *how),
    }
    print(f"\n{everyday.table(report['everyday'])}")


def compare_gradients(report: Report, options: argparse.Namespace) -> None:
    report["gradients"] = in_own_process(gradients.time_jobs, options.size, options.runs, options.threads)
    print(f"\n{gradients.table(report['gradients'])}")


def compare_solvers(report: Report, options: argparse.Namespace) -> None:
    report["solvers"] = in_own_process(solvers.time_jobs, options.size, options.runs, options.threads)
    print(f"\n{solvers.table(report['solvers'])}")


def compare_training(report: Report, options: argparse.Namespace) -> None:
    report["training"] = in_own_process(training.time_training, options.size, options.runs, options.threads)
    print(f"\n{training.table(report['training'])}")
    if not all(each["difference"] <= training.TOLERANCE for each in report["training"].values()):
        raise ArithmeticError("PyTorch and fp64sim differ in training")


def add_conv3d(report: Report, options: argparse.Namespace) -> None:
    conv9 = next((result for result in report["workloads"] if result["name"] == "conv9"), None)
    if conv9 is None or not has_python_package("conv3d from array to array"):
        return
    result = in_own_process(time_conv3d, conv9["shape"], options.runs, options.threads)
    if not result["difference"] <= TOLERANCE:
        raise ArithmeticError(f"PyTorch and fp64sim differ by {result['difference']:.3g} on conv3d")
    step = math.prod(conv9["shape"]) / conv9["points_per_second"]
    shape = [1, *conv9["shape"], CHANNELS]
    report["conv3d"] = {"shape": shape, **result, "ratio_to_step": result["seconds"] / step}


def conv3d_line(result: Report) -> str:
    ours, theirs = result["seconds"], result["pytorch_seconds"]
    return (
        f"conv3d of {result['shape']}, array to array: {ours:.3g} s, or {result['ratio_to_step']:.2f} steps of conv9."
        f" PyTorch takes {theirs:.3g} s, {theirs / ours:.1f} times as long."
    )


def markdown_table(report: Report) -> str:
    rows = [["workload", "Mpoints/s", "ceiling", "FMA peak", *(kind.label for kind in PEERS)]]
    rows.append(["---"] * len(rows[0]))
    for result in report["workloads"]:
        ours = result["points_per_second"]
        row = [result["name"], f"{ours / 1e6:.4g}"]
        row += [f"{result['ratio_to_ceiling']:.2f}×", f"{result['ratio_to_fma_peak']:.0%}"]
        for kind in PEERS:
            theirs = result["peers"].get(kind.label, {}).get("points_per_second")
            row.append(f"{ours / theirs:.1f}× ({theirs / 1e6:.4g})" if theirs else "")
        rows.append(row)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/compare", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", default=WORKLOADS + FROM_PYTHON, metavar="WORKLOAD", help="default: all"
    )
    parser.add_argument(
        "--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores"
    )
    parser.add_argument("--runs", type=int, default=3, help="to take the median of (default: 3)")
    parser.add_argument("--steps", type=int, default=96, help="the most in a run of fp64sim (default: 96)")
    parser.add_argument("--size", type=int, help="the side of every grid, for a quick try")
    parser.add_argument(
        "--cases", nargs="+", metavar="TEXT", help="for everyday: only the calls whose names hold such a text"
    )
    parser.add_argument(
        "--cpu-time", action="store_true", help="for everyday on a busy machine; use it with --threads 1"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/compare"), help="default: runs/compare")
    options = parser.parse_args()
    if not set(options.workloads) <= set(WORKLOADS + FROM_PYTHON):
        parser.error(f"the workloads are {', '.join(WORKLOADS + FROM_PYTHON)}")
    options.jobs = [name for name in options.workloads if name in FROM_PYTHON]
    options.workloads = [name for name in options.workloads if name in WORKLOADS]
    if options.size is not None and options.size < SAMPLE:
        parser.error(f"the least size is {SAMPLE}")
    if not everyday.chosen_cases(options.cases):
        parser.error(f"the cases are {'; '.join(map(str, everyday.CASES))}")
    if not BINARY.exists():
        parser.error(f"{BINARY} is not built: run scripts/build, or set FP64SIM_BUILD_DIR")
    return options


def compare_workloads(options: argparse.Namespace) -> Report:
    print(f"{', '.join(options.workloads)} on fp64sim", file=sys.stderr)
    report = time_fp64sim(options)
    report["device"] = f"{processor()} ({report['device']})"
    add_conv3d(report, options)
    add_peers(report, options.runs)
    draw(report, options.out / "comparison.svg")
    limits = report["limits"]
    print(f"{report['device']}: copy {limits['copy_bytes_per_second'] / 1e9:.1f} GB/s,", end=" ")
    print(f"FMA peak {limits['flops_per_second'] / 1e9:.1f} GFLOP/s\n\n{markdown_table(report)}")
    if "conv3d" in report:
        print(f"\n{conv3d_line(report['conv3d'])}")
    return report


def main() -> None:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    os.environ.setdefault("FP64SIM_KERNELS", "tuned")  # as a long run has them; compiling is never timed
    report = (
        compare_workloads(options)
        if options.workloads
        else {"device": f"{processor()} ({options.threads} threads)"}
    )
    jobs = {
        "convolutions": compare_convolutions,
        "everyday": compare_everyday,
        "gradients": compare_gradients,
        "solvers": compare_solvers,
        "training": compare_training,
    }
    for name in filter(has_python_package, options.jobs):
        jobs[name](report, options)
    (options.out / "comparison.json").write_text(json.dumps(report, indent=2) + "\n")
    print(f"\nAll results agree. The figures and the charts are in {options.out}.")


if __name__ == "__main__":
    main()
