"""Ranks that are threads of one process: --ranks, and `ranks=` in Python."""

import json
import signal

import numpy as np
import pytest

from product import (
    CASES,
    assert_same_bits,
    fault,
    final,
    full,
    newest,
    same_bits,
    stop_at_next_checkpoint,
    summary,
)

HEAT = """
grid: {shape: [12, 10, 16]}
time: {steps: 20}
boundary: {z: periodic, y: reflect, x: zero}
fields: {u: uniform(1)}
kernels: {lap: {type: laplacian}}
step:
  u: u + 0.1 * lap(u)
monitors: {every: 5, values: {heat: sum(u)}}
snapshots: {every: 10, compress: true}
checkpoint: {every: 10}
"""
QUICK = {("wave", "cpu", 3), ("plume", "reference", 4), ("heat", "cuda", 2)}


@pytest.mark.parametrize(
    ("name", "backend", "ranks"),
    [
        (name, backend, ranks) if (name, backend, ranks) in QUICK else full(name, backend, ranks)
        for name in CASES
        for backend, ranks in (("cpu", 3), ("reference", 4), ("cuda", 2))
    ],
)
def test_the_bits_of_one_rank(product, cases, name, backend, ranks):
    split = product.run(cases[name], "--backend", backend, "--ranks", ranks)
    assert summary(split)["ranks"] == ranks
    assert_same_bits(split, product.run(cases[name], "--backend", backend))


@pytest.mark.parametrize("backend", ["cpu", full("cuda")])
def test_threads_and_mpirun_continue_each_other(product, backend):
    config, out = product.config(HEAT), product.folder()
    product.attempt(config, out, "--backend", backend, "--ranks", 3, "--set", "time.steps=10")
    product.attempt(config, out, "--backend", backend, "--set", "time.steps=20", ranks=2)
    said = product.attempt(config, out, "--backend", backend, "--ranks", 4, "--set", "time.steps=30")
    assert "from its checkpoint of step 20" in said
    assert_same_bits(out, product.run(config, "--backend", "reference", "--set", "time.steps=30"))


@pytest.mark.parametrize("backend", ["cpu", full("cuda")])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_checkpoint(product, number, backend):
    config, out = product.config(HEAT), product.folder()
    endless = ("--set", "time.steps=1e9", "--set", "snapshots=null", "--set", "monitors=null")
    command = product.command(config, out, "--backend", backend, "--ranks", 3, *endless)
    assert stop_at_next_checkpoint(command, out, number) == 75
    stopped = summary(out)
    assert (stopped["stopped_by"], stopped["step"]) == (number.name, newest(out))
    further = (*endless, "--backend", "cpu", "--set", f"time.steps={newest(out) + 5}")
    product.attempt(config, out, *further)
    assert same_bits(final(out), final(product.run(config, *further)))


def test_the_walltime_stops_all_ranks(product):
    out = product.folder()
    options = ("--backend", "reference", "--ranks", 2, "--set", "time.steps=1e9", "--walltime", "0.01s")
    product.attempt(product.config(HEAT), out, *options, expect=75)
    assert summary(out)["step"] == newest(out) > 0


def test_an_error_is_printed_once_with_its_exit_code(product):
    config = product.config(HEAT.replace("0.1 * lap(u)", "where(iz == 11, 1e200 * u * u, 0)"))
    said = product.attempt(config, product.folder(), "--backend", "cpu", "--ranks", 4, expect=3)
    assert said.count("diverged") == 1 and "z=11" in said


def test_a_full_disk_ends_all_ranks(product, tmp_path):
    out = product.folder()
    env = fault(out / "checkpoints", tmp_path / "trace", at="all", only="fsync", errno=28)
    said = product.attempt(product.config(HEAT), out, "--backend", "cpu", "--ranks", 3, env=env, expect=1)
    assert said.count("No space left on device") == 1 and newest(out) == 0


