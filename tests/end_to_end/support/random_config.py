"""Configs drawn at random: coupled fields, every boundary rule and kernel form, stages, past levels, points."""

import math
import random
import re

AXES = "zyx"


class RandomConfig:
    """Each step is an average of bounded terms, so values stay near 1 and can be compared with the model's."""

    def __init__(self, seed, longest=(14, 20, 45)):
        self.rng = rng = random.Random(seed)
        self.shape = self.draw_shape(longest)
        self.periodic = [rng.random() < 0.35 for _ in AXES]
        self.channels = self.draw_channels()
        self.kernels, self.wraps = {}, set()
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

    def wrapped(self, formula):
        """A formula of the position may be shifted across a periodic wall only if it repeats."""
        for axis in self.wraps:
            formula = re.sub(rf"\b{axis}\b", f"mod({axis}, n{axis}*d{axis})", formula)
            formula = re.sub(rf"\bi{axis}\b", f"mod(i{axis}, n{axis})", formula)
        return formula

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
                self.wraps.add(axis)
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
            self.wrapped("min({0}, 1 + x/50)"),
            self.wrapped("where(mod(ix + iy + iz, 2), {0}, t/9)"),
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


class EquationConfig(RandomConfig):
    """Adds shifts and kernels on expressions, defines with arguments, scalars, integrators and a varying dt."""

    def __init__(self, seed):
        self.varies = seed % 2 == 1
        super().__init__(seed, longest=(14, 16, 30))
        rng, config = self.rng, self.config
        config["scalars"] = {"s": 0.5, "n": 0}
        config["define"] = {
            "bent(q)": "q / (1 + q^2)",
            "mixed(a, b)": "(bent(a) + a * bent(b) / 4) * (1 - s/9)",
        }
        config["step"][0 : rng.randint(0, 1)] = [self.integration()]
        both = {"s": "(s + mean(abs(u))) / 3", "u": "u * (1 - s/20)"}
        config["step"] += [rng.choice([both, {"s": "0.5 + t/9"}]), {"repeat": 2, "do": {"n": "n + s"}}]
        config["sources"] = [{"field": "u", "at": self.point(), "rate": "s + t/10"}]
        config["probes"]["q"] = {"field": "u", "every_time": 0.4, "at": self.points(2), "last": True}
        values = {"m": "mean(u)", "spread": "mean((u - m)^2)", "all": "m + spread + n + dt"}
        config["monitors"] = {"every_time": 0.75, "values": values}
        config["time"]["steps"] = 5
        if self.varies:
            config["time"] = {"end": 1.1, "dt": "0.15 + 0.1 / (1 + s + max(abs(u[x+1] - u)))"}

    def draw_shape(self, longest):
        return [1 if self.rng.random() < 0.2 else self.rng.randint(11, n) for n in longest]

    def rule(self):
        return {"dirichlet": "s + t/5"} if self.rng.random() < 0.2 else super().rule()

    def term(self, channels):
        rng, inner = self.rng, super().term(channels)
        if self.varies:
            inner = inner.replace("t-1", "t").replace("t-2", "t")
        costly = f"mixed({inner}, {self.wrapped(rng.choice(['x + y/2', 'iz', 's', 'mean(u)', 'u[0]']))})"
        a, b = (f"{rng.choice(AXES)}{rng.choice('+-')}1" for _ in range(2))
        forms = [
            f"({inner})[{a}]",
            f"({costly}[{a}] + {costly}[{b}] + {costly}) / 3",
            f"{self.kernel(channels, channels)}({costly} + ic/9)"
            if "K" not in inner
            else f"bent({inner})[{a}]",
            f"{rng.choice(['lap', 'lap', 'wide'])}({inner} * (1 + {self.wrapped('x')}/99))",
            f"lap(lap({costly}))" if "K" not in inner else inner,
        ]
        self.kernels["lap"] = {"type": "laplacian", "scale": 0.02}
        self.kernels["wide"] = {"type": "gaussian", "sigma": 1, "radius": 2}
        return rng.choice(forms)

    def integration(self):
        rng = self.rng
        names = rng.sample(list(self.channels), rng.randint(1, len(self.channels)))
        stage = {
            "integrate": {name: f"{self.term(self.channels[name])} - {name} * (1 + t/4)" for name in names},
            "method": rng.choice(["euler", "heun", "ssprk3", "rk4", "rkl2"]),
        }
        if stage["method"] == "rkl2":
            stage["euler_dt"] = rng.choice([0.06, "0.05 + s/20"])
        if rng.random() < 0.5:
            stage["before"] = {"s": "0.4 + t/7"}
        if rng.random() < 0.5:
            stage["after"] = {"u": "min(u, 1.3 + t/9)", "n": "n + 1"}
        return stage


