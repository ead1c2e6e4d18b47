#!/usr/bin/env python3
"""Moves a conv3d layer from PyTorch or TensorFlow to fp64sim, and checks the results with SciPy.

In PyTorch, save `x.numpy()` and `layer.weight.detach().numpy()`, as the arrays below are saved.
In TensorFlow, save `x.numpy()` and `layer.kernel.numpy()`, and leave out every `layout`.
"""

import subprocess
from pathlib import Path

import h5py
import numpy as np
from scipy.signal import correlate

# for _ in range(10):
#     x = torch.tanh(torch.nn.functional.conv3d(x, weights, bias, padding="same"))
CONFIG = """\
params: {bias: [0.1, -0.2, 0, 0.3]}
time: {steps: 10}
boundary: zero
fields:
  u: {file: x.npy, layout: channels_first}
kernels:
  conv: {file: weights.npy, layout: pytorch}
step:
  u: tanh(conv(u) + bias)
"""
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
    np.save("x.npy", x)
    np.save("weights.npy", weights)

    subprocess.run(["fp64sim", "conv", "x.npy", "weights.npy", "y.npy", "--layout", "pytorch"], check=True)
    compare("one convolution", np.load("y.npy")[0], conv3d(x[0], weights))

    Path("layer.yaml").write_text(CONFIG)
    subprocess.run(["fp64sim", "run", "layer.yaml", "--fresh"], check=True)
    with h5py.File("runs/layer/final.h5") as file:
        result = np.moveaxis(file["fields/u"][...], -1, 0)  # a state file has the channels last
    wanted = x[0]
    for _ in range(10):
        wanted = np.tanh(conv3d(wanted, weights) + BIAS)
    compare("ten layers", result, wanted)


if __name__ == "__main__":
    main()
