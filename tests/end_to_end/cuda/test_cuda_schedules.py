"""Every schedule of the cuda backend gives the bits of `reference`, on any ranks and both ways of passing halos."""

import json
import math
import os
import random
import re

import numpy as np
import pytest

from gpu import (
    AS_BETWEEN_NODES,
    CUDA_AWARE_MPI,
    JOBS,
    WORKLOADS,
    every_schedule,
    needs_stand_in,
    observe,
    on_real_gpu,
)
from product import assert_same_bits, final, full
from random_config import FusableConfig, RandomConfig

pytestmark = pytest.mark.usefixtures("gpu")


def halos(through_device):
    return CUDA_AWARE_MPI if through_device and "FP64SIM_TEST_REAL_GPU" not in os.environ else {}


def split_options(split):
    return ["--decomposition", ",".join(map(str, split))]


@pytest.mark.parametrize("name", ["corners", "wave", *map(full, ["heat", "maxwell", "network", "wide"])])
def test_halos_through_device_pointers(product, cases, name):
    needs_stand_in()
    options = (cases[name], *split_options([2, 1, 2]))
    direct = observe(product, *options, ranks=4, env=CUDA_AWARE_MPI)
    staged = observe(product, *options, ranks=4, env=AS_BETWEEN_NODES)
    assert_same_bits(product.run(cases[name], "--backend", "reference"), direct.out)
    assert_same_bits(staged.out, direct.out)
    assert all(rank["to_host"] < min(each["to_host"] for each in staged.counters) for rank in direct.counters)


@pytest.mark.parametrize(
    ("name", "depth", "kernel"),
    [
        ("heat7", 2, "stream2"),
        full("heat7", 3, "stream3"),
        full("conv9", 0, ("convolve", "mma")),
        full("heat7", 0, "stream1"),
        full("heat7", 5, "stream5"),
        full("box27", 0, "stream1"),
        full("box27", 3, "stream3"),
        full("grayscott", 0, "stream1"),
        full("grayscott", 3, "stream3"),
        full("wave25", 0, "stream1"),
        full("dense7", 0, "convolve"),
    ],
)
@pytest.mark.parametrize(
    ("split", "through_device"), [((1, 1, 1), False), full((1, 1, 2), False), full((1, 2, 1), True)]
)
def test_every_schedule_of_the_workloads(product, name, depth, kernel, split, through_device):
    shape = [3, 19, 43] if name == "conv9" else [13, 53, 71]
    options = (WORKLOADS[name], "--set", f"grid.shape={shape}", "--set", f"time.steps={max(2 * depth, 2)}")
    base = product.run(*options, "--backend", "reference")
    env = {"FP64SIM_DEPTH": depth, **halos(through_device)}
    runs = list(every_schedule(product, *options, *split_options(split), env=env, ranks=math.prod(split)))
    assert runs
    for run in runs:
        assert on_real_gpu() or any(each.startswith(kernel) for each in run.kernels)
        assert_same_bits(base, run.out)


def fusable_config(rng):
    """One stage with no wall passes. It has lopsided taps, a static field, positions, time and channels."""
    shape = [rng.randint(1, 24), rng.randint(9, 70), rng.randint(17, 140)]

    def neighbour(field):
        offsets = [
            f"{axis}{rng.choice('+-')}{rng.choice([1, 1, 1, 2])}" for axis in "zyx" if rng.random() < 0.4
        ]
        return f"{field}[{', '.join(offsets)}]" if offsets else field

    def expression(field):
        terms = [f"K({field})", f"lap({rng.choice('uc')}) / 9", f"{neighbour('c')} * {neighbour(field)}"]
        terms += ["mod(ix + 2*iy + 3*iz + it, 5) / 5", f"min({neighbour('u')}, t + z / 9)", "uniform(3)"]
        return f"0.1 * ({neighbour(field)}) + " + " + ".join(f"0.2 * {term}" for term in rng.sample(terms, 2))

    weights = [
        [[rng.choice([0, 0.5, rng.random()]) for _ in range(3)] for _ in range(rng.choice([1, 3]))]
    ] * 3
    fields = {"c": "uniform(1)", "u": "uniform(2)"}
    if rng.random() < 0.3:
        fields["v"] = {"init": "uniform(4)", "channels": rng.randint(1, 2)}
    return shape, {
        "grid": {"shape": shape},
        "time": {"steps": rng.randint(7, 13), "dt": 0.25},
        "boundary": {axis: rng.choice(["zero", "periodic"]) for axis in "zyx"},
        "fields": fields,
        "kernels": {"lap": {"type": "laplacian"}, "K": {"weights": weights, "scale": 0.1}},
        "step": {name: f"{expression(name)} + {name}[x+1] / 9" for name in fields if name != "c"},
        "monitors": {"every": rng.choice([4, 100]), "values": {"total": "sum(u)"}},
        "probes": {"p": {"field": "u", "every": rng.choice([3, 4, 5]), "at": {"x": 8, "y": 4, "z": 0.5}}},
    }


