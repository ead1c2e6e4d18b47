"""Tables, wherever an expression may stand. inputs/test_csv.py has their files."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize

from product import assert_close, assert_same_bits, final, full, records

REFERENCE = ("--backend", "reference")
K = [[300, 10], [400, 14], [600, 15], [1000, 30]]
RAMP = [[0, 300], [1, 900]]
TABLES = {"k": {"points": K}, "ramp": {"points": RAMP}}
HELD = {"x_low": {"dirichlet": 1000}, "x_high": {"dirichlet": 300}}


def k(T):
    return np.interp(T, *np.transpose(K))


def config_of(product, **sections):
    usual = {
        "grid": {"shape": {"x": 8}, "size": {"x": 1}},
        "time": {"steps": 3, "dt": 0.25},
        "boundary": "reflect",
        "kernels": {"lap": {"type": "laplacian"}},
        "tables": TABLES,
        "fields": {"T": "300 + 100 * ix", "u": 0},
        "step": {"u": "T"},
    }
    return product.config(json.dumps(usual | sections))


def run(product, *options, **sections):
    return product.run(config_of(product, **sections), *REFERENCE, *options)


@pytest.mark.parametrize("spacing", ["few", "even", "logarithmic"])
def test_values_are_those_of_numpy(product, either_way, spacing):
    x = {"few": np.array([-1, 0.1, 0.2, 3]), "even": np.linspace(-1, 3, 1001)}.get(spacing)
    x = np.geomspace(1e-9, 3, 5000) if x is None else x
    y = np.random.default_rng(1).normal(size=len(x))
    y[-1] = y[0]
    inside = np.concatenate([x, (x[1:] + 2 * x[:-1]) / 3, np.nextafter(x[1:], -9), [np.nan]])
    anywhere = np.resize([-7.3, 1e3, 0.15, 3.5, -1], len(inside))
    for name, values in {"f": np.column_stack([x, y])[::-1], "a": inside, "b": anywhere}.items():
        np.save(product.work / name, values)
    out = run(
        product,
        grid={},
        time={"steps": 0},
        tables={name: {"file": "f.npy", "outside": name} for name in ("error", "hold", "periodic")},
        fields={
            "a": {"file": "a.npy"},
            "b": {"file": "b.npy"},
            "v": ["error(a)", "hold(b)", "periodic(b)"],
            "u": 0,
        },
        step={"u": 1},
    )
    got = final(out, "v")[0, 0].T
    assert_array_equal(got[0, : len(x)], y)
    assert_allclose(got[0], np.interp(inside, x, y), atol=1e-14)
    assert_allclose(got[1], np.interp(anywhere, x, y), atol=1e-14)
    assert_allclose(got[2], np.interp(x[0] + (anywhere - x[0]) % np.ptp(x), x, y), atol=1e-9)


def test_a_table_serves_in_every_section(product):
    out = run(
        product,
        params={"hot": 500, "k_hot": "k(hot)"},
        tables=TABLES | {"lift": {"points": [[0, "k_hot"], [1, "2 * hot"]]}},
        define={"twice(f, a)": "2 * f(a)"},
        time={"steps": 2, "dt": "k(300 + 400 * t) / 40"},
        kernels={"bump": {"radius": {"x": 1}, "profile": "k(400 + 800 * x)"}},
        fields={"T": "ramp(x)", "u": 0, "v": 0, "w": 0},
        setup={"u": "twice(k, T) + lift(0)", "v": "bump(ix == 3)"},
        step={"w": "w"},
        sources=[{"field": "w", "at": {"x": 0.0625}, "add": "ramp(t)"}],
        monitors={"every": 1, "values": {"top": "k(max(T))"}, "stop_when": "k(40 * top) > 99"},
    )
    T = 300 + 600 * (np.arange(8) + 0.5) / 8
    assert_close("u", final(out).ravel(), 2 * k(T) + 14.5)
    assert_close("v", final(out, "v").ravel()[2:5], k([500, 400, 300]))
    assert final(out, "w")[0, 0, 0] == 300 + 450
    assert_close(
        "monitors", records(out)["monitors.csv"][:, 1:], np.array([[t, k(T[-1])] for t in (0, 0.25, 0.6)])
    )


LEAVING = {
    "stage": (
        {"step": {"T": "T + 50", "u": "k(T)"}},
        "at step 1, the table 'k' goes from 300 to 1000, but is read at 1050",
    ),
    "number": ({"step": {"u": "k(1100)"}}, "at 1100"),
    "init": ({"fields": {"T": "k(200 + 800 * ix / 7)", "u": 0}}, "at 200"),
    "history": ({"fields": {"T": {"history": ["ramp(t)"]}}, "step": {"T": "T[t-1]"}}, "at -0.25"),
    "setup": ({"setup": {"u": "k(T + 100)"}}, "at 1100"),
    "branch": ({"step": {"u": "where(ix > 0, k(T - 200), 0)"}}, "at 200"),
    "time in a branch": ({"step": {"u": "where(ix == 7, ramp(2.5 * t), 0)"}}, "at 1.25"),
    "reduction": ({"step": {"u": "k(T - mean(T) + 550)"}}, "at 200"),
    "ghost": ({"boundary": "zero", "step": {"u": "lap(k(T))"}}, "at 0"),
    "neighbour": ({"step": {"u": "where(ix == 6, div(k(T + 100) * grad(T)), 0)"}}, "at 1100"),
    "wall": (
        {
            "fields": {"T": {"init": 900, "boundary": {"dirichlet": 1100}}, "u": 0},
            "step": {"T": "T + 1e-5 * div(k(T) * grad(T))"},
        },
        "at 1100",
    ),
    "wall's time": (
        {"fields": {"T": {"boundary": {"dirichlet": "ramp(2.5 * t)"}}, "u": 0}, "step": {"u": "lap(T)"}},
        "at 1.25",
    ),
    "wall's position": (
        {"fields": {"T": {"boundary": {"dirichlet": "ramp(1.25 * x)"}}, "u": 0}, "step": {"u": "lap(T)"}},
        "at 1.25",
    ),
    "wall's field": (
        {
            "fields": {"T": {"init": 350, "boundary": {"neumann": "-4e4 / k(T)"}}, "u": 0},
            "step": {"u": "lap(T)"},
        },
        "the table 'k'",
    ),
    "flux through a wall that reads fields": (
        {
            "fields": {"T": {"init": 900, "boundary": {"neumann": "32 * (1200 - T)"}}, "u": 0},
            "step": {"u": "div(k(T) * grad(T))", "T": "T"},
        },
        "at 1100",
    ),
    "wall that holds a material": (
        {
            "fields": {"w": 1100, "T": {"init": 900, "boundary": {"dirichlet": "w"}}},
            "step": {"integrate": {"T": "1e-9 * div(k(T) * grad(T))"}, "method": "dopri5"},
        },
        "at 1100",
    ),
    **{
        f"another field on the wall, {name}": (
            {
                "fields": {
                    "w": {"init": start, "boundary": rule},
                    "T": {"boundary": {"neumann": "k(w)"}},
                    "u": 0,
                },
                "step": {"u": "lap(T)", "w": "w" if name == "extrapolated" else "w + 0 * lap(w)"},
            },
            message,
        )
        for name, start, rule, message in [
            ("extrapolated", "650 + 50 * ix", "reflect", "at 1025"),
            ("zero", 500, "zero", "at 250"),
            ("mirror", "where(ix == 6, 1200, 900)", "mirror", "at 1050"),
        ]
    },
    "source": ({"sources": [{"field": "u", "at": {"x": 0.5}, "add": "ramp(2.5 * t)"}]}, "at 1.25"),
    "dt": ({"time": {"steps": 3, "dt": "ramp(t) / 240"}}, "at 1.25"),
    "until": ({"step": [{"repeat": 2, "do": {"u": "T"}, "until": "k(max(u) + 100) > 0"}]}, "at 1100"),
    "monitor": ({"monitors": {"values": {"m": "sum(k(T + 100))"}}}, "at 1100"),
    "stop_when": ({"monitors": {"values": {"m": "max(T)"}, "stop_when": "k(m + 100) < 0"}}, "at 1100"),
    "profile": ({"profiles": {"p": {"value": "k(mean(T) + 100)", "along": "x"}}}, "at 1100"),
    "snapshot": ({"define": {"d": "k(T + 100)"}, "snapshots": {"every": 1, "fields": ["d"]}}, "at 1100"),
    "answer": ({"step": {"solve": "k(u) == 33.75", "for": "u"}, "fields": {"u": 500}}, "at 1100"),
    "rk4": ({"time": {"steps": 1, "dt": 1.25}, "step": {"integrate": {"u": "ramp(t)"}}}, "at 1.25"),
    "within a step": (
        {
            "time": {"steps": 1, "dt": 3},
            "step": {"integrate": {"u": "ramp(1.25 * sin(t))"}, "method": "dopri5"},
        },
        "the table 'ramp'",
    ),
    "before": (
        {
            "time": {"steps": 1, "dt": 1.25},
            "step": {"integrate": {"u": "T"}, "before": {"T": "ramp(t)"}, "method": "stiff"},
        },
        "at 1.25",
    ),
}


@pytest.mark.parametrize("where", LEAVING)
def test_leaving_a_table_ends_the_run(product, where):
    sections, message = LEAVING[where]
    product.run(config_of(product, **sections), *REFERENCE, expect=3, saying=message)


def test_the_message_is_the_same_on_any_ranks_and_backend(product, gpu):
    config = config_of(product, **LEAVING["stage"][0])
    for how in ["reference", "--ranks=3"], ["cpu", "--ranks=2"], ["cuda", "--ranks=1"]:
        product.run(config, "--backend", *how, expect=3, saying=LEAVING["stage"][1])


STAYING = {
    "branch": {"step": {"u": "where(T < 900, k(T + 200), where(it > 9, k(5), 0))"}},
    "mask": {"step": {"u": "(T < 900) * k(T + 200) + (T > 400 and k(T - 200) > 0)"}},
    "channel": {"define": {"both": ["k(T)", "k(5)"]}, "step": {"u": "both[0]"}},
    "shift": {"boundary": "zero", "step": {"u": "where(ix < 7, k(T)[x+1], 0)"}},
    "ghosts of div": {
        "fields": {"T": {"init": 650, "boundary": HELD}, "u": 0},
        "step": {"T": "T + 1e-5 * div(k(T) * grad(T))"},
    },
    "ghosts of a wall that reads fields": {
        "fields": {"T": {"init": 900, "boundary": {"neumann": "32 * (1020 - T)"}}, "u": 0},
        "step": {"u": "div(k(T) * grad(T))", "T": "T"},
    },
    "unread wall": {
        "fields": {"T": {"boundary": {"x_low": {"dirichlet": "ramp(9)"}}}, "u": 0},
        "step": {"u": "T[x+1]"},
    },
    "rounding": {"time": {"steps": 4, "dt": 0.1}, "step": {"u": "ramp(t / 0.3)"}},
    "param": {"params": {"a": "where(1 > 2, k(5), 0)"}},
}


@pytest.mark.parametrize("where", STAYING)
def test_a_value_that_does_not_count_ends_no_run(product, where):
    run(product, **STAYING[where])


@pytest.mark.parametrize("method", ["dopri5", "stiff"])
def test_rejected_substeps_may_leave_a_table(product, method):
    """The first try takes all of dt, and lands far below 300."""
    step = {"integrate": {"T": "-k(T) * (T - 310)"}, "method": method, "tolerance": 1e-8}
    out = run(product, time={"steps": 1, "dt": 0.4}, fields={"T": 990}, step=step)
    wanted = integrate.solve_ivp(lambda _, T: -k(T) * (T - 310), (0, 0.4), [990], rtol=1e-12, atol=1e-12)
    assert final(out, "T")[0, 0, 0] == pytest.approx(wanted.y[0, -1], abs=1e-4)


def test_newton_may_start_outside_a_table(product):
    """Kirchhoff's integral of k is linear in x."""
    step = {"solve": "div(k(T) * grad(T)) == 0", "for": "T"}
    grid = {"shape": {"x": 64}, "size": {"x": 1}}
    out = run(product, grid=grid, time={"steps": 1}, fields={"T": {"boundary": HELD}}, step=step)

    def kirchhoff(T):
        return integrate.quad(k, 300, T, points=[400, 600])[0]

    shares = 1 - (np.arange(0, 64, 9) + 0.5) / 64
    wanted = [optimize.brentq(lambda T, s=s: kirchhoff(T) - s * kirchhoff(1000), 300, 1000) for s in shares]
    assert_allclose(final(out, "T").ravel()[::9], wanted, atol=1)


