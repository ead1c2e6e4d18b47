"""`solve` for several unknowns, and for unknowns with channels."""

import json

import numpy as np
import pytest
from scipy import ndimage

import linear_systems as systems
from product import ROOT, assert_same_bits, final, full, records

REFERENCE = ("--backend", "reference", "--threads", 1)
SHAPE = (14, 17)
SI = {"h": 1e-6, "viscosity": 1e-3, "force": 1e4, "pressure": 101325, "scales": (1, -1e7, 1e-9)}

# With the most iterations that each may take.
SYSTEMS = {
    "stokes": (systems.stokes(SHAPE), 16),
    "stokes in SI units": (systems.stokes(SHAPE, **SI), 16),
    "cavity": (systems.cavity(SHAPE), 16),
    "cavity in a short step": (systems.cavity(SHAPE, mass=1e4), 10),
    "cavity with a viscous drop": (systems.cavity(SHAPE, viscosity=1 + 99 * systems.disc(SHAPE)), 16),
    "cavity with advection": (systems.cavity(SHAPE, reynolds=50), 80),
    "elasticity": (systems.elasticity(SHAPE, walls=systems.PERIODIC), 10),
    "stiff inclusion in rubber": (systems.elasticity(SHAPE, 0.49, 1000, modulus=2e11, h=1e-6), 60),
    "fast reactions": (systems.reaction(SHAPE, diffusion=(0, 0, 0)), 3),
    "fast reactions that diffuse": (systems.reaction(SHAPE, diffusion=(1, 0.5, 2)), 40),
    "reactions with a bound species": (systems.reaction(SHAPE, rate=1e3), 80),
    "cahn-hilliard": (systems.cahn_hilliard(SHAPE, 100, systems.SEALED), 16),
    "helmholtz": (systems.helmholtz(SHAPE), 60),
    "eddy currents": (systems.eddy_currents(SHAPE), 20),
    "darcy": (systems.darcy(SHAPE), 10),
    "consolidation": (systems.consolidation(SHAPE), 16),
    "potentials": (systems.potentials(SHAPE), 30),
}


def run(product, system, *options, **keys):
    return product.run(product.config(system.config(product.work, **keys)), *(options or REFERENCE))


def iterations(out):
    return records(out)["monitors.csv"][-1, -1]


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_tolerance_bounds_each_unknowns_error(product, name):
    system, most = SYSTEMS[name]
    for tolerance in 1e-3, 1e-8:
        out = run(product, system, tolerance=tolerance)
        assert max(system.errors(out).values()) <= tolerance and 0 < iterations(out) <= most


@pytest.mark.full
def test_iterations_hardly_grow_with_the_grid(product):
    for make in systems.stokes, systems.cavity, systems.elasticity:
        small, large = (iterations(run(product, make((side, side)))) for side in (24, 96))
        assert large <= small + 5


@pytest.mark.full
def test_helmholtz_converges_over_five_wavelengths(product):
    system = systems.helmholtz((36, 36), wavelengths=5)
    assert max(system.errors(run(product, system)).values()) <= 1e-8


STEADY_CAVITY = """
grid: {shape: {x: 32, y: 32}, size: {x: 1, y: 1}}
time: {steps: 1}
fields:
  u: {boundary: {x: zero, y_low: {dirichlet: 0}, y_high: {dirichlet: 1}}}
  v: {boundary: {x: {dirichlet: 0}, y: zero}}
  p: {boundary: reflect}
define:
  uv: (u + u[y-1]) * (v + v[x-1]) / 4
  fluxes(q, a, b): ((q + q[a+1])^2 - (q + q[a-1])^2) / 4 + uv[b+1] - uv + p - p[a-1]
kernels: {lap: {type: laplacian}}
step:
  solve:
    - (ix > 0) * (lap(u) / 100 - fluxes(u, x, y) / dx) == 0
    - (iy > 0) * (lap(v) / 100 - fluxes(v, y, x) / dy) == 0
    - u[x+1] - u + v[y+1] - v == 0
  for: [u, v, p]
  limit: 300
"""


@pytest.mark.full
def test_newtons_method_finds_the_published_cavity_from_rest(product):
    heights, published = np.loadtxt(ROOT / "bench/published/ghia_re100.csv", delimiter=",", unpack=True)
    middle = final(product.run(product.config(STEADY_CAVITY), *REFERENCE))[0, :, 16]
    ours = np.interp(heights, [0, *(np.arange(32) + 0.5) / 32, 1], [0, *middle, 1])
    np.testing.assert_allclose(ours, published, rtol=0, atol=0.01)


