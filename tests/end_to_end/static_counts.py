#!/usr/bin/python3
"""Prints the table of static counts for the docs: static_counts.py NVDISASM [ARCHITECTURE].

nvdisasm is in the CUDA Toolkit, and on PyPI as nvidia-cuda-nvdisasm.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from gpu import WORKLOADS, compile_for_real, every_schedule
from product import BUILD, Product

SWEEPS = [
    ("heat7", 3),
    ("heat7", 5),
    ("box27", 3),
    ("grayscott", 3),
    ("wave25", 1),
    ("dense7", 1),
    ("conv9", 1),
]
FMAS_PER_POINT = {"dense7": 343, "conv9": 2187}
COLUMNS = {"FP64": "DADD DMUL DFMA", "shared": "LDS STS", "global": "LDG STG", "constant": "LDC ULDC LDCU"}
MOVES_PER_ROUND = 3


def main_loop(sass):
    """The instructions of the shortest loop that has the most FMAs."""
    lines = sass.splitlines()
    labels = {line[:-1]: number for number, line in enumerate(lines) if line.startswith(".L_")}
    loops = [
        Counter(
            re.findall(r"\*/\s+(?:@!?\w+\s+)?([A-Z0-9]+)", "\n".join(lines[labels[branch[1]] : number + 1]))
        )
        for number, line in enumerate(lines)
        if (branch := re.search(r"BRA.*\((\.L_\w+)\)", line))
    ]
    return max(loops, key=lambda loop: (loop["DFMA"], -loop.total()))


def row(name, depth, run, nvdisasm, architecture, work):
    (kernel,) = run.tuned_kernels
    (source,) = (source for source in run.sources if f" {kernel}(" in source)
    compiled = compile_for_real(source, architecture)
    (work / "kernel.cubin").write_bytes(compiled.cubin)
    loop = main_loop(subprocess.check_output([nvdisasm, "-c", work / "kernel.cubin"], text=True))
    threads = int(re.search(r"__launch_bounds__\((\d+)", source)[1])
    if name in FMAS_PER_POINT:
        per_point = FMAS_PER_POINT[name] / loop["DFMA"]
    else:
        height, width = map(int, re.search(r"_(\d+)x(\d+)", kernel).groups())
        rim_y, rim_x = map(int, re.search(r"rim_y = (\d+), rim_x = (\d+)", source).groups())
        per_point = threads / (MOVES_PER_ROUND * depth * (height - 2 * rim_y) * (width - 2 * rim_x))

    registers, shared = compiled.registers[kernel], run.counters[0]["shared_bytes"][kernel]
    warps = 4 * (16384 // (32 * -(-registers // 8) * 8))
    blocks = min(warps * 32 // threads, {80: 164, 90: 228}.get(architecture, 100) * 1024 // (shared + 1024))
    counts = [sum(loop[op] for op in ops.split()) for ops in COLUMNS.values()] + [loop.total()]
    cells = [name, f"`{kernel}`", threads, registers, f"{shared / 1024:.0f}", blocks * threads // 32]
    return [*cells, *(f"{count * per_point:.1f}" for count in counts)]


def main(nvdisasm, architecture="90"):
    os.environ["FP64SIM_CACHE_DIR"] = str(BUILD / "kernel-cache")
    head = ["workload", "kernel", "threads", "registers", "shared KiB", "warps", *COLUMNS, "all"]
    print("|", " | ".join(head), "|\n" + "|---" * len(head) + "|")
    with tempfile.TemporaryDirectory() as folder:
        product = Product(Path(folder))
        for name, depth in SWEEPS:
            options = ("--set", "grid.shape=[4, 8, 8]", "--set", f"time.steps={depth}")
            env = {"FP64SIM_DEPTH": depth, "FP64SIM_STAND_IN_ARCHITECTURE": architecture}
            for run in every_schedule(product, WORKLOADS[name], *options, env=env):
                print(
                    "|",
                    " | ".join(map(str, row(name, depth, run, nvdisasm, int(architecture), product.work))),
                    "|",
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
