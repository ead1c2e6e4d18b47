"""Walls whose values read fields."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from product import assert_close, assert_same_bits, final, full, records

REFERENCE = ("--backend", "reference")
SIGMA = 5.67e-8
RADIATING = {"neumann": f"-{SIGMA} * (T^4 - 300^4) / k"}
KERNELS = {"lap": {"type": "laplacian"}}


def config_of(product, n=8, **sections):
    usual = {"grid": {"shape": {"x": n}, "size": {"x": 1}}, "time": {"steps": 1}, "kernels": KERNELS}
    return product.config(json.dumps(usual | sections))


def run(product, n=8, **sections):
    return product.run(config_of(product, n, **sections), *REFERENCE)


def centres(n):
    return (np.arange(n) + 0.5) / n


def assert_second_order(error, n=8):
    assert np.log2(error(n) / error(2 * n)) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(
    "step",
    [
        {"T": "T + dt * div(k * grad(T))"},
        {"integrate": {"T": "div(k * grad(T))"}},
        [{"old": "T"}, {"solve": "T - dt * div(k * grad(T)) == old", "for": "T", "tolerance": 1e-13}],
    ],
)
def test_a_flux_over_the_material_is_that_flux(product, step):
    """Nothing enters the masked row."""
    out = run(
        product,
        grid={"shape": {"x": 7, "y": 5}, "spacing": {"x": 0.1, "y": 0.2}},
        time={"steps": 10, "dt": 1e-4},
        fields={
            "T": {"init": 300, "boundary": {"x_high": {"neumann": "5e4 / k"}, "default": "reflect"}},
            "k": "(iy != 2) * (0.1 + 9 * uniform(1))",
            "old": 0,
        },
        step=step,
    )
    assert (final(out, "T") - 300).sum() * 0.02 == pytest.approx(5e4 * 0.8 * 1e-3, rel=1e-11)


@pytest.mark.parametrize("kernel", ["lap", "wide", "skew", "mixing"])
@pytest.mark.parametrize("argument", ["u", "u^2 * (1 + y)", "u[t-1]", "lap(u)[x+1, y-1]"])
def test_a_stored_value_gives_the_ghosts_of_the_same_number(product, kernel, argument):
    """Plain walls are the model here, edges and corners included."""

    def result(section):
        walls = {
            "x_low": {"neumann": "g * y"},
            "x_high": "mirror",
            "y_low": {"dirichlet": "g + x"},
            "y_high": {"robin": {"h": "g", "ambient": "z"}},
            "z_low": {"constant": "g * z"},
            "z_high": {"dirichlet": 2},
        }
        weights = np.random.default_rng(1).normal(size=(3, 3, 3, 2, 2))
        sections = {"params": {}, "fields": {"u": {"init": "uniform(1)", "channels": 2, "boundary": walls}}}
        sections[section]["g"] = [0.7, 1.9]
        sections["fields"]["out"] = [0, 0]
        kernels = {
            "wide": {"type": "laplacian", "order": 6},
            "skew": {"weights": weights[..., 0, 0].tolist()},
        }
        kernels |= {"mixing": {"weights": weights.tolist()}, **KERNELS}
        step = {"u": "u / 2", "out": f"{kernel}({argument})"}
        grid = {"shape": [5, 6, 7], "spacing": [0.3, 0.2, 0.1]}
        return final(
            run(product, grid=grid, time={"steps": 2}, kernels=kernels, step=step, **sections), "out"
        )

    assert_close("out", result("fields"), result("params"))


@pytest.mark.parametrize(
    "step", [{"T": "T + dt * (1.5 * lap(T) - 0.5 * lap(T[t-1]))"}, {"solve": "T - lap(T) == 280", "for": "T"}]
)
def test_newton_cooling_is_robins_rule(product, step):
    def result(wall):
        fields = {"T": {"init": "400 + x", "boundary": wall}}
        config = config_of(product, time={"steps": 30, "dt": 1e-3}, fields=fields, step=step)
        assert "BiCGStab" not in product.call("check", config, *REFERENCE).stdout
        return final(product.run(config, *REFERENCE), "T")

    assert_close(
        "T", result({"neumann": "-50 * (T - 300)"}), result({"robin": {"h": 50, "ambient": 300}}), 1e-10
    )


def test_a_radiating_wall_is_of_second_order(product):
    """The source and the added flux make T = 500 + 200 exp(-t) cos(x) the solution."""

    def error(n):
        wall = f"{RADIATING['neumann']} + {SIGMA} * (exact^4 - 300^4) / k - 200 * exp(-t) * sin(x)"
        out = run(
            product,
            n,
            time={"end": 0.25, "dt": 1 / 2048},
            define={"exact": "500 + 200 * exp(-t) * cos(x)"},
            fields={
                "k": 2,
                "T": {"init": "exact", "boundary": {"x_low": "reflect", "x_high": {"neumann": wall}}},
            },
            step={"integrate": {"T": "div(k * grad(T)) + exact - 500"}},
        )
        return np.abs(final(out, "T") - 500 - 200 * np.exp(-0.25) * np.cos(centres(n))).max()

    assert_second_order(error)


def test_a_heated_slab_radiates_its_heat_away(product):
    def error(n):
        out = run(
            product,
            n,
            fields={"k": 20, "T": {"init": 300, "boundary": {"x_low": "reflect", "x_high": RADIATING}}},
            step={"solve": "div(k * grad(T)) + 3e4 == 0", "for": "T"},
        )
        wanted = (3e4 / SIGMA + 300**4) ** 0.25 + 3e4 / 40 * (1 - centres(n) ** 2)
        return np.abs(final(out, "T") - wanted).max()

    assert_second_order(error)


@pytest.mark.parametrize(
    ("wall", "outflow"),
    [
        (RADIATING, lambda T: SIGMA * (T**4 - 300**4)),
        ({"robin": {"h": "1.3 * abs(T - 300)^0.25 / k", "ambient": 300}}, lambda T: 1.3 * (T - 300) ** 1.25),
    ],
)
@pytest.mark.parametrize("solves", [False, True])
def test_a_wall_takes_the_temperature_at_which_the_fluxes_meet(product, wall, outflow, solves):
    """The profile is a straight line, so all of the error is the wall's. It starts where the slope is NaN."""
    out = run(
        product,
        time={"steps": 1 if solves else 3000, "dt": 0.003},
        fields={"k": 2, "T": {"init": 300, "boundary": {"x_low": {"dirichlet": 800}, "x_high": wall}}},
        step={"solve": "div(k * grad(T)) == 0", "for": "T"} if solves else {"T": "T + dt * div(k * grad(T))"},
    )
    surface = brentq(lambda T: 2 * (800 - T) - outflow(T), 300, 800)
    assert_allclose(final(out, "T")[0, 0], 800 + (surface - 800) * centres(8), rtol=1e-7)


