"""A formula of the position that is read across a periodic wall must be periodic, or a ramp."""

import numpy as np
import pytest
import yaml

from product import assert_close, final

LAYERS = "where(x < 0.5, 1, 10)"
REFUSAL = "neither periodic nor a ramp"


def config_with(product, step, **more):
    config = {
        "grid": {"shape": {"x": 32, "y": 32}, "size": {"x": 1, "y": 1}},
        "time": {"steps": 4, "dt": 0.25},
        "boundary": "periodic",
        "scalars": {"s": 0},
        "define": {"k": LAYERS, "T": "x + u"},
        "fields": {"u": "1 + sin(2*pi*x)", "v": 0, "walled": {"boundary": "reflect"}},
        "kernels": {"lap": {"type": "laplacian"}},
        "step": step,
        **more,
    }
    return product.config(yaml.safe_dump(config, sort_keys=False))


@pytest.mark.parametrize(
    "formula",
    [
        "k[x+1]",
        "lap(k * u)",
        "(x * u)[x-1]",
        "(x^2)[x+1]",
        "(ix < 3)[x+2]",
        "(u + 1e-20 * k)[x+1]",
        "(300 + 1e-6 * x^2)[x+1]",
        "where(x < 0.25, 1, where(x < 0.75, 1e12, 2))[x+1]",
        "where(u > 300, k, 0)[x+1]",
        "where(s > 300, k, 0)[x+1]",
        "(x^2 + (y - 0.5)^2 < 0.01)[x+1]",
        "exp(-(x - 0.5 - t)^2 / 0.002)[x+1]",
        "(1 / exp(-(x - 0.5)^2 / 0.002))[x+1]",
        "sin(3 * x)[x+1]",
        "max(T, 0)[x+1]",
        "((1 + x) * (u[x+1] - u))[x-1]",
        "where(ix > 0, k[x+1], 0)",
        "sum(k[x+1])",
    ],
)
def test_other_formulas_are_refused(product, formula):
    said = product.call("check", config_with(product, {"v": formula}), expect=2, saying=REFUSAL).stderr
    assert "mod(x, L)" in said and "field" in said


@pytest.mark.parametrize(
    "more",
    [
        {"step": {"solve": "v - lap(k * v) == u", "for": "v"}},
        {"step": {"integrate": {"u": "lap(k * u)"}}},
        {"setup": {"v": "k[x-1]"}},
        {"fields": {"u": "k[x+1] - k", "v": 0}},
        {"monitors": {"values": {"m": "sum(k[x+1] * u)"}}},
        {"time": {"steps": 1, "dt": "1 / max(k[x+1])"}},
    ],
    ids=str,
)
def test_they_are_refused_wherever_they_stand(product, more):
    product.call("check", config_with(product, **{"step": {"v": "u"}, **more}), expect=2, saying=REFUSAL)


def test_periodic_formulas_and_ramps_are_accepted(product):
    formulas = [
        "lap(T) + lap(x * y) + (s * x + t * ix + u)[x+1]",
        "(u * (T[x+1] - T))[x-1] + (u * lap(T))[x+1] + where(T[x+1] > T, u, 1)[x-1]",
        "lap(u * sin(2*pi*(x - t)) / (2 + cos(200*pi*x + s)))",
        "lap(sin(2*pi*T)) + mod(T, 1)[x+1]",
        "lap(u * exp(-100 * ((x - 0.5)^2 + (y - 0.5)^2))) + (u / cosh(80 * (x - 0.4))^2)[x+1]",
        "(x + exp(-(x - 0.5 - t/10)^2 / 0.002))[x+1]",
        "(u * (x > 0.3) * (x < 0.7))[x+1] + where(x < 0.3, u, where(x < 0.7, 1e9, u))[x-1]",
        "(u * where(mod(x, 1) < 0.5, 1, 10))[x+1] + mod(ix, 2)[x+1]",
        "k[y+1] + k * u[x+1]",
        "where(ix < nx - 1, k[x+1], 0) + (ix > 0) * k[x-1]",
        "(k * walled)[x+1] + u[x+1]",
    ]
    step = [{"v": formula} for formula in formulas]
    product.call("check", config_with(product, step), "--backend", "reference")


@pytest.mark.parametrize("origin", [0, -0.5])
def test_the_cure_gives_what_a_field_gives(product, origin):
    step = {"u": "u + dx^2/40 * (flux - flux[x-1]) / dx"}
    grid = {"shape": {"x": 32}, "size": {"x": 1}, "origin": origin}

    def diffused(k, **how):
        define = {"flux": "(k + k[x+1])/2 * (u[x+1] - u) / dx"} | ({"k": k} if k else {})
        fields = {"u": "1 + sin(2*pi*x)"} | ({} if k else {"k": "where(x < 0.25, 1, 10)"})
        path = config_with(product, step, grid=grid, define=define, fields=fields)
        return product.run(path, "--backend", "reference", **how)

    cure = "mod(x + 0.5, L) - 0.5" if origin else "mod(x, L)"
    diffused("where(x < 0.25, 1, 10)", expect=2, saying=cure)
    u = final(diffused(f"where({cure.replace('L', 'nx*dx')} < 0.25, 1, 10)"))
    assert_close("u", u, final(diffused(None)))
    np.testing.assert_allclose(u.sum(), 32, rtol=1e-14)