def flow(pore, push="1", pull="0", source="0", u="0", p="0", steps=1, **keys):
    return json.dumps(
        {
            "grid": {"shape": {"x": 20, "y": 17}},
            "time": {"steps": steps},
            "boundary": "periodic",
            "fields": {"pore": pore, "open_x": 0, "open_y": 0, "u": u, "v": 0, "p": p},
            "kernels": {"lap": {"type": "laplacian"}},
            "setup": [{"open_x": "pore * pore[x-1]", "open_y": "pore * pore[y-1]"}, {"u": "open_x * u"}],
            "step": {
                "solve": [
                    f"open_x * (lap(u) - (p - p[x-1])/dx + {push}) == 0",
                    f"open_y * (lap(v) - (p - p[y-1])/dy + {pull}) == 0",
                    f"pore * ((u[x+1] - u)/dx + (v[y+1] - v)/dy - {source}) == 0",
                ],
                "for": ["u", "v", "p"],
                **keys,
            },
            "monitors": {"values": {"count": "iterations(p)"}},
        }
    )


def flowed(product, *arguments, **keys):
    out = product.run(product.config(flow(*arguments, **keys)), *REFERENCE)
    return *(final(out, name)[0] for name in "uvp"), iterations(out)


DISC, ROWS = "hypot(x - 10, y - 9) > 4", np.arange(17)[:, None]


def test_unknowns_that_come_out_uniform_take_the_others_scale(product):
    u, v, p, count = flowed(product, "iy > 0", p="101325")
    assert np.abs(u - ROWS * (17 - ROWS) / 2).max() < 36e-8 and count < 12
    assert np.abs(v).max() < 1e-8 and np.abs(p - 101325).max() < 1e-8


def test_a_fluid_at_rest_bears_its_weight(product):
    u, v, p, count = flowed(product, "iy > 0", push="0", pull="-9.81", p="where(iy > 0, 1e5, 7)")
    np.testing.assert_allclose(p[1:] - 1e5 + 9.81 * (ROWS[1:] - 8.5), 0, atol=2e-6)
    assert (p[0] == 7).all() and np.abs([u, v]).max() < 1e-8 and count < 25


def test_a_weak_flow_beside_a_large_pressure_keeps_its_own_tolerance(product):
    alone, _, _, _ = flowed(product, f"(iy > 0) * ({DISC})")
    weak, _, _, _ = flowed(product, f"(iy > 0) * ({DISC})", push="1e-5", pull="-9.81", tolerance=1e-3)
    assert np.abs(weak * 1e5 - alone).max() < 1e-3 * np.ptp(alone)


def test_an_answer_of_zero_is_found_and_a_right_start_is_kept(product):
    *fields, _ = flowed(product, DISC, push="0", u="sin(x)")
    assert np.abs(fields).max() < 1e-12
    assert flowed(product, DISC, steps=3)[-1] == 0


def test_nothing_flows_in_sealed_pores(product):
    out = product.run(
        product.config(flow("(normal(1) > -1.2) * (abs(hypot(x - 10, y - 9) - 4) > 1)")), *REFERENCE
    )
    u, v, p, pore = (final(out, name)[0] for name in ("u", "v", "p", "pore"))
    assert ndimage.label(pore)[1] > 1 and u.max() > 0.1
    is_open = pore * np.roll(pore, 1, 1) > 0
    friction = sum(np.roll(u, by, axis) - u for by in (1, -1) for axis in (0, 1))
    assert np.abs(friction - p + np.roll(p, 1, 1) + 1)[is_open].max() < 1e-7 and not u[~is_open].any()
    assert np.abs(np.roll(u, -1, 1) - u + np.roll(v, -1, 0) - v).max() < 1e-7


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (flow("1"), "the sides of the equation for u differ by 1 in the mean"),
        (flow(DISC, source="1e-3"), "the sides of the equation for p differ by 0.001 in the mean"),
        (flow("(iy > 0) * (iy != 8)", source="where(iy < 8, 8, -7)"), "does not converge"),
        (flow(DISC + " or (ix == 10 and iy == 9)", source="(ix == 10) * (iy == 9)"), "in 1 of the cells"),
        (flow(DISC, limit=2), "has not converged within its limit of 2 iterations"),
        (flow(DISC, push="sqrt(x - 3)"), "holds NaN or infinity"),
    ],
    ids=range(6),
)
def test_no_answer_ends_the_run(product, config, cause):
    product.attempt(product.config(config), product.folder(), *REFERENCE, expect=3, saying=cause)


