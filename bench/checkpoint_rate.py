#!/usr/bin/python3
"""How fast a checkpoint is written and read back, against `dd conv=fsync` in the same folder.

    bench/checkpoint_rate.py build/fp64sim FOLDER [--launcher 'mpirun -n 2']

The times are the ones that fp64sim puts in run.log. It also compares a short run with a long one, each with a
probe at every step.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

BYTES = 2**30
VOLUME = """
grid: {shape: 512}
time: {steps: 0}
fields: {u: x + y / 3 + z / 7}
step: {u: u + 1}
"""
PROBED = """
grid: {shape: 32}
time: {steps: 0}
boundary: periodic
fields: {u: uniform(1)}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.1 * lap(u)}
probes: {p: {field: u, at: {x: 9, y: 9, z: 9}}}
"""


def dd_seconds(folder: Path) -> float:
    command = ["dd", "if=/dev/zero", f"of={folder / 'dd'}", "bs=8M", f"count={BYTES >> 23}", "conv=fsync"]
    start = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    seconds = time.monotonic() - start
    (folder / "dd").unlink()
    os.sync()
    return seconds


def drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run(program: list[str], folder: Path, config: str, *options: str) -> Path:
    (folder / "config.yaml").write_text(config)
    command = [*program, "run", str(folder / "config.yaml"), "--out", str(folder / "run"), "--backend", "cpu"]
    subprocess.run([*command, *options], check=True, capture_output=True)
    return folder / "run"


def logged_seconds(out: Path, verb: str) -> float:
    return float(
        re.findall(rf"{verb} the checkpoint of step \d+ in ([\d.]+) s", (out / "run.log").read_text())[-1]
    )


def one_round(program: list[str], folder: Path) -> tuple[float, float, float]:
    dd = dd_seconds(folder)
    out = run(program, folder, VOLUME, "--fresh")
    drop_from_cache(out / "final.h5")
    run(program, folder, VOLUME)
    return dd, logged_seconds(out, "wrote"), logged_seconds(out, "read")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary")
    parser.add_argument("folder", help="on the file system to measure; it needs 2 GiB")
    parser.add_argument("--launcher", default="", help="what to put before the binary")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    program = [*shlex.split(args.launcher), args.binary]
    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name)
        rounds = [one_round(program, folder) for _ in range(args.rounds)]
        dd, write, read = (BYTES / statistics.median(seconds) / 1e6 for seconds in zip(*rounds))
        print(f"dd     {dd:6.0f} MB/s (medians of {args.rounds} rounds)")
        print(f"write  {write:6.0f} MB/s, {write / dd:.2f} of dd")
        print(f"read   {read:6.0f} MB/s, {read / write:.2f} of write, not from the page cache")
        for steps in 10_000, 100_000:
            out = run(program, folder, PROBED, "--fresh", "--set", f"time.steps={steps}")
            seconds = json.loads((out / "summary.json").read_text())["step_seconds"]
            print(f"{steps} steps with a probe at each: {1e6 * seconds / steps:.1f} us per step")


if __name__ == "__main__":
    main()
