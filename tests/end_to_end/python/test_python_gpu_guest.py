"""The Python package leaves CUDA as it finds it, as far as it can."""

import pytest

pytestmark = pytest.mark.usefixtures("stand_in", "fp64sim")

START = """
        import ctypes, multiprocessing, os, numpy as np, fp64sim
        x, w = np.arange(60.0).reshape(3, 4, 5), np.ones((3, 3, 3))
        DECAY = {"grid": {"shape": 4}, "time": {"steps": 2}, "fields": {"u": 1}, "step": {"u": "u / 2"}}

        def try_it(**how):
            try:
                return fp64sim.conv3d(x, w, **how).sum()
            except fp64sim.MachineError as error:
                return str(error)

        def in_a_fork(**how):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply(try_it, (), how)
"""


def test_small_jobs_do_not_start_cuda(product):
    code = """
        want = try_it()
        fp64sim.Simulation(DECAY).run()
        assert fp64sim.run(DECAY, out="small", quiet=True).summary["backend"] == "cpu"
        assert in_a_fork(backend="cuda") == want
        assert fp64sim.run(DECAY, out="named", devices=0, quiet=True).summary["backend"] == "cuda"
        """
    product.python(START + code, gpu=True)


def test_a_simulation_that_is_reset_to_a_large_job_takes_the_gpu(product):
    code = """
        sim = fp64sim.Simulation(DECAY)
        sim.reset(set={"time.steps": 10**7})
        sim.advance(2)
        print(sim.fields["u"].max(), in_a_fork(backend="cuda"))
        """
    printed = product.python(START + code, gpu=True)
    assert printed.startswith("0.25 ") and "was forked from one that had started CUDA" in printed
    assert "spawn" in printed


def test_no_context_stays_current_after_a_call(product):
    code = """
        driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(1)
        sim = fp64sim.Simulation(DECAY, backend="cuda")
        for call in sim.run, lambda: try_it(backend="cuda"), sim.reset:
            call()
            assert driver.cuCtxGetCurrent(ctypes.byref(context)) == 0 and context.value is None
        """
    product.python(START + code, gpu=True)


def test_a_simulation_on_threads_says_that_it_cannot_follow_a_fork(product):
    code = """
        sim = fp64sim.Simulation(DECAY, backend="reference", ranks=2)
        if os.fork() == 0:
            try:
                sim.run()
            except fp64sim.ConfigError as error:
                print(error, flush=True)
            del sim
            os._exit(0)
        os.wait()
        sim.run()
        """
    assert "cannot go on in a forked process" in product.python(START + code)
