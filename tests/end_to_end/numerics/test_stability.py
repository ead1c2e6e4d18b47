"""The test of stability: it names the textbooks' limits, ends what grows on the way, and lets all else be."""

import re

import h5py
import numpy as np
import pytest
import yaml

from product import ROOT, final, full, newest, summary

REFERENCE = ("--backend", "reference")
BASE = """
grid: {shape: {x: 32, y: 32}}
time: {steps: 1e6}
boundary: periodic
define: {disc: (x - 16)^2 + (y - 16)^2 < 30}
fields: {u: disc, v: 0, w: 0}
kernels:
  lap: {type: laplacian}
  lap4: {type: laplacian, order: 4}
  ddx: {type: derivative, axis: x}
  ddy: {type: derivative, axis: y}
"""
HEAT = "step: {u: u + dt * lap(u)}"
K_HEAT = "step: {u: u + dt * k * lap(u)}"
WAVE = 'step: {u: "2*u - u[t-1] + dt^2 * lap(u)"}'
FLUXES = """step: {u: "u + dt/2 * ((k + k[x+1]) * (u[x+1] - u) - (k + k[x-1]) * (u - u[x-1]))"}"""


def config_of(product, *parts):
    """Each part replaces the keys that it gives, one level down."""
    config = yaml.safe_load(BASE)
    for part in parts:
        for name, value in yaml.safe_load("{" + part + "}").items():
            both_maps = isinstance(value, dict) and isinstance(config.get(name), dict)
            config[name] = {**config[name], **value} if both_maps else value
    return product.config(yaml.safe_dump(config, sort_keys=False))


def check(product, config, dt, **how):
    return product.call("check", config, *REFERENCE, "--set", f"time.dt={dt}", **how).stderr


def named_dt(said):
    return float(re.search(r"the largest dt that passes (?:there )?is ([\d.e+-]*\d)", said)[1])


def shipped(name):
    return ROOT / "configs" / f"{name}.yaml"


# On the negative real axis, RK3 is stable up to 2.5127 and RK4 to 2.7853; on the imaginary one, to the roots
# of 3 and 8. The Laplacian reaches -8.
LIMITS = {
    "heat": (HEAT, 2 / 8),
    "heat in 3D": ("grid: {shape: 8}, " + HEAT, 2 / 12),
    "dt in a param": ("params: {twice: 2 * dt}, step: {u: u + twice * lap4(u)}", 2 / (2 * 2 * 16 / 3)),
    "dt in a kernel": ("kernels: {K: {type: laplacian, scale: dt}}, step: {u: u + K(u)}", 2 / 8),
    "dt in a field": ("fields: {k: 0}, setup: {k: 2 * dt}, step: {u: u + k * lap(u)}", 1 / 8),
    "SI units": ("grid: {spacing: 1e-6}, fields: {u: 300}, step: {u: u + dt * 1e-4 * lap(u)}", 2.5e-9),
    "heun": ("step: {integrate: {u: lap(u)}, method: heun}", 2 / 8),
    "ssprk3": ("step: {integrate: {u: lap(u)}, method: ssprk3}", 2.51275 / 8),
    "rk4": ("step: {integrate: {u: lap(u)}}", 2.78529 / 8),
    "rk4 on advection": ("step: {integrate: {u: -ddx(u) - 2 * ddy(u)}}", 8**0.5 / 3),
    "ssprk3 on waves": ("step: {integrate: {u: v, v: lap(u)}, method: ssprk3}", (3 / 8) ** 0.5),
    "rkl2": ("step: {integrate: {u: lap(u)}, method: rkl2, euler_dt: 0.5}", 2 / 8),
    "a field that is not linear beside it": ("step: {u: u + dt * lap(u), v: v + dt * u^2}", 2 / 8),
    "a field that grows beside it": ("step: {u: u + dt * lap(u), v: v + 9 * dt * v}", 2 / 8),
    "channels": (
        "params: {D: [1, 4, 2]}, fields: {u: {channels: 3}}, step: {u: u + dt * D * lap(u)}",
        1 / 16,
    ),
    "two stages": ("fields: {v: {scratch: true}}, step: [{v: lap(u)}, {u: u - dt * lap(v)}]", 2 / 64),
    "a scalar": ("scalars: {T: 350}, step: {T: T - dt * 3 * (T - 300), u: T}", 2 / 3),
    "a mean": ("step: {u: u + dt * (lap(u) - 30 * (mean(u) - 300))}", 2 / 30),
    "a scalar and a sum": ("scalars: {E: 1}, step: [{u: u - dt * E}, {E: E + dt * sum(u)}]", 2 / 32),
    "substeps": ("step: {repeat: 5, do: {u: u + dt / 5 * lap(u)}}", 5 / 4),
    "waves": (WAVE, 0.5**0.5),
    "leapfrog": ('step: {u: "u[t-1] - 2 * dt * ddx(u)"}', 1),
    "staggered": (
        'step: [{v: "v - dt * (u[x+1] - u) / 1e9", w: "w - dt * (u[y+1] - u) / 1e9"},'
        ' {u: "u - 1e9 * dt * (v - v[x-1] + w - w[y-1])"}]',
        0.5**0.5,
    ),
    "upwind": ('step: {u: "u - 4 * dt * (u - u[x-1])"}', 1 / 4),
    "Adams-Bashforth": ('step: {u: "u + dt * (1.5 * lap(u) - 0.5 * lap(u[t-1]))"}', 1 / 8),
    "decay": ("step: {u: u - 5 * dt * u}", 2 / 5),
    "theta of 1/4": ("step: [{v: u + 0.75 * dt * lap(u)}, {solve: u - dt/4 * lap(u) == v, for: u}]", 4 / 8),
    "a fast layer": ('fields: {k: "where(abs(y - 9) < 5, 2, 0.1)"}, ' + K_HEAT, 1 / 8),
    "fluxes": ("fields: {k: 1 + (x > 16)}, " + FLUXES, 1 / 4),
    "a mask": ('fields: {k: x > 9}, step: {u: "where(k > 0, u + dt * lap(u) / k, 0)"}', 1 / 4),
}


