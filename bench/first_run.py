#!/usr/bin/python3
"""How long a first run takes, with an empty kernel cache.

    bench/first_run.py build/fp64sim [--rounds N] [OPTIONS OF RUN]

The tutorials' configs run to their end, and the shipped ones take one step. Each time is that of a whole
process, and the quickest of the rounds counts. The inversion needs the Python package beside the program, and
SciPy; it is timed from after the imports to the end of the first gradient.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INVERSION = """
import time
import waveform_inversion as example
start = time.perf_counter()
observed = example.traces_through(example.buried_body())
probes = {"receivers": {"field": "p", "at": example.RING, "observed": observed}}
example.fp64sim.Simulation({**example.SURVEY, "probes": probes}, quiet=True).gradient(of="misfit(receivers)", wrt=["c"])
print(time.perf_counter() - start)
"""


def first_run(command: list[str], variables: dict[str, str]) -> float:
    """The seconds that the command prints, or else those that it takes."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | variables | {"FP64SIM_CACHE_DIR": f"{folder}/cache"}
        start = time.perf_counter()
        printed = subprocess.check_output(command, cwd=folder, env=env, text=True)
        return float(printed) if printed else time.perf_counter() - start


def tutorial_configs(folder: Path) -> list[Path]:
    """Its blocks of YAML that begin with a file's name."""
    paths = []
    for text, name in re.findall(
        r"```yaml\n(# (\S+\.yaml)\n.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S
    ):
        paths.append(folder / name)
        paths[-1].write_text(text)
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options, run_options = parser.parse_known_args()
    program = options.program.resolve()
    package = program.parent / "python"
    variables = {"PYTHONPATH": f"{package}:{ROOT / 'examples'}", "PYTHONDONTWRITEBYTECODE": "1"}

    def show(name: str, until: str, command: list[str]) -> None:
        seconds = min(first_run(command, variables) for _ in range(options.rounds))
        print(f"{name:32}{until:16}{seconds:6.2f} s", flush=True)

    run = [str(program), "run", "--quiet", "--out", "run", *run_options]
    with tempfile.TemporaryDirectory() as folder:
        for config in tutorial_configs(Path(folder)):
            show(f"tutorial: {config.name}", "the end", [*run, str(config)])
    if package.exists():
        show("inversion", "one gradient", [sys.executable, "-c", INVERSION])
    for config in sorted(ROOT.glob("configs/*.yaml")):
        show(f"configs/{config.name}", "one step", [*run, str(config), "--set", "time.steps=1"])


if __name__ == "__main__":
    main()
