"""Sources and probes between cells, against closed forms; and many points."""

import json
import subprocess

import numpy as np
import pytest

from clock import ticking
from model_check import assert_matches_model
from product import assert_close, assert_same_bits, final, full, records, summary

RING = """
grid: {shape: [1, 1, 4]}
time: {steps: 1}
boundary: %s
fields: {m: 10*ix, u: 0}
step: {u: u}
sources: [{field: u, at: {x: 0.25, y: 0, z: 1}, add: 1}]
probes: {p: {field: m, at: [{x: 0, y: 0, z: 0}, {x: 4, y: 1, z: 1}, {x: 3.75, y: 0.5, z: 0.5}]}}
"""


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(
    ("rule", "added", "read"),
    [("periodic", [0.75, 0, 0, 0.25], [15, 15, 22.5]), ("reflect", [1, 0, 0, 0], [0, 30, 30])],
)
def test_points_wrap_on_a_periodic_axis_only(product, rule, added, read, ranks):
    out = product.run(product.config(RING % rule), ranks=ranks)
    assert final(out).ravel().tolist() == added
    assert records(out)["probes/p.csv"][0, 2:].tolist() == read


@pytest.mark.parametrize(("spacing", "origin"), [(0.1, 0), (0.3, -7.1), (1e-3, 1000)])
def test_a_probe_at_a_centre_reads_no_neighbour(product, tmp_path, spacing, origin):
    values = np.where(np.arange(41) % 2, np.arange(41), np.nan)
    np.save(tmp_path / "m.npy", values.reshape(1, 1, -1))
    points = [{"x": round(origin + (i + 0.5) * spacing, 6), "y": 0.5, "z": 0.5} for i in range(1, 41, 2)]
    config = {
        "grid": {"spacing": {"x": spacing}, "origin": {"x": origin}},
        "time": {"steps": 0},
        "fields": {"m": {"file": "m.npy"}, "u": 0},
        "step": {"u": "u"},
        "probes": {"p": {"field": "m", "at": points}},
    }
    out = product.run(product.config(json.dumps(config)))
    assert records(out)["probes/p.csv"][0, 2:].tolist() == list(range(1, 41, 2))


WALL = """
grid: {shape: {x: 4}, size: {x: 0.4}, origin: {x: 0.7}}
time: {steps: 2, dt: 0.5}
scalars: {s: 1}
fields: {u: {init: 300 + 10*ix, boundary: {x_low: RULE, x_high: {dirichlet: 1e-9}}}}
step: {s: 2 * s}
probes: {p: {field: u, at: [{x: 0.7}, {x: 0.725}, {x: 1.1}]}}
"""


@pytest.mark.parametrize(
    ("rule", "on_wall"),
    [
        ("{dirichlet: 280 + s + t}", [281, 282.5, 285]),
        ("{neumann: 20 * s}", [301, 302, 304]),
        ("{robin: {h: 20, ambient: 200}}", 250),
        ("{constant: 100 * x}", (300 + 65) / 2),
        ("zero", 150),
        ("mirror", 305),
        ("nearest", 300),
        ("null", 300),
    ],
)
def test_a_probe_beside_a_wall_reads_the_ghost(product, rule, on_wall):
    out = product.run(product.config(WALL.replace("RULE", rule)), "--backend", "reference")
    wall, between, far_wall = records(out)["probes/p.csv"][:, 2:].T
    np.testing.assert_allclose([wall, 2 * between - 300], np.broadcast_to(on_wall, (2, 3)), rtol=1e-14)
    assert far_wall.tolist() == [1e-9] * 3


