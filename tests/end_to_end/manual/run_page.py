#!/usr/bin/env python3
"""Runs the blocks of one page of the manual, in order, in an empty folder.

sh        Each line must succeed.
console   Each line after "$ " runs, and must print the lines under it, in order. "..." matches anything. It
          must fail if one of them has "error:", and succeed otherwise.
python    The blocks share their names. A text block straight after one is its output.
yaml      A config whose first line is "# NAME.yaml" is saved and checked. Other whole ones are run, into
          runs/whole1 and so on. A fragment is laid over MINIMAL, and checked.

What a page takes for granted, and what its results must be, is in its companion under pages/: see Companion.
This needs no pytest, so that the peers' Python can run it.
"""

import argparse
import contextlib
import dataclasses
import functools
import importlib.util
import io
import itertools
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
BUILD = Path(os.environ.get("FP64SIM_BUILD_DIR") or ROOT / "build").resolve()

# Patterns for the start of a command, or for a block's language.
NOT_RUN = {
    r"(pip|python3 -m venv|source|sudo|micromamba|cmake|git|\(cd build)\b": "test_packages.py installs",
    r"(scripts|bench|\.ci)/": "these build, test or measure the project; they need only exist",
    r"(mpirun -n \d+ )?fp64sim bench": "it measures for minutes; test_bench.py has small grids",
    r"(cpp|cmake)$": "test_packages.py builds examples/cpp, which these are from",
}
ON_THE_STAND_IN = re.compile(r"\b(cuda|devices|doctor|gpus)\b|^sbatch ")
SLURM = {
    "sbatch": 'SLURM_JOB_ID=7 exec bash "${@: -1}"',
    "srun": 'while [[ $1 == --* ]]; do shift; done; exec "$@"',
    "squeue": "echo $(($(date +%s) + 3600))",
    "scontrol": "true",
}
MINIMAL = """
grid: {shape: 8}
time: {steps: 1, dt: 0.01}
boundary: periodic
fields: {u: 0, v: 0}
kernels: {lap: {type: laplacian}}
step: {u: u}
"""


@dataclasses.dataclass
class Companion:
    """The names that a file under pages/ may set. Keys and lists hold words from the page's blocks."""

    CONFIGS: list = dataclasses.field(default_factory=list)  # shipped configs that are in the folder
    CONTEXT: dict = dataclasses.field(default_factory=dict)  # what else a fragment needs, as YAML
    SMALLER: dict = dataclasses.field(default_factory=dict)  # replacements that make a job small
    COMPILES: bool = False  # otherwise the quick run only interprets
    FULL: list = dataclasses.field(default_factory=list)  # commands and blocks that the quick run leaves out
    PEERS: dict = dataclasses.field(default_factory=dict)  # likewise, with the module that each block needs
    VARIES: list = dataclasses.field(default_factory=list)  # how the lines start that depend on the machine
    prepare: Callable = dict  # writes the input files, and returns the names that the Python blocks use
    verify: Callable = id  # checks the results, given those names after the last block


def companion_path(page):
    name = os.path.relpath(page.with_suffix(""), ROOT).removeprefix("docs/")
    return HERE / "pages" / f"{re.sub('[-/]', '_', name).lower()}.py"


def companion_of(page):
    names = runpy.run_path(str(companion_path(page))) if companion_path(page).exists() else {}
    return Companion(**{key: names[key] for key in vars(Companion()) if key in names})


def blocks(text):
    """The language, the text and the line of each. The language "output" is what the block before printed."""
    for match in re.finditer(r"^```(\w*)\n(.*?)^```", text, re.S | re.M):
        before = text[: match.start()]
        is_output = match[1] == "text" and before.rstrip().endswith("```")
        yield "output" if is_output else match[1], match[2], before.count("\n") + 1


def is_whole(config):
    return {"time", "fields", "step"} <= config.keys()


def laid_over(base, top):
    """A name that the top gives to a param or a define is no longer a field."""
    taken = {name for section in ("params", "define", "scalars") for name in top.get(section) or {}}
    merged = {**base, "fields": {name: each for name, each in base["fields"].items() if name not in taken}}
    for section, value in top.items():
        adds = section in ("params", "define", "scalars", "fields", "kernels", "tables", "probes")
        merged[section] = {**merged.get(section, {}), **value} if adds else value
    return merged


def completed(fragment, context):
    """Sections that gain nothing stay as text, so that the program reads them as the page shows them."""
    own = yaml.safe_load(fragment) or {}
    merged = functools.reduce(laid_over, [*map(yaml.safe_load, [MINIMAL, *context]), own])
    rest = {section: value for section, value in merged.items() if value != own.get(section)}
    kept = [each for each in re.split(r"^(?=\w+:)", fragment, flags=re.M) if each.split(":")[0] not in rest]
    return yaml.safe_dump(rest, sort_keys=False) + "".join(kept)