def test_balance_takes_a_constant_off_the_equation_that_needs_it(product):
    balanced, plain = flowed(product, DISC, source="1e-3", balance=True), flowed(product, DISC)
    np.testing.assert_allclose(balanced[:3], plain[:3], rtol=0, atol=1e-6)


VECTOR = """
grid: {shape: {x: 16, y: 12}, size: {x: 2 * pi, y: 2 * pi}}
time: {steps: 1}
boundary: periodic
define: {f: [sin(x + y), 0]}
fields: {u: {channels: 2}, p: 0}
kernels: {lap: {type: laplacian}, turn: {weights: [[[[[0, 1], [-1, 0]]]]]}}
"""


@pytest.mark.parametrize(
    ("stage", "matrix"),
    [
        (
            "solve: u - lap(u) - 2 * grad(div(u)) == f, for: u",
            lambda k2, s: (1 + k2) * np.eye(2) + 2 * np.outer(s, s),
        ),
        (
            "solve: (1 + ic) * u - lap(u) + 3 * turn(u) == f, for: u",
            lambda k2, s: [[1 + k2, -3], [3, 2 + k2]],
        ),
        (
            "solve: [grad(p) - lap(u) == f, div(u) == 0], for: [u, p]",
            lambda k2, s: [[k2, 0, s[0]], [0, k2, s[1]], [*s, 0]],
        ),
    ],
    ids=["elastic", "mixed by a kernel", "stokes"],
)
def test_an_unknown_with_channels_answers_a_wave(product, stage, matrix):
    h = 2 * np.pi / np.array([16, 12])
    matrix = np.array(matrix(((2 * np.sin(h / 2) / h) ** 2).sum(), np.sin(h) / h))
    y, x = systems.centres((12, 16))
    wanted = np.sin(2 * np.pi * (x + y))[..., None] * np.linalg.inv(matrix)[:2, 0]
    out = product.run(product.config(f"{VECTOR}step: {{{stage}}}"), *REFERENCE)
    np.testing.assert_allclose(final(out)[0], wanted, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("own", "other"), [(0, 0), (0, 1), (1, 0), (1e-18, 1)])
def test_an_unknowns_own_coefficient_may_be_zero_in_some_cells(product, own, other):
    text = f"""
grid: {{shape: {{x: 6}}}}
time: {{steps: 1}}
fields: {{a: "where(ix < 3, {own}, 5)", b: "where(ix < 3, {other}, 7)", u: 0, v: 0}}
step: {{solve: [a * u + 2 * v == x, 3 * u + b * v == 1], for: [u, v]}}"""
    out = product.run(product.config(text), *REFERENCE)
    for cell in range(6):
        a, b = (own, other) if cell < 3 else (5, 7)
        found = [final(out, name)[0, 0, cell] for name in "uv"]
        np.testing.assert_allclose(
            found, np.linalg.solve([[a, 2], [3, b]], [cell + 0.5, 1]), rtol=0, atol=1e-8
        )


def test_each_channel_has_its_own_walls(product):
    text = """
grid: {shape: {x: 10}, size: {x: 1}}
time: {steps: 1}
fields: {u: {channels: 2, boundary: {x_low: {dirichlet: [300, -1]}, x_high: {neumann: [2, 3]}}}}
kernels: {lap: {type: laplacian}}
step: {solve: lap(u) + 0.3 * channel_sum(lap(u)) == 0, for: u}"""
    u = final(product.run(product.config(text), *REFERENCE))[0, 0]
    np.testing.assert_allclose(u, [300, -1] + np.outer(np.arange(10) + 0.5, [0.2, 0.3]), rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        ("solve: [lap(u) == f, p == 1], for: u", "'solve' has 2 equations, but 'for' has 1 unknown"),
        ("solve: [], for: []", "this solves no equation"),
        ("solve: [p == 1, p == 2], for: [p, p]", "'for' names 'p' twice"),
        ("solve: [div(u) == 0, lap(u) == grad(p)], for: [u, p]", "has 1 channel, but its unknown 'u' has 2"),
        ("solve: [lap(u) == f, div(u) == 0], for: [u, p]", "these equations do not involve 'p'"),
        (
            "solve: [lap(u) == grad(p), x == 0], for: [u, p]",
            "the equation for 'p' involves none of the unknowns",
        ),
        ("solve: lap(turn(u)) == f, for: u", "give each unknown the equation with its highest derivative"),
    ],
)
def test_mistakes_are_refused(product, stage, cause):
    product.call("check", product.config(f"{VECTOR}step: {{{stage}}}"), *REFERENCE, expect=2, saying=cause)


