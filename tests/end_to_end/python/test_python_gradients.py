"""`gradient` and `vjp`, against a ring whose steps are a matrix."""

import numpy as np
import pytest

from product import assert_close, same_bits

N, STEPS = 12, 30
START = np.random.default_rng(0).standard_normal((1, 1, N))
LAPLACIAN = np.roll(np.eye(N), 1, 0) + np.roll(np.eye(N), -1, 0) - 2 * np.eye(N)
CONFIG = {
    "grid": {"shape": [1, 1, N]},
    "params": {"a": 0.2},
    "scalars": {"total": 0},
    "time": {"steps": STEPS},
    "boundary": "periodic",
    "fields": {"u": START},
    "step": [{"u": "u + a * (u[x+1] - 2*u + u[x-1])"}, {"total": "total + sum(u * ix)"}],
    "probes": {"first": {"field": "u", "at": {"x": 0.5}}},
    "gradient": {"of": "sum(u^2)", "for": ["u", "a"], "memory": "200kB"},
}


def steps(count, a=0.2):
    return np.linalg.matrix_power(np.eye(N) + a * LAPLACIAN, count)


@pytest.fixture
def sim(fp64sim):
    return fp64sim.Simulation(CONFIG, backend="reference")


def test_gradient_and_then_the_last_step(sim):
    for a, start in ((0.2, START), (0.3, 2 + START[..., ::-1]), (0.3, None)):
        if start is not None:
            sim.reset(set={"params.a": a}, fields={"u": start})
            u = start.ravel()
        value, gradient = sim.gradient()
        last = steps(STEPS, a) @ u
        assert value == pytest.approx(last @ last, rel=1e-12)
        assert_close("u", gradient["u"], (2 * steps(STEPS, a) @ last).reshape(1, 1, N))
        assert gradient["a"] == pytest.approx(
            2 * STEPS * last @ LAPLACIAN @ steps(STEPS - 1, a) @ u, rel=1e-11
        )
        assert sim.step == STEPS and sim.finished and sim.probes["first"].shape == (STEPS + 1, 1)
        assert_close("last", sim.fields["u"].ravel(), last)
        assert sim.scalars["total"] == pytest.approx(
            sum(np.arange(N) @ steps(n + 1, a) @ u for n in range(STEPS))
        )


def test_a_call_of_its_own_leaves_the_section_as_it_is(sim):
    value, gradient = sim.gradient()
    sim.reset()
    sim.advance(3)
    _, other = sim.gradient(of="sum(u)", wrt="u")
    assert list(other) == ["u"] and np.allclose(other["u"], 1)
    sim.reset()
    again = sim.gradient()
    assert again[0] == value and same_bits(again[1]["u"], gradient["u"])


@pytest.mark.parametrize("ranks", [1, 3])
def test_vjp_of_fields_probes_and_scalars(fp64sim, ranks):
    sim = fp64sim.Simulation(CONFIG, backend="reference", ranks=ranks)
    rng = np.random.default_rng(1)
    field, rows = rng.standard_normal(N), rng.standard_normal((STEPS + 1, 1))
    parts = {
        "fields": ({"u": field.reshape(1, 1, N)}, steps(STEPS) @ field),
        "probes": ({"first": rows}, sum(rows[n] * steps(n)[0] for n in range(STEPS + 1))),
        "scalars": ({"total": 3}, 3 * sum(steps(n + 1) @ np.arange(N) for n in range(STEPS))),
    }
    found = sim.vjp(["u"], **{kind: given for kind, (given, _) in parts.items()})
    assert_close("all", found["u"].ravel(), sum(expected for _, expected in parts.values()))

    sim.run_for_vjp(["u"], fields=["u"], probes=["first"], scalars=["total"])
    last = sim.fields["u"]
    with pytest.raises(fp64sim.ConfigError, match="has the shape"):
        sim.vjp(["u"], probes={"first": rows[1:]})
    for kind, (given, expected) in parts.items():
        assert_close(kind, sim.vjp(["u"], **{kind: given})["u"].ravel(), expected)
        assert same_bits(sim.fields["u"], last)


def test_what_is_refused_leaves_the_simulation_usable(fp64sim, sim):
    with pytest.raises(fp64sim.ConfigError, match="nothing"):
        sim.gradient(wrt=["nothing"])
    with pytest.raises(fp64sim.DivergedError, match="gradient is NaN"):
        sim.gradient(of="sqrt(sum(u) - sum(u * (x > 0)))")
    assert_close("last", sim.fields["u"].ravel(), steps(STEPS) @ START.ravel())
    sim.fields["u"] = 1
    with pytest.raises(fp64sim.ConfigError, match="assigned to"):
        sim.gradient()
    sim.reset(set={"gradient.memory": "1kB"})
    with pytest.raises(fp64sim.ConfigError, match="needs .* of memory"):
        sim.gradient()
    sim.reset(set={"gradient": None})
    with pytest.raises(fp64sim.ConfigError, match="no section 'gradient'"):
        sim.gradient()


def test_a_folder_has_the_same_gradient(fp64sim, tmp_path):
    config = CONFIG | {
        "kernels": {"k": {"separable": {"x": [0.2, 0.5, 0.3]}}},
        "step": {"u": "a * k(u) + total"},
    }
    config["gradient"] = {"of": "sum(u^2)", "for": ["u", "a", "k", "total"]}
    value, expected = fp64sim.Simulation(config, backend="reference").gradient()
    result = fp64sim.run(config, out=tmp_path, backend="reference")
    assert result.summary["objective"] == value and expected["k"]["x"].shape == (3,)
    np.testing.assert_equal(fp64sim.open(tmp_path).gradient, expected)


@pytest.mark.full
@pytest.mark.usefixtures("fp64sim")
def test_memory_is_flat_and_new_values_compile_nothing(product):
    product.python(
        """
        import os, pathlib, resource
        import numpy as np
        import fp64sim

        sim = fp64sim.Simulation(
            {
                "grid": {"shape": 12},
                "params": {"a": 0.1},
                "time": {"steps": 12},
                "boundary": "zero",
                "fields": {"k": np.ones((12, 12, 12)), "u": "uniform(1)"},
                "kernels": {"lap": {"type": "laplacian"}},
                "step": {"u": "u + a * k * lap(u)"},
            },
            backend="cpu",
            threads=1,
        )
        rng, cache = np.random.default_rng(0), pathlib.Path(os.environ["FP64SIM_CACHE_DIR"])
        for call in range(1000):
            sim.reset(set={"params.a": rng.uniform(0.05, 0.1)}, fields={"k": rng.uniform(0.5, 1, (12, 12, 12))})
            sim.gradient(of="sum(u^2)", wrt=["k", "a"])
            if call == 0:
                files = set(cache.rglob("*"))
            if call == 100:
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < peak + 2000
        assert set(cache.rglob("*")) == files
        """,
        env={"FP64SIM_CACHE_DIR": product.folder(), "FP64SIM_KERNELS": "compiled"},
    )
