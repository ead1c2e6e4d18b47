"""One build runs with the MPI of whichever launcher starts it, and loads none otherwise."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from product import BINARY, assert_same_bits, summary

SUMS = """
grid: {shape: [6, 5, 40]}
time: {steps: 5}
boundary: periodic
fields: {u: uniform(1)}
kernels: {lap: {type: laplacian}}
step: [{u: u + 0.1 * lap(u)}, {u: u - mean(u) + max(u)}]
monitors: {every: 1, values: {total: sum(u), least: min(u)}}
run: {backend: reference}
"""
MPICH = "mpiexec.mpich"
NO_COMPILER = {"FP64SIM_CXX": "none"}


@pytest.fixture(autouse=True)
def serial_hdf5(product):
    if "libhdf5_openmpi" in product.call(BINARY, program="ldd").stdout:
        pytest.skip("needs a build with a serial HDF5")


def mpi_line(product, *launch, program=BINARY, env=None, **how):
    done = product.call(*launch, "doctor", "--json", program=program, env=NO_COMPILER | (env or {}), **how)
    (text,) = (check["text"] for check in json.loads(done.stdout)["checks"] if check["check"] == "mpi")
    return text


def path_in(line):
    return Path(re.search(r"\((/.*?)\)", line)[1])


def test_a_lone_run_loads_no_mpi(product):
    said = product.attempt(product.config(SUMS), product.folder(), env={"LD_DEBUG": "files"})
    assert "libhdf5" in said and "libmpi" not in said


@pytest.mark.parametrize("split", ["3,1,1", "1,1,3"])
def test_both_families_give_the_bits_of_one_rank(product, split):
    config, out = product.config(SUMS), product.folder()
    short_messages = {"FP64SIM_MESSAGE_BYTES": 64}
    arguments = "run", config, "--out", out, "--decomposition", split
    product.call("-n", 3, BINARY, *arguments, program=MPICH, env=short_messages)
    assert summary(out)["ranks"] == 3
    assert_same_bits(out, product.run(config))
    assert_same_bits(out, product.run(config, "--decomposition", split, ranks=3, env=short_messages))


def test_the_launcher_chooses_the_family(product):
    assert mpi_line(product, ranks=2).startswith("Open MPI v")
    assert re.match(r"MPICH \d", mpi_line(product, "-n", 2, BINARY, program=MPICH))


def test_a_launchers_own_library_comes_before_the_systems_and_after_the_library_path(product):
    system = path_in(mpi_line(product, "-n", 2, BINARY, program=MPICH))
    for name in "site/bin", "site/lib", "chosen":
        (product.work / name).mkdir(parents=True)
    launcher = Path(shutil.which(MPICH)).resolve()
    for program in launcher, launcher.with_name("hydra_pmi_proxy"):
        shutil.copy(program, product.work / "site/bin")
    site, chosen = (
        shutil.copy(system, product.work / each / "libmpi.so.12") for each in ("site/lib", "chosen")
    )

    def found(**env):
        return path_in(
            mpi_line(product, "-n", 2, BINARY, program=product.work / "site/bin" / launcher.name, env=env)
        )

    assert found() == site
    assert found(LD_LIBRARY_PATH=chosen.parent) == chosen
    assert found(LD_LIBRARY_PATH=chosen.parent, FP64SIM_MPI=system) == system


def test_without_a_launcher_the_module_on_the_path_counts(product):
    """As under srun, with a module that sets no library path."""
    for name in "bin", "lib":
        (product.work / name).mkdir()
    (product.work / "bin/mpiexec").touch()
    library = shutil.copy(path_in(mpi_line(product)), product.work / "lib/libmpi.so.40")
    assert path_in(mpi_line(product, env={"PATH": f"{product.work}/bin:{os.environ['PATH']}"})) == library


@pytest.mark.parametrize(
    ("library", "cause"),
    [
        ("no-such-library.so", "cannot load FP64SIM_MPI"),
        ("libm.so.6", "no MPI library that fp64sim knows"),
        ("libmpich.so.12", "each is alone in MPICH"),
    ],
)
def test_processes_that_cannot_be_joined_run_nothing(product, library, cause):
    out = product.folder()
    said = product.attempt(product.config(SUMS), out, ranks=2, env={"FP64SIM_MPI": library}, expect=1)
    assert cause in said and "FP64SIM_MPI" in said
    assert not out.exists()


def test_a_broken_library_is_named_and_not_passed_over(product):
    (product.work / "libmpi.so.12").write_text("half a file")
    env, out = {"LD_LIBRARY_PATH": product.work}, product.folder()
    command = "-n", 2, BINARY, "run", product.config(SUMS), "--out", out
    product.call(
        *command, program=MPICH, env=env, expect=1, saying=f"cannot be loaded ({product.work}/libmpi.so.12"
    )
    assert not out.exists()
