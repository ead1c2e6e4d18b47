"""Configs drawn at random: coupled fields, every boundary rule and kernel form, stages, past levels, points."""

import random

AXES = "zyx"


class RandomConfig:
    """Each step is an average of bounded terms, so values stay near 1 and can be compared with the model's."""

    def __init__(self, seed, longest=(14, 20, 45)):
        self.rng = rng = random.Random(seed)
        self.shape = self.draw_shape(longest)
        self.periodic = [rng.random() < 0.35 for _ in AXES]
        self.channels = self.draw_channels()
        self.kernels = {}
        names = list(self.channels)
        self.config = {
            "grid": {"shape": self.shape, "spacing": [1, 0.5, 2]},
            "time": {"steps": rng.randint(7, 13), "dt": 0.25},
            "fields": {name: self.field(name) for name in names},
            "kernels": self.kernels,
            "step": [self.stage() for _ in range(rng.choice([1, 1, 2, 3]))],
            "sources": [
                {"field": rng.choice(names), "at": self.point(), "add": "0.3 + t/10"}
                for _ in range(rng.choice([0, 0, 1, 2]))
            ],
            "probes": {"p": {"field": rng.choice(names), "every": rng.randint(1, 3), "at": self.points(3)}},
            "monitors": {
                "every": rng.choice([5, 100]),
                "values": {"a": "sum(abs(u))", "b": "1 + max(u[t-1]^2)"},
            },
        }

    def draw_shape(self, longest):
        return [1 if self.rng.random() < 0.1 else self.rng.randint(7, n) for n in longest]

    def draw_channels(self):
        return {name: self.rng.choice([1, 1, 2, 3]) for name in "uvw"[: self.rng.randint(1, 3)]}

    def point(self):
        return {
            axis: self.rng.choice([0, 1, self.rng.random(), self.rng.random()]) * n * spacing
            for axis, n, spacing in zip(AXES, self.shape, (1, 0.5, 2))
        }

    def points(self, count):
        return [self.point() for _ in range(count)]

    def field(self, name):
        rng, boundary = self.rng, {}
        for axis, n, periodic in zip(AXES, self.shape, self.periodic):
            if periodic != (rng.random() < 0.04):
                boundary[axis] = "periodic"
            elif n == 1:
                boundary[axis] = rng.choice(["zero", "reflect", "mirror", "nearest"])
            else:
                boundary[f"{axis}_low"], boundary[f"{axis}_high"] = self.rule(), self.rule()
        init = f"1 + sin({rng.random()} * (ix + 3*iy + 7*iz + ic) + t) / 2"
        return {"init": init, "channels": self.channels[name], "boundary": boundary}

    def rule(self):
        value = self.rng.choice(["0.5", "(x + y - z) / 50", "t / 4 + y / 20"])
        given = [{"constant": value}, {"dirichlet": value}, {"neumann": f"({value}) / 9"}]
        robin = {"robin": {"h": "0.3", "ambient": value}}
        return self.rng.choice(["zero", "zero", "reflect", "mirror", "nearest", robin, *given])

    def kernel(self, channels_in, channels_out):
        rng = self.rng

        def weights(shape):
            return (
                [weights(shape[1:]) for _ in range(shape[0])] if shape else rng.choice([0.5, 1, rng.random()])
            )

        def sizes(most):
            return [rng.randint(1, most) for _ in AXES]

        forms = [
            {"type": "laplacian", "order": rng.choice([2, 2, 4, 8]), "scale": 0.02},
            {"type": "derivative", "axis": rng.choice(AXES), "stagger": "forward", "scale": 0.2},
            {"type": "gaussian", "sigma": 1, "radius": 2},
            {"weights": weights(sizes(3)), "normalize": True, "dilation": sizes(2)},
            {"weights": weights([4, 5, 4]), "normalize": True},
        ]
        mixing = {"weights": weights([*sizes(3), channels_in, channels_out]), "normalize": True}
        name = f"K{len(self.kernels)}"
        self.kernels[name] = rng.choice([*forms, mixing]) if channels_in in (1, channels_out) else mixing
        return name

    def term(self, channels):
        rng = self.rng
        name = rng.choice(list(self.channels))
        indices = [f"t-{rng.randint(1, 2)}"] if rng.random() < 0.3 else []
        indices += [f"{axis}{rng.choice('+-')}1" for axis in AXES if rng.random() < 0.15]

        def read(*more):
            return f"{name}[{', '.join([*indices, *more])}]" if indices or more else name

        if rng.random() < 0.6:
            return f"{self.kernel(self.channels[name], channels)}({read()})"
        value = read() if self.channels[name] in (1, channels) else read("1")
        forms = [
            "{0}",
            "{0}",
            "{0} / (1 + {0}^2)",
            "min({0}, 1 + x/50)",
            "where(mod(ix + iy + iz, 2), {0}, t/9)",
        ]
        return rng.choice([*forms, "{0} - mean({0}) / 2"] if rng.random() < 0.2 else forms).format(value)

    def stage(self):
        rng = self.rng
        names = rng.sample(list(self.channels), rng.randint(1, len(self.channels)))
        stage = {
            name: f"0.4 * {name} + 0.3 * ({self.term(self.channels[name])}) + ({self.term(self.channels[name])}) / 3"
            for name in names
        }
        return {"repeat": 2, "do": stage} if rng.random() < 0.1 else stage


class FusableConfig(RandomConfig):
    """Only small stencils, so that whole steps fuse, on grids of several tiles and on flat ones."""

    def __init__(self, seed):
        super().__init__(seed, longest=random.Random(-seed).choice([(12, 45, 90), (24, 9, 70), (7, 60, 40)]))
        rng = self.rng
        self.config["probes"]["q"] = {"field": "u", "from": self.point(), "to": self.point(), "count": 9}
        self.config["sources"] += self.config["sources"][:1]  # two at one point
        if rng.random() < 0.25:
            until = f"max(abs(u[x+1] - u)) + mean(u) / 9 < {rng.random()}"
            self.config["step"].append({"repeat": rng.choice([3, 19]), "until": until, "do": self.stage()})

    def draw_shape(self, longest):
        flat = [
            [1, self.rng.randint(7, 40), self.rng.randint(7, 600)],
            [self.rng.randint(7, 40), 1, 150],
            [3, 4, 5],
        ]
        return self.rng.choice(flat) if self.rng.random() < 0.3 else super().draw_shape(longest)

    def kernel(self, channels_in, channels_out):
        rng, name = self.rng, f"K{len(self.kernels)}"
        sizes = [min(n, rng.choice([1, 3, 3])) for n in self.shape]
        weights = [
            [[rng.choice([0.5, rng.random()]) for _ in range(sizes[2])] for _ in range(sizes[1])]
            for _ in range(sizes[0])
        ]
        forms = [{"type": "laplacian", "scale": 0.02}] * 2 + [{"weights": weights, "normalize": True}]
        if min(self.shape) > 5:
            forms.append({"type": "laplacian", "order": 4, "scale": 0.02})
            forms.append({"type": "derivative", "axis": rng.choice(AXES), "stagger": "forward", "scale": 0.2})
        self.kernels[name] = rng.choice(forms)
        return name

    def draw_channels(self):
        return dict.fromkeys("uv"[: self.rng.randint(1, 2)], self.rng.choice([1, 1, 1, 2]))
