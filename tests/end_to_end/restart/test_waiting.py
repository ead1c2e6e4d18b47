"""A job ends in time while it compiles or waits for the kernel cache, and leaves nothing behind."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from product import PATIENCE, assert_same_bits, contents, end, final, summary, wait_until

COUNT = """
grid: {shape: [8, 8, 32]}
time: {steps: 3}
boundary: periodic
fields: {u: 0}
step: {u: "u[x+1] + 1"}
"""
# Like a real one, it has a child that does the work, and a temporary file. It works until `hold` is removed.
SLOW_TOOL = """#!/bin/bash
temporary=$(mktemp)
(while [[ -e {hold} ]]; do sleep 0.05; done) &
echo $$ $! >>{pids}
wait
rm -f "$temporary"
exec {real} "$@"
"""


class Site:
    """An empty cache, a temporary folder of its own, and a compiler that takes as long as the test likes."""

    def __init__(self, product):
        self.product, self.config, self.out = product, product.config(COUNT), product.folder()
        self.hold, self.pids, self.tools, self.temporary, self.cache = (
            product.work / name for name in ("hold", "pids", "tools", "tmp", "cache")
        )
        self.hold.touch()
        self.pids.touch()
        self.tools.mkdir()
        self.temporary.mkdir()
        self.env = {"FP64SIM_CACHE_DIR": self.cache, "TMPDIR": self.temporary, "CUDA_VISIBLE_DEVICES": ""}
        self.env |= {"FP64SIM_CXX": self.slow("c++"), "FP64SIM_KERNELS": "compiled"}

    def slow(self, tool):
        path = self.tools / tool
        path.write_text(SLOW_TOOL.format(hold=self.hold, pids=self.pids, real=tool))
        path.chmod(0o755)
        return path

    def slow_nvrtc(self):
        """The stand-in's has the host compiler run the assembler."""
        self.slow("as")
        self.env = {"FP64SIM_CACHE_DIR": self.cache, "TMPDIR": self.temporary, "COMPILER_PATH": self.tools}

    @contextlib.contextmanager
    def started(self, *arguments, **how):
        log = self.product.folder().with_suffix(".log")
        with log.open("w") as file:
            process = subprocess.Popen(
                self.product.argv(*arguments, **how),
                env=os.environ | {name: str(value) for name, value in self.env.items()},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=file,
            )
        process.messages = log.read_text
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            end(process)

    def running(self, *options, **how):
        return self.started("run", self.config, "--out", self.out, *options, **how)

    def compilers(self):
        return [int(word) for word in self.pids.read_text().split()]

    def assert_nothing_is_left(self):
        wait_until(lambda: not any(map(is_alive, self.compilers())))
        wait_until(lambda: not list(self.temporary.iterdir()))


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@pytest.fixture
def site(product):
    site = Site(product)
    yield site
    site.hold.unlink(missing_ok=True)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1"])
def test_a_signal_ends_a_run_that_compiles(site, name):
    with site.running() as run:
        wait_until(site.compilers)
        run.send_signal(signal.Signals[name])
        assert run.wait(PATIENCE) == 75
    assert f"stopped by {name} while waiting for the compiler" in run.messages()
    assert not site.out.exists()
    site.assert_nothing_is_left()


@pytest.mark.parametrize(("command", "name"), [("run", "SIGKILL"), ("check", "SIGINT"), ("check", "SIGHUP")])
def test_the_compiler_dies_with_the_process(site, command, name):
    with site.started(command, site.config, "--out", site.out) as process:
        wait_until(site.compilers)
        process.send_signal(signal.Signals[name])
        assert process.wait(PATIENCE) == -signal.Signals[name]
    site.assert_nothing_is_left()


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_walltime_spent_on_compiling_is_a_failure_and_loses_nothing(product, site, ranks):
    product.attempt(site.config, site.out, "--backend", "reference", "--set", "time.steps=1")
    before = contents(site.out)
    message = product.attempt(site.config, site.out, "--walltime", "1s", env=site.env, ranks=ranks, expect=1)
    assert message.count("error: no step was finished") == 1 and "fp64sim check" in message
    assert "falling back" not in message
    assert contents(site.out) == before
    site.assert_nothing_is_left()


def test_a_signal_to_the_rank_that_does_not_compile_stops_both(site):
    with site.running(ranks=2) as mpirun:
        wait_until(site.compilers)
        (idle,) = [rank for rank in children(mpirun.pid) if not children(rank)]
        os.kill(idle, signal.SIGUSR1)
        assert mpirun.wait(PATIENCE) == 75
    assert mpirun.messages().count("stopped by SIGUSR1") == 1
    site.assert_nothing_is_left()


