"""Random convolutions, by SciPy and by `fp64sim conv`."""

import numpy as np
import scipy.signal

TO_PYTORCH = {"data": (0, 4, 1, 2, 3), "weights": (4, 3, 0, 1, 2)}


class Case:
    """A random convolution, in TensorFlow's layout."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        size, self.strides, self.dilations = rng.integers(1, [[5], [4], [3]], (3, 3))
        self.padding, self.layout = ["same", "valid"][seed % 2], ["tensorflow", "pytorch"][seed // 2 % 2]
        self.window = (size - 1) * self.dilations + 1
        shape = rng.integers(2, 12, 3) + (self.window if self.padding == "valid" else 0)
        batch, inputs, outputs = rng.integers(1, [4, 5, 6])
        self.data, self.weights = (
            rng.normal(size=(batch, *shape, inputs)),
            rng.normal(size=(*size, inputs, outputs)),
        )

    def pads(self):
        """As TensorFlow documents them."""
        pads = []
        for n, window, stride in zip(self.data.shape[1:], self.window.tolist(), self.strides.tolist()):
            total = max(window - (n % stride or stride), 0) if self.padding == "same" else 0
            pads.append((total // 2, total - total // 2))
        return pads

    def by_scipy(self):
        padded = np.pad(self.data, [(0, 0), *self.pads(), (0, 0)])
        dilated = np.zeros((*self.window, *self.weights.shape[3:]))
        dilated[every(self.dilations)] = self.weights
        outputs = [
            scipy.signal.correlate(padded, w[None], "valid", "direct") for w in np.moveaxis(dilated, 4, 0)
        ]
        return np.concatenate(outputs, axis=4)[(slice(None), *every(self.strides))]

    def by_fp64sim(self, product, backend, ranks=1, axes=None):
        space = ["zyx".index(letter) for letter in axes or "zyx"]
        turns = {"data": [0, *(1 + axis for axis in space), 4], "weights": [*space, 3, 4]}
        for name, order in TO_PYTORCH.items():
            array = getattr(self, name).transpose(turns[name])
            np.save(
                product.work / f"{name}.npy",
                array.transpose(order).copy() if self.layout == "pytorch" else array,
            )
        options = [f"--padding={self.padding}", f"--layout={self.layout}", "--backend", backend]
        options += [
            f"--{name}={','.join(map(str, getattr(self, name)))}" for name in ("strides", "dilations")
        ]
        options += ["--axes", axes] if axes else []
        product.call("conv", "data.npy", "weights.npy", "out.npy", *options, ranks=ranks)
        out = np.load(product.work / "out.npy")
        out = np.moveaxis(out, 1, 4) if self.layout == "pytorch" else out
        return out.transpose(np.argsort(turns["data"]))


def every(steps):
    return tuple(slice(None, None, step) for step in steps)
