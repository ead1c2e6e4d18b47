"""The direct `solve`: each pair of walls at any length against SciPy, its bits, and when it is chosen."""

import functools
import itertools
import json
import math

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from model_check import assert_matches_model
from product import assert_close, assert_same_bits, final, full, records

REFERENCE = ("--backend", "reference", "--threads", 1)
KERNELS = {"lap": {"type": "laplacian"}, "lap4": {"type": "laplacian", "order": 4}}
KERNELS["ddx"] = {"type": "derivative", "axis": "x"}

# A wall, and its ghost as a multiple of a cell, that cell's distance from the last, and what is added.
WALLS = {
    "dirichlet": ({"dirichlet": 3}, -1, 0, 6),
    "neumann": ({"neumann": 0.25}, 1, 0, 0.25),
    "reflect": ("reflect", 1, 0, 0),
    "nearest": ("nearest", 1, 0, 0),
    "mirror": ("mirror", 1, 1, 0),
    "zero": ("zero", 0, 0, 0),
    "constant": ({"constant": -2}, 0, 0, -2),
}
PERIODIC = ("periodic", "periodic")
PAIRS = [PERIODIC, *itertools.product(WALLS, repeat=2)]


def second_difference(n, pair):
    """The matrix, and what the walls' values add."""
    matrix, added = sparse.diags([1.0, -2, 1], [-1, 0, 1], (n, n)).tolil(), np.zeros(n)
    for name, last, inwards in (pair[0], 0, 1), (pair[1], n - 1, -1):
        if name == "periodic":
            matrix[last, n - 1 - last] += 1
        else:
            _, factor, distance, value = WALLS[name]
            matrix[last, last + inwards * distance] += factor
            added[last] += value
    return matrix.tocsc(), added


def boundary(**pairs):
    return {
        f"{axis}_{side}": name if name == "periodic" else WALLS[name][0]
        for axis, pair in pairs.items()
        for side, name in zip(("low", "high"), pair)
    }


def config_of(product, shape, fields, step, **more):
    config = {
        "grid": {"shape": shape},
        "time": {"steps": 1},
        "kernels": KERNELS,
        "fields": fields,
        "step": step,
    }
    return product.config(json.dumps(config | more))


def methods(product, config):
    plan = json.loads(product.call("check", config, *REFERENCE, "--json").stdout)
    return [solver["method"] for solver in plan["solvers"]]


def solve(equation, unknown="u", **more):
    return {"solve": equation, "for": unknown, **more}


@pytest.mark.parametrize(
    "n", [2, 3, 8, 13, 14, 15, *map(full, [4, 5, 6, 7, 30, 41, 64, 125, 254, 257, 1000])]
)
def test_each_pair_of_walls_matches_scipy_in_one_round(product, n):
    """More rounds would mend a transform that is only nearly right."""
    fields = {f"u{i}": {"boundary": boundary(x=pair)} for i, pair in enumerate(PAIRS)}
    step = [solve(f"lap({name}) - {name} / 100 == f", name) for name in fields]
    monitors = {"values": {f"rounds_{name}": f"iterations({name})" for name in fields}}
    config = config_of(product, {"x": n}, {"f": "normal(1)", **fields}, step, monitors=monitors)
    out = product.run(config, *REFERENCE)
    assert (records(out)["monitors.csv"][-1, 2:] == 1).all()
    for name, pair in zip(fields, PAIRS):
        matrix, added = second_difference(n, pair)
        wanted = spsolve(matrix - sparse.eye(n) / 100, final(out, "f").ravel() - added)
        assert_close(str(pair), final(out, name).ravel(), wanted, tolerance=1e-12)


BOXES = [
    ([7, 12, 9], ("dirichlet", "neumann"), PERIODIC, ("mirror", "constant")),
    ([10, 11, 16], PERIODIC, ("zero", "zero"), ("reflect", "dirichlet")),
    ([5, 6, 17], ("mirror", "mirror"), ("dirichlet", "dirichlet"), ("neumann", "nearest")),
    ([19, 1, 20], ("dirichlet", "mirror"), ("dirichlet", "dirichlet"), PERIODIC),
]


@pytest.mark.parametrize("box", BOXES, ids=str)
def test_a_box_matches_scipy(product, box):
    shape, *pairs = box
    fields = {"f": "normal(1)", "u": {"init": "x * y", "boundary": boundary(**dict(zip("zyx", pairs)))}}
    differences = " + ".join(f"{k} * (u[{a}+1] - 2 * u + u[{a}-1])" for a, k in zip("zyx", (3, 0.5, 1)))
    config = config_of(product, shape, fields, solve(f"{differences} == f"))
    assert methods(product, config) == ["transforms"]
    out = product.run(config, *REFERENCE)
    (z, add_z), (y, add_y), (x, add_x) = map(second_difference, shape, pairs)
    right = final(out, "f") - 3 * add_z[:, None, None] - 0.5 * add_y[:, None] - add_x
    matrix = functools.reduce(sparse.kronsum, [x, 0.5 * y, 3 * z]).tocsc()
    assert_close("u", final(out).ravel(), spsolve(matrix, right.ravel()), tolerance=1e-12)