@pytest.mark.parametrize("name", LIMITS)
def test_the_limit_is_the_textbooks(product, name):
    text, limit = LIMITS[name]
    config = config_of(product, text)
    named = named_dt(check(product, config, 1.3 * limit, expect=2, saying="check_stability"))
    assert named == pytest.approx(limit, rel=1e-3)
    assert check(product, config, named) == ""


@pytest.mark.parametrize("terms", ["lap(u)", "-ddx(u) - 0.1 * u"])
def test_leapfrog_cannot_damp_at_any_dt(product, terms):
    config = config_of(product, f'step: {{u: "u[t-1] + 2 * dt * ({terms})"}}')
    assert "change sign in each step, and grow at any dt" in check(product, config, 0.01, expect=2)


def test_a_wave_need_not_be_short_or_tenfold_to_end_the_run(product):
    """Each step multiplies some wave by 1.118, which is 2,400 over the run. The true range stays 0 to 1."""
    parts = "fields: {u: exp(-(x - 16)^2 / 20), k: 1 + 0 * uniform(1)}, step: {u: u - dt * k * ddx(u)}"
    config = config_of(product, "grid: {shape: {x: 64}}, time: {steps: 70, dt: 0.5}", parts)
    product.call("run", config, *REFERENCE, expect=3, saying="diverged: the step is unstable at dt")


def test_a_dt_that_is_a_billion_times_too_large(product):
    assert named_dt(check(product, config_of(product, LIMITS["SI units"][0]), 1, expect=2)) == 2.5e-9


@pytest.mark.parametrize("seed", range(4))
def test_the_limit_of_a_random_system(product, seed):
    """Euler's method is stable while |1 + dt * eigenvalue| is at most 1. The channels' units differ widely."""
    rng = np.random.default_rng(seed)
    size = 3 + 2 * seed
    matrix = rng.normal(size=(size, size)) - (1 + size**0.5) * np.eye(size)
    values = np.linalg.eigvals(matrix)
    limit = (-2 * values.real / abs(values) ** 2).min()
    units = 10.0 ** rng.integers(-9, 9, size)
    weights = (matrix * units / units[:, None]).tolist()
    config = config_of(
        product,
        f"fields: {{u: {{channels: {size}}}}}, kernels: {{A: {{weights: [[[{weights}]]]}}}}",
        "step: {u: u + dt * A(u)}",
    )
    assert named_dt(check(product, config, 2 * limit, expect=2)) == pytest.approx(limit, rel=1e-3)


