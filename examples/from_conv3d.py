#!/usr/bin/env python3
"""Moves a float64 conv3d layer from PyTorch or TensorFlow to fp64sim, and checks the results with SciPy.

From PyTorch, pass `x` and `layer.weight.detach()` in place of the arrays below.
From TensorFlow, pass `x` and `layer.kernel`, and leave out every `layout`.
"""

import numpy as np
from scipy.signal import correlate

import fp64sim

BIAS = np.array([0.1, -0.2, 0, 0.3]).reshape(4, 1, 1, 1)


def conv3d(volume: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """PyTorch's, with padding="same", on one item of a batch."""
    return np.array([sum(correlate(v, w, "same") for v, w in zip(volume, row)) for row in weights])


def compare(what: str, got: np.ndarray, wanted: np.ndarray) -> None:
    np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-12)
    print(f"{what}: at most {np.abs(got - wanted).max():.1e} from SciPy")


def main() -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(1, 4, 12, 16, 20))  # batch, channels, z, y, x
    weights = random.normal(size=(4, 4, 3, 3, 3)) / 10  # out, in, z, y, x

    y = fp64sim.conv3d(x, weights, padding="same", layout="pytorch")
    compare("one convolution", y[0], conv3d(x[0], weights))

    # for _ in range(10):
    #     x = torch.tanh(torch.nn.functional.conv3d(x, weights, bias, padding="same"))
    layers = fp64sim.Simulation(
        {
            "params": {"bias": BIAS.ravel()},
            "time": {"steps": 10},
            "boundary": "zero",
            "fields": {"u": {"file": x, "layout": "channels_first"}},
            "kernels": {"conv": {"weights": weights, "layout": "pytorch"}},
            "step": {"u": "tanh(conv(u) + bias)"},
        }
    )
    layers.run()
    result = np.moveaxis(layers.fields["u"], -1, 0)  # a field has its channels last
    wanted = x[0]
    for _ in range(10):
        wanted = np.tanh(conv3d(wanted, weights) + BIAS)
    compare("ten layers", result, wanted)


if __name__ == "__main__":
    main()
