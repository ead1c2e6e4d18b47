"""The kernel cache as clusters treat it: many ranks, many jobs, damage, and nodes without a compiler."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from product import assert_same_bits, final, summary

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
for word; do [[ $word == *.cpp ]] && sha256sum <"$word" >>"$0.log"; done
exec c++ "$@"
"""
NO_COMPILER = {"FP64SIM_CXX": "no-such-compiler"}


class Site:
    """An empty cache, a compiler that logs what it compiles, and no GPU."""

    def __init__(self, product):
        self.product, self.config, self.cache = product, product.config(HEAT), product.work / "kernel cache"
        self.compiler = product.work / "logging c++"
        self.compiler.write_text(LOGGING_COMPILER)
        self.compiler.chmod(stat.S_IRWXU)
        self.env = {"FP64SIM_CACHE_DIR": self.cache, "FP64SIM_CXX": self.compiler, "CUDA_VISIBLE_DEVICES": ""}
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
    product.call("check", site.config, "--ranks", ranks, "--backend", "cpu", env=site.env)
    out = product.folder()
    site.run(out, backend="auto", env=NO_COMPILER, ranks=ranks)
    assert summary(out)["backend"] == "cpu"


def test_without_a_compiler_auto_warns_and_falls_back(product, site):
    out = product.folder()
    message = site.run(out, backend="auto", env=NO_COMPILER, ranks=2)
    assert summary(out)["backend"] == "reference"
    assert "warning" in message
    assert message.count("no-such-compiler") == 1


def test_without_a_compiler_cpu_fails(product, site):
    env = site.env | NO_COMPILER
    message = product.attempt(site.config, product.folder(), "--backend", "cpu", env=env, ranks=2, expect=1)
    assert message.count("no-such-compiler") == 1


def test_many_lone_runs_can_start_and_end_together(product):
    config = product.config("grid: {shape: 2}\ntime: {steps: 1}\nfields: {u: 1}\nstep: {u: u + 1}")
    folders = [product.folder() for _ in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda out: product.attempt(config, out, "--backend", "reference"), folders))
    assert all((final(out) == 2).all() for out in folders)
