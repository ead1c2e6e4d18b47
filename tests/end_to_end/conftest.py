"""Fixtures for tests that use the built program from outside.

product       runs configs in the test's own temporary folder (see support/product.py)
gpu           skips the test if the cuda backend cannot be tested
stand_in      the same, and skips it on a real GPU too
compiled      the cpu backend compiles every kernel first; otherwise it interprets those of a small run
either_way    runs the test twice: with the cpu backend's kernels compiled, and interpreted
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

import pytest

pytest.register_assert_rewrite("gpu", "model_check", "product")

from case_inputs import write_inputs  # noqa: E402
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
        pytest.skip("needs the Python package, which scripts/test builds")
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
def compiled(monkeypatch):
    monkeypatch.setenv("FP64SIM_KERNELS", "compiled")


@pytest.fixture(params=["compiled", "interpreted"])
def either_way(request, monkeypatch):
    monkeypatch.setenv("FP64SIM_KERNELS", request.param)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], capture_output=True, text=True
    )
    if mount.returncode != 0:
        pytest.skip(f"needs root's privileges, to mount a small file system: {mount.stderr.strip()}")
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    write_inputs(folder / "data")
    return {name: Path(shutil.copy(path, folder)) for name, path in CASES.items()}
