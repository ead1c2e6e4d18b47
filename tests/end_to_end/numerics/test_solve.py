"""The `solve` stage: its answers, its iterations, its bits, and what it says of equations that it cannot solve."""

import json
import math
import random

import numpy as np
import pytest
import yaml
from scipy import fft, ndimage, sparse
from scipy.sparse.linalg import spsolve

from gpu import observe
from model_check import assert_matches_model
from product import assert_close, assert_same_bits, final, full, records, saved, summary
from random_config import SolveConfig, random_schedule

REFERENCE = ("--backend", "reference")
BASE = """
grid: {shape: [9, 12, 14]}
time: {steps: 1}
boundary: {dirichlet: 0}
define:
  flux(a): (k + k[a+1]) / 2 * (u[a+1] - u)
  harmonic(a): 2 / (1/k + 1/k[a+1]) * (u[a+1] - u)
  pores(a): k * k[a+1] * (u[a+1] - u)
  diffusion: flux(x) - flux(x)[x-1] + flux(y) - flux(y)[y-1] + flux(z) - flux(z)[z-1]
  layered: harmonic(x) - harmonic(x)[x-1] + harmonic(y) - harmonic(y)[y-1] + harmonic(z) - harmonic(z)[z-1]
  seepage: pores(x) - pores(x)[x-1] + pores(y) - pores(y)[y-1] + pores(z) - pores(z)[z-1]
fields:
  f: sin(ix^2 + 3*iy + iz^2/2)
  k: {init: 2 + sin(x + y*z), boundary: nearest}
  u: 0
kernels:
  lap: {type: laplacian}
  lap4: {type: laplacian, order: 4}
step: {solve: lap(u) == f, for: u}
"""
# Each equation gets a coefficient that is 0 and yet may vary, which keeps it from being solved by transforms.
ITERATED = "iterated: true"
BOTH_WAYS = pytest.mark.parametrize("way", ["iterated: false", ITERATED], ids=["as chosen", "iterated"])
COUNTED = "monitors: {every: 1, values: {count: iterations(u)}}"


def changed(*changes):
    """Changes to `fields` and `step` add to those sections, and the others replace them. `boundary` is u's."""
    config = yaml.safe_load(BASE)
    for change in map(yaml.safe_load, changes):
        for key, value in change.items():
            merges = key in ("fields", "step") and isinstance(value, dict)
            config[key] = config[key] | value if merges else value
    config["fields"]["u"] = {"init": config["fields"]["u"], "boundary": config.pop("boundary")}
    if config.pop("iterated", False):
        for stage in config["step"] if isinstance(config["step"], list) else [config["step"]]:
            if "solve" in stage:
                stage["solve"] = "(ix < 0) * u + " + stage["solve"]
    return config


def config_with(product, *changes):
    return product.config(json.dumps(changed(*changes)))


def counts(out):
    return records(out)["monitors.csv"][:, 2].tolist()


WALLS = """boundary: {x_low: {dirichlet: y/9 + t}, x_high: {neumann: z/20}, y_low: mirror,
                      y_high: {robin: {h: 0.7, ambient: 2}}, z_low: {constant: 1}, z_high: nearest}"""
EQUATIONS = {
    "every wall": [WALLS, "time: {steps: 2}"],
    "varying coefficient": ["step: {solve: diffusion - u/9 == f}", "boundary: periodic"],
    "changing coefficient": ["step: [{k: k + u^2}, {solve: u - diffusion == f, for: u}]", "time: {steps: 3}"],
    "advection": ["step: {solve: 'lap(u) - 3 * (u - u[x-1]) + (u[y+1] - u[y-1]) / 2 == f'}", WALLS],
    "fourth order": ["step: {solve: lap4(u) == f}", "grid: {shape: [9, 12, 14], spacing: [4, 1, 0.7]}"],
    "fourth derivative": ["step: {solve: u + lap(lap(u)) == f}", "boundary: periodic"],
    "unknown on both sides": ["step: {solve: k * lap(u) + 1 == u + max(f) * f}"],
    "held cells": ["step: {solve: 'where(f > 0.9, 0, lap(u)) == 0'}", "fields: {u: x}"],
    "no level": ["step: {solve: lap(u) == f - mean(f)}", "boundary: reflect", "fields: {u: 5 + x}"],
    "a line": ["grid: {shape: {y: 37}}", "boundary: {y_low: {dirichlet: 1}, y_high: {neumann: 1}}"],
    "one cell": ["grid: {shape: 1}", "step: {solve: 3 * u == 1 + k}"],
    "in setup": ["setup: {solve: lap(u) == f, for: u, tolerance: 1e-14}", "step: [{f: u}]"],
    "in a loop": ["step: [{repeat: 3, do: {solve: lap(u) == f + it, for: u, tolerance: 1e-14}}]"],
    "twice": ["step: [{solve: lap(u) == f, for: u}, {f: u}, {solve: u - diffusion == f, for: u}]"],
    "in an integrator": [
        "step: [{integrate: {f: u}, before: {solve: lap(u) == f, for: u, tolerance: 1e-14}}]"
    ],
}


