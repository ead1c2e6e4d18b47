"""What does not change is computed once, and that changes no bit.

Each problem has a twin from which nothing can be hoisted, since it writes all that it reads, and adds
such a field, `nought`, to each position.
"""

import json
import re
import shlex
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpu import DRY_RUN, every_schedule
from product import assert_same_bits, final, full, same_bits

REFERENCE = ("--backend", "reference")
WALLS = {"x_low": {"dirichlet": 2}, "x_high": "mirror", "y": {"neumann": 0.1}, "z": "reflect"}
BOUNDARIES = {"walls": WALLS, "channel": {"x": "periodic", "y": "nearest", "z": "periodic"}}
DEFINES = {
    "face(a)": "2 * k * k[a+1] / (k + k[a+1])",
    "flux(a)": "face(a) * (u[a+1] - u)",
    "ring": "exp(sin(2*pi*X/nx) * cos(0.3 * Y))",  # is read beyond the walls, where it has the formula's value
    "drift": "(u[y+1] - u) / (2 + tanh(Y / 5 - 1))",
}
FIRST = {
    "u": "u + 0.02 * (flux(x) - flux(x)[x-1] + flux(y) - flux(y)[y-1] + flux(z) - flux(z)[z-1]"
    " + lap(ring * u) + drift - drift[y-1]) + sin(t) * exp(-k * s) * rate(Y) + 0.1 * sin(2*pi*X/nx - t)",
    "signs": "where(u > 1, -(0 * exp(k)), log(k - 3))",  # -0 and NaN
}
RELAX = {"v": "0.5 * v + 0.01 * lap(v) * exp(-(u + u[x-1])^2)"}


def problem(walls, is_twin=False):
    boundary = BOUNDARIES[walls]
    zero = {axis: "periodic" if boundary.get(axis) == "periodic" else "zero" for axis in "xyz"}
    return {
        "grid": {"shape": {"x": 13, "y": 16, "z": 16}},
        "time": {"steps": 6, "dt": 0.25},
        "scalars": {"s": 0.5},
        "tables": {"rate": {"points": [[0, 1], [5, 0.25], [9, 0.5]], "outside": "hold"}},
        "define": ({"X": "x + nought", "Y": "y + nought"} if is_twin else {"X": "x", "Y": "y"}) | DEFINES,
        "kernels": {"lap": {"type": "laplacian"}},
        "fields": {
            "u": {"init": "uniform(1) + 0.5", "boundary": boundary},
            "v": {"init": "uniform(2)", "boundary": boundary},
            "k": {"init": "1 + uniform(3)", "boundary": boundary},
            "signs": {"scratch": True},
            "nought": {"boundary": zero},
        },
        "step": [
            FIRST,
            {"repeat": 6, "do": RELAX | ({"u": "u"} if is_twin else {})},
            {"v": "v + (1 / signs < 0) + 2 * (signs != signs)"}
            | ({"k": "k", "nought": "nought"} if is_twin else {}),
        ],
        "monitors": {"every": 1, "values": {"error": "sum((u - exp(-t) * ring)^2)"}},
    }


def config(product, walls, is_twin=False):
    return product.config(json.dumps(problem(walls, is_twin)))


def twin(product, walls):
    return product.run(config(product, walls, is_twin=True), *REFERENCE)


def dumped_plan(product, path):
    return product.call("check", path, "--dump", *REFERENCE).stdout.split("== plan ==")[1]


@pytest.mark.parametrize("walls", BOUNDARIES)
def test_the_problems_hoist_every_kind_and_their_twins_none(product, walls):
    plan = dumped_plan(product, config(product, walls))
    assert "\nhoisted\n" in plan and "{hoisted5}" in plan and "{axis3}" in plan
    assert not re.search(
        r"\b(exp|sin|cos|tanh|log|rate)\((?!-?t\))", plan.split("\nstep\n")[1].split("repeat")[0]
    )
    assert "hoisted" not in dumped_plan(product, config(product, walls, is_twin=True))


@pytest.mark.parametrize(
    ("walls", "backend", "ranks", "depth"),
    [
        ("walls", "reference", 1, 0),
        ("walls", "reference", 4, 2),
        ("channel", "reference", 3, 1),
        ("channel", "cpu", 1, 2),
        ("walls", "cuda", 1, 1),
        full("walls", "cpu", 2, 2),
        full("channel", "cuda", 1, 1),
        full("walls", "cuda", 2, 2),
    ],
)
def test_no_bit_changes(product, walls, backend, ranks, depth):
    env = {"FP64SIM_DEPTH": depth, "FP64SIM_KERNELS": "compiled", "FP64SIM_CPU_BLOCK": "2,2,2"}
    out = product.run(config(product, walls), "--backend", backend, "--ranks", ranks, env=env)
    assert_same_bits(out, twin(product, walls))


