"""Diffusion on a ring, whose solution is known."""

import math

import numpy as np

N = 32
WAVE = np.cos(2 * np.pi * np.arange(N) / N).reshape(1, 1, N)


def ring(**more):
    """In each step WAVE shrinks by `factor(alpha)`."""
    return {
        "grid": {"shape": {"x": N}},
        "params": {"alpha": 0.1},
        "time": {"steps": 25, "dt": 0.5},
        "boundary": "periodic",
        "fields": {"u": f"cos(2*pi * ix / {N})"},
        "kernels": {"lap": {"type": "laplacian"}},
        "step": {"u": "u + alpha * lap(u)"},
        "monitors": {"every": 10, "values": {"peak": "max(u)"}},
        "probes": {
            "ends": {"field": "u", "every": 5, "at": [{"x": x, "y": 0.5, "z": 0.5} for x in (0.5, 16.5)]}
        },
        **more,
    }


def factor(alpha):
    return 1 - 4 * alpha * math.sin(math.pi / N) ** 2