EQUATIONS |= {
    f"{name}, iterated": [*EQUATIONS[name], ITERATED]
    for name in ("fourth order", "fourth derivative", "no level", "a line")
}


def to_rounding(product, name):
    config = changed(*EQUATIONS[name])
    for stage in config["step"] if isinstance(config["step"], list) else [config["step"]]:
        if "solve" in stage:
            stage["tolerance"] = 1e-14
    return product.config(json.dumps(config))


SLOW_IN_THE_MODEL = {
    "varying coefficient",
    "changing coefficient",
    "twice",
    "in an integrator",
    "fourth derivative",
    "fourth derivative, iterated",
}


@pytest.mark.parametrize("name", [full(name) if name in SLOW_IN_THE_MODEL else name for name in EQUATIONS])
def test_the_answer_is_the_models(product, name):
    config, out = to_rounding(product, name), product.folder()
    assert "warning" not in product.attempt(config, out, *REFERENCE)
    assert_matches_model(out, config)


@pytest.mark.parametrize("seed", [0, *map(full, range(1, 30))])
def test_random_equations_match_the_model_on_any_split(product, seed):
    drawn = SolveConfig(seed)
    config = product.config(json.dumps(drawn.config))
    base = product.run(config, *REFERENCE, "--threads", 1)
    assert_matches_model(base, config)
    options, how = random_schedule(random.Random(seed), drawn.shape)
    assert_same_bits(base, product.run(config, *REFERENCE, *options, **how))


def ways_to_run():
    quick = {
        ("every wall", "reference", (2, 3, 1)),
        ("advection", "reference", (1, 1, 5)),
        ("held cells", "cuda", (2, 1, 2)),
    }
    names = "every wall", "advection", "changing coefficient", "held cells"
    for name in *names, "no level, iterated", "fourth order, iterated":
        for backend in "reference", "cpu", "cuda":
            for split in (1, 1, 1), (1, 2, 1), (2, 1, 2), (1, 1, 5), (2, 3, 1):
                marks = () if (name, backend, split) in quick else pytest.mark.full
                yield pytest.param(name, backend, split, marks=marks, id=f"{name}-{backend}-{split}")


@pytest.mark.parametrize(("name", "backend", "split"), list(ways_to_run()))
def test_same_bits_on_any_backend_and_ranks(product, name, backend, split):
    np.save(product.work / "f.npy", np.random.default_rng(1).normal(size=(9, 12, 14)))
    inputs = "fields: {f: {file: f.npy}, k: {init: 1 + uniform(2), boundary: nearest}}"
    config = config_with(product, inputs, COUNTED, *EQUATIONS[name])
    options = ("--backend", backend, "--decomposition", ",".join(map(str, split)))
    assert_same_bits(product.run(config, *REFERENCE), product.run(config, *options, ranks=math.prod(split)))


@pytest.mark.parametrize("split", [(2, 2, 1), full((1, 1, 3))], ids=str)
@pytest.mark.parametrize("backend", ["reference", full("cpu"), full("cuda")])
def test_same_bits_with_a_coarse_grid_that_is_split_too(product, backend, split):
    config = config_with(product, "grid: {shape: [37, 35, 51]}", "fields: {f: uniform(1)}", COUNTED, ITERATED)
    options = ("--backend", backend, "--decomposition", ",".join(map(str, split)))
    assert_same_bits(product.run(config, *REFERENCE), product.run(config, *options, ranks=math.prod(split)))


