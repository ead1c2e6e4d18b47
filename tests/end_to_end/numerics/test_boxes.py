"""A pass that is split into boxes gives the bits of the whole pass, on any backend and any ranks."""

import json
import random

import h5py
import pytest

import model
from gpu import DRY_RUN, observe
from product import ROOT, assert_close, assert_same_bits, final, full, same_bits
from random_config import random_schedule

REFERENCE = ("--backend", "reference")
WHOLE, SPLIT = {"FP64SIM_BOXES": 0}, {"FP64SIM_BOXES": 1}

# Each $ is a new condition.
STAGES = [
    {"u": "where($, u + 0.01 * lap(u), u)"},
    {"u": "where($ and $, u[x+1, y-1], u)"},
    {"v": "where($ and $, v[z+1] - 0.1 * v[t-1], v)"},
    {"v": "0.5 * v - 0.3 * v[t-1] + where($, 0.1 * u * ddx(u), 0) + where($, 0.01 * lap(v), -0.0)"},
    {"m": ["where($, 0.5 * m[0] + ddx(u), m[0])", "where($, m[1][y+1] - v, m[1])"]},
    {"m": "where($, 0.5 * m + u, m)", "u": "where($, 0.1 * channel_sum(m), u)", "v": "where($, -v, v)"},
    {"u": "where($, 0.5 * v, u)", "v": "where($, u * sin(t), v)"},
    {"u": "($) * u", "v": "v - ($) * exp(-x * y) + (1 - ($)) * 0.1 * u"},
    {"u": "where($ and gap == gap, 0.5 * u + 0.1 * gap, u)"},
    {"u": "where($, table(v), where($, blur(u), u))"},
    {"v": "where($, v - mean(u), v * u) + u * 0.1"},
]
PLAIN = {"u": "u + 0.001 * lap(u)"}


def condition(rng, shape, depth=1):
    if depth > 0 and rng.random() < 0.4:
        first, second = (condition(rng, shape, depth - 1) for _ in range(2))
        return rng.choice(
            [f"({first} and {second})", f"({first} or not {second})", f"({first}) * ({second})"]
        )
    a, b = rng.sample("zyx", 2)
    cells, share = rng.randint(1, 4), rng.uniform(0.1, 0.4)
    spellings = [
        f"i{a} == {rng.randrange(shape['zyx'.index(a)])}",
        f"(i{a} < {cells} or i{a} >= n{a} - {cells})",
        f"abs({a} / (n{a} * d{a}) - 0.5) > {share}",
        f"min({a}, n{a} * d{a} - {a}, {b}) < {cells} * d{a}",
        f"hypot(i{a} - n{a} / 2, i{b} - n{b} / 2) < {cells}",
        f"sin(i{a} / {cells}) > {share}",
        f"(t < 1 and i{a} > {cells})",
    ]
    return f"({rng.choice(spellings)})"


def random_problem(seed):
    rng = random.Random(seed)
    shape = rng.sample([rng.randint(6, 9), rng.randint(9, 14), rng.choice([13, 37, 40])], 3)
    stages = [*rng.sample(STAGES, 3), STAGES[seed % len(STAGES)], PLAIN]
    if seed % 3 == 2:
        stages[0] = {"repeat": 3, "until": "max(abs(u)) < 0.1", "otherwise": "continue", "do": stages[0]}
    config = {
        "grid": {"shape": shape, "spacing": [0.7, 1.1, 0.9]},
        "time": {"steps": 7, "dt": 0.3, "check_stability": False},
        "boundary": {axis: rng.choice(["periodic", "periodic", "zero", "reflect"]) for axis in "zyx"},
        "fields": {
            "u": "where(uniform(1) < 0.3, -0.0, uniform(2) - 0.5)",
            "v": "where(uniform(3) < 0.3, -0.0, uniform(4) - 0.5)",
            "m": ["uniform(5)", "-0.0"],
            "gap": "sqrt(uniform(6) - 0.2)",
        },
        "kernels": {
            "lap": {"type": "laplacian", "order": 4},
            "ddx": {"type": "derivative", "axis": "x"},
            "table": {"radius": 2, "profile": "1 + r", "normalize": True},
            "blur": {"type": "box", "radius": 2},
        },
        "step": stages,
    }
    first, *rest = json.dumps(config).split("$")
    return json.loads(first + "".join(condition(rng, shape) + part for part in rest))


def write(product, problem):
    config = product.config(json.dumps(problem))
    assert "or in parts" in product.call("check", config, "--dump", *REFERENCE, env=SPLIT).stdout
    return config


def run_split(product, config, problem, rng, backend):
    options, how = random_schedule(rng, problem["grid"]["shape"])
    ranks = how.pop("ranks")
    return product.run(config, "--backend", backend, "--ranks", ranks, *options, env=how["env"] | SPLIT)