def assert_random_schedules_agree(product, rng, shape, config, depths):
    path = product.config(json.dumps(config))
    base = product.run(path, "--backend", "reference")
    schedule = rng.randint(1, 20)
    for split in (1, 1, 1), rng.sample(rng.choice([(1, 1, 2), (1, 1, 3), (1, 2, 2)]), 3):
        split = [min(n, k) for n, k in zip(shape, split)]
        env = {
            "FP64SIM_DEPTH": rng.choice(depths),
            "FP64SIM_CUDA_SCHEDULE": schedule,
            "FP64SIM_OVERLAP": rng.choice([1, 99]),
        }
        way = rng.choice(["ranks", "cards", "cards"])
        env |= halos(way == "ranks" and rng.random() < 0.5)
        run = observe(product, path, *split_options(split), env=env, **{way: math.prod(split)})
        assert_same_bits(base, run.out)


LEAPFROG = """
grid: {shape: [40, 44, 9]}
time: {steps: 7}
boundary: {z: periodic, y: mirror, x: reflect}
fields: {u: {init: uniform(1), boundary: {y_high: {dirichlet: t}}}, v: uniform(2)}
kernels: {lap: {type: laplacian, order: 4}}
step:
  - v: v + 0.1 * lap(u)
  - u: 0.5 * u[z-1, y+1] + 0.1 * v[z+2, y-1, x+1]
  - v: v / 2
"""


@pytest.mark.parametrize(("schedule", "depth"), [(0, 2), full(0, 1), full(0, 3), full(1, 2)])
def test_all_kernels_of_a_sweep_can_overlap_its_exchange(product, schedule, depth):
    config = product.config(LEAPFROG)
    env = {"FP64SIM_CUDA_SCHEDULE": schedule, "FP64SIM_DEPTH": depth}
    first, every = (
        observe(product, config, *split_options([2, 2, 1]), cards=4, env={**env, "FP64SIM_OVERLAP": count})
        for count in (1, 99)
    )
    assert_same_bits(product.run(config, "--backend", "reference"), every.out)
    assert_same_bits(first.out, every.out)
    if schedule == 0 and not on_real_gpu():  # each further kernel is launched on its rims too
        assert sum(every.counters[0]["launches"].values()) > sum(first.counters[0]["launches"].values())


@pytest.mark.parametrize("seed", [*range(3), *map(full, range(3, 40))])
def test_fused_steps_of_random_configs(product, seed):
    rng = random.Random(seed)
    assert_random_schedules_agree(product, rng, *fusable_config(rng), depths=[3, 3, 4, 5, 8])


@pytest.mark.parametrize("seed", [*range(2), *map(full, range(2, 40))])
def test_random_configs(product, seed):
    drawn = RandomConfig(seed)
    assert_random_schedules_agree(
        product, random.Random(seed), drawn.shape, drawn.config, depths=[0, 0, 1, 3]
    )


@pytest.mark.parametrize("seed", [*range(3), *map(full, range(3, 150))])
def test_whole_steps_of_random_configs(product, seed):
    drawn = FusableConfig(seed)
    assert_random_schedules_agree(
        product, random.Random(seed), drawn.shape, drawn.config, depths=[1, 2, 2, 3, 4]
    )


@pytest.mark.full
@pytest.mark.parametrize("seed", range(200, 212))
def test_every_schedule_of_random_configs(product, seed):
    drawn = FusableConfig(seed)
    path = product.config(json.dumps(drawn.config))
    base = product.run(path, "--backend", "reference")
    runs = list(every_schedule(product, path, env={"FP64SIM_DEPTH": 2}, ranks=1 + seed % 4))
    assert runs
    for run in runs:
        assert_same_bits(base, run.out)


def test_a_fused_sweep_computes_its_interior_while_the_halos_travel(product):
    """Each rank has one neighbour, so it launches the kernel for its interior and for one rim."""
    needs_stand_in()
    options = (JOBS["heat_walls"], "--set", "grid.shape=[40, 12, 20]", "--set", "time.steps=12")
    env = {"FP64SIM_DEPTH": 3, "FP64SIM_CUDA_SCHEDULE": 1}
    run = observe(product, *options, *split_options([2, 1, 1]), ranks=2, env=env)
    for rank in run.counters:
        assert sum(count for name, count in rank["launches"].items() if name.startswith("stream3")) == 2 * 4
    assert_same_bits(product.run(*options, "--backend", "reference"), run.out)