def test_a_table_can_make_a_linear_solve_unsymmetric(product):
    tables = {"k": {"points": K, "outside": "hold"}}
    step = {"solve": "u - k(T) / 100 * lap(u) == T", "for": "u", "tolerance": 1e-12}
    out = run(product, tables=tables, boundary="zero", time={"steps": 1}, step=step)
    T = 300 + 100 * np.arange(8)
    lap = 64 * (np.eye(8, k=1) + np.eye(8, k=-1) - 2 * np.eye(8))
    assert_close("u", final(out).ravel(), np.linalg.solve(np.eye(8) - k(T)[:, None] / 100 * lap, T), 1e-10)


def test_the_test_of_stability_reads_a_table(product):
    fields, step = {"T": "900 + sin(40 * x)"}, {"T": "T + dt * k(900) * lap(T)"}
    config = config_of(product, time={"steps": 1000, "dt": 1e-3}, fields=fields, step=step)
    message = product.call("check", config, *REFERENCE, expect=2).stderr
    assert any(
        float(dt) == pytest.approx(1 / 128 / k(900), rel=0.05) for dt in re.findall(r"0\.000\d+", message)
    )


def test_a_table_counts_in_the_problem_by_its_values(product):
    out = run(product)
    (product.work / "k.csv").write_text("".join(f"{a};{b}\n" for a, b in K[::-1]))
    as_file = config_of(product, tables=TABLES | {"k": {"file": "k.csv"}})
    product.attempt(as_file, out, *REFERENCE, "--set=time.steps=4")
    product.attempt(
        as_file, out, *REFERENCE, "--set=tables.k.outside=hold", expect=2, saying="tables.k.outside"
    )
    (product.work / "k.csv").write_text("300,10\n1000,30\n")
    product.attempt(as_file, out, *REFERENCE, expect=2, saying="k.csv' has changed")


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"params": {"a": "k(5)"}}, "the table 'k' goes from 300 to 1000, but is read at 5"),
        ({"params": {"a": "k(1)"}, "tables": {"k": {"points": [[0, "a"], [1, 2]]}}}, "depends on itself"),
        ({"tables": {"k": {"points": [[0, 1], [0, 2]]}}}, "repeats the argument"),
        ({"tables": {"k": {"points": [[0, 1]]}}}, "two or more"),
        ({"tables": {"k": {"points": [[0, 1, 5], [1, 2]]}}}, "decimal comma"),
        ({"tables": {"k": {"file": "none.csv"}}}, "does not exist"),
        ({"step": {"u": "k"}}, "is a table, not a value"),
        ({"step": {"u": "k(T, t)"}}, "takes 1 argument"),
    ],
)
def test_mistakes_are_named(product, sections, message):
    product.call("check", config_of(product, **sections), *REFERENCE, expect=2, saying=message)