def test_what_passes_depends_on_the_length_of_the_run(product):
    """The shortest wave gains a factor of 8 dt - 1 in each step. An oscillator gains the root of 1 + dt^2."""
    config = config_of(product, "time: {steps: 200}", HEAT)
    said = check(product, config, 0.26, expect=2, saying="grow by a factor of 1.08 in each step")
    assert named_dt(said) == np.floor((10 ** (1 / 200) + 1) / 8 * 1e4) / 1e4 and "up to 0.25 no wave" in said
    check(product, config, named_dt(said) + 1e-4, expect=2, ranks=2)

    config = config_of(product, "time: {steps: 100}, step: {u: u + dt * v, v: v - dt * u}")
    assert check(product, config, 0.1) == ""
    assert named_dt(check(product, config, 0.3, expect=2)) == pytest.approx((10**0.02 - 1) ** 0.5, rel=0.01)


@pytest.mark.parametrize(("name", "limit"), [("heat", 1 / 128**2 / 0.06), ("maxwell", 1 / 32 / 3**0.5)])
def test_the_limits_that_the_shipped_configs_name(product, name, limit):
    changes = ("--set", "time.steps=1e6", "--set", f"time.dt={1.2 * limit}")
    said = product.call("check", shipped(name), *REFERENCE, *changes, expect=2).stderr
    assert named_dt(said) == pytest.approx(limit, rel=1e-3)


