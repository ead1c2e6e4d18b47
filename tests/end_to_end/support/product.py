"""Running fp64sim as a user would, and reading what it leaves."""

import functools
import json
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("FP64SIM_BUILD_DIR") or ROOT / "build").resolve()
BINARY = BUILD / "fp64sim"
CASES = {path.stem: path for path in sorted(ROOT.glob("tests/end_to_end/cases/*/*.yaml"))}
STORED_RUNS = ROOT / "tests/end_to_end/restart/stored"  # run folders that earlier releases wrote
BACKENDS = ["reference", "cpu", "cuda"]
COMPILED, INTERPRETED = ({"FP64SIM_KERNELS": how} for how in ("compiled", "interpreted"))
# Each text of the arithmetic but that of `reference`, as a backend and its environment.
CODES = [
    *(("cpu", how | width) for how in (COMPILED, INTERPRETED) for width in ({}, {"FP64SIM_CPU": "avx2"})),
    ("cuda", {}),
]
TOLERANCE = 1e-12  # of the array's largest magnitude
PATIENCE = 600  # seconds after which a wait is taken for a hang. No test expects anything sooner


def full(*values):
    """A parameter set that runs only with --full."""
    return pytest.param(*values, marks=pytest.mark.full)


@functools.cache
def try_stand_in():
    return subprocess.run(
        [ROOT / "scripts/with-stand-in-gpu", "true"], capture_output=True, text=True, check=False
    )


def gpu_launcher():
    if os.environ.get("FP64SIM_TEST_REAL_GPU"):
        return []
    if (trial := try_stand_in()).returncode != 0:
        pytest.skip(f"needs a build with the CUDA Toolkit: {trial.stderr.strip()}")
    return [str(trial.args[0])]


class Product:
    """A command that has `--backend cuda` among its arguments, or `gpu=True`, runs on the stand-in GPU."""

    def __init__(self, work):
        self.work, self.count = work, 0

    def folder(self):
        """A new name for a run folder."""
        self.count += 1
        return self.work / f"run{self.count}"

    def config(self, text):
        path = self.folder().with_suffix(".yaml")
        path.write_text(text)
        return path

    def argv(self, *arguments, ranks=1, gpu=False, program=BINARY):
        words = [str(argument) for argument in arguments]
        gpu = gpu or ("--backend", "cuda") in zip(words, words[1:])
        mpirun = (
            ["mpirun", "-q", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)] if ranks > 1 else []
        )
        return [*(gpu_launcher() if gpu else []), *mpirun, str(program), *words]

    def call(self, *arguments, expect=0, saying="", env=None, **how):
        """Any command of fp64sim, from the test's folder. `env` adds to the environment.

        It must exit with `expect`, or one of several, and have `saying` in its messages.
        """
        with subprocess.Popen(
            self.argv(*arguments, **how),
            cwd=self.work,
            env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="backslashreplace",
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=PATIENCE)
            finally:
                end(process)
        assert process.returncode in np.ravel(expect), (
            f"exit {process.returncode}, not {expect}: {stderr[-2000:]}"
        )
        assert saying in stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def python(self, code, *arguments, program=sys.executable, **how):
        """A Python program in a process of its own; returns its standard output."""
        script = self.folder().with_suffix(".py")
        script.write_text(textwrap.dedent(code))
        aborting = ["-m", "mpi4py"] if how.get("ranks", 1) > 1 else []
        return self.call(*aborting, script, *arguments, program=program, **how).stdout

    def command(self, config, out, *options, **how):
        """The argument vector of `fp64sim run`, for a test that starts it by itself."""
        return self.argv("run", config, "--out", out, *options, **how)

    def attempt(self, config, out, *options, **how):
        """`fp64sim run` into `out`; returns all that it printed."""
        done = self.call("run", config, "--out", out, *options, **how)
        return done.stdout + done.stderr

    def run(self, config, *options, **how):
        """`fp64sim run` into a new folder, which it returns."""
        out = self.folder()
        self.attempt(config, out, *options, **how)
        return out


def end(process):
    """Cleans up, with no promise of the exit code. It asks first, since a killed mpirun leaves its ranks running."""
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()


def terminate(process):
    """Returns the exit code."""
    process.terminate()
    return process.wait(PATIENCE)


def wait_until(condition, pause=0.02):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)


def shim():
    path = BUILD / "tests/libfault_shim.so"
    assert path.exists(), "build the target fault_shim"
    return path


def fault(out, trace, at=0, **more):
    """The environment for shims/faults.cpp."""
    settings = {"folder": out, "trace": trace, "at": at, **more}
    return {"LD_PRELOAD": shim(), **{f"FAULT_{name.upper()}": value for name, value in settings.items()}}


def prefix(env):
    """The words that give a command these variables."""
    return ["env", *(f"{name}={value}" for name, value in env.items())]


def summary(out):
    return json.loads((out / "summary.json").read_text())


def final(out, field="u"):
    with h5py.File(out / "final.h5", "r") as file:
        return file["fields"][field][...]


def saved(out, folder="checkpoints"):
    """The state files that have their final name, by step. A temporary file may be called anything else."""
    matches = (re.fullmatch(r"step-(\d+)\.h5", path.name) for path in out.glob(f"{folder}/*"))
    return {int(match[1]): out / folder / match[0] for match in matches if match}


def newest(out):
    return max(saved(out), default=0)


def stop_at_next_checkpoint(command, out, number, delay=0.0, meanwhile=lambda: None):
    """Starts a run, waits for a new checkpoint and sends the signal; returns the exit code."""
    start, deadline, log = newest(out), time.monotonic() + PATIENCE, out.with_suffix(".log")
    with log.open("w") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        while newest(out) <= start:
            assert process.poll() is None, f"the run ended: {log.read_text()[-400:]}"
            assert time.monotonic() < deadline, f"the run did not get going: {log.read_text()[-400:]}"
            time.sleep(0.005)
        time.sleep(delay)
        meanwhile()
        process.send_signal(number)
        return process.wait(PATIENCE)
    finally:
        end(process)


def contents(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


def records(out):
    """Every array that a finished run left, by name."""
    arrays = {
        str(p.relative_to(out)): np.loadtxt(p, delimiter=",", skiprows=1, ndmin=2) for p in out.rglob("*.csv")
    }
    for path in [out / "final.h5", *saved(out, "snapshots").values()]:
        with h5py.File(path, "r") as file:
            arrays.update({f"{path.name}/{name}": data[...] for name, data in file["fields"].items()})
    if (out / "snapshots.xdmf").exists():
        arrays["snapshots.xdmf"] = np.unique(re.findall(r"step-\d+", (out / "snapshots.xdmf").read_text()))
    return arrays


def same_bits(a, b):
    return a.shape == b.shape and a.tobytes() == b.tobytes()


def assert_same_bits(a, b):
    """Of two run folders."""
    a, b = records(a), records(b)
    assert a.keys() == b.keys(), f"different records: {sorted(a.keys() ^ b.keys())}"
    different = [name for name in a if not same_bits(a[name], b[name])]
    assert not different


def assert_close(name, got, want, tolerance=TOLERANCE):
    assert got.shape == want.shape, f"{name} has shape {got.shape}, not {want.shape}"
    error, largest = np.abs(got - want).max(), np.abs(want).max()
    assert error <= tolerance * largest, f"{name} is off by {error:.3g} in {largest:.3g}"
