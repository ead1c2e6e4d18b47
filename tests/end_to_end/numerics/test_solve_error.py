"""`solve` bounds its error, with the offsets, units, contrasts and flows that users have."""

import json

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from networks import Network
from product import final, full, records

REFERENCE = ("--backend", "reference", "--threads", 1)

# A coefficient that is 0 and yet may vary keeps an equation from being solved by transforms.
BOTH_WAYS = pytest.mark.parametrize("extra", ["", "(ix < 0) * u + "], ids=["direct", "iterated"])


def solved(product, text, name="u"):
    return final(product.run(product.config(text), *REFERENCE), name).squeeze()


def monitors(product, text):
    return records(product.run(product.config(text), *REFERENCE))["monitors.csv"][1:, 2:].T


@pytest.mark.parametrize("first", [0, *map(full, range(16, 320, 16))])
@pytest.mark.parametrize("digits", [9, 12])
def test_random_networks_are_right_or_refused(product, digits, first):
    for seed in range(first, first + 16):
        network = Network(seed + 1000 * digits, digits)
        config, out = product.config(json.dumps(network.config(product.work))), product.folder()
        done = product.call(
            "run", config, "--out", out, *REFERENCE, expect=(0, 3) if network.contrast > 1e9 else 0
        )
        assert done.returncode == 3 or network.error_of(final(out), tolerance=1e-8) <= 1, str(network)


@pytest.mark.parametrize("level", [0, 293.15, 1e8])
@pytest.mark.parametrize(
    "equation",
    [
        "u - r * lap(u) == old",
        "(u - old) / r == lap(u)",
        "(1 + 2*r) * u - r * u[x+1] - r * u[x-1] == old",
    ],
)
@pytest.mark.parametrize("r", [1e-4, 1e9 / 3])
@BOTH_WAYS
def test_an_implicit_step_damps_a_wave_on_any_level(product, level, equation, r, extra):
    u = solved(
        product,
        f"""
grid: {{shape: {{x: 32}}}}
params: {{r: {r}}}
time: {{steps: 20}}
boundary: reflect
fields: {{u: {level} + cos(pi * x/32), old: 0}}
kernels: {{lap: {{type: laplacian}}}}
step: [{{old: u}}, {{solve: "{extra}{equation}", for: u}}]""",
    )
    wave = np.cos(np.pi * (np.arange(32) + 0.5) / 32) * (1 + 4 * r * np.sin(np.pi / 64) ** 2) ** -20.0
    np.testing.assert_allclose(u - level, wave, rtol=0, atol=1e-12 + 20 * np.spacing(level))  # an ulp a step


def test_a_small_biot_number_sets_the_level(product):
    """A heated copper plate in air. All of its heat leaves through one wall."""
    u = solved(
        product,
        """
grid: {shape: {x: 40}, size: {x: 0.004}}
time: {steps: 1}
fields: {u: {boundary: {x_low: reflect, x_high: {robin: {h: 10/400, ambient: 300}}}}}
kernels: {lap: {type: laplacian}}
step: {solve: 400 * lap(u) + 1e4 == 0, for: u}""",
    )
    x = (np.arange(40) + 0.5) * 1e-4
    np.testing.assert_allclose(u, 304 + 12.5 * (0.004**2 - x**2 + 0.5e-4**2), rtol=0, atol=1e-11)


def test_gravity_in_the_flux_at_a_high_contrast(product):
    """Water at rest in sand and clay."""
    p = solved(
        product,
        """
grid: {shape: {x: 12, y: 30}, spacing: 0.1}
time: {steps: 1}
boundary: nearest
define:
  flow(a, weight): 2*k*k[a+1] / (k + k[a+1]) * (u[a+1] - u + weight * 0.1)
fields:
  k: where(uniform(1) < 0.4, 1e-10, 1e-19)
  u: {boundary: {y_low: {neumann: 9810}, y_high: {dirichlet: 101325}}}
step: {solve: "flow(x, 0) - flow(x, 0)[x-1] + flow(y, 9810) - flow(y, 9810)[y-1] == 0", for: u}""",
    )
    depth = 3 - (np.arange(30) + 0.5) * 0.1
    np.testing.assert_allclose(p.T, np.tile(101325 + 9810 * depth, (12, 1)), rtol=0, atol=1e-7 * 29430)