def test_the_dump_names_tables(product):
    config = config_of(product, step={"u": "k(T) * ramp(t)"})
    dump = product.call("check", config, *REFERENCE, "--dump").stdout
    assert "u = k(T) * ramp(t)" in dump and "k: 4 rows" in dump and "= ramp(t)" in dump


@pytest.mark.parametrize(
    "how", [["cpu", "--ranks=2"], full(["cuda", "--ranks=1"]), full(["cuda", "--ranks=2"])]
)
def test_backends_and_ranks_give_the_same_bits(product, compiled, how):
    """A short and a long table, in fused stages, on a wall and after a reduction."""
    x = np.sort(np.random.default_rng(2).uniform(0, 2000, 3000))
    np.save(product.work / "long", np.column_stack([x, 2 + np.sin(x / 90)]))
    tables = {
        "k": {"points": K},
        "short": {"points": K, "outside": "periodic"},
        "long": {"file": "long.npy", "outside": "hold"},
    }
    walls = {"x_low": {"dirichlet": "400 + 10 * long(3000 * y + t)"}, "default": "reflect"}
    config = config_of(
        product,
        grid={"shape": [5, 12, 19], "size": 1},
        tables=tables,
        time={"steps": 4, "dt": 1e-5},
        fields={"T": {"init": "400 + 500 * uniform(1)", "boundary": walls}, "u": 0},
        step=[
            {"T": "T + dt * div(k(T) * grad(T))"},
            {"T": "T + dt * long(T) * lap(T) + short(3 * T)"},
            {"u": "u + long(mean(T)) + long(5 * T - 2400)"},
        ],
    )
    assert_same_bits(product.run(config, *REFERENCE), product.run(config, "--backend", *how))


def test_python_gives_tables_as_arrays(fp64sim):
    points = np.array(K, float)
    for table in points, {"points": points}, {"file": np.tile(points, 2), "columns": [2, 1]}, {"points": K}:
        config = {
            "grid": {"shape": 1},
            "time": {"steps": 1},
            "tables": {"k": table},
            "fields": {"u": "k(350)"},
        }
        sim = fp64sim.Simulation(config | {"step": {"u": "k(u)"}}, backend="reference")
        assert sim.fields["u"] == 12
    sim.reset(set={"tables.k.points": points * [1, 2]})
    assert sim.fields["u"] == 24
    with pytest.raises(fp64sim.Error, match="is read at 24"):
        sim.advance()