def test_probes_at_edges_and_corners_give_the_models_values(product, tmp_path):
    near_walls = np.random.default_rng(4).choice([0, 0.03, 0.4, 0.95, 1], size=(60, 3))
    np.save(tmp_path / "at.npy", near_walls)
    config = product.config("""
        grid: {shape: [4, 5, 9], size: 1}
        time: {steps: 2}
        fields:
          u:
            init: ["x + y^2 - z", "sin(3*x*y*z)"]
            boundary:
              x_low: {dirichlet: y * z + t + ic}
              x_high: mirror
              y_low: {neumann: x - z}
              y_high: {robin: {h: 1 + x, ambient: z * t}}
              z_low: {constant: x + y + z}
              z_high: reflect
        step: {u: u + x}
        probes:
          all: {field: u, at: {file: at.npy}}
          one: {field: "u[1]", at: {file: at.npy}, interpolation: sinc}
    """)
    out = product.run(config, "--backend", "reference")
    assert_matches_model(out, config)
    assert_same_bits(out, product.run(config, "--backend", "cpu", ranks=2))


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_many_sources_add_in_the_order_of_the_config(product, backend):
    amounts = np.random.default_rng(1).normal(size=150) * 10.0 ** np.tile(np.arange(-7, 8), 10)
    config = {
        "grid": {"shape": [3, 4, 9]},
        "time": {"steps": 2},
        "boundary": "zero",
        "fields": {"u": 0},
        "step": {"u": "u + 0 * u[x+1]"},
        "sources": [{"field": "u", "at": {"x": 2.5, "y": 1.5, "z": 1.5}, "add": each} for each in amounts],
    }
    out = product.run(product.config(json.dumps(config)), "--backend", backend)
    assert final(out)[1, 1, 2] == np.cumsum(np.tile(amounts, 2))[-1]


LINE = """
grid: {shape: 16}
time: {steps: %d}
fields: {u: x}
step: {u: u + 1}
probes: {p: {field: u, from: {x: 0.5, y: 0, z: 0}, to: {x: 15.5, y: 15, z: 13}, count: 100001}}
"""


def test_the_memory_of_probes_is_bounded_and_counted(product):
    def peak_bytes(*options):
        command = product.command(config, product.folder(), "--backend", "reference", "--quiet", *options)
        return 1024 * int(
            subprocess.run(["time", "-f", "%M", *command], capture_output=True, check=True).stderr.split()[-1]
        )

    config = product.config(LINE % 60)
    counted = json.loads(product.call("check", config, "--backend", "reference", "--json").stdout)[
        "probe_bytes"
    ]
    assert counted / 4 < peak_bytes() - peak_bytes("--set", "probes=") < counted


def test_a_run_that_mostly_writes_probes_stops_for_its_walltime(product):
    config, out = product.config(LINE % 10**6), product.folder()
    product.attempt(config, out, "--backend", "reference", "--walltime", "1s", env=ticking(0.03), expect=75)
    steps = ("--backend", "reference", "--set", f"time.steps={summary(out)['step'] + 1}")
    product.attempt(config, out, *steps)
    assert_same_bits(product.run(config, *steps), out)
    table = records(out)["probes/p.csv"]
    assert np.allclose(table[:, 2:], table[:, :1] + np.linspace(0.5, 15.5, 100001), rtol=1e-14)


REFERENCE = ("--backend", "reference")


def run(product, config, *options, **how):
    return product.run(product.config(json.dumps(config)), *options, **how)


def test_sinc_receivers_match_the_greens_function(product, tmp_path):
    """The source and the receivers are half a cell off along each axis. The pulse has ten cells to a wave."""
    receivers = np.array([[25.0, 18, 18], [22, 22, 22], [18, 11, 20]])
    np.save(tmp_path / "receivers.npy", receivers)

    def error(interpolation):
        config = {
            "grid": {"shape": 36},
            "time": {"dt": 0.2, "steps": 150},
            "boundary": "periodic",
            "fields": {"p": 0},
            "kernels": {"L": {"type": "laplacian", "order": 8}},
            "define": {"a": "(pi * (t - 11) / 10)^2"},
            "step": {"p": "2*p - p[t-1] + dt^2 * L(p)"},
            "sources": [
                {
                    "field": "p",
                    "at": {"x": 18, "y": 18, "z": 18},
                    "rate": "dt * (1 - 2*a) * exp(-a)",
                    "interpolation": interpolation,
                }
            ],
            "probes": {"r": {"field": "p", "at": {"file": "receivers.npy"}, "interpolation": interpolation}},
        }
        table = records(run(product, config, "--backend", "cpu"))["probes/r.csv"]
        distance = np.linalg.norm(receivers - 18, axis=1)
        a = (np.pi * (table[:, 1:2] - distance - 11) / 10) ** 2
        exact = (1 - 2 * a) * np.exp(-a) / (4 * np.pi * distance)
        return np.abs(table[:, 2:] - exact).max(axis=0) / exact.max(axis=0)

    assert error("sinc").max() < 0.01
    assert error("linear").min() > 0.05