BASINS = """
grid: {shape: {x: 16, y: 12}}
time: {steps: 4}
boundary: reflect
fields:
  k: ix != 9
  a: {init: "normal(1) * (ix < 15) * (ix != 8) * (ix != 9)", boundary: zero}
  b: {init: "normal(2) * (iy < 11) * k", boundary: zero}
  p: 0
  stored: 0
define:
  div: a - a[x-1] + b - b[y-1]
  g(axis): k * k[axis+1] * (p[axis+1] - p)
  laplacian: g(x) - g(x)[x-1] + g(y) - g(y)[y-1]
step:
  - stored: div
  - {solve: "EQUATION", for: p}
  - {a: a - g(x), b: b - g(y)}
monitors: {every: 1, values: {div: max(abs(div)), change: "max(abs(a - a[t-1]))"}}
"""


@pytest.mark.parametrize("is_sealed", [True, False])
@pytest.mark.parametrize(
    "equation",
    [
        "laplacian == div",
        "laplacian == stored",
        "(a - g(x)) - (a - g(x))[x-1] + (b - g(y)) - (b - g(y))[y-1] == 0",
        "(1 + x) * (laplacian - div) == 0",
    ],
)
def test_a_projected_flow_can_be_projected_again(product, equation, is_sealed):
    text = BASINS.replace("EQUATION", equation)
    divergence, change = monitors(product, text if is_sealed else text.replace("k: ix != 9", "k: 1"))
    assert divergence[0] < 1e-7 and divergence[1:].max() < 1e-13
    assert change[0] > 0.1 and change[1] < 1e-7 and change[2:].max() < 1e-13


@pytest.mark.parametrize("left", ["laplacian", "(1 + x) * laplacian"])
def test_basins_that_balance_only_together_have_no_solution(product, left):
    config = product.config(BASINS.replace("EQUATION", f"{left} == div + 1e-3 * k * where(ix < 9, 2, -3)"))
    product.attempt(config, product.folder(), *REFERENCE, expect=3, saying="has no solution")


@BOTH_WAYS
def test_no_solution_is_refused_with_the_imbalance(product, extra):
    config = product.config(f"""
grid: {{shape: {{x: 16, y: 16}}, size: 1}}
time: {{steps: 1}}
fields: {{u: {{init: 1e9, boundary: reflect}}}}
kernels: {{lap: {{type: laplacian}}}}
step: {{solve: {extra}lap(u) + 1e-3 * (x < 0.5) == 0, for: u}}""")
    product.attempt(config, product.folder(), *REFERENCE, expect=3, saying="differ by 0.0005 in the mean")


def test_the_tolerance_of_an_earlier_solve_is_no_imbalance(product):
    """The charge dies away, and what is left of it is the error of the first steps."""
    (charge,) = monitors(
        product,
        """
grid: {shape: {x: 12, y: 12}}
time: {steps: 12}
boundary: reflect
fields: {c: cos(pi * x/12) * (1 + y), old: 0, phi: 0}
kernels: {lap: {type: laplacian}}
step:
  - old: c
  - {solve: (1 + (ix < 0)) * c - 100 * lap(c) == old, for: c, tolerance: 1e-3}
  - {solve: lap(phi) == c, for: phi}
monitors: {values: {share: abs(mean(c)) / max(abs(c))}}""",
    )
    assert charge > 1e-3


def central(n, ghost):
    """A first and a second difference, whose ghosts are periodic or this multiple of the cell beside them."""
    up = sparse.eye(n, k=1) + (
        sparse.eye(n, k=1 - n) if ghost is None else ghost * sparse.diags([[0] * (n - 1) + [1]], [0])
    )
    down = sparse.csr_matrix(up.toarray()[::-1, ::-1])
    return (up - down) / 2, up + down - 2 * sparse.eye(n)


