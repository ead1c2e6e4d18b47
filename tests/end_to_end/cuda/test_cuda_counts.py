"""Launches, waits and memory traffic of real jobs: by dry runs at their full sizes, and on small grids."""

import json
import math
import re

import pytest

from gpu import DRY_RUN, JOBS, WORKLOADS, compile_for_real, moved_bytes, per_step, without_trials
from product import assert_same_bits, full
from sass import instructions_per_cell_and_step, quiet_round

pytestmark = pytest.mark.usefixtures("stand_in")

CONFIGS = {**WORKLOADS, **JOBS}
CHECK_BYTES = 0.5  # for a cell and step, of the look for NaN every 100 steps: 8 for each of up to 6 channels


def walls(rule):
    return "heat_walls", "--set", f"fields.u.boundary={rule}"


# A job, then the most launches a step and bytes a cell, with the tiles' rims.
TARGETS = [
    (("heat_walls",), 0.5, 8),
    (walls("periodic"), 0.5, 8),
    (("cahn_hilliard",), 1, 24),
    full(("maxwell",), 1, 96),
    (("heat2d",), 1 / 8, 2),
    (("wave25",), 1, 40),
    full(("heat7",), 0.5, 8),
    *(
        full(walls(rule), 0.5, 8)
        for rule in ["zero", "reflect", "mirror", "nearest", "{constant: t}", "{dirichlet: x/100 + t}"]
    ),
]


def shape_of(product, config):
    return json.loads(product.call("check", config, "--json", "--backend", "reference").stdout)["shape"]


def assert_no_spills(run):
    for source in run.sources:
        for architecture in 80, 90:
            assert not any(compile_for_real(source, architecture).local_bytes.values())


@pytest.mark.parametrize(
    ("job", "launches", "bytes_per_cell"),
    [TARGETS[0], *(full(*getattr(each, "values", each)) for each in TARGETS[1:])],
    ids=str,
)
def test_jobs_at_full_size(product, job, launches, bytes_per_cell):
    name, *options = job
    counts = per_step(
        product, CONFIGS[name], math.prod(shape_of(product, CONFIGS[name])), *options, env=DRY_RUN
    )
    assert 0 < counts.launches <= launches
    assert 0 < counts.bytes_per_cell <= bytes_per_cell + CHECK_BYTES
    assert counts.waits <= 0.05
    assert_no_spills(counts.run)

    source = counts.run.source_of(counts.main_kernel)
    if name == "heat2d":
        assert 5 < instructions_per_cell_and_step(counts.main_kernel, source, 90) <= 20, (
            "5 are its arithmetic"
        )
    for architecture in (80, 90) * (name == "wave25"):
        moves = "\n".join(quiet_round(source, architecture))
        assert "LDGSTS" in moves
        assert not re.search(r"\bLDG\.", moves)
        assert re.findall(r"DEPBAR\.LE SB0, (\w+)", moves) == ["0x2"] * 3, (
            "two newer planes stay on their way"
        )


@pytest.mark.parametrize("side", [50, *map(full, [51, 64, 77])])
@pytest.mark.parametrize(("job", "launches", "bytes_per_cell"), TARGETS, ids=str)
def test_jobs_on_small_grids(product, job, launches, bytes_per_cell, side):
    name, *options = job
    shape = [1, 10 * side, 10 * side + side % 2] if name == "heat2d" else [side] * 3
    options = (*options, "--set", f"grid.shape={shape}")
    steps = 24 if name == "heat2d" else 6
    counts = per_step(product, CONFIGS[name], math.prod(shape), *options, steps=steps)
    assert 0 < counts.launches <= launches
    base = product.run(CONFIGS[name], *options, "--set", f"time.steps={2 * steps}", "--backend", "reference")
    assert_same_bits(base, counts.run.out)


@pytest.mark.parametrize(
    ("side", "boundary", "env"),
    [
        full(384, "periodic", DRY_RUN),
        (3, "periodic", {}),
        (20, "reflect", {}),
        *(full(side, rule, {}) for side in (2, 5, 8, 13, 33, 50) for rule in ("periodic", "zero", "mirror")),
    ],
)
def test_a_loop_runs_ahead_of_the_host(product, side, boundary, env):
    def take(passes):
        settings = f"grid.shape={side}", f"boundary={boundary}", f"step.0.repeat={passes}", "time.steps=1"
        settings += ("step.0.until=max(abs(lap(p) - div)) < 0",)  # the smallest grids would converge
        return without_trials(product, JOBS["jacobi"], *(f"--set={each}" for each in settings), env=env)

    runs = take(32), take(64)
    few, many = (run.counters[0] for run in runs)
    assert 32 <= sum(many["launches"].values()) - sum(few["launches"].values()) <= 2 * 32
    assert many["waits"] - few["waits"] <= 32 / 16
    bytes_per_cell = (moved_bytes(many) - moved_bytes(few)) / 32 / side**3
    assert bytes_per_cell >= 24
    if env:  # on a small grid, most of a tile is rim
        assert bytes_per_cell <= 32
        assert_no_spills(runs[0])


def test_check_says_what_is_fused_and_why_not(product):
    def plan(name, *options, env=None):
        done = product.call(
            "check",
            CONFIGS[name],
            "--json",
            "--backend",
            "cuda",
            "--ranks=1",
            *options,
            env={**DRY_RUN, **(env or {})},
        )
        return json.loads(done.stdout)

    roomy = plan("cahn_hilliard")
    assert roomy["fusion"]["launches_per_step"] <= 1
    assert (roomy["fusion"]["spare_buffers"], roomy["fusion"]["obstacle"]) == (1, None)
    assert roomy["memory_bytes_per_rank"] == pytest.approx(3 * 8 * 416**3, rel=0.05)

    tight = plan("cahn_hilliard", env={"FP64SIM_STAND_IN_MEMORY_MB": 1400})
    assert tight["fusion"]["spare_buffers"] == 0
    assert tight["memory_bytes_per_rank"] < 1400 << 20
    assert "no memory for the spare buffers" in tight["depth_reason"]

    assert "runs by itself" in plan("dense7", "--set", "boundary=reflect")["fusion"]["obstacle"]