def test_sinc_reads_waves_of_four_cells(product):
    waves = np.linspace(0, np.pi / 2, 17)
    config = {
        "grid": {"shape": {"x": 64}},
        "time": {"steps": 0},
        "fields": {"u": {"channels": 17, "init": "cos(ic * pi / 32 * x)"}},
        "step": {"u": "u"},
        "probes": {
            "p": {"field": "u", "from": {"x": 9}, "to": {"x": 50}, "count": 300, "interpolation": "sinc"}
        },
    }
    read = records(run(product, config, *REFERENCE))["probes/p.csv"][0, 2:].reshape(300, 17)
    assert np.abs(read - np.cos(np.outer(np.linspace(9, 50, 300), waves))).max() < 0.002


@pytest.mark.parametrize(("interpolation", "count"), [("linear", 5000), ("sinc", 200)])
def test_sources_and_probes_are_adjoint(product, tmp_path, interpolation, count):
    rng = np.random.default_rng(2)
    field, amounts = rng.normal(size=(5, 11, 13)), rng.normal(size=(1, count))
    for name, values in {"m": field, "amounts": amounts, "at": rng.random((count, 3)) * [13, 11, 5]}.items():
        np.save(tmp_path / f"{name}.npy", values)
    points = {"at": {"file": "at.npy"}, "interpolation": interpolation}
    config = {
        "time": {"steps": 1},
        "boundary": {"x": "periodic", "y": "reflect", "z": "periodic"},
        "fields": {"m": {"file": "m.npy"}, "u": 0},
        "step": {"u": "u"},
        "sources": [{"field": "u", "add": {"file": "amounts.npy"}, **points}],
        "probes": {"p": {"field": "m", "every": 2, **points}},
    }
    out = run(product, config, *REFERENCE)
    assert np.vdot(final(out), field) == pytest.approx(
        records(out)["probes/p.csv"][0, 2:] @ amounts[0], 1e-12
    )
    assert final(out).sum() == pytest.approx(amounts.sum(), 1e-12)


@pytest.fixture
def survey(product, tmp_path):
    rng = np.random.default_rng(3)
    np.save(tmp_path / "few.npy", rng.random((5, 3)) * [20, 14, 9])
    np.save(tmp_path / "many.npy", rng.random((70, 3)) * [20, 14, 9])
    np.save(tmp_path / "amounts.npy", rng.normal(size=(5, 70)))
    np.save(tmp_path / "series.npy", rng.normal(size=6))
    return product.config("""
        grid: {shape: [9, 14, 20]}
        time: {steps: 7, dt: 0.5}
        boundary: {x: periodic, y: reflect, z: periodic}
        fields: {u: {channels: 2, init: 0}}
        kernels: {lap: {type: laplacian}}
        step: {u: u + 0.1 * lap(u)}
        sources:
          - {field: "u[1]", at: {file: many.npy}, add: {file: amounts.npy}, interpolation: sinc}
          - {field: u, at: {file: few.npy}, rate: [1 + t, 2], interpolation: sinc}
          - {field: u, at: {file: few.npy}, add: {file: series.npy}}
        probes: {p: {field: u, at: {file: many.npy}, every: 3, last: true, interpolation: sinc}}
    """)


def test_files_of_points_give_the_models_values(product, survey):
    assert_matches_model(product.run(survey, *REFERENCE), survey)