@pytest.mark.parametrize("cfl", [4, 50, full(1000)])
def test_crank_nicolson_advection(product, cfl):
    start = np.random.default_rng(0).random((20, 20))
    np.save(product.work / "start.npy", 300 + start)
    u = solved(
        product,
        f"""
time: {{steps: 1}}
boundary: periodic
define: {{carried(f): "{cfl / 4} * (f[x+1] - f[x-1] + (f[y+1] - f[y-1]) / 2)"}}
fields: {{u: {{file: start.npy}}, old: u}}
step: {{solve: u + carried(u) == old - carried(old), for: u}}""",
    )
    first, _ = central(20, None)
    flow, one = cfl / 2 * sparse.kronsum(first, first / 2), sparse.eye(400)
    np.testing.assert_allclose(
        u.ravel() - 300, spsolve((one + flow).tocsc(), (one - flow) @ start.ravel()), atol=1e-8
    )


@pytest.mark.parametrize("peclet", [8, 100, full(1000)])
def test_steady_central_advection(product, peclet):
    u = solved(
        product,
        f"""
grid: {{shape: {{x: 20, y: 20}}}}
time: {{steps: 1}}
fields: {{u: {{boundary: {{dirichlet: 300}}}}}}
kernels: {{lap: {{type: laplacian}}, ddx: {{type: derivative, axis: x}}, ddy: {{type: derivative, axis: y}}}}
step: {{solve: {peclet} * (ddx(u) + ddy(u) / 2) == lap(u) + 1, for: u}}""",
    )
    first, second = central(20, -1)
    operator = peclet * sparse.kronsum(first, first / 2) - sparse.kronsum(second, second)
    exact = spsolve(operator.tocsc(), np.ones(400))
    np.testing.assert_allclose(u.ravel() - 300, exact, rtol=0, atol=1e-8 * np.ptp(exact))


ON_A_LINE = """
grid: {{shape: {{x: {cells}}}, size: {{x: 1}}}}
time: {{steps: 1}}
fields: {{u: {{init: {start}, boundary: {walls}}}}}
kernels: {{lap: {{type: laplacian}}, D: {{type: derivative, axis: x}}}}
step: {{solve: "{equation}", for: u}}
"""


def right_or_refused(product, text, may_refuse):
    """The solution, or None if the run says that the equation does not fix it."""
    out = product.folder()
    said = product.attempt(product.config(text), out, *REFERENCE, expect=(0, 3) if may_refuse else 0)
    if (out / "final.h5").exists():
        return final(out).squeeze()
    assert "does not fix u" in said or "cannot be solved to a tolerance" in said
    return None


@pytest.mark.parametrize("dt", [1, 1e3, 1e7, 1e12])
def test_an_implicit_drift_keeps_its_mass(product, dt):
    equation = f"u - {dt} * (lap(u) + D(4 * pi * sin(2 * pi * x) * u)) == 1"
    text = ON_A_LINE.format(cells=32, start=1, walls="periodic", equation=equation)
    u = right_or_refused(product, text, may_refuse=dt > 1e3)
    assert u is None or abs(u.mean() - 1) < 1e-6 * np.ptp(u)


@pytest.mark.parametrize(
    "equation", ["lap(u) + D(2 * sin(2 * pi * x) * u) == 0", "lap((2 + sin(2 * pi * x)) * u) == 0"]
)
def test_a_level_that_is_free_along_a_shape_is_refused(product, equation):
    text = ON_A_LINE.format(cells=64, start=1, walls="periodic", equation=equation)
    product.attempt(product.config(text), product.folder(), *REFERENCE, expect=3, saying="does not fix u")