@pytest.mark.parametrize("how", ["signal", "walltime"])
def test_a_run_that_waits_for_the_cache_says_so_and_can_be_stopped(site, how):
    with site.started("check", site.config):
        wait_until(site.compilers)
        (lock,) = site.cache.glob("*/lock")
        with site.running(*(("--walltime", "1s") if how == "walltime" else ())) as run:
            if how == "signal":
                wait_until(lambda: "waiting for" in run.messages())
                run.terminate()
            assert run.wait(PATIENCE) == (75 if how == "signal" else 1)
    assert f"while waiting for another process, which holds the kernel cache's lock {lock}" in run.messages()


@pytest.mark.full
def test_a_slow_holder_of_the_cache_is_waited_for_and_a_suspended_one_is_not(site):
    with site.started("check", site.config) as holder:
        wait_until(site.compilers)
        with site.running() as run:
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(13)
            assert "suspended" not in run.messages()
            holder.send_signal(signal.SIGSTOP)
            site.hold.unlink()
            assert run.wait(PATIENCE) == 0
    assert "seems suspended" in run.messages() and (final(site.out) == 3).all()


HEAT = """
grid: {shape: 48}
time: {steps: 100000000}
boundary: reflect
fields: {u: uniform(1)}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.1 * lap(u)}
run: {backend: cpu, threads: 1}
"""


@pytest.fixture
def endless(site):
    """A run that begins on the interpreter."""
    site.config.write_text(HEAT)
    site.env["FP64SIM_KERNELS"] = ""
    return site


def has_compiled_code(pid):
    return "fp64sim-kernels" in Path(f"/proc/{pid}/maps").read_text()


def test_a_run_ends_before_its_compiler_and_the_next_one_waits_for_it(product, endless):
    with endless.running() as run:
        wait_until(endless.compilers)
        run.terminate()
        assert run.wait(PATIENCE) == 75
    assert summary(endless.out)["steps_taken"] > 0
    endless.assert_nothing_is_left()
    endless.hold.unlink()
    for compiles in (True, False):
        endless.pids.write_text("")
        product.run(endless.config, "--set", "time.steps=1", env=endless.env)
        assert bool(endless.compilers()) == compiles


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_changes_to_compiled_kernels_and_keeps_its_bits(product, endless, ranks):
    with endless.running(ranks=ranks) as run:
        wait_until(endless.compilers)
        endless.hold.unlink()
        workers = children(run.pid) if ranks > 1 else [run.pid]
        wait_until(lambda: all(map(has_compiled_code, workers)))
        os.kill(workers[0], signal.SIGUSR1)
        assert run.wait(PATIENCE) == 75
    steps = ("--set", f"time.steps={summary(endless.out)['steps_taken'] + 1}")
    product.attempt(endless.config, endless.out, *steps)
    assert_same_bits(endless.out, product.run(endless.config, *steps, env={"FP64SIM_KERNELS": "interpreted"}))
    endless.assert_nothing_is_left()


def test_a_run_goes_on_when_its_compiler_fails(endless):
    endless.env["FP64SIM_CXX"] = "false"
    with endless.running() as run:
        wait_until(lambda: "warning" in run.messages() or run.poll() is not None)
        run.terminate()
        assert run.wait(PATIENCE) == 75
    assert run.messages().count("without compiling: the compiler") == 1


def test_python_forks_and_exits_while_the_compiler_works(product, fp64sim, endless):
    code = """
        import ctypes, os, pathlib, sys, fp64sim
        sim = fp64sim.Simulation(sys.argv[1], quiet=True)
        while not pathlib.Path(sys.argv[2]).read_text():
            sim.advance(20)
        if os.fork() == 0:
            sim.advance(20)
            del sim
            os._exit(0)
        assert os.wait()[1] == 0
        os.kill(int(pathlib.Path(sys.argv[2]).read_text().split()[0]), 0)  # the child left it alone
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(sim))  # so that it is never destroyed
    """
    product.python(code, endless.config, endless.pids, env=endless.env)
    endless.assert_nothing_is_left()


def test_a_signal_ends_a_run_inside_nvrtc(site, stand_in):
    site.slow_nvrtc()
    with site.running("--backend", "cuda") as run:
        wait_until(site.compilers)
        run.terminate()
        assert run.wait(PATIENCE) == 75
    assert "stopped by SIGTERM while waiting for CUDA's compiler" in run.messages()


@pytest.mark.full
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_nvrtc_compiles_modules_side_by_side_until_a_signal(site, stand_in):
    site.slow_nvrtc()
    site.hold.unlink()
    with site.started("check", site.config, "--backend", "cuda") as check:  # for the module that comes first
        assert check.wait(PATIENCE) == 0
    site.hold.touch()
    site.pids.write_text("")
    solve = (
        "--set",
        "kernels={lap: {type: laplacian}}",
        "--set",
        "step={solve: (1 + x^2) * u - lap(u) == x, for: u}",
    )
    with site.running("--backend", "cuda", *solve) as run:
        wait_until(lambda: len(site.compilers()) >= 4 or run.poll() is not None)  # each has a child
        run.terminate()
        assert run.wait(PATIENCE) == 75
    assert "stopped by SIGTERM while waiting for CUDA's compiler" in run.messages()
