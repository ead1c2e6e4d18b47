"""The script from `fp64sim sbatch`: under stand-ins for Slurm's commands. Then commands and jobs on Slurm itself."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from clock import WALLTIME, Clock, ticking
from product import BINARY, PATIENCE, assert_same_bits, newest, prefix, saved, summary, wait_until

WAVE = """
grid: {shape: [20, 24, 28]}
time: {steps: 20}
boundary: periodic
fields: {u: uniform(7)}
kernels: {lap: {type: laplacian, order: 4}}
step:
  u: 1.99*u - 0.99*u[t-1] + 0.1*lap(u) + 1e-3*(uniform(8) - 0.5)
monitors: {every: 700, values: {total: sum(u)}}
probes: {p: {field: u, every: 50, at: {x: 14, y: 12, z: 10}}}
run: {backend: reference}
"""
AWKWARD = 'it\'s "my" $HOME `run` %j'
ENDLESS = ("--set", "time.steps=1e9")


@pytest.fixture
def config(product):
    product.work /= AWKWARD
    product.work.mkdir()
    (product.work / "a wave's.yaml").write_text(WAVE)
    return "a wave's.yaml"


def stand_ins(product, **scripts):
    folder = product.work.parent / "bin"
    folder.mkdir(exist_ok=True)
    for name, body in scripts.items():
        (folder / name).write_text(f"#!/bin/bash\n{body}\n")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def run_job(product, config, *options, launch='exec "$@"', seconds=WALLTIME):
    """Returns the job's exit code, and whether it asked to be requeued."""
    script = product.call("sbatch", config, "--out", "the run", *options).stdout
    env = stand_ins(
        product,
        srun=f"while [[ $1 == --* ]]; do shift; done\n{launch}",
        date="echo 1000",
        squeue=f"echo {1000 + seconds}",
        scontrol='echo "scontrol $*"',
    )
    env = {**os.environ, **env, "SLURM_JOB_ID": "7"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, timeout=PATIENCE)
    return done.returncode, "scontrol requeue 7" in done.stdout


def test_the_script_runs_its_config_from_anywhere(product, config):
    setting = ("--set", "fields.u='x * 2' # `it's` $HOME")
    assert run_job(product, config, *setting) == (0, False)
    assert_same_bits(product.work / "the run", product.run(config, *setting))


def test_the_script_requeues_before_the_limit(product, config):
    launch = f'exec {shlex.join(prefix(ticking(0.02)))} "$@"'
    assert run_job(product, config, *ENDLESS, launch=launch, seconds=11) == (0, True)
    stopped = summary(product.work / "the run")
    assert stopped["stopped_by"] == "walltime" and stopped["step_seconds"] < 1


@pytest.mark.parametrize(("name", "outcome"), [("USR1", (0, True)), ("TERM", (75, False))])
def test_which_signal_to_the_ranks_requeues(product, config, name, outcome):
    launch = f'"$@" &\nuntil [[ -e "the run/summary.json" ]]; do sleep 0.05; done\nkill -{name} $!\nwait $!'
    assert run_job(product, config, *ENDLESS, launch=launch) == outcome


def test_the_script_never_requeues_a_failed_or_cancelled_job(product, config):
    assert run_job(product, config, "--set", "step.u=u * 1e300") == (3, False)
    assert run_job(product, config, launch="kill -TERM $PPID; exit 75") == (75, False)


@pytest.mark.parametrize(
    ("default", "offered", "users", "chosen"),
    [
        ("none", "pmi2 pmix", "", "pmix"),
        ("(null)", "pmix", "", "pmix"),
        ("cray_shasta", "cray_shasta pmix", "", ""),
        ("none", "pmi2", "", ""),
        ("none", "pmi2 pmix", "pmi2", "pmi2"),
    ],
)
def test_the_script_asks_for_pmix_only_if_nobody_has_chosen(product, config, default, offered, users, chosen):
    script = product.call("sbatch", config, "--walltime", "1h").stdout
    env = stand_ins(
        product,
        scontrol=f"printf '%s\\n' 'MpiDefault              = {default}' 'MpiParams               = (null)'",
        srun=f'if [[ $1 == --mpi=list ]]; then printf "\\t%s\\n" {offered} >&2; else echo "$SLURM_MPI_TYPE"; fi',
    )
    env = {**os.environ, **env, "SLURM_MPI_TYPE": users}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, check=True)
    assert done.stdout == chosen + "\n"