@pytest.mark.parametrize("peclet", [3, 15, 30, 100, -100])
def test_a_level_that_comes_from_downstream(product, peclet):
    """There is no source, so the answer is the wall's value everywhere."""
    walls = "{x_low: reflect, x_high: {dirichlet: 301}}"
    text = ON_A_LINE.format(cells=64, start=300, walls=walls, equation=f"{peclet} * D(u) == lap(u)")
    u = right_or_refused(product, text, may_refuse=peclet > 15)
    assert u is None or abs(u - 301).max() < 1e-6


@BOTH_WAYS
def test_a_weak_force_near_a_resonance(product, extra):
    """Both sines are eigenvectors. The first is forced a billion times less, and answers a million times more."""
    eigenvalue = [(2 - 2 * np.cos(n * np.pi / 48)) * 48**2 for n in (1, 2)]
    k2 = eigenvalue[0] * (1 + 1e-6)
    equation = f"{extra}lap(u) + {k2!r} * u == sin(2 * pi * x) + 1e-9 * sin(pi * x)"
    u = solved(product, ON_A_LINE.format(cells=48, start=0, walls="{x: {dirichlet: 0}}", equation=equation))
    x = (np.arange(48) + 0.5) / 48
    exact = np.sin(2 * np.pi * x) / (k2 - eigenvalue[1]) + 1e-9 * np.sin(np.pi * x) / (k2 - eigenvalue[0])
    assert abs(u - exact).max() < 1e-6 * np.ptp(exact)


@pytest.mark.parametrize("spacing", [1e-9, 1e-4, 1e6])
def test_a_held_region_does_not_depend_on_the_size_of_a_cell(product, spacing):
    text = """
grid: {{shape: {{x: 24, y: 24}}, spacing: {}}}
time: {{steps: 1}}
fields: {{u: {{init: 300, boundary: {{dirichlet: 300}}}}, m: (ix-10)^2 + (iy-14)^2 < 7}}
kernels: {{lap: {{type: laplacian}}}}
step: {{solve: "where(m, u - 350, lap(u)) == 0", for: u}}
"""
    line = sparse.diags([1, -2, 1], [-1, 0, 1], shape=(24, 24)).tolil()
    line[0, 0] = line[-1, -1] = -3
    y, x = np.indices((24, 24))
    held = ((x - 10) ** 2 + (y - 14) ** 2 < 7).ravel() * 1.0
    matrix = sparse.diags(1 - held) @ sparse.kronsum(line, line) + sparse.diags(held)
    exact = 300 + spsolve(matrix.tocsc(), 50 * held).reshape(24, 24)
    assert abs(solved(product, text.format(spacing)) - exact).max() < 1e-6 * 50


@pytest.mark.parametrize(
    "equation",
    [
        "u - dt * div / c == old",
        "(u - old) / dt == 1 / c * div",
        "u == old + dt / (2 * c) * div * 2",
        "div / c / 2 == (u - old) / (2 * dt)",
    ],
)
def test_a_capacity_that_divides_the_fluxes_costs_nothing(product, equation):
    text = """
grid: {{shape: {{x: 24, y: 24}}, spacing: 1e-3}}
time: {{steps: 1, dt: 1}}
boundary: reflect
define:
  f(a): 2 * k * k[a+1] / (k + k[a+1]) * (u[a+1] - u)
  div: (f(x) - f(x)[x-1] + f(y) - f(y)[y-1]) / dx^2
fields:
  k: where(mod(floor(ix / 4), 2), 1e9, 1)
  c: 1e3 * k
  u: 300 + exp(-((ix-9)^2 + (iy-14)^2) / 10)
  old: u
step: {{solve: "{}", for: u}}
monitors: {{values: {{n: iterations(u), heat: sum(c * (u - old)) / sum(c), peak: max(u) - 300}}}}
"""
    (n,), (heat,), (peak,) = monitors(product, text.format(equation))
    (plain_n,), _, (plain_peak,) = monitors(product, text.format("c * (u - old) == dt * div"))
    assert n <= plain_n + 10 and abs(heat) < 1e-8 and peak == pytest.approx(plain_peak, abs=1e-8)