def test_channels_that_do_not_mix_are_solved_in_turn(product):
    pair = "dirichlet", "neumann"
    fields = {"f": {"channels": 2, "init": "normal(1)"}, "u": {"channels": 2, "boundary": boundary(x=pair)}}
    config = config_of(product, {"x": 11}, fields, solve("u - k * lap(u) == f"), params={"k": [1, 2]})
    assert methods(product, config) == ["transforms"]
    out = product.run(config, *REFERENCE)
    matrix, added = second_difference(11, pair)
    for k, u, f in zip((1, 2), final(out).reshape(11, 2).T, final(out, "f").reshape(11, 2).T):
        assert_close(f"k = {k}", u, spsolve(sparse.eye(11, format="csc") - k * matrix, f + k * added))


HIGHER = {
    "Cahn-Hilliard": ("u + 5 * lap(lap(u)) == f", "{x: periodic, y: reflect}"),
    "Swift-Hohenberg": (
        "u + 0.5 * (0.7 * u + 2 * lap(u) + lap(lap(u))) == f",
        "{x: mirror, y: {neumann: x/9}}",
    ),
    "a plate": ("lap(lap(u)) == f", "{dirichlet: x + y^2}"),
    "wide": (
        "lap4(u) == f",
        "{x_low: {dirichlet: 1 + t}, x_high: {neumann: y}, y_low: mirror, y_high: reflect}",
    ),
    "Helmholtz": ("lap(u) + 1.3 * u == f", "{x: {constant: y}, y: {dirichlet: 0}}"),
    "diagonals": (
        "u[x+1, y+1] + u[x-1, y+1] + u[x+1, y-1] + u[x-1, y-1] - 4.5 * u == f",
        "{x: zero, y: {neumann: 1}}",
    ),
    "along one axis": ("u - 3 * (u[y+1] - 2 * u + u[y-1]) == f", "{y: {dirichlet: x}}"),
    "a changing coefficient": ("u - (a + t) * dt * lap(u) == f", "{x: periodic, y: {dirichlet: a}}"),
}


def higher(product, name, shape="{x: 14, y: 9}"):
    equation, walls = HIGHER[name]
    return product.config(f"""
grid: {{shape: {shape}}}
time: {{steps: 2, dt: 0.5}}
boundary: reflect
scalars: {{a: 2}}
fields: {{f: sin(ix^2 + 3*iy + iz^2/2), u: {{boundary: {walls}}}}}
kernels: {json.dumps(KERNELS)}
step: [{{solve: "{equation}", for: u, tolerance: 1e-14}}, {{a: a + 1, f: f + u / 99}}]""")


@pytest.mark.parametrize("name", HIGHER)
def test_other_operators_match_the_model(product, name):
    config = higher(product, name)
    out = product.run(config, *REFERENCE)
    assert_matches_model(out, config)
    assert methods(product, config) == ["transforms"]


def ways_to_run():
    quick = {("wide", "cpu", (1, 1, 1)), ("wide", "cuda", (1, 2, 1)), ("Helmholtz", "reference", (2, 2, 2))}
    splits = (1, 1, 1), (1, 2, 1), (3, 1, 1), (2, 2, 2)
    for way in itertools.product(["wide", "Helmholtz"], ["reference", "cpu", "cuda"], splits):
        yield pytest.param(*way, marks=() if way in quick else pytest.mark.full, id=str(way))


@pytest.mark.parametrize(("name", "backend", "split"), list(ways_to_run()))
def test_same_bits_on_any_backend_and_ranks(product, name, backend, split):
    config = higher(product, name, "[5, 18, 21]")
    options = (
        "--backend",
        backend,
        "--decomposition",
        ",".join(map(str, split)),
        "--ranks",
        math.prod(split),
    )
    assert_same_bits(product.run(config, *REFERENCE), product.run(config, *options))


@pytest.mark.parametrize("shape", ["{x: 37}", "{x: 2, y: 11}", full("[40, 3, 2]")])
@pytest.mark.parametrize("backend", ["reference", full("cpu")])
def test_same_bits_with_more_ranks_than_lines(product, shape, backend):
    config = higher(product, "Cahn-Hilliard", shape)
    assert_same_bits(product.run(config, *REFERENCE), product.run(config, "--backend", backend, ranks=3))