@pytest.mark.parametrize(
    ("backend", "ranks"), [("cpu", 3), ("cuda", 1), full("reference", 2), full("cuda", 2)]
)
def test_files_of_points_give_the_same_bits(product, survey, backend, ranks):
    fused = product.run(survey, "--backend", backend, ranks=ranks, env={"FP64SIM_DEPTH": 2})
    assert_same_bits(product.run(survey, *REFERENCE), fused)


def test_points_and_their_interpolation_are_part_of_the_problem(product, survey, tmp_path):
    out = product.run(survey, *REFERENCE)
    product.attempt(survey, out, *REFERENCE, "--set", "sources.2.interpolation=linear")
    linear = ("--set", "sources.1.interpolation=linear")
    assert "sources.1.interpolation" in product.attempt(survey, out, *REFERENCE, *linear, expect=2)
    for name in "amounts", "many":
        np.save(tmp_path / f"{name}.npy", np.load(tmp_path / f"{name}.npy")[::-1])
        assert f"{name}.npy' has changed" in product.attempt(survey, out, *REFERENCE, expect=2)
        np.save(tmp_path / f"{name}.npy", np.load(tmp_path / f"{name}.npy")[::-1])


FLAT = """
grid: {shape: {x: 4}, origin: {y: 3}}
time: {steps: 7}
fields: {u: x}
step: {u: u + 1}
monitors: {every: 11, values: {top: max(u)}, stop_when: top > 14}
sources: [{field: u, at: {x: 1.5}, add: 0.25}]
probes: {p: {field: u, at: {x: 2}, every: 3, last: true}}
"""


@pytest.mark.parametrize("key", ["size", "spacing"])
def test_a_rate_needs_a_thickness_that_was_chosen(product, key):
    config = product.config("""
        grid: {shape: {x: 4, y: 4}}
        time: {steps: 1}
        fields: {u: 0}
        step: {u: u}
        sources: [{field: u, at: {x: 0.2, y: 0.2}, rate: 3}]
    """)

    def per_area(value, **how):
        out = product.run(config, *REFERENCE, "--set", f"grid.{key}={value}", **how)
        return out.exists() and final(out).sum() / (16 if key == "size" else 1)

    assert not per_area(0.5, expect=2, saying=f"'{key}: {{x: 0.5, y: 0.5}}' for a source per unit")
    assert per_area("{x: 0.5, y: 0.5}") * 0.25 == pytest.approx(3)
    assert per_area("{x: 0.5, y: 0.5, z: 0.5}") * 0.25 == pytest.approx(6)
    assert per_area(1) == pytest.approx(3)


def test_the_last_row_moves_with_the_end_of_the_run(product):
    config, out = product.config(FLAT), product.folder()
    for steps, rows in [(7, [7]), (7, [7]), (8, [8]), (9, [9]), (50, [9, 11]), (50, [9, 11])]:
        product.attempt(config, out, *REFERENCE, "--set", f"time.steps={steps}")
        table = records(out)["probes/p.csv"]
        assert table[:, 0].tolist() == [0, 3, 6, *rows]
        assert_close("p", table[:, 2], 2 + 1.125 * table[:, 0])


@pytest.mark.parametrize(
    ("points", "amounts", "message"),
    [
        (np.ones((2, 2)), np.ones(3), "but points are [points, 3]"),
        ([[1, 3.5, 0.5], [0.5, 3.5, 2]], np.ones(3), "row 1 whose z = 2 is outside the box"),
        ([[np.nan, 3.5, 0.5]], np.ones(3), "must be finite"),
        ([[1, 3.5, 0.5]] * 2, np.ones((2, 5)), "takes [steps] or [steps, 2]"),
        (np.ones((100_001, 3)), np.ones(3), "limit of 100000 points"),
    ],
)
def test_bad_files_of_points_are_refused(product, tmp_path, points, amounts, message):
    np.save(tmp_path / "at.npy", points)
    np.save(tmp_path / "add.npy", amounts)
    source = "sources.0={field: u, at: {file: at.npy}, add: {file: add.npy}}"
    assert message in product.call("check", product.config(FLAT), "--set", source, expect=2).stderr