class SolveConfig(RandomConfig):
    """Adds an implicit step of a random operator, under random walls. It is near enough to 1 to be regular."""

    def __init__(self, seed):
        super().__init__(seed, longest=(12, 14, 20))
        rng, config = self.rng, self.config
        self.kernels["lap"] = {"type": "laplacian", "order": rng.choice([2, 2, 4])}
        a, b = rng.choice(AXES), rng.choice(AXES)
        config["define"] = {"k": rng.choice(["1.5", "2 + t", self.wrapped("1 + x/9"), "1 / (1 + v[0]^2)"])}
        config["define"]["flux"] = f"(k + k[{a}+1]) * (u[{a}+1] - u)"
        terms = [
            "lap(u)",
            "k * lap(u)",
            f"flux - flux[{a}-1]",
            f"k * (u[{b}-1] - u)",
            f"(u[{a}+1])[{b}-1] / 9",
        ]
        operator = " + ".join(rng.sample(terms, rng.randint(1, 3)))
        equation = f"u - ({operator}) / 4 == v[0] + u[t-1] / 2"
        config["step"].insert(rng.randint(0, 1), {"solve": equation, "for": "u", "tolerance": 1e-14})
        config["time"]["steps"] = 3

    def draw_channels(self):
        return {"u": 1, "v": self.rng.choice([1, 2])}


class FusableConfig(RandomConfig):
    """Only small stencils, so that whole steps fuse, on grids of several tiles and on flat ones."""

    def __init__(self, seed):
        super().__init__(seed, longest=random.Random(-seed).choice([(12, 45, 90), (24, 9, 70), (7, 60, 40)]))
        rng = self.rng
        self.config["probes"]["q"] = {"field": "u", "from": self.point(), "to": self.point(), "count": 9}
        self.config["sources"] += self.config["sources"][:1]  # two at one point
        if rng.random() < 0.25:
            until = f"max(abs(u[x+1] - u)) + mean(u) / 9 < {rng.random()}"
            self.config["step"].append(
                {"repeat": rng.choice([3, 19]), "until": until, "otherwise": "continue", "do": self.stage()}
            )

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


class IntermediatesConfig(FusableConfig):
    """Each stage reads costly expressions at several cells, and some of those do so in turn."""

    def __init__(self, seed):
        super().__init__(seed)
        self.config["step"] = self.config["step"][:1]
        self.config["time"]["steps"] = 4
        del self.config["monitors"], self.config["probes"]
        self.config["define"] = {"costly(q)": "1 / sqrt(1 + q^2) + q / (2 + q^2) / (3 + t + q^2)"}

    def shift(self):
        axes = [axis for axis, n in zip(AXES, self.shape) if n > 1]
        return ", ".join(
            f"{axis}{self.rng.choice(['-1', '-1', '+1', '+1', '-2'])}"
            for axis in self.rng.sample(axes, min(len(axes), self.rng.choice([1, 1, 2])))
        )

    def term(self, channels):
        rng, name = (
            self.rng,
            self.rng.choice([name for name, n in self.channels.items() if n in (1, channels)]),
        )
        value = rng.choice([name, f"{name}[{self.shift()}]", f"{name} * {name}[{self.shift()}]"])
        value += rng.choice(["", "", " + " + self.wrapped("(x + iz) / 50")])
        for _ in range(rng.choice([1, 1, 2])):
            value = f"(costly({value})[{self.shift()}] - costly({value}) / 2)"
        return value


def random_schedule(rng, shape):
    split = [
        min(n, k)
        for n, k in zip(shape, rng.sample(rng.choice([(1, 1, 1), (1, 1, 2), (1, 1, 3), (1, 2, 2)]), 3))
    ]
    environment = {
        "FP64SIM_DEPTH": rng.choice([0, 1, 2, 3, 5, 8]),
        "FP64SIM_CPU_TILE": f"{rng.randint(1, 5)},{rng.randint(1, 9)},{rng.choice([7, 16, 999])},{rng.randint(1, 3)}",
        "FP64SIM_MESSAGE_BYTES": rng.choice([256, 1 << 30]),
    }
    options = ["--threads", rng.randint(1, 3), "--decomposition", ",".join(map(str, split))]
    return options, {"ranks": math.prod(split), "env": environment}
