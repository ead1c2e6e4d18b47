"""The Python package as a guest in someone else's process: threads, signals, forks and other libraries."""

import itertools
import os
import pty
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from peers import NEEDS_PEERS, PEERS_PYTHON
from product import assert_close, end, full, summary
from ring import WAVE, factor, ring

START = f"""
import os, signal, threading, time, numpy
RING = {ring()}
BOX = {ring(grid={"shape": 32}, probes={})}  # large enough for OpenMP's threads
"""


def run(product, code, *arguments, **how):
    lines = [line.removeprefix(" " * 8) for line in code.splitlines()]
    return product.python(START + "\n".join(lines), *arguments, **how).split()


def test_simulations_in_threads(fp64sim, tmp_path):
    """They read and write HDF5 at the same time too."""
    fp64sim.Simulation(ring()).save(tmp_path / "start.h5")
    config = ring(fields={"u": {"file": tmp_path / "start.h5", "dataset": "fields/u"}})
    sims = {alpha: fp64sim.Simulation(config, threads=2) for alpha in (0.1, 0.2, 0.3)}

    def work(alpha):
        for _ in range(15):
            sims[alpha].reset(set={"params.alpha": alpha})
            sims[alpha].run()
            sims[alpha].save(tmp_path / f"{alpha}.h5")
        return fp64sim.run(config, out=tmp_path / str(alpha), set={"params.alpha": alpha}).fields["u"]

    with ThreadPoolExecutor(3) as pool:
        for (alpha, sim), from_folder in zip(sims.items(), pool.map(work, sims)):
            assert_close("u", sim.fields["u"], WAVE * factor(alpha) ** 25)
            assert np.array_equal(from_folder, sim.fields["u"])


def test_a_gpu_simulation_moves_between_threads(product, fp64sim):
    code = """
        import fp64sim
        from concurrent.futures import ThreadPoolExecutor
        first, second = (fp64sim.Simulation(RING, backend="cuda", devices=gpu) for gpu in (0, 1))
        first.advance(5)
        ThreadPoolExecutor().submit(second.run).result()
        ThreadPoolExecutor().submit(first.reset).result()
        first.run()
        print(first.monitors["peak"][-1], second.monitors["peak"][-1])
    """
    assert [float(peak) for peak in run(product, code, gpu=True)] == pytest.approx([factor(0.1) ** 25] * 2)


def test_a_thousand_leave_nothing_behind(product, fp64sim):
    code = """
        import fp64sim
        def use(count):
            for i in range(count):
                sim = fp64sim.Simulation(RING, fields={"u": numpy.ones((1, 1, 32))}, backend="cpu")
                sim.run()
                sim.fields["u"], sim.probes["ends"]
                try:
                    sim.reset(set={"params.beta": 1})
                except fp64sim.ConfigError:
                    pass
            pages = int(open("/proc/self/statm").read().split()[1])
            return pages * 4096, len(os.listdir("/proc/self/fd")), len(open("/proc/self/maps").readlines())
        print(*numpy.subtract(*[use(100), use(1000)][::-1]))
    """
    resident, descriptors, mappings = map(int, run(product, code))
    assert resident < 300_000 and descriptors == 0 and mappings <= 2