@pytest.mark.parametrize("seed", [*range(11), *map(full, range(11, 66))])
def test_boxes_change_no_bit(product, seed):
    problem, rng = random_problem(seed), random.Random(seed)
    config = write(product, problem)
    whole = product.run(config, *REFERENCE, env=WHOLE)
    for _ in range(2):
        assert_same_bits(whole, run_split(product, config, problem, rng, "reference"))


@pytest.mark.parametrize("seed", [1, *map(full, [2, 4, 5, 9])])
def test_boxes_change_no_bit_in_any_tiles(product, seed):
    problem, rng = random_problem(seed), random.Random(seed)
    config = write(product, problem)
    whole = product.run(config, *REFERENCE, env=WHOLE)
    assert_same_bits(whole, product.run(config, "--backend", "cpu", env=SPLIT))
    assert_same_bits(whole, run_split(product, config, problem, rng, "cpu"))


@pytest.mark.parametrize(("seed", "cards", "schedule"), [full(1, 1, 0), full(2, 2, 0), full(6, 2, "")])
def test_boxes_change_no_bit_on_a_gpu(product, gpu, seed, cards, schedule):
    config = write(product, random_problem(seed))
    split = observe(product, config, env={"FP64SIM_CUDA_SCHEDULE": schedule, **SPLIT}, cards=cards)
    assert_same_bits(product.run(config, *REFERENCE, env=WHOLE), split.out)


def test_boxes_give_what_numpy_does(product):
    problem = random_problem(4)
    problem["fields"] = {"u": "sin(x * y + z)", "v": "cos(x + y * z)", "m": ["x / 9", "y / 9"], "gap": 1}
    config = write(product, problem)
    out = product.run(config, *REFERENCE, env=SPLIT)
    for name, wanted in model.run(config).result().items():
        assert_close(name, final(out, name), wanted)


@pytest.mark.parametrize(
    ("first", "then"), [(WHOLE, SPLIT), (SPLIT, WHOLE)], ids=["into boxes", "out of them"]
)
def test_a_run_continues(product, first, then):
    config, out = write(product, random_problem(2)), product.folder()
    product.attempt(config, out, *REFERENCE, "--set", "time.steps=3", env=first)
    product.attempt(config, out, *REFERENCE, "--ranks", 2, env=then)
    assert_same_bits(product.run(config, *REFERENCE, env=WHOLE), out)


@pytest.mark.parametrize("seed", [0, *map(full, [1, 3, 4, 6, 7])])
def test_boxes_change_no_bit_of_a_gradient(product, seed):
    problem = random_problem(seed)
    problem["fields"]["gap"] = 1
    problem["gradient"] = {"of": "sum(u^2 + u * v + m)", "for": ["u", "v", "m"]}
    config = write(product, problem)
    outs = (
        product.run(config, *REFERENCE, env=WHOLE),
        product.run(config, *REFERENCE, "--ranks", 2, env=SPLIT),
    )
    with h5py.File(outs[0] / "gradient.h5") as whole, h5py.File(outs[1] / "gradient.h5") as split:
        assert whole["fields/u"][...].any()
        assert all(
            same_bits(values[...], split["fields"][name][...]) for name, values in whole["fields"].items()
        )


@pytest.mark.full
def test_the_shipped_wave_is_split_unasked(product):
    config, options = ROOT / "configs/wave.yaml", ("--backend", "cpu", "--set", "time.steps=150")
    assert product.call("check", config, "--dump", *REFERENCE).stdout.count("or in parts") >= 2
    assert_same_bits(product.run(config, *options, env=WHOLE), product.run(config, *options, "--threads", 3))


@pytest.mark.parametrize(("cells", "is_split"), [full(96, False), full(512, True)])
def test_a_gpu_takes_the_parts_only_if_they_outweigh_their_launches(product, stand_in, cells, is_split):
    config = product.config(f"""
grid: {{shape: {cells}}}
time: {{steps: 8}}
boundary: zero
fields: {{u: x, m: 0}}
kernels: {{lap: {{type: laplacian}}}}
step: {{m: "where(min(x, nx - x, y, ny - y, z, nz - z) < 4, m + lap(u), m)"}}
""")
    assert "or in parts" in product.call("check", config, "--dump", *REFERENCE).stdout

    def launches(env):
        # A cache of its own, since the trials of new kernels are launches too.
        cache = {"FP64SIM_CACHE_DIR": product.folder()}
        return observe(product, config, env=DRY_RUN | cache | env).counters[0]["launches"]

    whole, chosen = launches(WHOLE), launches({})
    assert sorted(whole.values()) == sorted(chosen.values()) if not is_split else 8 * 6 in chosen.values()