STEEP_WALLS = {  # the flux in NumPy's spelling too, the cells' values, and a range that holds the true root
    "a hot cell radiates": ("-5.67e-8 * (T**4 - 300**4) / 4", np.geomspace(301, 6000, 9), (300, 6000)),
    "a furnace": ("5.67e-8 * (2000**4 - T**4) / 4", np.linspace(0, 1999, 9), (0, 2000)),
    "Celsius": ("-5.67e-8 * ((T + 273)**4 - 273**4)", [-50, -1e-13, 0, 1e-15, 1e-9, 20, 900], (-100, 900)),
    "Michaelis-Menten": ("-10 * T / (0.01 + T)", np.geomspace(1e-4, 10, 9), (0, 10)),
    "Butler-Volmer": ("-4e-7 * sinh(T / 0.05)", np.linspace(-1.2, 1.2, 9), (-2, 2)),
    "half order": ("-3 * sqrt(T)", np.geomspace(0.01, 10, 9), (0, 10)),
    "heated through 0": ("100 - T**3", np.linspace(-3, 3, 9), (-9, 9)),
}


def on_the_wall(product, flux, cells, **how):
    np.save(product.work / "cells.npy", np.reshape(cells, (1, -1, 1)) * np.ones(8))
    fields = {
        "T": {"init": {"file": "cells.npy"}, "boundary": {"neumann": flux.replace("**", "^")}},
        "wall": 0,
    }
    grid = {"spacing": 0.125}
    config = config_of(product, grid=grid, fields=fields, step={"wall": "(T + T[x+1]) / 2"})
    return product.run(config, *REFERENCE, **how)