def test_the_process_is_left_as_it_was(product, fp64sim):
    code = """
        import ctypes, resource
        libc, openmp = ctypes.CDLL(None), ctypes.CDLL("libgomp.so.1")
        def state():
            variables, environ = [], ctypes.POINTER(ctypes.c_char_p).in_dll(libc, "environ")
            while environ[len(variables)]:
                variables.append(environ[len(variables)])
            # The last 32 bits have the signals that the C library uses among its own threads.
            handlers = [line[-8:] for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigIgn"))]
            return variables, handlers, openmp.omp_get_max_threads(), resource.getrlimit(resource.RLIMIT_NOFILE)
        before = state()
        import fp64sim
        fp64sim.Simulation(BOX, threads=5).run()
        fp64sim.run(RING, out=f"run-{os.getpid()}", threads=7)
        print(state() == before, "/libmpi." in open("/proc/self/maps").read())
    """
    launched = {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_RANK": 0}  # the command would start MPI now
    assert run(product, code, env=launched) == ["True", "False"]


@pytest.mark.parametrize(
    "step", [{"u": "u + 1"}, [{"repeat": 4000, "do": {"u": "u + 1 / 4096"}}]], ids=["steps", "loop"]
)
def test_ctrl_c_leaves_a_usable_simulation(product, fp64sim, step):
    """The thread that sends it runs only if stepping has released the GIL."""
    code = f"""
        import contextlib, fp64sim
        sim = fp64sim.Simulation(RING, set={{"time.steps": 10**12, "step": {step}, "fields.u": 0, "probes": None}})
        def interrupt():
            with contextlib.suppress(fp64sim.ConfigError):  # which says that the main thread is stepping
                while True:
                    time.sleep(0.2)
                    sim.advance(0)
            os.kill(os.getpid(), signal.SIGINT)
        sim.advance(1)
        threading.Thread(target=interrupt).start()
        try:
            while True:
                with contextlib.suppress(fp64sim.ConfigError):  # the other thread had its turn
                    sim.run()
        except KeyboardInterrupt:
            stopped = sim.step
        sim.advance(3)
        print(stopped, sim.step, sim.fields["u"].max())
    """
    stopped, later, value = map(float, run(product, code))
    assert stopped > 0 and later == stopped + 3 and value == later * (1 if "u" in step else 4000 / 4096)


def test_ctrl_c_leaves_a_run_that_continues(product, fp64sim):
    code = """
        import fp64sim
        def interrupt():
            while not os.path.exists("out/summary.json"):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            fp64sim.run(RING, out="out", set={"time.steps": 10**12})
        except KeyboardInterrupt:
            stopped = fp64sim.open("out")
        print(stopped.summary["stopped_by"], stopped.step)
        fp64sim.run(RING, out="out", set={"time.steps": stopped.step + 5})
    """
    cause, step = run(product, code)
    assert cause == "SIGINT" and summary(product.work / "out")["step"] == int(step) + 5


def test_a_terminal_shows_progress(fp64sim, tmp_path):
    code = "import fp64sim\nfp64sim.run(BOX, set={'time.steps': 10**12}, backend='reference', threads=1)"
    screen, terminal = pty.openpty()
    process = subprocess.Popen([sys.executable, "-c", START + code], stderr=terminal, cwd=tmp_path)
    os.close(terminal)
    shown = b""
    try:
        while not re.search(rb"\r\[.*%\)", shown):
            shown += os.read(screen, 4096)
    finally:
        end(process)
        os.close(screen)
    assert b"\r[                    ] step " in shown and b"of 1000000000000 (0%)" in shown


@pytest.mark.parametrize("method", ["fork", "spawn", full("forkserver")])
def test_multiprocessing_after_threads_have_run(product, fp64sim, method):
    code = f"""
        import multiprocessing, fp64sim
        def peak(alpha):
            sim = fp64sim.Simulation(BOX, set={{"params.alpha": alpha}}, backend="cpu", threads=2)
            sim.run()
            return sim.monitors["peak"][-1]
        if __name__ == "__main__":
            print(peak(0.1))
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                print(*pool.map_async(peak, [0.12, 0.14]).get(60))
                try:
                    pool.apply(peak, ["no_such_name"])
                except fp64sim.ConfigError:
                    print(peak(0.16))
    """
    wanted = [factor(alpha) ** 25 for alpha in (0.1, 0.12, 0.14, 0.16)]
    assert [float(peak) for peak in run(product, code)] == pytest.approx(wanted)


USE_IN_THIS_ORDER = """
        import importlib, multiprocessing, sys
        def use_fp64sim(fp64sim):
            sim = fp64sim.Simulation(BOX, set={"step.u": "u + 0.1 * lap(u) + 0 * tanh(u)"}, backend="cpu", threads=2)
            sim.run()
            sim.save("state.h5")
            return sim
        def use_h5py(h5py):
            with h5py.File("other.h5", "w") as file:
                file["x"] = numpy.ones((2, 2, 2))
        def use_torch(torch):
            assert torch.ones(1 << 20).tanh().sum() > 0
        def use_mpi4py(mpi4py):
            assert importlib.import_module("mpi4py.MPI").COMM_WORLD.allreduce(1) == 1
        for name in sys.argv[1:] * 2:
            globals()["use_" + name](importlib.import_module(name))
        import fp64sim, h5py
        from mpi4py import MPI
        with h5py.File("state.h5") as file:
            sim = fp64sim.Simulation(BOX, fields={"u": file["fields/u"]}, comm=MPI.COMM_WORLD)
        sim.run()
        print(sim.monitors["peak"][-1])
        if "torch" in sys.argv:
            import torch
            x, w = torch.randn(1, 2, 30, 30, 30, dtype=torch.float64), torch.randn(3, 2, 3, 3, 3, dtype=torch.float64)
            y = torch.from_numpy(fp64sim.conv3d(x, w, layout="pytorch"))
            assert torch.allclose(y, torch.nn.functional.conv3d(x, w, padding="same"), rtol=0, atol=1e-12)
            with multiprocessing.get_context("fork").Pool(1) as pool:
                pool.apply_async(fp64sim.conv3d, (x.numpy(), w.numpy()), {"layout": "pytorch"}).get(60)
"""


@pytest.mark.parametrize("order", ["fp64sim h5py mpi4py", "mpi4py h5py fp64sim"])
def test_beside_h5py_and_mpi4py(product, fp64sim, order):
    (peak,) = run(product, USE_IN_THIS_ORDER, *order.split())
    assert float(peak) == pytest.approx(factor(0.1) ** 50)


@pytest.mark.full
@pytest.mark.parametrize(
    "order", itertools.permutations(["fp64sim", "h5py", "mpi4py", "torch"]), ids=" ".join
)
def test_beside_pytorch_in_any_order(product, fp64sim, order):
    """With the wheels of PyPI, which bring their own HDF5 and OpenMP."""
    if not PEERS_PYTHON.exists():
        pytest.skip(NEEDS_PEERS)
    (peak,) = run(product, USE_IN_THIS_ORDER, *order, program=PEERS_PYTHON)
    assert float(peak) == pytest.approx(factor(0.1) ** 50)


def test_ranks_that_differ_all_get_the_error(product, fp64sim):
    code = """
        import fp64sim
        from mpi4py import MPI
        world, said = MPI.COMM_WORLD, []
        sim = fp64sim.Simulation(RING, comm=world)
        for mistake in (
            lambda: sim.reset(fields={"u": numpy.full((1, 1, 32), world.rank)}),
            lambda: sim.reset(set={"params.alpha": 0.2 + world.rank}),
            lambda: sim.fields.__setitem__("u", numpy.ones((1, 1, 32 + world.rank))),
        ):
            try:
                mistake()
            except fp64sim.ConfigError:
                said.append("refused")
        sim.run()
        own = fp64sim.Simulation(RING, set={"params.alpha": 0.2 + world.rank / 10}, comm=world.Split(world.rank))
        own.run()
        result = fp64sim.run(RING, comm=world)
        said += [each.monitors["peak"][-1] for each in (sim, own, result)]
        for line in world.gather(said) or []:
            print(*line)
    """
    words = run(product, code, ranks=2)
    for rank, line in enumerate((words[:6], words[6:])):
        assert line[:3] == ["refused"] * 3
        assert [float(peak) for peak in line[3:]] == pytest.approx(
            [factor(a) ** 25 for a in (0.1, 0.2 + rank / 10, 0.1)]
        )
