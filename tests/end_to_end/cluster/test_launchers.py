"""Commands under the variables that launchers set. test_survival_slurm.py has Slurm itself."""

import json
import os
import subprocess

import pytest

from gpu import AS_BETWEEN_NODES, CUDA_AWARE_MPI, observe
from product import BINARY, final, full, saved, summary

COUNT = """
grid: {shape: [4, 3, 2]}
time: {steps: 3}
boundary: periodic
fields: {u: 1}
step: {u: "u[z+1] + 1"}
snapshots: {every: 3, compress: true}
"""
REFERENCE = ("--backend", "reference")
NO_MPI = {"OMPI_MCA_pml": "none-such"}  # with which MPI_Init aborts


def slurm_step(tasks, task=0):
    ids = dict.fromkeys(["SLURM_JOBID", "SLURM_JOB_ID", "SLURM_STEPID", "SLURM_STEP_ID"], 1)
    counts = dict.fromkeys(["SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"], tasks)
    return {**ids, **counts, "SLURM_PROCID": task, "SLURM_NODELIST": "localhost"}


@pytest.mark.parametrize(
    "env",
    [
        pytest.param({}, id="no launcher"),
        pytest.param({"SLURM_JOB_ID": 1, "SLURM_NTASKS": 8, "SLURM_NODELIST": "localhost"}, id="salloc"),
        pytest.param(slurm_step(1), id="srun"),
        pytest.param(slurm_step(1) | {"PMI_RANK": 0, "PMI_SIZE": 1}, id="srun with pmi2"),
        pytest.param(
            slurm_step(1) | {"PMIX_RANK": 0, "PMIX_NAMESPACE": "slurm.pmix.1.1"}, id="srun with pmix"
        ),
    ],
)
def test_a_lone_process_needs_no_mpi(product, env):
    out = product.folder()
    assert product.attempt(product.config(COUNT), out, *REFERENCE, "--quiet", env=env | NO_MPI) == ""
    assert (final(out) == 4).all()


def test_files_are_the_same_with_mpi_and_without(product):
    config = product.config(COUNT)
    alone, split = product.run(config, *REFERENCE, env=NO_MPI), product.run(config, *REFERENCE, ranks=2)
    for folder in "checkpoints", "snapshots":
        assert saved(alone, folder)[3].read_bytes() == saved(split, folder)[3].read_bytes()


def test_mpirun_counts_before_the_step_that_it_is_in(product):
    out = product.run(product.config(COUNT), *REFERENCE, ranks=2, env={"SLURM_STEP_NUM_TASKS": 1})
    assert summary(out)["ranks"] == 2


def test_the_first_of_several_lone_tasks_says_how_to_join_them(product):
    config = product.config(COUNT)
    first, second = (
        product.attempt(config, product.folder(), *REFERENCE, "--quiet", env=slurm_step(2, task))
        for task in (0, 1)
    )
    assert "warning: 2 processes" in first and "--mpi=pmix" in first
    assert second == ""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores, to leave one idle")
def test_idle_cores_are_told_by_the_masks_alone(product):
    """Open MPI 5 sets no variable for a rank that it has bound."""
    bound = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    command = [*bound, BINARY, "check", product.config(COUNT), *REFERENCE]
    for env, noticed in ({"OMPI_COMM_WORLD_SIZE": "1"}, True), ({}, False):
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=True)
        assert ("will stay idle" in done.stderr) == noticed


@pytest.mark.parametrize(
    ("release", "forced", "ucx", "direct"),
    [
        ("4.1.6", "", {}, False),
        ("4.1.6", 1, {}, True),
        ("5.0.7", "", {}, True),
        ("5.0.7", 0, {}, False),
        ("5.0.7", "", {"FP64SIM_STAND_IN_UCX_CUDA": 0}, False),
        full("5.0.7", "", {"UCX_TLS": "rc,sm"}, False),
        full("5.0.7", "", {"UCX_TLS": "^cuda"}, False),
        full("5.0.7", "", {"UCX_TLS": "rc,cuda_copy"}, True),
    ],
)
def test_mpi_gets_device_pointers_only_if_it_surely_takes_them(
    product, stand_in, release, forced, ucx, direct
):
    def bytes_to_host(env):
        seen = observe(product, config, "--decomposition", "2,1,1", ranks=2, env=env)
        assert (final(seen.out) == 4).all()
        return sum(rank["to_host"] for rank in seen.counters)

    config = product.config(COUNT)
    env = {**CUDA_AWARE_MPI, "FP64SIM_STAND_IN_OPEN_MPI": release, "FP64SIM_CUDA_AWARE_MPI": forced}
    assert (bytes_to_host(env | ucx) < bytes_to_host(AS_BETWEEN_NODES)) == direct


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("command", ["--version", "init", "sbatch", "check", "inspect", "diff", "devices"])
def test_output_that_is_lost_is_a_failure(product, command, redirection):
    config = product.config(COUNT + "run: {backend: reference}")
    arguments = [config] if command in ("sbatch", "check") else []
    if command in ("inspect", "diff"):
        arguments = [product.run(config) / "final.h5"] * (2 if command == "diff" else 1)
    shell = ["bash", "-c", f'"$@" {redirection}', "-", BINARY, command, *arguments]
    done = subprocess.run(shell, cwd=product.work, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.count("error:") == 1 and "cannot write to standard output" in done.stderr


def test_long_output_that_is_lost_is_a_failure(product):
    out = product.run(product.config(COUNT + "# a long comment\n" * 2000), *REFERENCE)
    with open("/dev/full", "w") as full_disk:
        command = [BINARY, "inspect", out / "final.h5"]
        done = subprocess.run(command, stdout=full_disk, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.count("error:") == 1 and "No space left on device" in done.stderr


@pytest.mark.parametrize("redirection", ["2>/dev/full", "<&- >&- 2>&-"])
def test_a_run_needs_no_place_for_its_messages(product, redirection):
    config, out = product.config(COUNT), product.folder()
    for options, code in ((), 0), (("--set", "fields.u=2"), 2):
        command = product.command(config, out, *REFERENCE, *options)
        shell = ["bash", "-c", f'"$@" {redirection}', "-", *command]
        assert subprocess.run(shell, check=False).returncode == code
    assert (final(out) == 4).all() and (out / ".lock").read_text() == ""
    assert json.loads((out / "fp64sim.json").read_text())["backend"] == "reference"