@pytest.mark.parametrize("name", STEEP_WALLS)
def test_a_wall_far_from_its_cell_takes_the_true_root(product, name):
    flux, cells, bounds = STEEP_WALLS[name]

    def mismatch(T, cell):
        return cell + eval(flux, vars(np).copy(), {"T": T}) / 16 - T

    wanted = [brentq(mismatch, *bounds, args=cell, xtol=1e-15) for cell in cells]
    assert_allclose(final(on_the_wall(product, flux, cells), "wall")[0, :, -1], wanted, rtol=1e-6, atol=1e-12)


def test_a_wall_with_no_root_ends_the_run(product):
    on_the_wall(product, "16 * exp(T)", [-3, 0], expect=3, saying="no value was found for a wall")


def test_a_thermostat_needs_no_root(product):
    wall = final(on_the_wall(product, "where(T > 350, -T, 160)", [300, 345, 425]), "wall")[0, :, -1]
    assert_allclose(wall[[0, 2]], [310, 400])
    assert 320 < wall[1] < 356


@pytest.mark.parametrize("start", [300, 0])
def test_insulation_radiates_what_enters_it_on_a_coarse_grid(product, start):
    """The last cell is four times as hot as the wall."""
    fields = {
        "k": 0.4,
        "T": {"init": start, "boundary": {"x_low": {"neumann": "1e5 / k"}, "x_high": RADIATING}},
    }
    out = run(product, 33, fields=fields, step={"solve": "div(k * grad(T)) == 0", "for": "T"})
    assert_allclose(
        final(out, "T")[0, 0], (1e5 / SIGMA + 300**4) ** 0.25 + 2.5e5 * (1 - centres(33)), rtol=1e-8
    )


@pytest.mark.parametrize("rule", [None, "zero", "reflect", {"dirichlet": "exp(x) + t"}])
def test_cooling_towards_another_field_is_of_second_order(product, rule):
    """T - T'' = 0, with T = exp(x) on the low wall and T' = -3 (T - air) on the high one."""

    def error(n):
        out = run(
            product,
            n,
            fields={
                "T": {"boundary": {"x_low": {"dirichlet": 1}, "x_high": {"neumann": "-3 * (T - 4/3 * air)"}}},
                "air": {"boundary": rule},
            },
            step=[{"air": "exp(x) + t"}, {"solve": "T == lap(T)", "for": "T"}],
        )
        return np.abs(final(out, "T") - np.exp(centres(n))).max()

    assert_second_order(error, 16)


@pytest.mark.parametrize("as_channels", [False, True])
def test_what_reacts_on_a_wall_is_conserved(product, as_channels):
    """2 a <-> b at the high wall, so a + 2 b stays, and in the end b = a^2."""
    define = {"rate": "40 * (a^2 - b)"}
    fields = {
        name: {"init": init, "boundary": {"x_low": "reflect", "x_high": {"neumann": flux}}}
        for name, init, flux in (("a", "2 * x", "-2 * rate"), ("b", 0, "rate"))
    }
    step = {"a": "a + dt * lap(a)", "b": "b + dt * lap(b)"}
    if as_channels:
        define |= {"a": "c[0]", "b": "c[1]"}
        walls = {"x_low": "reflect", "x_high": {"neumann": ["-2 * rate", "rate"]}}
        fields, step = {"c": {"init": ["2 * x", 0], "boundary": walls}}, {"c": "c + dt * lap(c)"}
    values = {"total": "mean(a + 2*b)", "least": "min(a)", "most": "max(a)"}
    out = run(
        product,
        time={"end": 9, "dt": 0.005},
        define=define,
        fields=fields,
        step=step,
        monitors={"values": values},
    )
    rows = records(out)["monitors.csv"]
    assert_allclose(rows[:, 2], 1, rtol=1e-13)
    assert_allclose(rows[-1, 3:], 0.5, rtol=1e-8)


