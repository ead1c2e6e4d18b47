"""What a reset keeps: on a GPU, by the stand-in's counters."""

import json

import h5py
import numpy as np
import pytest

CONFIG = {
    "grid": {"shape": [6, 8, 16]},
    "params": {"k": 0.1},
    "time": {"steps": 4},
    "boundary": "periodic",
    "fields": {"u": "mod(ix * iy + iz, 7)"},
    "kernels": {"lap": {"type": "laplacian"}},
    "step": [{"u": "u + k * lap(u)"}, {"u": "u / max(u)"}],
}

# Each state is compared with that of a simulation that has never been reset.
SWEEP = """
import json, sys, numpy, fp64sim
config, key, values = json.loads(sys.argv[1])
sim = fp64sim.Simulation(config, set={key: values[0]}, backend="cuda")
for number, value in enumerate(values):
    if number > 0:
        sim.reset(set={key: value})
    sim.run()
    fresh = fp64sim.Simulation(config, set={key: value}, backend="reference")
    fresh.run()
    assert numpy.array_equal(sim.fields["u"], fresh.fields["u"]), value
"""


def counters_after(product, config, key, values):
    file = product.work / f"counters{len(values)}"
    watch = {"FP64SIM_STAND_IN_COUNTERS": file, "FP64SIM_CUDA_SCHEDULE": 1}
    product.python(SWEEP, json.dumps([config, key, values]), gpu=True, env=watch)
    return json.loads(file.read_text())


def table(seed):
    """Too many weights to unroll, so they are a variable of the module."""
    return [[[seed + x + 5 * y + 25 * z for x in range(5)] for y in range(5)] for z in range(3)]


@pytest.mark.parametrize(
    ("config", "key", "values", "kernels"),
    [
        (CONFIG, "params.k", [0.1, 0.05, 0.07, 0.02], ["stream", "formula"]),
        (
            {**CONFIG, "kernels": {"blur": {"weights": table(2)}}, "step": {"u": "blur(u)"}},
            "kernels.blur.weights",
            [table(2), table(3), table(4)],
            ["convolve"],
        ),
    ],
    ids=["param", "weights"],
)
def test_new_values_make_no_backend_and_load_no_module(
    product, fp64sim, stand_in, config, key, values, kernels
):
    once, often = (counters_after(product, config, key, some) for some in (values[:1], values))
    for kind in kernels:
        assert any(name.startswith(kind) for name in often["launches"]), often["launches"]
    assert sum(often["launches"].values()) > 2 * sum(once["launches"].values())
    assert often["contexts"] == once["contexts"] == 1
    assert often["modules"] == once["modules"] > 1


def test_a_new_step_keeps_the_backend(product, fp64sim, stand_in):
    config = {**CONFIG, "step": {"u": "u"}}
    counters = counters_after(product, config, "step.u", ["u + k * lap(u)", "u * u[x-1]", "u + k * lap(u)"])
    assert counters["contexts"] == 1


def test_a_new_step_that_cannot_be_compiled_is_interpreted(product, fp64sim):
    code = """
        import logging, os, sys, fp64sim
        logging.basicConfig(stream=sys.stdout)
        config = {"grid": {"shape": 4}, "time": {"steps": 3}, "fields": {"u": 2}, "step": {"u": "u + 1"}}
        sim = fp64sim.Simulation(config)
        os.environ.update(FP64SIM_CXX="no-such-compiler", FP64SIM_CACHE_DIR="empty")
        print("resetting")
        sim.reset(set={"step.u": "u * u"})
        sim.run()
        assert (sim.fields["u"] == 256).all()
    """
    before, after = product.python(code, env={"CUDA_VISIBLE_DEVICES": ""}).split("resetting")
    assert "falling back" not in before and "falling back from compiled kernels" in after


DECAY = {"grid": {"shape": 6}, "time": {"steps": 9}, "fields": {"u": 1}, "step": {"u": "u / 2"}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"grid.shape": 2}, "3 blocks"), ({"run.ranks": 7}, "7 blocks"), ({"grid.shape": 30000}, "of memory")],
)
def test_a_grid_that_does_not_fit_changes_nothing(fp64sim, change, cause):
    sim = fp64sim.Simulation({**DECAY, "run": {"ranks": 3}}, backend="reference", quiet=True)
    sim.advance(2)
    with pytest.raises(fp64sim.ConfigError, match=cause):
        sim.reset(set=change)
    sim.advance(1)
    assert (sim.fields["u"] == 1 / 8).all()


def test_a_change_that_fails_on_the_way_is_not_kept(fp64sim, tmp_path):
    with h5py.File(tmp_path / "u.h5", "w") as file:
        stored = file.create_dataset("u", data=np.ones((6, 6, 6)), compression="gzip")
        stored.id.write_direct_chunk((0, 0, 0), b"this is not deflated")
    sim = fp64sim.Simulation(DECAY, backend="reference", quiet=True)
    with pytest.raises(fp64sim.ConfigError, match="u.h5"):
        sim.reset(set={"fields.u": {"file": str(tmp_path / "u.h5")}})
    sim.reset()
    assert sim.fields["u"].shape == (6, 6, 6) and (sim.fields["u"] == 1).all()


def test_weights_may_be_an_array_and_then_a_list(fp64sim):
    sim = fp64sim.Simulation(
        {**CONFIG, "kernels": {"lap": {"weights": np.ones((1, 1, 1))}}, "step": {"u": "lap(u)"}}
    )
    start = sim.fields["u"]
    sim.reset(set={"kernels.lap.weights": [[[2]]]})
    sim.run()
    assert np.array_equal(sim.fields["u"], 16 * start)
