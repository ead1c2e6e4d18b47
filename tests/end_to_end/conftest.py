"""Fixtures for tests that use the built program from outside.

product       runs configs in the test's own temporary folder (see product.py)
gpu           skips the test if the cuda backend cannot be tested
stand_in      the same, and skips it on a real GPU too
small_disk    a file system of 32 MiB, for root alone
fp64sim       the Python package of the build, which child processes find too
cases         the configs of cases/ by name, beside their input files
"""

import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest

pytest.register_assert_rewrite("product")

from gpu import needs_stand_in  # noqa: E402
from product import BINARY, BUILD, CASES, Product, gpu_launcher  # noqa: E402


def pytest_configure(config):
    os.environ.update(
        FP64SIM_CACHE_DIR=str(BUILD / "kernel-cache"),
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        # All ranks are on this node, and there are more of them than cores: waiting must not spin.
        OMPI_MCA_pml="ob1",
        OMPI_MCA_btl="self,vader",
        OMPI_MCA_mpi_yield_when_idle="1",
        OMP_WAIT_POLICY="passive",
        OPENBLAS_NUM_THREADS="1",
    )
    if config.getoption("--real-gpu"):
        os.environ["FP64SIM_TEST_REAL_GPU"] = "1"


@pytest.fixture(scope="session", autouse=True)
def own_mpi_folder():
    """An mpirun that ends removes the folder in which one of another worker is just starting."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OMPI_MCA_orte_tmpdir_base"] = folder
        yield


@pytest.fixture
def product(tmp_path):
    assert BINARY.exists(), f"{BINARY} is not built: run scripts/test, or set FP64SIM_BUILD_DIR"
    return Product(tmp_path)


@pytest.fixture(scope="session")
def fp64sim():
    folder = BUILD / "python"
    if not list(folder.glob("fp64sim/_core.*.so")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the Python package is not built: run scripts/test")
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = str(folder)
    return importlib.import_module("fp64sim")


@pytest.fixture
def gpu():
    """What to put before a command so that it sees GPUs."""
    return gpu_launcher()


@pytest.fixture
def stand_in(gpu):
    needs_stand_in()


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], capture_output=True, text=True
    )
    if mount.returncode != 0:
        pytest.skip(f"only root can mount a small file system: {mount.stderr.strip()}")
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    write_inputs(folder / "data")
    return {name: Path(shutil.copy(path, folder)) for name, path in CASES.items()}


def write_inputs(folder):
    rng = np.random.default_rng(1)
    folder.mkdir()
    np.save(folder / "ndhwc.npy", rng.normal(size=(1, 10, 13, 19, 9)))
    np.save(folder / "w9.npy", rng.normal(size=(3, 3, 3, 9, 9)))
    np.save(folder / "lopsided.npy", rng.uniform(size=(3, 4, 5)))
    np.save(folder / "wavelet.npy", rng.normal(size=25).astype("f4"))
    np.save(folder / "scan.npy", np.asfortranarray(rng.integers(0, 60000, (6, 14, 15)).astype(">u2")))
    (rng.uniform(size=(1, 12, 15)) < 0.05).astype("u1").tofile(folder / "mask.raw")
    with h5py.File(folder / "channels_first.h5", "w") as file:
        volume = rng.normal(size=(3, 9, 12, 17)).astype("f4")
        file.create_dataset("scan/volume", data=volume, chunks=(1, 4, 5, 6), compression="gzip")
    with h5py.File(folder / "layers.h5", "w") as file:
        file["a"], file["b"] = rng.normal(size=(5, 3, 3, 3, 3)) / 9, rng.normal(size=(3, 5, 1, 2, 4)) / 6