@pytest.mark.parametrize(
    "options",
    [("reference", "--ranks", 4), full(("cpu",)), full(("cpu", "--ranks", 3)), full(("cuda", "--ranks", 2))],
)
def test_a_large_grid_computes_its_walls_apart(product, options):
    """In the model, each wall's temperature is iterated until it stands still."""
    config = config_of(
        product,
        grid={"shape": {"x": 259, "y": 255}, "spacing": 0.001},
        time={"steps": 3, "dt": 5e-8},
        fields={"k": 2, "T": {"init": "900 + 50 * sin(30*x + 20*y)", "boundary": RADIATING}},
        step={"T": "T + dt * (1.5 * lap(T) - 0.5 * lap(T[t-1]))"},
    )
    assert "{T beside walls} from" in product.call("check", config, "--dump", *REFERENCE).stdout

    def lap(T):
        padded = np.pad(T, 1, "edge")
        wall = padded
        for _ in range(30):
            wall = padded - 0.0005 * SIGMA * (wall**4 - 300**4) / 2
        padded = 2 * wall - padded
        padded[1:-1, 1:-1] = T
        return (np.diff(padded[1:-1], 2, axis=1) + np.diff(padded[:, 1:-1], 2, axis=0)) * 1e6

    y, x = (np.indices((255, 259)) + 0.5) / 1000
    old = T = 900 + 50 * np.sin(30 * x + 20 * y)
    for _ in range(3):
        old, T = T, T + 5e-8 * (1.5 * lap(T) - 0.5 * lap(old))
    out = product.run(config, *REFERENCE)
    assert_close("T", final(out, "T")[0], T, 1e-11)
    assert_same_bits(out, product.run(config, "--backend", *options))


def cooling(product, dt=1e-3, **sections):
    fields = {"k": 2, "T": {"init": "900 - 99 * x", "boundary": RADIATING}, "out": 0}
    usual = {"time": {"steps": 200, "dt": dt}, "fields": fields, "step": {"T": "T + dt * div(k * grad(T))"}}
    return config_of(product, **(usual | sections))


def test_a_stop_changes_no_bit(product):
    config = cooling(product)
    stopped = product.run(config, *REFERENCE, "--set=time.steps=77")
    product.attempt(config, stopped, *REFERENCE)
    assert_same_bits(stopped, product.run(config, *REFERENCE))


@pytest.mark.parametrize(
    ("wall", "code", "cause"),
    [(RADIATING, 3, "the step is unstable"), ({"neumann": "-1e5 * (T - 300) / k"}, 2, "up to 0.0039")],
)
def test_the_test_of_stability_keeps_its_limit(product, wall, code, cause):
    fields = {"k": 2, "T": {"init": "900 - 99 * x", "boundary": wall}}
    product.run(cooling(product, 0.99 / 256, fields=fields), *REFERENCE)
    product.run(cooling(product, 1.07 / 256, fields=fields), *REFERENCE, expect=code, saying=cause)


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"probes": {"p": {"field": "T", "at": {"x": 1}}}}, "the wall x_high of 'T' reads fields"),
        (
            {"kernels": {"back": {"adjoint": "lap"}, **KERNELS}, "step": {"T": "back(lap(T))"}},
            "the adjoint 'back'",
        ),
        ({"fields": {"k": 1, "T": {"boundary": {"dirichlet": "T"}}}}, "does not fix its value"),
        ({"fields": {"k": 1, "T": {"boundary": {"neumann": "k[x-1]"}}}}, "reads fields only on the wall"),
        ({"fields": {"k": 1, "T": {"boundary": {"neumann": "mean(T)"}}}}, "cannot use the reduction"),
        (
            {"fields": {"T": {"boundary": {"neumann": "t - T"}}}, "step": {"T": "lap(T[t-1])"}},
            "have no past levels",
        ),
        (
            {
                "grid": {"shape": 16},
                "kernels": {"blur": {"type": "box", "radius": 8}},
                "step": {"T": "blur(T)"},
            },
            "too many cells beyond a wall",
        ),
    ],
)
def test_refusals(product, sections, cause):
    product.call("check", cooling(product, **sections), expect=2, saying=cause)


def test_walls_couple_the_unknowns_of_one_solve(product):
    """Two rods touch at their high ends, through a contact of conductance 4: three resistances in series."""
    fields = {"ka": 2, "kb": 0.5}
    for name, other, held in ("a", "b", 400), ("b", "a", 300):
        walls = {"x_low": {"dirichlet": held}, "x_high": {"neumann": f"4 * ({other} - {name}) / k{name}"}}
        fields[name] = {"boundary": walls}
    step = {"solve": ["div(ka * grad(a)) == 0", "div(kb * grad(b)) == 0"], "for": ["a", "b"]}
    out, flux = run(product, fields=fields, step=step), 100 / (1 / 2 + 1 / 4 + 1 / 0.5)
    assert_allclose(final(out, "a")[0, 0], 400 - flux / 2 * centres(8), rtol=1e-8)
    assert_allclose(final(out, "b")[0, 0], 300 + flux / 0.5 * centres(8), rtol=1e-8)
