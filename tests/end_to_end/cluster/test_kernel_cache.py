"""The kernel cache as clusters treat it: many ranks, many jobs, damage, and nodes without a compiler."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from product import COMPILED, assert_same_bits, final, summary

HEAT = """
grid: {shape: [17, 18, 19]}
time: {steps: 5}
boundary: reflect
fields: {u: x * y - z}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.1*lap(u)}
monitors: {every: 2, values: {peak: max(u)}}
"""
LOGGING_COMPILER = """#!/bin/bash
for word; do [[ $word == *.cpp ]] && grep -o "^namespace of_.*" "$word" >>"$0.log"; done
exec c++ "$@"
"""
AS_IT_PAYS = {"FP64SIM_KERNELS": ""}
NO_COMPILER = {"FP64SIM_CXX": "no-such-compiler", **AS_IT_PAYS}


class Site:
    """An empty cache, a compiler that logs each function that it compiles, and no GPU."""

    def __init__(self, product):
        self.product, self.config, self.cache = product, product.config(HEAT), product.work / "kernel cache"
        self.compiler = product.work / "logging c++"
        self.compiler.write_text(LOGGING_COMPILER)
        self.compiler.chmod(stat.S_IRWXU)
        self.env = {"FP64SIM_CACHE_DIR": self.cache, "FP64SIM_CXX": self.compiler, "CUDA_VISIBLE_DEVICES": ""}
        self.env |= COMPILED
        self.compiler.with_suffix(".log").touch()
        self.expected = product.run(self.config, "--backend", "reference")

    def compiled(self):
        return self.compiler.with_suffix(".log").read_text().splitlines()

    def run(self, out=None, backend="cpu", env=None, **how):
        out = out or self.product.folder()
        message = self.product.attempt(
            self.config, out, "--backend", backend, env=self.env | (env or {}), **how
        )
        assert_same_bits(self.expected, out)
        return message


@pytest.fixture
def site(product):
    return Site(product)


def test_eight_ranks_compile_each_kernel_once_and_a_warm_run_none(site):
    site.run(ranks=8)
    cold = site.compiled()
    assert len(cold) == len(set(cold)) > 0
    site.run(ranks=8)
    assert site.compiled() == cold


def test_two_jobs_at_once_share_the_work(product, site):
    with ThreadPoolExecutor() as pool:
        list(pool.map(site.run, [product.folder(), product.folder()]))
    assert len(site.compiled()) == len(set(site.compiled())) > 0


def test_truncated_entries_are_rebuilt(site):
    site.run()
    cold = site.compiled()
    for entry in site.cache.rglob("*.bin"):
        os.truncate(entry, entry.stat().st_size // 2)
    site.run()
    site.run()
    assert sorted(site.compiled()) == sorted(2 * cold)


def test_a_read_only_home(site):
    # Permissions do not stop root, but nobody can make a folder in /proc.
    site.run(env={"FP64SIM_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": "/proc"}, ranks=2)
    assert site.compiled()


@pytest.mark.parametrize("ranks", [1, 4])
def test_check_warms_the_cache_for_nodes_without_a_compiler(product, site, ranks):
    product.call("check", site.config, "--ranks", ranks, "--backend", "cpu", env=site.env | AS_IT_PAYS)
    out = product.folder()
    assert "warning" not in site.run(out, backend="auto", env=NO_COMPILER, ranks=ranks)
    assert summary(out)["backend"] == "cpu"


@pytest.mark.parametrize("backend", ["auto", "cpu"])
def test_without_a_compiler_a_run_warns_and_interprets(product, site, backend):
    out = product.folder()
    message = site.run(out, backend=backend, env=NO_COMPILER, ranks=2)
    assert summary(out)["backend"] == "cpu"
    assert "warning" in message
    assert message.count("no-such-compiler") == 1


def test_without_a_compiler_what_must_compile_fails(product, site):
    env = site.env | NO_COMPILER
    for command, forced in [("check", {}), ("bench", {}), ("run", COMPILED)]:
        done = product.call(command, site.config, "--backend", "cpu", env=env | forced, expect=1)
        assert done.stderr.count("no-such-compiler") == 1
    assert "backend   cpu" in product.call("check", site.config, env=env, saying="warning").stdout


PLATE = """
grid: {shape: {x: 64, y: 32}, size: {x: 2.1, y: 1}}
params: {k: 0.37, loss: 0.13, edge: 0.7}
time: {steps: 2, dt: 1e-5}
boundary: reflect
fields: {u: {init: edge, boundary: {x_low: {dirichlet: edge}}}, c: 1 + x * y}
kernels: {lap: {type: laplacian}}
step: {u: "u + dt * (k * lap(u) - loss * c + 0.5 * (u[x+1] - u[x-1]) + 2 * u^2)"}
"""
SOLVES = ["k * c * lap(u) - loss * u == x", "k * lap(u) - u^3 == -x"]


@pytest.mark.parametrize("equation", SOLVES)
def test_a_small_solve_compiles_nothing(product, site, equation):
    config, step = product.config(PLATE), ("--set", f"step={{solve: {equation}, for: u}}")
    out = product.run(config, *step, env=site.env | AS_IT_PAYS)
    assert not site.compiled()
    assert_same_bits(out, product.run(config, *step, "--backend", "reference"))


def test_new_values_compile_nothing(product, site):
    """Not even those that equal another number. Only a factor of 1 changes the arithmetic, and in one kernel."""
    config = product.config(PLATE)
    product.run(config, env=site.env)
    cold = site.compiled()
    changes = [f"params.{name}={value}" for name in ("k", "loss") for value in (0, 0.5, 2, 3, 0.13, 0.37)]
    changes += [f"params.edge={value}" for value in (0, 1, -1, 0.5, 300)]
    changes += ["time.dt=2e-5", "time.dt=1e-6", "grid.size.x=3", "grid.origin.x=0.5", "grid.shape.x=70"]
    for change in changes:
        product.run(config, "--set", change, env=site.env)
        assert site.compiled() == cold, change
    product.run(config, "--set", "params.k=1", env=site.env)
    assert len(site.compiled()) == len(cold) + 1 > 4


def test_many_lone_runs_can_start_and_end_together(product):
    config = product.config("grid: {shape: 2}\ntime: {steps: 1}\nfields: {u: 1}\nstep: {u: u + 1}")
    folders = [product.folder() for _ in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda out: product.attempt(config, out, "--backend", "reference"), folders))
    assert all((final(out) == 2).all() for out in folders)