@pytest.mark.full
@pytest.mark.parametrize(
    ("shape", "walls", "split", "tile"),
    [
        ([37, 35, 51], "{dirichlet: 1}", (1, 1, 1), "3,5,16,2"),
        ([40, 36, 48], "periodic", (1, 1, 1), "4,4,48,1"),
        ([40, 36, 47], "reflect", (2, 2, 1), "5,3,47,1"),
        ([70, 45, 3], "{dirichlet: 0}", (1, 1, 1), "2,7,24,2"),
    ],
    ids=str,
)
def test_same_bits_with_the_transfers_among_the_tiles(product, shape, walls, split, tile):
    """The interpreter copies the fine cells to the coarse grid, and adds them up there."""
    equation = "step: {solve: div(k * grad(u)) == f, balance: true}"
    config = config_with(product, f"grid: {{shape: {shape}}}", f"boundary: {walls}", equation, COUNTED)
    options = ("--backend", "cpu", "--threads", 2, "--decomposition", ",".join(map(str, split)))
    tiled = product.run(config, *options, ranks=math.prod(split), env={"FP64SIM_CPU_TILE": tile})
    assert_same_bits(product.run(config, *REFERENCE), tiled)


@pytest.mark.parametrize("name", ["every wall", "changing coefficient", "no level"])
def test_same_bits_and_count_across_a_stop(product, name):
    config = config_with(product, *EQUATIONS[name], COUNTED, "time: {steps: 4}")
    whole, out = product.run(config, *REFERENCE), product.run(config, *REFERENCE, "--set=time.steps=2")
    restart = ("--restart", out / "final.h5", "--set=time.steps=2")
    assert counts(product.run(config, *REFERENCE, *restart))[0] == counts(whole)[2] > 0 == counts(whole)[0]
    product.attempt(config, out, *REFERENCE, ranks=2)
    assert_same_bits(whole, out)


@BOTH_WAYS
def test_poisson_matches_a_sine_transform(product, way):
    out = product.run(config_with(product, "grid: {shape: [20, 33, 48]}", way), *REFERENCE)
    f = final(out, "f")
    waves = np.ix_(*(2 * np.cos(np.pi * np.arange(1, n + 1) / n) - 2 for n in f.shape))
    assert_close("u", final(out), fft.idstn(fft.dstn(f) / sum(waves)), tolerance=1e-7)


@pytest.mark.parametrize("operator", ["lap(u)", "(lap(u) - (ix < 0) * u)", "(lap(u) + u[x-1] - u)"])
def test_the_answer_scales_with_the_equation(product, operator):
    def solved(left, right):
        stage = f"step: {{solve: '{left} * {operator} == {right} * f', tolerance: 1e-13}}"
        return final(product.run(config_with(product, stage), *REFERENCE))

    plain = solved(1, 1)
    for left, right in (1, 1e-155), (1, 1e-290), (1e-200, 1e-200), (1e160, 1e160), (1, 1e200):
        assert_close(f"{left}, {right}", solved(left, right) * left / right, plain, tolerance=1e-11)


@pytest.mark.parametrize(
    "changes",
    [
        ["step: {solve: 'where(k == 2, u - 1, lap(u)) == 0'}"],
        ["step: {solve: '1e12 * k * (u - 1) == lap(u)'}"],
        ["step: {solve: 'where(k, u - 1, lap(u)) == 0'}", "fields: {u: 1e15 * (1 + x*y)}"],
    ],
    ids=["a label", "a penalty", "a far start"],
)
def test_cells_held_at_a_value_match_a_direct_solve(product, changes):
    held = (
        "grid: {shape: {x: 24, y: 24}}",
        "boundary: zero",
        "fields: {k: 2 * (abs(x - 9) + abs(y - 14) < 4)}",
    )
    out = product.run(config_with(product, *held, *changes), *REFERENCE)
    is_held = final(out, "k").ravel() / 2
    line = sparse.diags([1, -2, 1], [-1, 0, 1], (24, 24))
    matrix = sparse.diags(is_held) + sparse.diags(1 - is_held) @ sparse.kronsum(line, line)
    assert_close("u", final(out).ravel(), spsolve(matrix.tocsc(), is_held), tolerance=1e-5)


