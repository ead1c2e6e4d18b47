#!/usr/bin/python3
"""Prints the counts of docs/gpu.md and those of each job's main kernel, from dry runs at full size."""

import json
import math
import os
import tempfile
from pathlib import Path

from gpu import DRY_RUN, JOBS, WORKLOADS, compile_for_real, per_step
from product import BUILD, Product
from sass import instructions_per_cell_and_step


def row(product, name, config):
    plan = json.loads(product.call("check", config, "--json", "--backend", "reference").stdout)
    counts = per_step(product, config, math.prod(plan["shape"]), env=DRY_RUN)
    kernel = counts.main_kernel
    source = counts.run.source_of(kernel)
    instructions = f"{instructions_per_cell_and_step(kernel, source, 90):.0f}" if "stream" in kernel else ""
    registers = compile_for_real(source, 90).registers[kernel]
    return [
        f"`{name}`",
        f"`{kernel}`",
        f"{counts.launches:.2g}",
        f"{counts.bytes_per_cell:.3g}",
        instructions,
        registers,
    ]


def main():
    os.environ["FP64SIM_CACHE_DIR"] = str(BUILD / "kernel-cache")
    head = ["job", "kernel", "launches", "bytes", "instructions", "registers"]
    print("|", " | ".join(head), "|\n" + "|---" * len(head) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, config in {**WORKLOADS, **JOBS}.items():
            if name != "sum":  # its steps are empty
                print("|", " | ".join(map(str, row(Product(Path(folder)), name, config))), "|", flush=True)


if __name__ == "__main__":
    main()
