"""Other libraries in the process share its OpenMP threads and its HDF5."""

import platform

import pytest

FLUSHING_POOL = """
    import ctypes, h5py, numpy as np, fp64sim
    libm, openmp = ctypes.CDLL("libm.so.6"), ctypes.CDLL(next(
        line.split()[-1] for line in open("/proc/self/maps") if "/libgomp" in line or "/libomp" in line))
    Mode, FLUSH = ctypes.c_uint * 8, 0x8040  # the last word is MXCSR

    def mode():
        libm.fegetenv(now := Mode())
        return now

    def flushing_threads():
        seen = []
        openmp.GOMP_parallel(ctypes.CFUNCTYPE(None)(lambda: seen.append(mode()[7] & FLUSH)), None, 2, 0)
        return seen.count(FLUSH)

    own, flushing = mode(), mode()
    flushing[7] |= FLUSH
    libm.fesetenv(flushing)
    flushing_threads()
    libm.fesetenv(own)
    how = {"backend": "BACKEND", "threads": 2}

    config = {"grid": {"shape": 64}, "time": {"steps": 2}, "fields": {"u": 1e-300}, "step": {"u": "u * 1e-5"}}
    sim = fp64sim.Simulation(config, **how)
    sim.run()
    assert (sim.fields["u"] == 1e-300 * 1e-5 * 1e-5).all()
    tiny = np.full((32, 32, 32, 1), 2.0**-1040)
    assert np.allclose(fp64sim.conv3d(tiny, np.ones((3, 3, 3)), method="fft", padding="valid", **how) / 2.0**-1040, 27)
    layer = fp64sim.conv3d(np.tile(tiny[:4], 40), np.ones((1, 1, 1, 40, 2)), **how)
    assert (layer == 40 * 2.0**-1040).all()
    faint = np.where(np.arange(300_000) == 0, 1, 2.0**-140)
    assert (fp64sim.conv3d(faint, [1.0], dtype="f4", **how) == faint).all()
    assert flushing_threads() == 1
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86's floating-point mode")
@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_threads_that_flush_subnormal_numbers_compute_rightly_and_keep_their_mode(product, fp64sim, backend):
    product.python(FLUSHING_POOL.replace("BACKEND", backend))


HALF_A_RUN = """
    import ctypes, os, resource, numpy as np, fp64sim
    config = {"time": {"steps": 4}, "fields": {"u": np.ones((2, 2, 2))}, "step": {"u": "u + 1"}, "checkpoint": {"every": 2}}
    fp64sim.run(config, out="run", backend="reference")

    def go_on():
        result = fp64sim.run(config, set={"time.steps": 8}, out="run", backend="reference")
        assert result.summary["steps_taken"] == 4 and (result.fields["u"] == 9).all()
"""


@pytest.mark.parametrize("flags", [0, 1], ids=["to read", "to write"])
def test_a_checkpoint_that_is_open_elsewhere_is_not_damaged(product, fp64sim, flags):
    product.python(f"""{HALF_A_RUN}
    paths = {{line.split()[-1] for line in open("/proc/self/maps") if "libhdf5" in line and "_hl" not in line}}
    for library in map(ctypes.CDLL, paths):
        library.H5Fopen.restype = ctypes.c_int64
        assert library.H5Fopen(b"run/final.h5", {flags}, ctypes.c_int64(0)) > 0
    assert (fp64sim.open("run").fields["u"] == 5).all()
    go_on()
    """)
    assert not list(product.work.rglob("*.damaged"))


def test_nor_is_one_that_the_process_has_no_descriptor_for(product, fp64sim):
    said = product.python(f"""{HALF_A_RUN}
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    for most in range(3, limits[0]):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, limits[1]))
        try:
            fp64sim.run(config, out="run", backend="reference")
            break
        except fp64sim.Error as error:
            print(error)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    go_on()
    """)
    assert "Too many open files" in said and "damaged" not in said
    assert not list(product.work.rglob("*.damaged"))