def test_a_large_run_asks_for_its_memory(product, config):
    def gibibytes(*options):
        script = product.call("sbatch", config, "--nodes", 2, "--set", "run=", *options).stdout
        return [int(amount) for amount in re.findall(r"^#SBATCH --mem=(\d+)G$", script, re.M)]

    assert gibibytes() == []
    large = ("--set", "grid.shape=2048")
    plan = json.loads(
        product.call("check", config, *large, "--backend", "reference", "--ranks", 2, "--json").stdout
    )
    needed = (plan["memory_bytes_per_rank"] + plan["background_bytes_per_rank"]) / 2**30
    (on_cpus,), (on_gpus,) = gibibytes(*large), gibibytes(*large, "--gpus-per-node", 4)
    assert 64 < needed < on_cpus < 1.3 * needed  # two levels of 2048^3 cells take 64 GiB on each node
    assert plan["background_bytes_per_rank"] / 2**30 < on_gpus < on_cpus - 64


def test_the_resources_asked_for(product, config):
    script = product.call(
        "sbatch", config, "--nodes", 2, "--gpus-per-node", 4, "--time", "1.5h", "--set", "run="
    ).stdout
    wanted = {
        "nodes=2",
        "ntasks-per-node=4",
        "gpus-per-node=4",
        "time=01:30:00",
        "job-name=a_wave_s",
        "requeue",
    }
    assert wanted <= set(re.findall(r"^#SBATCH --(.*)", script, re.M))
    assert "--backend cuda" in script
    assert (
        "ntasks-per-node=3\n"
        in product.call("sbatch", config, "--nodes", 2, "--decomposition", "3,2,1").stdout
    )
    product.call("sbatch", config, "--nodes", 4, "--decomposition", "3,2,1", expect=2, saying="4 nodes")
    product.call("sbatch", config, "--time", "1\nreboot", expect=2, saying="--time takes")
    if shutil.which("shellcheck"):  # SC2016 is about the `$` in the folder's name
        subprocess.run(["shellcheck", "--exclude=SC2016", "-"], input=script, text=True, check=True)


def test_submit_hands_the_script_over(product, config):
    script = product.call("sbatch", config).stdout
    assert product.call("sbatch", config, "--submit", env=stand_ins(product, sbatch="cat")).stdout == script
    product.call(
        "sbatch", config, "--submit", env=stand_ins(product, sbatch="exit 1"), expect=1, saying="sbatch"
    )


def test_a_job_gets_the_users_environment_and_not_mpis(product, config):
    env = stand_ins(product, sbatch="cat >/dev/null; env -0") | {"OMPI_MCA_mine": "kept"}
    text = product.call("sbatch", config, "--submit", env=env).stdout
    got = dict(entry.split("=", 1) for entry in text.split("\0")[:-1])

    def of_mpi(variables):
        return {name: value for name, value in variables.items() if re.match("OMPI|OPAL|ORTE|PMI", name)}

    assert of_mpi(got) == of_mpi(os.environ | env)


class Cluster:
    SCRIPT = Path(__file__).with_name("slurm-local.sh")

    def __init__(self, folder):
        self.folder = folder

    def call(self, *command, **how):
        words = [self.SCRIPT, "run", self.folder, *command]
        return subprocess.run(words, capture_output=True, text=True, check=True, **how).stdout.strip()

    def submit(self, product, config, *options, env=None):
        command = product.argv("sbatch", config, "--ranks-per-node", 2, "--threads", 1, "--submit", *options)
        return self.call(*prefix(env or {}), *command, cwd=product.work).split()[-1]

    def state(self, job):
        text = self.call("scontrol", "show", "job", job)
        return re.search(r"JobState=(\w+)", text)[1], int(re.search(r"Restarts=(\d+)", text)[1])

    def wait_for_requeue(self, job, count):
        wait_until(lambda: self.state(job)[0] not in ("RUNNING", "COMPLETING"), pause=0.5)
        assert self.state(job) == ("PENDING", count)

    def start_again(self, job):
        """Slurm refuses a start in the very second in which the job ended."""
        self.call("scontrol", "update", f"JobId={job}", "StartTime=now+2")

    def wait_for_end(self, job):
        wait_until(lambda: not self.call("squeue", "--noheader"), pause=0.5)
        return self.state(job)


