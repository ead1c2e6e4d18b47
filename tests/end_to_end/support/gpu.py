"""Runs on the cuda backend, with what the stand-in GPU saw of them; and NVIDIA's own compiler."""

import ctypes
import functools
import json
import os
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from clock import standing_still
from product import BUILD, ROOT

WORKLOADS = {path.stem: path for path in sorted(ROOT.glob("bench/workloads/*.yaml"))}
JOBS = {path.stem: path for path in sorted(ROOT.glob("bench/jobs/*.yaml"))}
DRY_RUN = {"FP64SIM_STAND_IN_DRY_RUN": 1}
AS_BETWEEN_NODES = {"FP64SIM_DIRECT_COPIES": 0}
CUDA_AWARE_MPI = {"LD_PRELOAD": str(BUILD / "stand-in/libcuda_aware_mpi.so.1"), **AS_BETWEEN_NODES}


def on_real_gpu():
    """Which counts nothing, and keeps no sources."""
    return bool(os.environ.get("FP64SIM_TEST_REAL_GPU"))


def needs_stand_in():
    if on_real_gpu():
        pytest.skip("needs the stand-in GPU")


def needs_no_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    pytest.skip("needs a machine without NVIDIA's driver")


@dataclass
class Observed:
    out: Path
    printed: str
    counters: list  # by rank, in no order
    sources: list  # of the modules that were loaded

    @property
    def kernels(self):
        return {name for rank in self.counters for name in rank["launches"]}

    @property
    def tuned_kernels(self):
        return {name for name in self.kernels if name.startswith(("stream", "convolve", "mma", "layer_mma"))}

    def source_of(self, kernel):
        return next(source for source in self.sources if f" {kernel}(" in source)


def observe(product, config, *options, env=None, command="run", out=None, cards=1, **how):
    """Without a launcher, it takes so many `cards`, or with None as many as it likes."""
    folder = Path(tempfile.mkdtemp(dir=product.work))
    counters = folder / "counters"
    counters.touch()
    watch = {"FP64SIM_STAND_IN_COUNTERS": counters, "FP64SIM_STAND_IN_SOURCES": folder}
    out = out or product.folder()
    options = (*options, "--out", out) if command == "run" else options
    ranks = how.get("ranks", cards)
    options += ("--ranks", ranks) if ranks else ()
    if command == "run":  # the time decides how often a run waits for the GPU, and backs its fields up
        watch |= standing_still()
    elif command == "bench" and not on_real_gpu():
        assert DRY_RUN.items() <= (env or {}).items(), "otherwise its counts depend on the machine's speed"
    preloaded = [str(each["LD_PRELOAD"]) for each in (watch, env or {}) if "LD_PRELOAD" in each]
    env = {**watch, **(env or {}), "LD_PRELOAD": " ".join(preloaded)}
    done = product.call(command, config, "--backend", "cuda", *options, env=env, **how)
    run = Observed(
        out,
        done.stdout + done.stderr,
        [json.loads(line) for line in counters.read_text().splitlines()],
        [path.read_text() for path in sorted(folder.glob("*.cu"))],
    )
    if not on_real_gpu():  # so that no test of what was counted passes for want of counts
        assert len(run.counters) == ranks or not ranks
        assert run.kernels and run.sources
    return run


def without_trials(product, config, *options, env=None):
    """A run that finds its kernels chosen. A dry one goes through `bench`, so as not to write gigabytes of zeros."""
    is_dry = DRY_RUN.items() <= (env or {}).items()
    options = (*options, "--runs=1") if is_dry else options
    for _ in range(2):
        run = observe(product, config, *options, env=env, command="bench" if is_dry else "run")
        if "fingerprint" not in run.kernels:
            return run
    raise AssertionError("the search was not remembered")


def moved_bytes(card):
    return sum(card["moved_bytes"].values())


@dataclass
class PerStep:
    launches: float
    waits: float
    bytes_per_cell: float
    run: Observed
    main_kernel: str


def per_step(product, config, cells, *options, steps=100, env=None):
    """What `steps` more steps add to a run of that many. A run looks for NaN every 100 steps, which is left out."""
    runs = [
        without_trials(product, config, *options, f"--set=time.steps={n}", env=env)
        for n in (steps, 2 * steps)
    ]
    few, many = (run.counters[0] for run in runs)
    added = Counter(many["launches"])
    added.subtract(few["launches"])  # keeps what is negative: the two runs may end in different kernels
    checks = (2 * steps - 1) // 100 - (steps - 1) // 100
    return PerStep(
        (added.total() - 2 * checks) / steps,
        (many["waits"] - few["waits"]) / steps,
        (moved_bytes(many) - moved_bytes(few)) / steps / cells,
        runs[1],
        max(runs[1].tuned_kernels or added, key=lambda name: added[name]),
    )


def every_schedule(product, config, *options, env=None, **how):
    """A run for each schedule but the plain one. A real card does not say which it ran, so it takes twenty."""
    seen = set()
    for number in range(1, 21 if on_real_gpu() else 99):
        run = observe(product, config, *options, env={**(env or {}), "FP64SIM_CUDA_SCHEDULE": number}, **how)
        if not on_real_gpu() and run.tuned_kernels <= seen:
            return
        seen |= run.tuned_kernels
        yield run


def toolkit_libraries():
    cache = (BUILD / "CMakeCache.txt").read_text()
    return Path(re.search(r"^CUDA_nvrtc_LIBRARY:\w+=(.*)$", cache, re.M)[1]).parent


@functools.cache
def real_nvrtc():
    for builtins in toolkit_libraries().glob("libnvrtc-builtins.so"):
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(toolkit_libraries() / "libnvrtc.so"))


@dataclass
class Compiled:
    cubin: bytes
    ptx: str
    registers: dict  # by kernel
    local_bytes: dict  # of stack and spills, by kernel


@functools.cache
def compile_for_real(source, architecture):
    """`source` is one that the stand-in kept, with its options on the first line."""
    nvrtc, program = real_nvrtc(), ctypes.c_void_p()
    options = re.sub(r"sm_\d+", f"sm_{architecture}", source.partition("\n")[0]).split()[1:]
    options = [option.encode() for option in [*options, "--ptxas-options=-v"]]
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"fp64sim.cu", 0, None, None) == 0
    result = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))

    def fetch(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    log, cubin, ptx = fetch("ProgramLog").decode(), fetch("CUBIN"), fetch("PTX").decode()
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert result == 0, log
    assert "error" not in log, log
    report = (
        r"entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) registers"
    )
    found = re.findall(report, log, re.S)
    assert len(found) == source.count("__global__"), log
    return Compiled(
        cubin,
        ptx,
        {name: int(registers) for name, _, _, registers in found},
        {name: int(stack) + int(spilled) for name, stack, spilled, _ in found},
    )
