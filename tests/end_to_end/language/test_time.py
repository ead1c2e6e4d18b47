"""A varying dt, records by time, and the integrators."""

import json
import signal

import h5py
import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

from product import assert_same_bits, final, full, records, saved, stop_at_next_checkpoint, summary

REFERENCE = ("--backend", "reference")
CLOCK = """
grid: {shape: {x: 3}}
time: {end: 2, dt: 1/4 + t/2}
scalars: {s: 1}
boundary: zero
fields: {u: 0}
step: {u: u + dt}
monitors: {every: 1, values: {taken: dt}}
"""
MOVING_WALL = """
grid: {shape: {x: 4}}
time: {end: 1}
fields: {u: {init: 0, boundary: {x_low: {dirichlet: sin(3*t)}, x_high: {neumann: t^2}}}}
kernels: {lap: {type: laplacian}}
step: {integrate: {u: lap(u) + cos(2*t) * (1 - u^2)}}
"""


def sets(*changes):
    return (*REFERENCE, *(f"--set={change}" for change in changes))


def test_the_last_step_lands_on_the_end(product):
    out = product.run(product.config(CLOCK), *sets("time.end=1.5"))
    times = [0, 0.25, 0.625, 1.1875, 1.5]
    assert_array_equal(records(out)["monitors.csv"].T, [range(5), times, np.diff(times, prepend=0)])
    assert (final(out) == 1.5).all() and summary(out)["last_step"] == 4
    with h5py.File(out / "final.h5") as file:
        assert (file.attrs["time"], file.attrs["dt"]) == (1.5, 1.5 - 1.1875)


def test_rounding_leaves_no_sliver_of_a_step(product):
    out = product.run(product.config(CLOCK), *sets("time={end: 1, dt: s / 10}"))
    assert (summary(out)["step"], summary(out)["time"]) == (10, 1)


def test_check_does_not_know_the_last_step(product):
    config = product.config(CLOCK)
    plan = json.loads(product.call("check", config, "--json", *sets("step={integrate: {u: 1}}")).stdout)
    assert plan["dt"] is None and plan["last_step"] is None and list(plan["fields"]) == ["u"]
    assert (
        "steps 0 to 7, with a dt that varies" in product.call("check", config, *sets("time.steps=7")).stdout
    )


def test_extending_goes_on_from_the_shortened_step(product):
    config = product.config(CLOCK)
    out = product.run(config, *sets("time.end=0.5"))
    assert "shortened" not in product.attempt(config, out, *sets("time.end=0.5"))
    assert "already at 0.5" in product.attempt(config, out, *sets("time.end=0.4"), expect=2)
    assert "step 2 was shortened" in product.attempt(config, out, *sets("time.end=1"))
    assert_array_equal(records(out)["monitors.csv"][:, 1], [0, 0.25, 0.5, 1])
    assert "shortened" not in product.attempt(config, out, *sets("time.end=2"))
    assert "time.dt" in product.attempt(config, out, *sets("time.dt=1/4 + t"), expect=2)


def test_a_restart_takes_the_clock(product):
    config = product.config(CLOCK)
    origin = product.run(config, *sets("time.steps=2")) / "final.h5"
    rows = records(product.run(config, *REFERENCE, "--restart", origin))["monitors.csv"]
    assert_array_equal(rows, records(product.run(config, *REFERENCE))["monitors.csv"][2:])