@BOTH_WAYS
def test_implicit_steps_decay_to_nothing(product, way):
    changes = "grid: {shape: {x: 8}}", "fields: {u: sin(pi * x/8)}", "time: {steps: 100}"
    stages = "step: [{f: u}, {solve: u - 1000 * lap(u) == f, for: u, tolerance: 1e-12}]"
    out = product.run(config_with(product, *changes, stages, way), *REFERENCE)
    factor = 1 + 1000 * (2 - 2 * np.cos(np.pi / 8))
    expected = np.sin(np.pi * (np.arange(8) + 0.5) / 8) / factor**100
    np.testing.assert_allclose(final(out).ravel(), expected, rtol=1e-8)


RULES = ["{dirichlet: 0}", "periodic", "zero", "reflect", "mirror", "{robin: {h: 0.1, ambient: 0}}"]
RULES += ["{default: {neumann: 0}, x_low: {dirichlet: 0}}"]
# Every wavelength is in it.
NOISE = "fields: {f: normal(1) + sin(2*pi * x/nx) * cos(2*pi * y/ny)}"


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("shape", "most"),
    [
        (32, 12),
        ([21, 15, 35], 16),
        ([1, 90, 77], 16),
        *(full(side, 12) for side in (64, 128, 256)),
        full([75, 97, 130], 16),
        full([1, 1024, 1024], 16),
        full([999, 1, 513], 16),
    ],
    ids=str,
)
def test_the_iterations_of_poisson(product, rule, shape, most):
    changes = f"grid: {{shape: {shape}}}", f"boundary: {rule}", "step: {balance: true}"
    config = config_with(product, *changes, NOISE, COUNTED, ITERATED)
    cells = math.prod(np.broadcast_to(shape, 3))
    assert 0 < counts(product.run(config, "--backend", "cpu" if cells > 1e6 else "reference"))[1] <= most


def blobs(side, share, sigma):
    noise = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(side,) * 3), sigma)
    return noise > np.quantile(noise, 1 - share)


@pytest.mark.parametrize("side", [32, full(96)])
@pytest.mark.parametrize("shape", ["ball", "blobs"])
def test_the_iterations_of_a_jump(product, side, shape):
    ball = ((np.indices((side,) * 3) - side / 2) ** 2).sum(axis=0) < (side / 3.3) ** 2
    np.save(product.work / "k.npy", np.where(ball if shape == "ball" else blobs(side, 0.3, 3), 1e4, 1))
    changes = f"grid: {{shape: {side}}}", "fields: {k: {init: {file: k.npy}, boundary: nearest}}"
    config = config_with(product, *changes, NOISE, COUNTED, "step: {solve: layered == f}")
    assert 0 < counts(product.run(config, *REFERENCE))[1] <= 50


@pytest.mark.parametrize("side", [32, full(96)])
def test_the_iterations_of_a_pore_mask(product, side):
    pore = blobs(side, 0.35, 2)
    assert ndimage.label(pore)[1] > 3  # some pores are sealed
    np.save(product.work / "k.npy", pore)
    fields = "fields: {k: {init: {file: k.npy}, boundary: nearest}, u: 0.25}"
    walls = "boundary: {default: reflect, x_low: {dirichlet: 1}, x_high: {dirichlet: 0}}"
    config = config_with(
        product, f"grid: {{shape: {side}}}", fields, walls, COUNTED, "step: {solve: seepage == 0}"
    )
    out = product.run(config, *REFERENCE)
    assert 0 < counts(out)[1] <= 40 and (final(out)[~pore] == 0.25).all()
    flux = -(pore[..., 1:] * pore[..., :-1] * np.diff(final(out))).sum(axis=(0, 1))
    np.testing.assert_allclose(flux, flux[0], rtol=1e-4)
    assert flux[0] > 0