@pytest.mark.parametrize(
    ("shape", "dilation"),
    [
        ((3, 3, 3, 9, 9), 1),
        ((2, 1, 3, 3, 5), 2),
        full((1, 2, 2, 4, 2), 1),
        full((3, 1, 1, 2, 50), 1),
        full((5, 3, 1, 1, 3), 3),
    ],
)
def test_tensor_cores_keep_the_order_of_a_sum(product, tmp_path, shape, dilation):
    """A NaN or a -0 would show a product with a weight of 0 that the kernel does not have."""
    rng = np.random.default_rng(1)
    volume = rng.normal(size=(7, 21, 19, shape[3]))
    volume[:, :9] = -5e-324
    volume[3, 15, 7] = np.nan
    np.save(tmp_path / "m.npy", volume)
    np.save(tmp_path / "w.npy", rng.uniform(size=shape) / 4)
    config = {
        "time": {"steps": 1},
        "boundary": "mirror",
        "fields": {"m": {"file": "m.npy"}, "h": {"channels": shape[4]}},
        "kernels": {"W": {"file": "w.npy", "dilation": {"y": dilation, "x": dilation}}},
        "step": {"h": "where(W(m) == W(m), W(m), ix + iz)"},
    }
    path = product.config(json.dumps(config))
    base = product.run(path, "--backend", "reference")
    assert np.signbit(final(base, "h")[final(base, "h") == 0]).any()
    runs = list(every_schedule(product, path))
    assert on_real_gpu() or any(name.startswith("mma") for run in runs for name in run.kernels)
    for run in runs:
        assert_same_bits(base, run.out)


HEAT = """
grid: {shape: %s}
time: {steps: 4}
boundary: %s
fields: {u: uniform(1)}
kernels: {lap: {type: laplacian}, K: {radius: 2, profile: 1 + x + 3*y + 9*z + r^2, normalize: true}}
step: {u: "%s"}
monitors: {values: {total: sum(u)}}
"""


@pytest.mark.parametrize("schedule", [0, full(1)])
@pytest.mark.parametrize("shape", [[66000, 1, 1], [1, 1, 66001], full([1, 66000, 9]), full([66000, 1, 8])])
def test_an_axis_past_65535_cells(product, shape, schedule):
    config = product.config(HEAT % (shape, "zero", "u + 0.1 * lap(u)"))
    run = observe(product, config, env={"FP64SIM_CUDA_SCHEDULE": schedule, "FP64SIM_DEPTH": 3})
    assert_same_bits(product.run(config, "--backend", "reference"), run.out)


@pytest.mark.parametrize(
    "step",
    [
        "u + 0.1 * lap(u) + u[t-2] / 9",
        full("2*u - u[t-1] + 0.1 * lap(u)"),
        full("u + 0.1 * lap(u) + u[t-1, x+1] / 9"),
    ],
)
def test_past_levels_survive_deep_sweeps(product, step):
    config = product.config(HEAT % ([9, 20, 30], "periodic", step))
    options = (config, "--set", "time.steps=11")
    run = observe(product, *options, env={"FP64SIM_CUDA_SCHEDULE": 1, "FP64SIM_DEPTH": 5})
    assert_same_bits(product.run(*options, "--backend", "reference"), run.out)


@pytest.mark.parametrize("channels", [(3, 12), full((2, 33))])
def test_threads_share_many_output_channels(product, channels):
    inputs, outputs = channels
    rng = random.Random(1)
    weights = [
        [
            [[[rng.random() for _ in range(outputs)] for _ in range(inputs)] for _ in range(3)]
            for _ in range(3)
        ]
    ]
    config = {
        "grid": {"shape": [2, 18, 21]},
        "time": {"steps": 1},
        "boundary": "reflect",
        "fields": {"u": {"init": "uniform(1)", "channels": inputs}, "h": {"channels": outputs}},
        "kernels": {"W": {"weights": weights, "dilation": {"y": 2}}},
        "step": {"h": "W(u) + h"},
    }
    path = product.config(json.dumps(config))
    run = observe(product, path, env={"FP64SIM_CUDA_SCHEDULE": 1})
    assert on_real_gpu() or run.tuned_kernels
    assert_same_bits(product.run(path, "--backend", "reference"), run.out)


@pytest.mark.parametrize(("architecture", "fuses"), [(90, True), (89, False)])
def test_steps_are_fused_only_on_a_card_with_fast_fp64(product, architecture, fuses):
    needs_stand_in()
    # Even on the slow card, heat7 waits as long for memory as for arithmetic. box27 has three times as much.
    options = (WORKLOADS["box27"], "--set", "grid.shape=[60, 84, 88]", "--set", "time.steps=12")
    run = observe(product, *options, env={"FP64SIM_STAND_IN_ARCHITECTURE": architecture})
    assert any(re.match(r"stream(?!1_)", name) for name in run.kernels) == fuses
    assert_same_bits(product.run(*options, "--backend", "reference"), run.out)