@pytest.mark.parametrize("ranks", [1, full(3)])
def test_same_bits_across_a_stop(product, ranks):
    config = product.config("""
    grid: {shape: {x: 30}}
    time: {end: 1e9, dt: 0.2 / (1 + s + max(abs(u)))}
    scalars: {s: 0}
    fields: {u: {init: sin(x), boundary: {dirichlet: s * sin(t)}}}
    kernels: {lap: {type: laplacian}}
    step: [{integrate: {u: lap(u) + cos(t)}}, {s: (s + mean(u^2)) / 9}]
    monitors: {every_time: 1, values: {taken: dt, kept: s}}
    probes: {p: {field: u, every_time: 0.7, at: {x: 3}}}
    checkpoint: {every_time: 5}
    """)
    out = product.folder()
    assert stop_at_next_checkpoint(product.command(config, out, *REFERENCE), out, signal.SIGTERM, 0.05) == 75
    further = sets(f"time.end={summary(out)['time'] + 3}")
    assert "shortened" not in product.attempt(config, out, *further, ranks=ranks)
    assert_same_bits(out, product.run(config, *further))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            ["time.dt=1/4 - floor(t)"],
            "dt comes to -0.75 at step 4 (t = 1), but it must be finite and positive",
        ),
        (["time.dt=1/4 / (max(u) < 1)"], "dt comes to inf at step 4"),
        (["time.dt=where(t < 1, 1/4, 1e-20)"], "too small to advance the time"),
        (["time.dt=1/4 + 0 * sum(u)", "step.u=sqrt(0.6 - t)"], "since u is NaN or infinite"),
        (
            ["time.dt=1/4", "step={integrate: {u: 1}, method: rkl2, euler_dt: 1 - t}"],
            "at step 4, euler_dt must be finite and positive, but it comes to 0",
        ),
    ],
)
def test_a_step_that_collapses(product, changes, cause):
    out = product.folder()
    said = product.attempt(
        product.config(CLOCK), out, *sets("checkpoint.every=3", *changes), expect=3, ranks=2
    )
    assert said.count("error") == 1 and cause in said
    assert (summary(out)["status"], summary(out)["step"]) == ("diverged", 4)
    assert max(saved(out)) == 3 and not (out / "final.h5").exists()


@pytest.mark.parametrize("dt", ["0.03", "0.03 * s"])
def test_every_time(product, dt):
    config = yaml.safe_load(CLOCK) | {"time": {"steps": 22, "dt": dt}}
    config["monitors"] = {"every_time": 0.1, "values": {"top": "max(u)"}}
    config["probes"] = {
        "often": {"field": "u", "every_time": 1e-300, "at": {"x": 1}},
        "seldom": {"field": "u", "every_time": 0.3, "at": {"x": 1}},
    }
    config["snapshots"] = config["images"] = {"every_time": 0.25}
    config["checkpoint"] = {"every_time": 0.2, "keep": 9}
    path = product.config(json.dumps(config))
    out = product.run(path, *REFERENCE)
    got = records(out)
    assert list(got["monitors.csv"][:, 0]) == [0, 4, 7, 10, 14, 17, 20, 22]
    assert_allclose(got["probes/seldom.csv"][:, :2], [[0, 0], [10, 0.3], [20, 0.6]])
    assert len(got["probes/often.csv"]) == 23
    assert sorted(saved(out, "snapshots")) == [0, 9, 17, 22] and len(list(out.glob("images/*"))) == 4
    assert sorted(saved(out)) == [0, 7, 14, 20, 22]

    product.attempt(path, out, *sets("time.steps=30"))
    assert_same_bits(out, product.run(path, *sets("time.steps=30")))
    stopped = summary(product.run(path, *sets("monitors.stop_when=top > 0.13")))
    assert (stopped["status"], stopped["step"]) == ("converged", 7)


@pytest.mark.parametrize(
    ("method", "order"), [("euler", 1), ("heun", 2), ("ssprk3", 3), ("rk4", 4), ("rkl2", 2)]
)
def test_each_integrator_has_its_order_with_a_moving_wall(product, method, order):
    def derivative(t, u):
        padded = np.concatenate([[2 * np.sin(3 * t) - u[0]], u, [u[-1] + t**2]])
        return np.diff(padded, 2) + np.cos(2 * t) * (1 - u**2)

    exact = solve_ivp(derivative, (0, 1), np.zeros(4), "DOP853", rtol=1e-13, atol=1e-14).y[:, -1]
    options = [f"step.method={method}", *(["step.euler_dt=dt / 9"] if method == "rkl2" else [])]
    config = product.config(MOVING_WALL)
    coarse, fine = (
        np.abs(final(product.run(config, *sets(f"time.dt={dt}", *options))).ravel() - exact).max()
        for dt in ("1/64", "1/128 + 0*t")
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.1)


