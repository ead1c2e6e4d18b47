#!/usr/bin/python3
"""How much a disk whose sync takes 1.5 s slows the steps of a run with a checkpoint every 2.5 s.

    bench/slow_disk.py build

The build needs its tests, whose fault_shim slows the syncs. Quick and slow runs take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

HEAT = """
grid: {shape: 160}
time: {steps: 300}
boundary: zero
fields: {u: 1 + uniform(1)}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.1 * lap(u)}
monitors: {every: 100, values: {top: max(u)}}
checkpoint: {interval: 2.5s}
run: {backend: cpu, threads: 1}
"""
SECONDS = 10


def step_seconds(build: Path, out: Path, steps: int, env: dict[str, str]) -> float:
    config = out.with_suffix(".yaml")
    config.write_text(HEAT)
    command = [str(build / "fp64sim"), "run", str(config), "--out", str(out), "--set", f"time.steps={steps}"]
    done = subprocess.run([*command, "--fresh"], capture_output=True, text=True, env=os.environ | env)
    if done.returncode != 0:
        raise SystemExit(done.stderr.strip())
    return json.loads((out / "summary.json").read_text())["step_seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--all-syncs", action="store_true", help="also those of tables, folders and the summary"
    )
    args = parser.parse_args()
    shim = args.build.resolve() / "tests/libfault_shim.so"
    if not shim.exists():
        parser.error(f"{shim} is not built")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder).resolve() / "run"
        slow = {
            "LD_PRELOAD": str(shim),
            "FAULT_FOLDER": str(out if args.all_syncs else out / "checkpoints/step-"),
            "FAULT_ONLY": "fsync",
            "FAULT_AT": "all",
            "FAULT_SECONDS": "1.5",
        }
        steps = round(300 * SECONDS / step_seconds(args.build, out, 300, {}))
        ratios = []
        for _ in range(args.rounds):
            quick, slowed = (step_seconds(args.build, out, steps, env) for env in ({}, slow))
            ratios.append(slowed / quick)
            print(f"{steps} steps: {quick:.2f} s on a quick disk, {slowed:.2f} s on a slow one", flush=True)
        print(f"{statistics.median(ratios):.2f} times as long")


if __name__ == "__main__":
    main()