@pytest.mark.parametrize("rule", ["periodic", "mirror", "{neumann: 1}"])
@BOTH_WAYS
def test_balance_leaves_out_what_no_solution_can_meet(product, rule, way):
    changes = f"boundary: {rule}", "fields: {u: 7, rest: 0}", "time: {steps: 3}"
    stages = "step: [{solve: lap(u) == f + 1 + it, for: u, tolerance: 1e-12}, {rest: f + 1 + it - lap(u)}]"
    config, out = config_with(product, *changes, stages, way), product.folder()
    product.attempt(config, out, *REFERENCE, expect=3, saying="add 'balance: true'")
    assert "warning" not in product.attempt(config, out, *REFERENCE, "--set=step.0.balance=true")
    rest = final(out, "rest")
    assert np.ptp(rest) < 1e-9 < abs(rest.mean()) and final(out).mean() == pytest.approx(7, rel=1e-12)


@pytest.mark.parametrize(("rule", "level"), [("zero", 0), ("periodic", 7)])
@BOTH_WAYS
def test_a_right_side_of_zero_leaves_only_the_level(product, rule, level, way):
    out = product.run(config_with(product, f"boundary: {rule}", "fields: {f: 0, u: x}", way), *REFERENCE)
    np.testing.assert_allclose(final(out), level, rtol=1e-14)


@pytest.mark.parametrize("right", ["0", "1e-20 * (f - mean(f))"])
@BOTH_WAYS
def test_a_right_side_below_the_rounding_of_the_mean(product, right, way):
    changes = "boundary: periodic", "fields: {u: 0.1 + x}", f"step: {{solve: lap4(u) == {right}}}", way
    out = product.folder()
    assert "warning" not in product.attempt(config_with(product, *changes), out, *REFERENCE)
    np.testing.assert_allclose(final(out), 7.1, rtol=1e-14)


def test_an_equation_that_is_solved_to_rounding_takes_next_to_no_iterations(product):
    first, _, third = counts(
        product.run(config_with(product, "time: {steps: 3}", COUNTED, ITERATED), *REFERENCE)
    )[1:]
    assert first > 4 and third <= 1


SEALED = "fields: {k: {init: ix != 6, boundary: nearest}}"
ONE_WALL = "boundary: {default: reflect, x_low: {dirichlet: 0}}"


@pytest.mark.parametrize("ranks", [1, full(3)])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            ["step: {solve: 'lap(u) == f * (it == 2)', limit: 2}", ITERATED],
            "has not converged within its limit of 2",
        ),
        (["step: {solve: 'seepage == k * (it == 2)'}", SEALED, ONE_WALL], "has no solution"),
        (["step: {solve: 'lap(u) == f / (it - 2)'}"], "holds NaN or infinity"),
        (["step: {solve: 'lap(u) == f / (it - 2)'}", ITERATED], "holds NaN or infinity"),
        (["step: {solve: 'lap(u) / (it - 2) == f'}"], "holds NaN or infinity"),
        (["step: {solve: 'lap(u) / (it != 2 or ix > 0) == f'}"], "holds NaN or infinity"),
    ],
    ids=["limit", "sealed", "infinite", "infinite, iterated", "infinite factor", "infinite coefficient"],
)
def test_a_solve_that_fails_keeps_the_last_checkpoint(product, changes, cause, ranks):
    config = config_with(product, *changes, "time: {steps: 5}", "checkpoint: {every: 1}")
    out = product.folder()
    said = product.attempt(config, out, *REFERENCE, expect=3, ranks=ranks)
    assert said.count("error:") == 1 and cause in said and max(saved(out)) == 2
    assert summary(out)["status"] == "diverged" and not (out / "final.h5").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("step: {solve: lap(u) == mean(u)}", "reduction of its unknown"),
        ("step: {solve: lap(k) == f}", "does not involve 'u'"),
        ("step: {solve: lap(u) - f}", "=="),
        ("step: {solve: lap(u) = f}", "=="),
        ("step: [{solve: lap(u) == f}]", "'for'"),
        ("step: {for: uu}", "did you mean 'u'"),
        ("step: {tolerance: 0}", "tolerance"),
        ("step: {limit: 0}", "limit"),
        ("monitors: {values: {n: iterations(f)}}", "solve"),
    ],
)
def test_refusals(product, change, cause):
    said = product.call("check", config_with(product, change), *REFERENCE, expect=2).stderr
    assert said.count("error:") == 1 and cause in said