@pytest.mark.parametrize(
    ("equation", "walls", "shape", "method"),
    [
        ("lap4(u) == x", "zero", 9, "conjugate gradients"),
        ("lap(u) == x", {"robin": {"h": 1, "ambient": 0}}, 9, "conjugate gradients"),
        ("3 * div(grad(u)) == x", {"dirichlet": 1}, 9, "transforms"),
        ("div((2 + t) * grad(u)) == u - x", {"neumann": "y"}, {"x": 9, "y": 4}, "transforms"),
        ("lap(u) == x", {"neumann": "-u"}, 9, "conjugate gradients"),
        ("lap(u) - x * u == x", "zero", 9, "conjugate gradients"),
        ("lap(u) + ddx(u) == x", "zero", 9, "BiCGStab"),
        ("ddx(ddx(u)) == sin(x)", "periodic", {"x": 8}, "conjugate gradients"),  # even and odd cells part
        ("u - 1e9 * ddx(ddx(u)) == sin(x)", "periodic", {"x": 8}, "conjugate gradients"),
        ("ddx(ddx(u)) == sin(x)", "periodic", {"x": 9}, "transforms"),
        ("u[x+1] - 2 * u + u[x-1] == sin(x)", "reflect", 9, "conjugate gradients"),  # and so do the rows
        ("lap(u) == x", "zero", {"x": 10**6}, "conjugate gradients"),
        ("u + lap(lap(u)) == x", "reflect", {"x": 10**6}, "transforms"),
        ("lap(u) == x", "zero", {"x": 4099, "y": 4099}, "transforms"),
    ],
    ids=str,
)
def test_the_choice_of_method(product, equation, walls, shape, method):
    assert methods(product, config_of(product, shape, {"u": {"boundary": walls}}, solve(equation))) == [
        method
    ]


@pytest.mark.parametrize("right", ["0", "x"])
@pytest.mark.parametrize("detuning", [0, 1e-12])
def test_a_resonance_is_refused_even_if_nothing_excites_it(product, detuning, right):
    shift = (4 - 2 * math.cos(3 * math.pi / 20) - 2 * math.cos(5 * math.pi / 13)) * (1 + detuning)
    fields = {"u": {"boundary": {"dirichlet": 0}}}
    config = config_of(product, {"x": 20, "y": 13}, fields, solve(f"lap(u) + {shift!r} * u == {right}"))
    product.attempt(config, product.folder(), *REFERENCE, expect=3, saying="does not fix u: for one wave")


def test_a_coefficient_may_pass_through_zero(product):
    """With no terms, u keeps its values. With no sink it keeps its mean, and then the sink sets that."""
    fields = {"u": {"init": "5 + (x < 4)", "boundary": "reflect"}}
    step = solve("it * lap(u) - (it > 1) * (u - 2) == 0")
    monitors = {"every": 1, "values": {"low": "min(u)", "high": "max(u)"}}
    config = config_of(product, {"x": 8}, fields, step, time={"steps": 3}, monitors=monitors)
    assert methods(product, config) == ["transforms"]
    ends = records(product.run(config, *REFERENCE))["monitors.csv"][1:, 2:]
    np.testing.assert_allclose(ends, [[5, 6], [5.5, 5.5], [2, 2]], rtol=1e-14)


@pytest.mark.parametrize("level", [0, 300, 1e9])
def test_a_small_flux_through_a_long_bar_on_any_level(product, level):
    walls = {"x_low": {"neumann": 1e-3 / 3}, "x_high": {"neumann": -1e-3 / 3}}
    config = config_of(product, {"x": 3001}, {"u": {"init": level, "boundary": walls}}, solve("lap(u) == 0"))
    wanted = (1500 - np.arange(3001)) * 1e-3 / 3
    error = final(product.run(config, *REFERENCE)).ravel() - level - wanted
    assert abs(error).max() <= 1e-8 + 2 * np.spacing(level)


@pytest.mark.parametrize("n", [300, 3000])
def test_rounds_mend_an_ill_conditioned_beam(product, n):
    """The start is rough, so its residual is some n^4 times that of the answer."""
    fields = {"u": {"init": "uniform(1)", "boundary": {"dirichlet": 0}}}
    load = (2 * math.sin(math.pi / (2 * n))) ** 4
    config = config_of(product, {"x": n}, fields, solve(f"lap(lap(u)) == {load!r} * sin(pi * x / {n})"))
    wanted = np.sin(np.pi * (np.arange(n) + 0.5) / n)
    assert abs(final(product.run(config, *REFERENCE)).ravel() - wanted).max() < 1e-8


def test_a_large_constant_that_is_balanced_leaves_no_rounding(product):
    step = solve("lap(u) == 1e9 / 3", balance=True)
    config = config_of(product, {"x": 23, "y": 15}, {"u": {"boundary": "periodic"}}, step)
    assert abs(final(product.run(config, *REFERENCE))).max() < 1e-18


@pytest.mark.parametrize(("rule", "fields"), [({"dirichlet": 0}, 1), ("periodic", 2)], ids=str)
def test_check_names_the_method_and_counts_its_memory(product, rule, fields):
    def plan(step, *options):
        config = config_of(product, 256, {"f": 0, "u": {"boundary": rule}}, step)
        return json.loads(product.call("check", config, *REFERENCE, "--json", *options).stdout)

    def added(*options):
        solving, plain = plan(solve("lap(u) == f"), *options), plan({"f": "lap(u)"}, *options)
        assert solving["solvers"] == [
            {"for": "u", "method": "transforms", "grids": 0, "memory_in_fields": fields}
        ]
        return 2 * (solving["memory_bytes_per_rank"] / plain["memory_bytes_per_rank"] - 1)

    assert added() == pytest.approx(fields, abs=0.1)
    assert fields + 2.5 < added("--ranks", 2) < fields + 3.1  # an array to transpose into, and the messages
