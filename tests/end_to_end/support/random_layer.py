"""Random layers with every option of `conv`, and a NumPy model of them."""

import itertools

import numpy as np

NUMPY_MODES = {
    "zero": "constant",
    "periodic": "wrap",
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
}


class Layer:
    """A random layer, in PyTorch's layout."""

    def __init__(self, seed, **fixed):
        rng = np.random.default_rng(seed)
        size, strides, dilations = rng.integers(1, [[5], [4], [3]], (3, 3))
        transpose = seed % 3 == 2
        self.options = {
            "strides": strides if seed % 4 else np.ones(3, int),
            "dilations": dilations,
            "groups": int(rng.choice([1, 1, 2, 3])),
            "transpose": transpose,
            "boundary": "zero" if transpose else str(rng.choice(list(NUMPY_MODES))),
            "flip": bool(rng.integers(2)),
            "padding": ["same", "valid", rng.integers(0, 4, (3, 2)).tolist()][rng.integers(3)],
            "method": str(rng.choice(["direct", "direct", "fft"])),
        } | fixed
        how = self.options
        how["output_padding"] = rng.integers(np.maximum(how["strides"], dilations)) * transpose
        self.window = (size - 1) * dilations + 1
        shape = rng.integers(1, 9, 3) + (0 if how["padding"] == "same" else 6)
        batch, inputs, outputs = rng.integers(1, [3, 4, 7])
        self.x = rng.normal(size=(batch, inputs * how["groups"], *shape))
        self.w = rng.normal(
            size=(self.x.shape[1], outputs, *size) if transpose else (outputs * how["groups"], inputs, *size)
        )
        self.b = rng.normal(size=outputs * how["groups"])

    def pads(self):
        how, cells = self.options, np.array(self.x.shape[2:])
        if how["padding"] != "same":
            return [[0, 0]] * 3 if how["padding"] == "valid" else how["padding"]
        if how["transpose"]:
            both = self.window + how["output_padding"] - how["strides"]
        else:
            both = np.maximum(self.window - ((cells - 1) % how["strides"] + 1), 0)
        low = np.maximum(both, 0) // 2
        return np.stack([low, both - low], 1).tolist()

    def by_numpy(self):
        """A product of matrices for each tap and group."""
        how = self.options
        w = self.w[..., ::-1, ::-1, ::-1] if how["flip"] else self.w
        x = self.x
        if how["transpose"]:
            cells = np.array(x.shape[2:])
            y = np.zeros(
                (
                    len(x),
                    len(self.b),
                    *((cells - 1) * how["strides"] + self.window + how["output_padding"] + 3),
                )
            )
        else:
            x = np.pad(x, [(0, 0), (0, 0), *self.pads()], NUMPY_MODES[how["boundary"]])
            cells = (x.shape[2:] - self.window) // how["strides"] + 1
            y = np.zeros((len(x), len(self.b), *cells))
        groups = zip(np.split(x, how["groups"], 1), np.split(w, how["groups"]), np.split(y, how["groups"], 1))
        for (xs, ws, ys), tap in itertools.product(groups, np.ndindex(w.shape[2:])):
            starts = tap * how["dilations"]
            cut = (..., *(slice(a, a + (n - 1) * s + 1, s) for a, n, s in zip(starts, cells, how["strides"])))
            if how["transpose"]:
                ys[cut] += np.einsum("bizyx,io->bozyx", xs, ws[(..., *tap)])
            else:
                ys += np.einsum("bizyx,oi->bozyx", xs[cut], ws[(..., *tap)])
        if how["transpose"]:
            y = y[(..., *(slice(low, -3 - high) for low, high in self.pads()))]
        return y + self.b[:, None, None, None]

    def by_python(self, fp64sim, layout="pytorch", backend="reference"):
        if layout == "pytorch":
            return fp64sim.conv3d(self.x, self.w, bias=self.b, layout=layout, backend=backend, **self.options)
        x, w = np.moveaxis(self.x, 1, 4).copy(), self.w.transpose(2, 3, 4, 1, 0).copy()
        return np.moveaxis(fp64sim.conv3d(x, w, bias=self.b, backend=backend, **self.options), 4, 1)

    def by_command(self, product, backend, ranks):
        np.savez(product.work / "layer.npz", x=self.x, w=self.w, b=self.b)
        words = ["--bias=layer.npz:b", "--layout=pytorch", "--backend", backend]
        for name, value in self.options.items():
            if isinstance(value, (list, np.ndarray)):
                value = ",".join(":".join(map(str, np.ravel(axis))) for axis in value)
            if value is not False:
                words.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
        product.call("conv", "layer.npz:x", "layer.npz:w", "out.npy", *words, ranks=ranks)
        return np.load(product.work / "out.npy")