@pytest.mark.parametrize(
    ("left", "method"),
    [
        ("where(k > 2000, 10, 1) * lap(u)", "BiCGStab"),
        ("where(k == k, u - k, -lap(u))", "BiCGStab"),
        ("where(t > 500, 20, 0) * u[x+1] - lap(u)", "BiCGStab"),
        ("(k == 2) * u - lap(u)", "conjugate gradients"),
        (
            "where(x < 3, 1, 9) * (u[x+1] - u) - (where(x < 3, 1, 9) * (u[x+1] - u))[x-1]",
            "conjugate gradients",
        ),
    ],
)
def test_symmetry_is_judged_on_both_sides_of_each_comparison(product, left, method):
    config = config_with(product, f"step: {{solve: '{left} == f'}}")
    plan = json.loads(product.call("check", config, *REFERENCE, "--json").stdout)
    assert plan["solvers"][0]["method"] == method


def test_a_field_may_be_called_solve(product):
    config = config_with(product, "fields: {solve: 0, iterations: 2}", "step: [{solve: iterations == 2}]")
    assert (final(product.run(config, *REFERENCE), "solve") == 1).all()


@pytest.mark.parametrize("change", ["step: {tolerance: 1e-6}", "step: {solve: lap(u) == 2 * f}"])
def test_the_equation_is_part_of_the_problem(product, change):
    out = product.run(config_with(product, "time: {steps: 1}"), *REFERENCE)
    product.attempt(
        config_with(product, "time: {steps: 2}", change),
        out,
        *REFERENCE,
        expect=2,
        saying="a run of another problem: step.0.",
    )


def test_a_run_goes_on_with_a_higher_limit(product):
    config = config_with(
        product, "step: {solve: 'lap(u) == f * (it == 1)', limit: 2}", "time: {steps: 2}", ITERATED
    )
    out = product.folder()
    product.attempt(config, out, *REFERENCE, "--set=checkpoint.every=1", expect=3, saying="raise 'limit'")
    assert "continuing" in product.attempt(config, out, *REFERENCE, "--set=step.limit=99")


@pytest.mark.parametrize(
    ("equation", "method"), [("lap4(u)", "conjugate gradients"), ("lap(u) + u[x+1]", "BiCGStab")]
)
def test_check_names_the_method_and_counts_its_memory(product, equation, method):
    def plan(step):
        config = config_with(product, "grid: {shape: 256}", "boundary: zero", step)
        return json.loads(product.call("check", config, *REFERENCE, "--json").stdout)

    solving, plain = plan(f"step: {{solve: '{equation} == f'}}"), plan(f"step: [{{f: '{equation}'}}]")
    (solver,) = solving["solvers"]
    assert solver["method"] == method and 4 < solver["memory_in_fields"] <= 9
    added = 3 * (solving["memory_bytes_per_rank"] / plain["memory_bytes_per_rank"] - 1)  # to three fields
    assert -0.3 < added - solver["memory_in_fields"] < 1.3  # u is copied, to give up a step at a signal


def test_a_gpu_waits_for_the_host_at_most_once_an_iteration(product, stand_in):
    runs = [
        observe(
            product,
            config_with(product, *EQUATIONS["no level, iterated"], COUNTED, f"step: {{tolerance: {each}}}"),
        )
        for each in (1e-2, 1e-2, 1e-12)  # the first also tries its kernels
    ]
    _, few, many = runs
    iterations = counts(many.out)[1] - counts(few.out)[1]
    assert iterations > 4 and many.counters[0]["waits"] - few.counters[0]["waits"] <= iterations


@BOTH_WAYS
def test_python_solves_anew_after_a_change(product, fp64sim, way):
    config = changed(
        "params: {a: 1}", "time: {steps: 9}", "step: {solve: a * lap(u) == f, tolerance: 1e-13}", way
    )
    sim = fp64sim.Simulation(config, backend="reference")
    sim.advance(1)
    first = sim.fields["u"]
    sim.fields["f"] = 2 * sim.fields["f"]
    sim.advance(1)
    assert_close("after a new field", sim.fields["u"], 2 * first, tolerance=1e-11)
    sim.reset(set={"params.a": 1000})
    sim.advance(1)
    assert_close("after a new param", sim.fields["u"], first / 1000, tolerance=1e-11)
