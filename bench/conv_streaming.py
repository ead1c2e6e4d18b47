#!/usr/bin/python3
"""`fp64sim conv` on a volume of four times its --memory, against the same job in memory and against the disk.

    bench/conv_streaming.py build FOLDER [--memory-mb 500] [--taps 3 7 11]

The run in memory loads the whole volume, calls `conv3d`, and saves and syncs the result. The disk's time is
that of copying the input. FOLDER needs room for three volumes. It exits with 1 if any bits differ, or if
the peak passes --memory.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PLANE = 512, 512
MAKE = """
import sys, numpy as np
planes, rows, columns, taps = map(int, sys.argv[1:])
random = np.random.default_rng(0)
np.save("w.npy", random.normal(size=(taps,) * 3))
if planes > 0:
    for plane in np.lib.format.open_memmap("x.npy", "w+", float, (planes, rows, columns)):
        plane[...] = random.normal(300, 1, plane.shape)
"""
IN_MEMORY = """
import os, numpy as np, fp64sim
y = fp64sim.conv3d(np.load("x.npy"), np.load("w.npy"), boundary="periodic", method="direct", backend="cpu")
with open("whole.npy", "wb") as file:
    np.save(file, y)
    file.flush()
    os.fsync(file.fileno())
"""
COMPARE = """
import numpy as np
pairs = zip(np.load("whole.npy", mmap_mode="r"), np.load("y.npy", mmap_mode="r"))
raise SystemExit(any(a.tobytes() != b.tobytes() for a, b in pairs))
"""


def measure(command: list[str], output: str, runs: int) -> tuple[float, float]:
    """The median seconds, and the peak of resident bytes. This process stays small, since its peak is inherited."""
    seconds, peak = [], 0
    for _ in range(runs):
        Path(output).unlink(missing_ok=True)
        os.sync()
        begin = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
        seconds.append(time.perf_counter() - begin)
        peak = max(peak, usage.ru_maxrss * 1024)
        if status != 0:
            sys.exit(f"{command[0]} failed")
    return statistics.median(seconds), peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--memory-mb", type=int, default=500)
    parser.add_argument("--taps", type=int, nargs="+", default=[3, 7, 11], help="along each axis")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    build, memory = given.build.resolve(), given.memory_mb * 10**6
    os.environ["PYTHONPATH"] = str(build / "python")
    planes = -(-4 * memory // (8 * PLANE[0] * PLANE[1]))
    streaming = [str(build / "fp64sim"), "conv", "x.npy", "w.npy", "y.npy", f"--memory={memory}B"]
    streaming += ["--boundary=periodic", "--method=direct", "--backend=cpu"]
    copying = ["dd", "if=x.npy", "of=y.npy", "bs=8M", "conv=fsync", "status=none"]

    holds = True
    with tempfile.TemporaryDirectory(dir=given.folder.resolve()) as folder:
        os.chdir(folder)
        for number, taps in enumerate(given.taps):
            sizes = planes if number == 0 else 0, *PLANE, taps
            subprocess.run([sys.executable, "-c", MAKE, *map(str, sizes)], check=True)
            if number == 0:
                disk = measure(copying, "y.npy", given.runs)[0]
                print(f"{[planes, *PLANE]} under --memory {given.memory_mb}MB; copying it takes {disk:.2f} s")
            whole = measure([sys.executable, "-c", IN_MEMORY], "whole.npy", given.runs)[0]
            streamed, peak = measure(streaming, "y.npy", given.runs)
            is_same = subprocess.run([sys.executable, "-c", COMPARE], check=False).returncode == 0
            holds &= is_same and peak <= memory
            print(
                f"{taps}^3 taps: {streamed:.2f} s with a peak of {peak / 1e6:.0f} MB, and {whole:.2f} s in memory: "
                f"{whole / streamed:.2f} of that speed, with {'the same' if is_same else 'OTHER'} bits"
            )
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