@pytest.mark.full
@pytest.mark.parametrize("boundary", ["nearest", "periodic"])
def test_steps_that_read_hoisted_values_fuse_on_a_gpu(product, gpu, boundary):
    path = product.config(f"""
grid: {{shape: {{x: 40, y: 19, z: 12}}}}
time: {{steps: 6}}
boundary: {boundary}
fields: {{u: uniform(1), k: 1 + uniform(2)}}
step: {{u: u + 0.05 * div(k * grad(u)) + sin(2*pi*x/nx) * cos(2*pi*y/ny - t)}}
""")
    plain = product.run(path, *REFERENCE)
    runs = list(every_schedule(product, path, env={"FP64SIM_DEPTH": 2}))
    assert runs
    for run in runs:
        assert_same_bits(run.out, plain)


def test_a_run_that_continues_computes_them_again_and_no_file_holds_them(product):
    path, out = config(product, "walls"), product.folder()
    product.attempt(path, out, *REFERENCE, "--set", "time.steps=2")  # too few steps to hoist a field
    product.attempt(path, out, *REFERENCE, "--set", "time.steps=4", "--ranks", 2)
    product.attempt(path, out, *REFERENCE)
    assert_same_bits(out, twin(product, "walls"))


@pytest.mark.parametrize("ranks", [1, 2])
def test_they_follow_what_a_user_sets_between_steps(fp64sim, product, ranks):
    def results(is_twin):
        path = config(product, "walls", is_twin)
        sim = fp64sim.Simulation(path, backend="reference", set={"run.ranks": ranks})
        sim.advance(2)
        sim.fields["k"] = sim.fields["k"][::-1] + 0.25
        sim.advance(1)
        sim.scalars["s"] = 2
        sim.advance(1)
        changed = sim.fields["u"]
        sim.reset(fields={"k": np.full((16, 16, 13), 1.5)})
        sim.run()
        return np.stack([changed, sim.fields["u"], sim.fields["v"]])

    assert same_bits(results(False), results(True))


def test_a_long_sweep_keeps_each_steps_axis_array(product):
    out = product.run(
        product.config("""
grid: {shape: {x: 5, y: 256}}
time: {steps: 1}
scalars: {phase: 0}
fields: {u: 0}
step: {repeat: 300, do: {u: u + sin(x - phase), phase: phase + 0.01}}
"""),
        env={"FP64SIM_DEPTH": 100},
    )
    x, phases = np.arange(5) + 0.5, 0.01 * np.arange(300)[:, None]
    assert_allclose(final(out)[0, 7], np.sin(x - phases).sum(0), atol=1e-10)


def test_a_gradient_by_a_field_that_is_hoisted_from(fp64sim, product):
    """After n steps, u = (1 - rate)^n."""
    sim = fp64sim.Simulation(
        product.config("""
grid: {shape: {x: 12, y: 9}}
time: {steps: 20}
fields: {u: 1, k: 2 + uniform(1)}
step: {u: u - u * exp(-k) * sin(x / 9)}
gradient: {of: sum(u), for: k}
"""),
        backend="reference",
    )
    for _ in range(2):
        k = sim.fields["k"]
        rate = np.exp(-k) * np.sin((np.arange(12) + 0.5) / 9)
        assert_allclose(sim.gradient()[1]["k"], 20 * (1 - rate) ** 19 * rate, rtol=1e-12)
        sim.reset(fields={"k": k + 0.5})


def test_check_counts_their_memory_and_a_run_that_lacks_it_does_without(product, stand_in):
    path = product.config("""
grid: {shape: 128}
time: {steps: 100}
fields: {u: 0, k: 1}
step: {u: u + exp(k)}
""")

    def fields(megabytes):
        env = {"FP64SIM_STAND_IN_MEMORY_MB": megabytes, **DRY_RUN}
        done = product.call("check", path, "--json", "--backend", "cuda", "--devices", 0, env=env)
        return json.loads(done.stdout)["memory_bytes_per_rank"] / (8 * 128**3)

    assert fields(1000) == pytest.approx(3, abs=0.1)
    assert fields(44) == pytest.approx(2, abs=0.1)


def test_a_run_under_a_limit_on_its_address_space_does_without_them(product):
    path = product.config("""
grid: {shape: 400}
time: {steps: 100}
fields: {u: 0, k: 1}
step: {u: u + exp(k)}
""")

    def hoisted_fields(kilobytes):
        command = shlex.join(map(str, product.argv("check", path, "--json", *REFERENCE)))
        report = subprocess.check_output(["sh", "-c", f"ulimit -v {kilobytes} && exec {command}"], text=True)
        return json.loads(report)["hoisted_bytes"] / (8 * 400**3)

    assert hoisted_fields("unlimited") == 1
    assert hoisted_fields(1_500_000) == 0  # room for two fields, but not for three