@pytest.mark.parametrize(
    ("method", "before", "after"),
    [
        ("euler", [0], [1]),
        ("heun", [0, 1], [1, 1]),
        ("ssprk3", [0, 1, 0.5], [1, 0.5, 1]),
        ("rk4", [0, 0.5, 0.5, 1], [0.5, 0.5, 1, 1]),
        ("rkl2, euler_dt: 2/2.5", [0, 2 / 15, 0.4], [2 / 15, 0.4, 1]),
        ("rkl2, euler_dt: 2/2.51 + 0*t", [0, 2 / 27, 2 / 9, 5 / 9], [2 / 27, 2 / 9, 5 / 9, 1]),
    ],
)
def test_the_times_that_before_and_after_see(product, method, before, after):
    config = product.config(f"""
    grid: {{shape: {{x: 5}}}}
    time: {{steps: 1, dt: 2}}
    scalars: {{n: 0}}
    fields: {{u: 0, early: 0, late: 0, value: 0, then: 1}}
    step:
      - {{integrate: {{u: 1}}, method: {method},
         before: {{early: "where(ix == n, t / dt, early)"}},
         after: {{late: "where(ix == n, t / dt, late)", value: "where(ix == n, u / dt, value)", n: n + 1}}}}
      - then: t
    """)
    out = product.run(config, *REFERENCE)
    recorded = [*before, 1]  # the record works `before` out once more, at the step's end
    for name, times in ("early", recorded), ("late", after), ("value", after), ("then", []):
        assert_allclose(final(out, name).ravel(), np.pad(times, (0, 5 - len(times))), atol=1e-15)


def test_a_field_may_be_called_integrate(product):
    changes = sets("fields={integrate: 0, method: 0}", "step={integrate: 1, method: 2}")
    out = product.run(product.config(CLOCK), *changes)
    assert (final(out, "integrate") == 1).all() and (final(out, "method") == 2).all()


def test_the_method_is_part_of_the_problem(product):
    config = product.config(MOVING_WALL)
    out = product.run(config, *sets("time.dt=0.1"))
    product.attempt(config, out, *sets("time.dt=0.1", "step.method=rk4"))
    assert "step.0.method" in product.attempt(config, out, *sets("time.dt=0.1", "step.method=heun"), expect=2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("step.u=u[t-1]", "there are no past levels"),
        ("sources={field: u, at: {x: 1}, add: {file: series.npy}}", "a source cannot read a file"),
        ("params={k: 2 * dt}", "a constant cannot use it"),
        ("fields.u=dt", "a starting value cannot use it"),
        ("setup={u: dt}", "'setup' cannot use it"),
        ("time.dt=t + dt", "'dt' depends on itself"),
        ("time.dt=u", "'u' differs from cell to cell"),
        ("monitors.every_time=0", "must be positive"),
        ("snapshots={every: 1, every_time: 1}", "not both"),
        ("setup={integrate: {u: 1}}", "cannot stand in 'setup'"),
        ("step={repeat: 2, do: {integrate: {u: 1}}}", "cannot stand in a loop"),
        ("step={integrate: {u: 1}, after: {integrate: {u: 1}}}", "cannot stand in another 'integrate'"),
        ("step={integrate: {u: 1}, u: 2}", "unknown key 'u'"),
        ("step={integrate: {u: 1}, method: rkl2}", "needs a value for 'euler_dt'"),
        ("step={integrate: {u: 1}, euler_dt: 1}", "only the method rkl2"),
        ("step={integrate: {u: 1}, method: rkl2, euler_dt: -1}", "must be finite and positive"),
    ],
)
def test_refusals(product, change, cause):
    assert cause in product.call("check", product.config(CLOCK), *sets(change), expect=2).stderr


def test_python(product, fp64sim):
    sim = fp64sim.Simulation(product.config(CLOCK), backend="reference", set={"time.end": 1.5})
    sim.advance(2)
    assert (sim.time, sim.finished) == (0.625, False)
    sim.advance(99)
    assert (sim.step, sim.time, sim.finished) == (4, 1.5, True)
    assert list(sim.monitors["time"]) == [0, 0.25, 0.625, 1.1875, 1.5]
    sim.reset(set={"time.dt": "1/2 - t"})
    with pytest.raises(fp64sim.DivergedError, match="dt comes to 0 at step 1"):
        sim.run()