@pytest.fixture(scope="module")
def cluster():
    if not all(map(shutil.which, ["slurmd", "slurmctld", "sbatch", "munged", "ip"])):
        pytest.skip("needs Slurm, which `scripts/install-deps slurm` installs")
    if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "true"], check=False).returncode != 0:
        pytest.skip("needs root's privileges, for a network namespace")
    with tempfile.TemporaryDirectory() as folder:  # short, since it holds a socket
        subprocess.run([Cluster.SCRIPT, "start", folder], check=True)
        yield Cluster(folder)
        subprocess.run([Cluster.SCRIPT, "stop", folder], check=True)


def test_commands_inside_slurms_steps(product, config, cluster):
    def inside(launcher, script):
        command = [*launcher.split(), "bash", "-ec", f"exec 2>&1; {script}", BINARY, config]
        return cluster.call(*command, cwd=product.work, stdin=subprocess.DEVNULL, timeout=PATIENCE)

    expected = product.run(config)
    # As in an interactive shell: one command after another in the same task.
    session = '"$0" --version; "$0" check "$1"; "$0" run "$1" --out out --fresh; "$0" inspect out/final.h5'
    for launcher in "srun", "srun --mpi=pmi2", "srun --mpi=pmix", "salloc --ntasks=2":
        printed = inside(launcher, session)
        assert "checksum good" in printed and "warning" not in printed
        assert_same_bits(expected, product.work / "out")

    inside("srun --ntasks=2 --mpi=pmix", 'exec "$0" run "$1" --out joined')
    inside("salloc --ntasks=2", 'mpirun --bind-to none "$0" run "$1" --out by-mpirun')
    for name in "joined", "by-mpirun":
        assert summary(product.work / name)["ranks"] == 2
        assert_same_bits(expected, product.work / name)

    printed = inside("srun --ntasks=2", '"$0" run "$1" --out "task$SLURM_PROCID"')
    assert printed.count("--mpi=pmix") == 1
    assert [summary(product.work / name)["ranks"] for name in ("task0", "task1")] == [1, 1]


def wait_until_running(out):
    wait_until(lambda: (out / "summary.json").exists() and summary(out)["status"] == "running")


@pytest.mark.full
def test_slurm_takes_a_run_through_requeues(product, config, cluster):
    out, clock = product.work / "runs/a wave's", Clock(product)
    (product.work / config).write_text(WAVE.replace("steps: 20", "steps: 1e9"))
    job = cluster.submit(product, config, "--fresh", f"--walltime={WALLTIME}s", env=clock.env)
    for requeues in 1, 2:
        wait_until_running(out)
        clock.leave(30)
        cluster.wait_for_requeue(job, requeues)
        clock.release()
        if requeues == 2:
            (product.work / config).write_text(WAVE.replace("steps: 20", f"steps: {newest(out) + 20}"))
        cluster.start_again(job)
    assert cluster.wait_for_end(job) == ("COMPLETED", 2)
    assert summary(out)["ranks"] == 2 and summary(out)["steps_taken"] == 20
    assert_same_bits(product.run(config), out)


@pytest.mark.full
def test_slurms_time_limit_requeues_and_scancel_does_not(product, config, cluster):
    out, clock = product.work / "runs/a wave's", Clock(product)
    job = cluster.submit(product, config, *ENDLESS, "--time", f"{WALLTIME // 60}", env=clock.env)
    wait_until_running(out)
    clock.leave(60)
    cluster.wait_for_requeue(job, 1)
    assert "stopped by walltime" in (out / "run.log").read_text()
    clock.release()
    cluster.start_again(job)
    wait_until(lambda: summary(out)["status"] == "running" and summary(out)["step"] > newest(out))
    cluster.call("scancel", job)
    assert cluster.wait_for_end(job) == ("CANCELLED", 1)
    assert (summary(out)["stopped_by"], len(saved(out))) == ("SIGTERM", 2)


@pytest.mark.full
def test_slurm_does_not_requeue_a_failure(product, config, cluster):
    job = cluster.submit(product, config, "--set", "step.u=u * 1e300")
    assert cluster.wait_for_end(job) == ("FAILED", 0)
    assert summary(product.work / "runs/a wave's")["status"] == "diverged"
