"""A small simulation with an input of every kind."""

import numpy as np

import fp64sim

OUTPUTS = ["u", "receivers"]


def inputs():
    rng = np.random.default_rng(0)
    return {
        "c": 0.2 + 0.1 * rng.random((4, 5)),
        "gain": np.float64(0.7),
        "level": np.float64(0.3),
        "blur": 0.1 * rng.random((1, 3, 2)),
        "sources.0": rng.normal(size=5),
    }


def simulation():
    config = {
        "grid": {"shape": [1, 4, 5]},
        "params": {"gain": 0.5, "damping": 0.1},
        "scalars": {"level": 0},
        "time": {"steps": 5},
        "boundary": "reflect",
        "fields": {"u": "sin(x + y)", "c": 0.25},
        "kernels": {"lap": {"type": "laplacian"}, "blur": {"shape": [1, 3, 2], "fill": 0.1}},
        "step": {"u": "(2 - damping) * u - u[t-1] + c * c * lap(u) + gain * tanh(blur(u) + level)"},
        "sources": [{"field": "u", "at": {"y": 1.5, "x": 2.5}, "add": np.zeros(5)}],
        "probes": {"receivers": {"field": "u", "at": [{"y": 1, "x": 1}, {"y": 2.5, "x": 4.5}]}},
    }
    return fp64sim.Simulation(config, backend="reference")