NOISE = "fields: {u: uniform(1)}"
SOURCE = "fields: {u: 0}, sources: {field: u, at: {x: 16.5, y: 16.5}, add: 1.05^it}"
SPOT = 'fields: {k: "where(ix == 16 and iy == 16, 1.4, 1)"}'
SOUND = {
    "heat at its limit": (0.25, NOISE, HEAT),
    "waves at their limit": (1, "grid: {shape: {x: 32}}", NOISE, WAVE),
    "a reaction": (0.2, "step: {u: u + dt * (lap(u) + u)}"),
    "a reaction of second order in time": (0.01, 'step: {u: "2*u - u[t-1] + dt^2 * (lap(u) + 9 * u)"}'),
    "an implicit reaction": (0.2, "step: [{v: u}, {solve: u - dt * u == v, for: u}]"),
    "Crank-Nicolson": (1e3, "step: [{v: u + dt/2 * lap(u)}, {solve: u - dt/2 * lap(u) == v, for: u}]"),
    "Cahn-Hilliard": (0.025, "fields: {u: 1e-6 * normal(1)}, step: {u: u + dt * lap(u^3 - u - lap(u))}"),
    "Turing": (
        0.02,
        "grid: {shape: {x: 32}}",
        "fields: {u: 1 + 1e-6 * normal(1), v: 0.9}",
        "step: {integrate: {u: 0.2 * lap(u) + 9 * (0.1 - u + u^2 * v), v: 8 * lap(v) + 9 * (0.9 - u^2 * v)}}",
    ),
    "a limit cycle": (0.1, "fields: {u: 1e-4}, step: {u: u + dt * v, v: v + dt * ((1 - u^2) * v - u)}"),
    "a reaction under a filter": (
        0.5,
        "fields: {u: 1e-9 * disc}, step: [{integrate: {u: 0.05 * u - ddx(u)}}, {u: u + 0.01 * lap(u)}]",
    ),
    "a reaction under Lax-Friedrichs": (
        0.9,
        'fields: {u: 1e-9 * disc}, step: {u: "(u[x+1] + u[x-1]) / 2 + dt * (0.02 * u - ddx(u))"}',
    ),
    "a reaction by leapfrog": (0.1, 'step: {u: "u[t-1] + 2 * dt * (0.1 * u - ddx(u))"}'),
    "a thermostat": (0.2, "step: {u: u + dt * (lap(u) - 9 * (mean(u) - 300))}"),
    "a thermostat on a few cells": (0.2, "step: {u: u + dt * (lap(u) - 0.05 * (sum(u * disc) - 300))}"),
    "a scalar that grows": (0.1, "scalars: {s: 1}, step: {s: s + dt * s, u: s}"),
    "growth that is not dt's": (0.1, "step: {u: 1.2 * u + dt * lap(u)}"),
    "a step without dt": (1, "step: {u: u + 0.3 * lap(u)}"),
    "one fast cell": (0.2, SPOT, NOISE, K_HEAT),
    "a source in one fast cell": (0.2, SPOT, SOURCE, K_HEAT),
    "a fast part that is masked": (
        0.2,
        'fields: {k: "where(x > 9, 9, 1)"}, step: {u: "where(x > 9, 0, u + dt * k * lap(u))"}',
    ),
    "a Laplacian of masks": (
        0.5,
        'fields: {k: "uniform(2) > 0.3"}, define: {flux: "k * k[x+1] * (u[x+1] - u)"}',
        'step: {u: "u + dt * (flux - flux[x-1])"}',
    ),
    "cylindrical waves": (0.6, "boundary: reflect", SOURCE, WAVE.replace("lap(u)", "(lap(u) + ddx(u) / x)")),
    "a coefficient that setup lowers": (0.2, "fields: {k: 9}, setup: {k: k / max(k)}", K_HEAT),
    "a coefficient that soon falls": (0.2, "define: {k: 1 + exp(-9 * t)}", K_HEAT),
    "three cells between walls": (0.6, "grid: {shape: {x: 3}}, boundary: reflect", NOISE, HEAT),
    "a thin plate that loses heat": (
        0.24,
        "fields: {u: {init: disc, boundary: {z: {robin: {h: 0.01, ambient: 0}}}}}",
        'step: {u: "u + dt * (lap(u) + u[z+1] - 2*u + u[z-1])"}',
    ),
    "waves that leave before they grow": (
        0.5,
        "grid: {shape: {x: 32}}, fields: {u: {boundary: {x_low: {dirichlet: 1}, x_high: nearest}}}",
        "step: {u: u + dt * (0.15 * lap(u) - ddx(u))}",
    ),
    "limited slopes from rest": (
        0.5,
        "grid: {shape: {x: 400}}, fields: {u: {boundary: {x_low: {constant: 1}, x_high: nearest}}}",
        'define: {a: "u - u[x-1]", b: "u[x+1] - u", face: "u + (min(max(a, b), 0) + max(min(a, b), 0)) / 2"}',
        'step: {u: "u - dt * (face - face[x-1])"}',
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_scheme_runs_without_a_word(product, name):
    dt, *parts = SOUND[name]
    steps = 12 if name == "Crank-Nicolson" else 730
    config = config_of(product, f"time: {{steps: {steps}, dt: {dt}}}", *parts)
    assert product.call("run", config, *REFERENCE, "--quiet").stderr == ""


def test_a_run_that_may_stop_early_is_not_certain_to_grow(product):
    parts = "step: {u: u + dt * v, v: v - dt * u}", "monitors: {values: {m: min(u)}, stop_when: m < 0}"
    assert check(product, config_of(product, *parts), 0.1) == ""


def configs_in_the_tree():
    paths = [path for folder in ("configs", "bench", "examples") for path in (ROOT / folder).rglob("*.yaml")]
    texts = {str(path.relative_to(ROOT)): path.read_text() for path in sorted(paths)}
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for number, text in enumerate(re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.S | re.M)):
            if all(re.search(f"^{key}:", text, re.M) for key in ("grid", "time", "fields", "step")):
                texts[f"{page.name} {number}"] = text
    return {name: text for name, text in texts.items() if re.search(r"\bdt\b|integrate", text)}


@pytest.mark.parametrize("name", configs_in_the_tree())
def test_no_shipped_scheme_is_refused_however_long_it_runs(product, name):
    config = product.config(configs_in_the_tree()[name])
    assert "unstable" not in product.call("check", config, "--dump", "--set", "time.steps=1e9").stderr


HIDDEN = {
    "a coefficient that grows": (0.2, 300, "define: {k: 1 + t / 100}", K_HEAT),
    "a coefficient from a reduction": (0.3, 60, "fields: {k: 9}, setup: {k: k / max(k)}", K_HEAT),
    "a random coefficient with dt in it": (
        0.3,
        200,
        "fields: {k: dt * (0.5 + uniform(1))}, step: {u: u + k * lap(u)}",
    ),
    "a coefficient in a scalar": (0.3, 60, "scalars: {k: 1}, step: {k: k, u: u + dt * k * lap(u)}"),
    "a step that is not linear": (0.2, 90, "step: {u: u + dt * (1.5 + 0.1 * tanh(u)) * lap(u)}"),
    "a dt that varies": ("0.2 + t / 300", 200, "step: {integrate: {u: lap(u)}, method: heun}"),
    "rkl2": ("2.9 + 0*t", 9, "step: {integrate: {u: lap(u)}, method: rkl2, euler_dt: 0.3}"),
    "an offset of 300 K": ("0.26 + 0*t", 150, "fields: {u: 300 + 1e-3 * disc}", HEAT),
    "a dt that is barely too large": ("0.2505 + 0*t", 4000, "grid: {shape: {x: 8, y: 8}}", NOISE, HEAT),
    "one cell, from rest": (
        0.2,
        80,
        SPOT.replace("1.4", "3"),
        "define: {q: 0*t}",
        SOURCE,
        K_HEAT.replace("k", "(k+q)"),
    ),
    "a wall, from rest": (
        "0.3 + 0*t",
        50,
        "fields: {u: {boundary: {x: {dirichlet: y / 32}}}}",
        HEAT,
    ),
    "a bound from below": (0.26, 400, 'step: {u: "max(u + dt * lap(u), 0)"}'),
    "a coefficient that the wave distorts": (
        0.3,
        80,
        "step: {integrate: {u: v * lap(u)}, before: {v: 1.3 + sin(u) / 9}}",
    ),
    "a coefficient that has fallen again": (0.2, 100, "define: {k: 1 + (it > 10) * (it < 90)}", K_HEAT),
    "a front": (
        1.4,
        60,
        'define: {slope(a): "max(u - u[a-1], 0)^2 + min(u[a+1] - u, 0)^2"}, fields: {u: sin(x * pi / 16) * cos(y * pi / 16)}',
        "step: {u: u - dt * sqrt(slope(x) + slope(y))}",
    ),
    "a cubic that overshoots": (0.4, 5, "fields: {u: 3 + disc / 9}, step: {u: u + dt * (u - u^3)}"),
    "radiation that overshoots": (2, 4, "fields: {u: 1000 + x}, step: {u: u - dt * 1e-9 * (u^4 - 300^4)}"),
    "a uniform field": ("3 + 0*t", 50, "fields: {u: 0}, step: {u: u + dt * (1 - u)}"),
    "an oscillator": ("0.2 + 0*t", 900, "step: {u: u + dt * v, v: v - dt * u}"),
    "waves": ("0.75 + 0*t", 120, "step: [{v: v + dt * lap(u)}, {u: u + dt * v}]"),
    "upwind": ("1.2 + 0*t", 60, 'step: {u: "u - dt * (u - u[x-1])"}'),
    "a projection": (
        "0.3 + 0*t",
        25,
        'step: [{u: u + dt * lap(u), v: v + dt * lap(v)}, {solve: "lap(w) == u - u[x-1] + v - v[y-1]", for: w},'
        ' {u: "u - (w[x+1] - w)", v: "v - (w[y+1] - w)"}]',
    ),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_growth_that_shows_only_on_the_way_ends_the_run(product, name):
    dt, steps, *parts = HIDDEN[name]
    config, out = config_of(product, f"time: {{steps: {steps}, dt: {dt}}}", *parts), product.folder()
    product.attempt(config, out, *REFERENCE, expect=3, saying="diverged: the step is unstable at dt")
    assert summary(out)["status"] == "diverged" and not (out / "final.h5").exists()
    meant = product.run(config, *REFERENCE, "--set", "time.check_stability=false")
    assert np.ptp(final(meant)) > 10 * (1e-3 if "300 K" in name else 1) or abs(final(meant)).max() > 1e9


@pytest.mark.parametrize("step", ["clamp(u + dt * lap(u), 0, 1)", "u + dt * (lap(u) + u * (1 - u))"])
def test_so_does_a_wave_that_grew_until_the_step_bounded_it(product, step):
    config = config_of(
        product, f"time: {{steps: 330, dt: {0.3 if 'clamp' in step else 0.226}}}", f'step: {{u: "{step}"}}'
    )
    product.call("run", config, *REFERENCE, expect=3, saying="diverged: the step is unstable at dt")
    product.run(config, *REFERENCE, "--set", "time.dt=0.22")


@pytest.mark.parametrize(
    ("backend", "ranks"), [("reference", 3), ("cpu", 1), full("cuda", 1), full("cuda", 2)]
)
def test_the_fastest_layer_of_a_file_sets_the_limit(product, tmp_path, backend, ranks):
    """The limit is dx / (c sqrt(3)). The fastest layer is neither the stiffest nor the lightest."""
    stiffness, density = np.ones((2, 16, 10, 14))
    for z, layer in {1: (100, 100), 2: (0.01, 0.01), (9, 10, 11): (8, 0.5)}.items():
        stiffness[np.array(z)], density[np.array(z)] = layer
    with h5py.File(tmp_path / "k.h5", "w") as file:
        file.create_dataset("k", data=stiffness, chunks=(2, 5, 7))
    np.save(tmp_path / "rho.npy", density)
    config = product.config(
        "time: {steps: 100, dt: 0.16}\nboundary: zero\nkernels: {lap: {type: laplacian}}\n"
        "fields: {k: {file: k.h5}, density: {file: rho.npy}, p: uniform(1)}\n"
        "setup: {k: dt^2 * k / density}\nstep: {p: '2*p - p[t-1] + k * lap(p)'}"
    )
    said = product.attempt(config, product.folder(), "--backend", backend, ranks=ranks, expect=3)
    assert "z=10," in said and named_dt(said) == 0.1443
    out = product.run(config, "--backend", backend, "--set", "time.dt=0.1443", ranks=ranks)
    assert abs(final(out, "p")).max() < 9


def test_the_verdict_is_the_same_on_any_ranks_and_after_any_stops(product):
    config = config_of(product, "time: {steps: 2000, dt: 0.251 + 0*t}, checkpoint: {every: 50}", NOISE, HEAT)

    def verdict(out, **how):
        return re.search("diverged: .*", product.attempt(config, out, *REFERENCE, expect=3, **how))[0]

    straight, stopped = product.folder(), product.folder()
    said = verdict(straight)
    step = int(re.search(r"At step (\d+)", said)[1])
    assert newest(straight) == step - 50
    for steps in (130, 270):
        product.attempt(config, stopped, *REFERENCE, "--set", f"time.steps={steps}")
    assert verdict(stopped, ranks=4) == said
    assert verdict(straight, ranks=2) == said  # from its last checkpoint


def test_growth_that_is_meant_is_the_same_problem(product):
    config = config_of(product, "time: {steps: 2, dt: 0.5}, fields: {u: (-1)^(ix + iy)}", HEAT)
    out = product.run(config, *REFERENCE)
    longer = (*REFERENCE, "--set", "time.steps=20")
    product.attempt(config, out, *longer, expect=2, saying="the step is unstable")
    assert "continuing" in product.attempt(config, out, *longer, "--set", "time.check_stability=false")
    assert final(out).max() == 3.0**20


def test_the_manuals_varying_dt_starts_from_rest(product):
    """Gravity pulls a fluid from rest. It carries a wave of dye by g t^2 / 2, which is a quarter of the box."""
    (time,) = re.findall(r"^time: \{end.*max\(abs\(u\)\).*", (ROOT / "docs/config.md").read_text(), re.M)
    end = yaml.safe_load(time)["time"]["end"]
    config = product.config(
        f"{time}\ngrid: {{shape: {{x: 64}}, size: 1}}\nparams: {{g: 0.5 / {end}^2, drive: sqrt(g * dx)}}\n"
        "boundary: periodic\nkernels: {ddx: {type: derivative, axis: x, order: 8}}\n"
        "fields: {u: 0, dye: sin(2*pi*x)}\nstep: {integrate: {u: g, dye: -u * ddx(dye)}}"
    )
    x = (np.arange(64) + 0.5) / 64
    assert abs(final(product.run(config, *REFERENCE), "dye") + np.cos(2 * np.pi * x)).max() < 1e-6
