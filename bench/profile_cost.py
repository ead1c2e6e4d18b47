#!/usr/bin/python3
"""How much a profile at every tenth step slows a 256^3 heat run, along each axis.

    bench/profile_cost.py build/fp64sim [--rounds N] [OPTIONS OF RUN]

The runs take turns, and the quickest of each kind counts.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

HEAT = """
grid: {shape: 256}
time: {steps: 200}
boundary: zero
fields: {u: 0}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.1 * lap(u)}
"""
STARTS = {  # an exact sum is slowest where its terms differ most in size
    "noise": "300 + uniform(1)",
    "Gaussian": "exp(-((x - 128)^2 + (y - 128)^2 + (z - 128)^2) / 200)",
}


def step_seconds(command: list[str], out: Path, axis: str) -> float:
    profile = ["--set", f"profiles.p={{value: mean(u), along: {axis}, every: 10}}"] if axis else []
    subprocess.run([*command, *profile, "--out", str(out), "--fresh", "--quiet"], check=True)
    return float(json.loads((out / "summary.json").read_text())["step_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program")
    parser.add_argument("--rounds", type=int, default=3)
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        config, out = Path(folder) / "heat.yaml", Path(folder) / "run"
        config.write_text(HEAT)
        for name, start in STARTS.items():
            command = [args.program, "run", str(config), "--set", f"fields.u={start}", *options]
            rounds = [[step_seconds(command, out, axis) for axis in ["", *"zyx"]] for _ in range(args.rounds)]
            plain, *profiled = map(min, zip(*rounds, strict=True))
            ratios = ", ".join(
                f"{seconds / plain:.2f} along {axis}" for seconds, axis in zip(profiled, "zyx", strict=True)
            )
            print(f"{name}: {plain:.2f} s without a profile; times {ratios}", flush=True)


if __name__ == "__main__":
    main()