@pytest.mark.parametrize(
    ("options", "ranks", "cause"),
    [
        (("--ranks", 3), 2, "3 ranks are asked for, but the launcher has joined 2"),
        (("--set", "run.ranks=1"), 2, "1 rank is asked for"),
        (("--ranks", 0), 1, "--ranks takes a count of 1 or more"),
        (("--ranks", 257), 1, "up to 256 ranks"),
        (("--ranks", 17), 1, "use fewer ranks"),
        (("--ranks", 2, "--decomposition", "3,1,1"), 1, "needs 3 ranks, but this run has 2"),
    ],
)
def test_refusals(product, options, ranks, cause):
    out = product.folder()
    said = product.attempt(product.config(HEAT), out, "--backend", "cpu", *options, ranks=ranks, expect=2)
    assert said.count(cause) == 1 and not out.exists()


def test_conv_bench_and_sbatch_take_ranks(product, tmp_path):
    random = np.random.default_rng(1)
    np.save(tmp_path / "x.npy", random.normal(size=(9, 8, 7)))
    np.save(tmp_path / "w.npy", random.normal(size=(3, 3, 3)))
    for ranks in 1, 3:
        product.call("conv", "x.npy", "w.npy", f"y{ranks}.npy", "--backend", "cpu", "--ranks", ranks)
    assert (tmp_path / "y1.npy").read_bytes() == (tmp_path / "y3.npy").read_bytes()

    config = product.config(HEAT)
    report = product.call("bench", config, "--backend", "cpu", "--ranks", 2, "--runs", 1, "--json").stdout
    assert json.loads(report)["ranks"] == 2
    assert "--ntasks-per-node=3" in product.call("sbatch", config, "--ranks", 6, "--nodes", 2).stdout
    assert (
        "--ntasks-per-node=2"
        in product.call("sbatch", config, "--gpus-per-node", 4, "--devices", "3,1").stdout
    )


def test_python_splits_a_simulation_and_a_convolution(product, fp64sim):
    config, start = product.config(HEAT), np.random.default_rng(2).normal(size=(12, 10, 16))
    one, three = (
        fp64sim.Simulation(config, fields={"u": start}, backend="cpu", ranks=ranks, quiet=True)
        for ranks in (1, 3)
    )
    for sim in one, three:
        sim.advance(7)
        with pytest.raises(fp64sim.ConfigError, match="has the shape"):
            sim.fields["u"] = start[1:]
        sim.fields["u"] = 2 * sim.fields["u"]
        sim.run()
    assert same_bits(one.fields["u"], three.fields["u"])
    assert same_bits(one.monitors["heat"], three.monitors["heat"])
    assert same_bits(three.local("u")[0], one.fields["u"])
    three.reset()
    assert same_bits(three.fields["u"], start)

    weights = start[:3, :3, :3]
    for dtype in "float64", "float32":
        whole, split = (fp64sim.conv3d(start, weights, backend="cpu", dtype=dtype, ranks=n) for n in (1, 4))
        assert same_bits(whole, split)


def test_a_reset_may_change_the_ranks(product, fp64sim):
    sim = fp64sim.Simulation(product.config(HEAT), backend="cpu", quiet=True)
    sim.run()
    alone = sim.fields["u"]
    with pytest.raises(fp64sim.ConfigError, match="use fewer ranks"):
        sim.reset(set={"run.ranks": 17})
    sim.reset(set={"run.ranks": 2})
    sim.run()
    assert same_bits(sim.fields["u"], alone)


def test_python_takes_one_card_unless_asked(product, fp64sim, stand_in):
    code = """
        import sys, fp64sim, numpy
        for n, how in enumerate([{}, {"devices": "all"}, {"devices": numpy.array([2, 0])}]):
            print(fp64sim.run(sys.argv[1], out=f"out{n}", quiet=True, **how).summary["ranks"])
        sim = fp64sim.Simulation(sys.argv[1], devices="all", quiet=True)
        sim.reset()
        sim.run()
        print((sim.fields["u"] == fp64sim.open("out0").fields["u"]).all())
        """
    assert product.python(code, product.config(HEAT), gpu=True).split() == ["1", "4", "2", "True"]