class Page:
    def __init__(self, path, is_full):
        self.path, self.is_full, self.companion = path, is_full, companion_of(path)
        self.names, self.printed, self.numbers = {}, None, itertools.count(1)

    def leaves_out(self, text):
        return not self.is_full and any(words in text for words in self.companion.FULL)

    def assert_shows(self, printed, shown):
        lines = iter(printed.splitlines())
        for wanted in shown.splitlines():
            varying = [start for start in self.companion.VARIES if wanted.startswith(start)]
            pattern = re.escape(f"{varying[0]}..." if varying else wanted.rstrip()).replace(r"\.\.\.", ".*")
            assert any(re.fullmatch(pattern, each.rstrip()) for each in lines), (
                f"no '{wanted}' in:\n{printed}"
            )

    def command(self, line, shown=""):
        for script in re.findall(r"(?:^| )((?:scripts|bench|\.ci)/[\w./-]+)", line):
            assert (ROOT / script).exists(), f"there is no {script}"
        needs_gpu = ON_THE_STAND_IN.search(line.partition(" #")[0])
        if any(re.match(start, line) for start in NOT_RUN) or self.leaves_out(line):
            return
        if needs_gpu and not self.is_full:
            return
        launcher = [ROOT / "scripts/with-stand-in-gpu"] if needs_gpu else []
        done = subprocess.run(
            [*launcher, "bash", "-o", "pipefail", "-c", line],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert bool(done.returncode) == ("error:" in shown), (
            f"{line}\nexits {done.returncode}:\n{done.stdout}"
        )
        self.assert_shows(done.stdout, shown)

    def sh(self, text):
        for line in text.replace("\\\n", "").splitlines():
            self.command(line)

    def console(self, text):
        for session in re.split(r"^\$ ", text, flags=re.M)[1:]:
            self.command(*session.split("\n", 1))

    def python(self, text):
        self.printed = None
        for words, module in self.companion.PEERS.items():
            if words in text and not self.is_full:
                return
            if words in text and not importlib.util.find_spec(module):
                return print(f"lacks {module}")
        if not self.leaves_out(text):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(text, self.names)
            self.printed = printed.getvalue()

    def output(self, text):
        if self.printed is not None:
            self.assert_shows(self.printed, text)

    def yaml(self, text):
        config, named = yaml.safe_load(text) or {}, re.match(r"# (\S+\.yaml)\b", text)
        if named:
            name, command = named[1], "check --dump"
        elif is_whole(config):
            name, command = f"whole{next(self.numbers)}.yaml", "run"
        else:
            context = [more for words, more in self.companion.CONTEXT.items() if words in text]
            name, command, text = "fragment.yaml", "check --dump", completed(text, context)
        Path(name).write_text(text)
        self.command(f"fp64sim {command} {name}")

    def run(self):
        import fp64sim

        page, companion = self.path.read_text(), self.companion
        for words in [*companion.CONTEXT, *companion.SMALLER, *companion.FULL, *companion.PEERS]:
            assert words in page, f"the companion has '{words}', and the page has not"
        for name in companion.CONFIGS:
            shutil.copy(ROOT / f"configs/{name}.yaml", ".")
        self.names = {"fp64sim": fp64sim, "np": np, **(companion.prepare() or {})}
        for language, text, line in blocks(page):
            for words, smaller in companion.SMALLER.items():
                text = text.replace(words, smaller)
            if language != "output":
                self.printed = None
            if language in ("", "text") or any(re.match(each, language) for each in NOT_RUN):
                continue
            try:
                getattr(self, language)(text)
            except Exception as error:
                raise AssertionError(f"in the block at {self.path}:{line}") from error
        companion.verify(self.names)


def set_environment(tools, compiles):
    for name, body in SLURM.items():
        (tools / name).write_text(f"#!/bin/bash\n{body}\n")
        (tools / name).chmod(0o755)
    sys.path.insert(0, str(BUILD / "python"))
    os.environ.setdefault("FP64SIM_CACHE_DIR", str(ROOT / "build/kernel-cache"))
    os.environ.update(
        PATH=f"{tools}:{BUILD}:{os.environ['PATH']}",
        PYTHONPATH=str(BUILD / "python"),
        FP64SIM_BUILD_DIR=str(BUILD),
        MPLBACKEND="agg",
        OMP_NUM_THREADS="1",
        OMP_WAIT_POLICY="passive",
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        OMPI_MCA_rmaps_base_oversubscribe="1",
    )
    if not compiles:
        os.environ["FP64SIM_KERNELS"] = "interpreted"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("page", type=Path)
    parser.add_argument("--full", action="store_true", help="leave nothing out, and compile")
    arguments = parser.parse_args()
    page = Page(arguments.page.resolve(), arguments.full)
    with tempfile.TemporaryDirectory() as tools, tempfile.TemporaryDirectory() as work:
        set_environment(Path(tools), arguments.full or page.companion.COMPILES)
        os.chdir(work)
        page.run()


if __name__ == "__main__":
    main()