def test_check_names_the_method(product):
    for name, method in ("stokes", "for u, v, p: BiCGStab with"), ("helmholtz", "for re, im: IDR(4) with"):
        config = product.config(SYSTEMS[name][0].config(product.work))
        assert method in product.call("check", config, *REFERENCE).stdout


WAVES = """
grid: {shape: {x: 32}}
time: {steps: 200, dt: 3}
boundary: periodic
fields: {u: normal(1), p: 0, old_u: 0, old_p: 0}
params: {theta: 0.5}
step:
  - {old_u: u, old_p: p}
  - solve:
      - 1e6 * (u - old_u + dt * (theta * (p - p[x-1]) + (1 - theta) * (old_p - old_p[x-1]))) == 0
      - p - old_p + dt * (theta * (u[x+1] - u) + (1 - theta) * (old_u[x+1] - old_u)) == 0
    for: [u, p]
monitors: {every: 50, values: {energy: sum(u^2 + p^2)}}
"""


def test_the_test_of_stability_solves_the_system_for_each_wave(product):
    """Crank and Nicolson's scheme keeps the energy of sound at any dt. With less weight on the new values, it blows up."""
    config = product.config(WAVES)
    energy = records(product.run(config, *REFERENCE))["monitors.csv"][:, -1]
    np.testing.assert_allclose(energy, energy[0], rtol=1e-6)
    product.call("check", config, *REFERENCE, "--set", "params.theta=0.4", expect=2, saying="dt")


def stepping(product, name):
    """The first equation gets a force that changes, so that each step has work to do."""
    config = json.loads(SYSTEMS[name][0].config(product.work))
    config["time"]["steps"] = 3
    config["step"]["solve"][0] = config["step"]["solve"][0].replace("lap(", "(1 + t/8) * lap(", 1)
    return product.config(json.dumps(config))


@pytest.mark.parametrize("name", ["stokes", full("helmholtz"), full("reactions with a bound species")])
def test_ranks_and_a_stop_keep_the_bits(product, name):
    config = stepping(product, name)
    whole, stopped = product.run(config, *REFERENCE), product.folder()
    assert_same_bits(whole, product.run(config, *REFERENCE, "--ranks", 3))
    product.attempt(config, stopped, *REFERENCE, "--set", "time.steps=1")
    product.attempt(config, stopped, *REFERENCE, "--ranks", 2)
    assert_same_bits(whole, stopped)


@pytest.mark.full
@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("name", ["stokes", "cahn-hilliard"])
def test_backends_have_the_same_bits(product, name, backend):
    config = stepping(product, name)
    assert_same_bits(product.run(config, *REFERENCE), product.run(config, "--backend", backend, "--ranks", 1))


def weakly_tied_pair(product, h, share, sink=False):
    """The source h of each of the 8 cells leaves through two walls, or else through a sink in each cell."""
    walls = "reflect" if sink else "{robin: {h: h, ambient: 293}}"
    return product.config(f"""
grid: {{shape: {{x: 8}}}}
time: {{steps: 1}}
params: {{h: {h}}}
boundary: reflect
kernels: {{lap: {{type: laplacian}}}}
fields: {{u: {{init: 280, boundary: {walls}}}, v: {280 / share}}}
step:
  solve:
    - lap(u) + {share} * v - u == {"h * (u - 296)" if sink else 0}
    - lap(v) + u - {share} * v + h == 0
  for: [u, v]
""")


@pytest.mark.parametrize(
    ("h", "share", "sink"), [(1e-7, 1, False), (1e-8, 1, False), (1e-8, 2, False), (2**-28, 1, True)]
)
def test_a_shared_level_that_is_only_weakly_tied(product, h, share, sink):
    assert final(product.run(weakly_tied_pair(product, h, share, sink), *REFERENCE)) == pytest.approx(
        297, abs=1e-5
    )


@pytest.mark.parametrize("h", [1e-11, 1e-13, 1e-15])
def test_a_shared_level_that_rounding_hides_is_refused(product, h):
    product.run(weakly_tied_pair(product, h, 1), *REFERENCE, expect=3, saying="does not fix the level")
