"""Runs on several hosts, which are namespaces of this machine that share only their files."""

import os
import signal
import subprocess

import pytest

from product import BINARY, PATIENCE, ROOT, assert_same_bits, end, full, newest, saved, summary, wait_until

WAVE = """
grid: {shape: [12, 10, 14]}
time: {steps: 30}
boundary: {z: periodic, y: reflect, x: zero}
fields: {u: uniform(7)}
step:
  u: 0.9*u - 0.5*u[t-1] + 0.1*u[z+1, x-1] + 0.1*u[z-1, y+1]
monitors: {every: 5, values: {total: sum(u)}}
probes: {p: {field: u, at: {x: 2, y: 2, z: 9}}}
snapshots: {every: 10}
checkpoint: {every: 10}
run: {threads: 1}
"""


class Cluster:
    def __init__(self, product):
        self.product, self.folder = product, product.work / "nodes"

    def argv(self, nodes, *command):
        mpirun = ["mpirun", "--bind-to", "none", "-n", nodes]
        words = [ROOT / "scripts/local-nodes", self.folder, nodes, 0, *mpirun, *command]
        return [str(word) for word in words]

    def call(self, nodes, *command):
        program, *arguments = self.argv(nodes, *command)
        done = self.product.call(*arguments, program=program)
        return done.stdout + done.stderr

    def kill(self, name):
        os.kill(int((self.folder / name / "pid").read_text()), signal.SIGKILL)


@pytest.fixture
def cluster(product):
    trial = subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"needs root's privileges, to make hosts: {trial.stderr.strip()}")
    return Cluster(product)


@pytest.mark.full
def test_the_hosts_have_their_own_names(cluster):
    assert sorted(cluster.call(3, "hostname").split()) == ["node1", "node2", "node3"]


@pytest.mark.parametrize(
    ("backend", "nodes", "split"),
    [("reference", 2, "2,1,1"), full("cpu", 3, "3,1,1"), full("cpu", 4, "1,2,2")],
)
def test_same_bits_as_one_process(product, cluster, backend, nodes, split):
    config, out = product.config(WAVE), product.folder()
    cluster.call(nodes, BINARY, "run", config, "--out", out, "--backend", backend, "--decomposition", split)
    assert summary(out)["ranks"] == nodes
    assert_same_bits(product.run(config, "--backend", "reference"), out)
    if backend == "cpu":
        assert all(any((cluster.folder / f"node{n + 1}/cache").iterdir()) for n in range(nodes))


@pytest.mark.full
@pytest.mark.parametrize("victim", ["node1", "node3"])  # the first has the lock
def test_a_node_dies_and_the_run_continues_on_fewer(product, cluster, victim):
    config, out = product.config(WAVE), product.folder()
    run = (BINARY, "run", config, "--out", out, "--backend", "reference")
    endless = cluster.argv(3, *run, "--set", "time.steps=100000000")
    with subprocess.Popen(endless, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        try:
            wait_until(lambda: newest(out) >= 30 or job.poll() is not None)
            assert job.poll() is None
            cluster.kill(victim)
            assert job.wait(PATIENCE) != 0
        finally:
            end(job)
    # A rank that outlived the job would hold its node's process.
    for name in ("node1", "node2", "node3"):
        pid = (cluster.folder / name / "pid").read_text().strip()
        wait_until(lambda pid=pid: not os.path.exists(f"/proc/{pid}/exe"))

    kept = newest(out)
    product.call("inspect", saved(out)[kept])
    further = ("--set", f"time.steps={kept + 25}")
    assert f"checkpoint of step {kept}" in cluster.call(2, *run, *further)
    assert_same_bits(product.run(config, "--backend", "reference", *further), out)
