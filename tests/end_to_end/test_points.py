"""Sources and probes between cells, against closed forms; and probes of many points."""

import json
import subprocess

import numpy as np
import pytest

from product import assert_same_bits, final, records, summary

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
    product.attempt(config, out, "--backend", "reference", "--walltime", "1s", expect=75)
    steps = ("--backend", "reference", "--set", f"time.steps={summary(out)['step'] + 1}")
    product.attempt(config, out, *steps)
    assert_same_bits(product.run(config, *steps), out)
    table = records(out)["probes/p.csv"]
    assert np.allclose(table[:, 2:], table[:, :1] + np.linspace(0.5, 15.5, 100001), rtol=1e-14)
