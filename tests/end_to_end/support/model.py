"""fp64sim's numerics as a slow, plain NumPy program that shares no code with it.

It says what a valid config computes. It validates little, and its random numbers are not the product's.
Every value is an array with axes (z, y, x, channel), or broadcasts to one.
"""

import ast
import contextlib
import copy
import itertools
import math
import re
from fractions import Fraction
from functools import reduce
from pathlib import Path

import h5py
import numpy as np
import yaml
from scipy import optimize
from scipy.sparse import linalg

AXES = "zyx"
SHIFT = "the shift"  # among the names of an expression
NUMPY_PAD = {
    "periodic": "wrap",
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "zero": "constant",
}


def minimum(a, b):
    """NumPy's, but with -0 below +0."""
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def maximum(a, b):
    return -minimum(-a, -b)


FUNCTIONS = {
    **{n: getattr(np, n) for n in "abs sqrt exp log sin cos tan sinh cosh tanh floor ceil sign mod".split()},
    **{n: getattr(np, n) for n in "expm1 log1p log2 log10 hypot cbrt round".split()},
    **{"a" + n: getattr(np, "arc" + n) for n in "sin cos tan tan2 sinh cosh tanh".split()},
    "erfc": np.vectorize(math.erfc),
    "pow": np.power,
    "erf": np.vectorize(math.erf),
    "channel_sum": lambda a: a.sum(axis=3, keepdims=True),
    "min": lambda *a: reduce(minimum, a),
    "max": lambda *a: reduce(maximum, a),
    "clamp": lambda v, lo, hi: minimum(maximum(v, lo), hi),
    "where": lambda c, a, b: np.where(c != 0, a, b),
}
REDUCTIONS = {
    "sum": lambda a: math.fsum(a.flat),
    "mean": lambda a: math.fsum(a.flat) / a.size,
    "min": np.min,
    "max": np.max,
}
METHODS = {  # in the form that Model.integrate reads
    "euler": [(1, [(0, 1)], [(0, 1)])],
    "heun": [(1, [(0, 1)], [(0, 1)]), (1, [(0, 1 / 2), (1, 1 / 2)], [(1, 1 / 2)])],
    "ssprk3": [
        (1, [(0, 1)], [(0, 1)]),
        (1 / 2, [(0, 3 / 4), (1, 1 / 4)], [(1, 1 / 4)]),
        (1, [(0, 1 / 3), (2, 2 / 3)], [(2, 2 / 3)]),
    ],
    "rk4": [
        (1 / 2, [(0, 1)], [(0, 1 / 2)]),
        (1 / 2, [(0, 1)], [(1, 1 / 2)]),
        (1, [(0, 1)], [(2, 1)]),
        (1, [(0, 1)], [(0, 1 / 6), (1, 1 / 3), (2, 1 / 3), (3, 1 / 6)]),
    ],
}
OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Not: np.logical_not,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


class Loader(yaml.SafeLoader):
    """Leaves numbers, and words like `no`, as text."""

    yaml_implicit_resolvers = {
        first: [
            r
            for r in resolvers
            if r[0].endswith(("merge", "null")) or (r[0].endswith("bool") and first in "tTfF")
        ]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def parse(text):
    """Python's grammar has the same precedence. Names get a prefix, so that `lambda` is one."""

    def prefixed(m):
        return m[0] if m[0] in ("and", "or", "not") else "_" + m[0]

    text = re.sub(r"(?<![\w.])[A-Za-z_]\w*", prefixed, " ".join(str(text).split()))
    text = re.sub(r"(?<![\w.])0+(?=\d)", "", text)
    return ast.parse(text.replace("^", "**"), mode="eval").body


def substituted(node, arguments):
    class Substitution(ast.NodeTransformer):
        def visit_Name(self, name):
            return copy.deepcopy(arguments.get(name.id, name))

    return Substitution().visit(node)


def difference_weights(offsets, degree):
    """Exact weights: the derivative at 0 of each Lagrange polynomial through the offsets."""
    weights = []
    for a in offsets:
        poly = [Fraction(1)]
        for b in (b for b in offsets if b != a):
            poly = [(lo - b * hi) / (a - b) for lo, hi in zip([0] + poly, poly + [0])]
        weights.append(float(poly[degree] * math.factorial(degree)))
    return np.array(weights)


def listed(stages):
    return stages if isinstance(stages, list) else [stages]


def along(values, axis, ndim=4):
    return (np.asarray(values) * 1.0).reshape([-1 if a == axis else 1 for a in range(ndim)])


class Model:
    kind, functions, operators, reductions = float, FUNCTIONS, OPERATORS, REDUCTIONS

    def __init__(self, config, folder="."):
        self.config = {key: value for key, value in config.items() if value is not None}
        self.folder, self.it, self.t, self.last_dt = Path(folder), 0, 0.0, 0.0
        self.defines = {
            key.partition("(")[0]: (["_" + word for word in re.findall(r"\w+", key)[1:]], formula)
            for key, formula in self.section("define").items()
        }
        self.field_specs = {
            name: spec
            if isinstance(spec, dict) and "file" not in spec
            else {"init": 0 if spec is None else spec}
            for name, spec in config["fields"].items()
        }
        self.fields, self.past, self._shape = {}, {}, None
        self.scalars, self.due_times, self.passes = {}, {}, ()
        self.clocks, self.at_first_use = {}, {}  # by step; and the scalars as this step first used each field
        self.dt_varies = self.changes(self.config["time"].get("dt", 1))
        self.scalars = {name: self.number(value or 0) for name, value in self.section("scalars").items()}
        self.kernels = {name: self.kernel(spec) for name, spec in self.section("kernels").items()}
        for name, spec in self.field_specs.items():
            self.fields[name] = self.initial(spec.get("init", 0), spec.get("channels"), 0)
        self.start = self.fields
        self.run_stages(self.config.get("setup", []))
        self.set_up = {name: value for name, value in self.fields.items() if value is not self.start[name]}
        self.monitors, self.probes = [], {name: [] for name in self.section("probes")}

    def section(self, name):
        return self.config.get(name, {})

    # Constants and the grid

    def number(self, value):
        return float(np.asarray(self.evaluate(value, {})).item())

    def triple(self, value, default):
        if isinstance(value, dict):
            value = [value.get(axis, default) for axis in AXES]
        elif not isinstance(value, list):
            value = [default if value is None else value] * 3
        return [None if v is None else self.number(v) for v in value]

    def integers(self, value, default):
        return [None if v is None else round(v) for v in self.triple(value, default)]

    @property
    def shape(self):
        if self._shape is None and "shape" in self.section("grid"):
            self._shape = tuple(self.integers(self.section("grid")["shape"], 1))
        elif self._shape is None:
            files = (s["init"] for s in self.field_specs.values() if isinstance(s.get("init"), dict))
            self._shape = self.volume(next(files)).shape[:3]
        return self._shape

    def spacing(self, axis):
        grid = self.section("grid")
        if "size" in grid:
            size = self.triple(grid["size"], None)[axis]
            return 1.0 if size is None else size / self.shape[axis]
        return self.triple(grid.get("spacing"), 1)[axis]

    def origin(self, axis):
        return self.triple(self.section("grid").get("origin"), 0)[axis]

    def changes(self, formula):
        return any(
            word in ("t", "it", *self.field_specs, *self.section("scalars"))
            or (word in self.defines and self.changes(self.defines[word][1]))
            for word in re.findall(r"[A-Za-z_]\w*", str(formula))
        )

    @property
    def dt(self):
        return self.last_dt if self.dt_varies else self.number(self.config["time"].get("dt", 1))

    @property
    def is_complete(self):
        time = self.config["time"]
        if "steps" in time:
            return self.it == round(self.number(time["steps"]))
        return self.t >= self.number(time["end"]) - 1e-9 * self.dt

    def position(self, indices):
        """The variables of position, for cell indices given per axis."""
        names = {}
        for a, index in enumerate(indices):
            names["i" + AXES[a]] = along(index, a)
            names[AXES[a]] = self.origin(a) + (along(index, a) + 0.5) * self.spacing(a)
        return names

    def cells(self):
        return self.position([np.arange(n) for n in self.shape])

    # Files and initial values

    def array(self, spec):
        path = self.folder / spec["file"]
        if "dtype" in spec:
            return np.fromfile(path, spec["dtype"]).astype(float)
        if path.suffix.lower() == ".npy":
            return np.load(path).astype(float)
        with h5py.File(path, "r") as file:
            names = []
            file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
            dataset = file[spec.get("dataset") or names[0]]
            data = dataset[...].astype(float)
            data[data == dataset.attrs.get("_FillValue", np.nan)] = np.nan
            return data * dataset.attrs.get("scale_factor", 1) + dataset.attrs.get("add_offset", -0.0)

    def volume(self, spec):
        data, first = self.array(spec), spec.get("layout") == "channels_first"
        order = [spec.get("axes", AXES).index(axis) for axis in AXES]
        if "dtype" in spec:
            shape = [self.shape[AXES.index(axis)] for axis in spec.get("axes", AXES)]
            data = data.reshape((-1, *shape) if first else (*shape, -1))
        data = data[0] if data.ndim == 5 else data
        return (data[..., None] if data.ndim == 3 else np.moveaxis(data, 0, -1) if first else data).transpose(
            *order, 3
        )

    def initial(self, init, channels, it):
        if isinstance(init, dict):
            value = self.volume(init)
            return np.broadcast_to(
                value, (*self.shape, round(self.number(channels or value.shape[-1])))
            ).copy()
        return self.field_value(
            init, channels and round(self.number(channels)), {"it": it, "t": it * self.dt}
        )

    def field_value(self, expression, channels, names):
        names = {**self.cells(), "ic": along(range(channels or 1), 3), **names}
        if isinstance(expression, list):
            parts = [self.field_value(e, 1, {**names, "ic": along([c], 3)}) for c, e in enumerate(expression)]
            return np.concatenate(parts, axis=3)
        value = np.asarray(self.evaluate(expression, names), self.kind)
        return np.broadcast_to(
            value, (*self.shape, channels or (value.shape[-1] if value.ndim else 1))
        ).copy()

    def level(self, name, back):
        if back == 0:
            return self.fields[name]
        if self.it - back not in self.past.setdefault(name, {}):
            assert back <= 16
            spec, k = self.field_specs[name], back - self.it
            history, now = spec.get("history", []), self.fields
            if k > len(history) and name in self.set_up:
                return self.set_up[name]
            self.fields = {**now, **self.start}  # an `init` reads the other fields as they start
            init = history[k - 1] if k <= len(history) else spec.get("init", 0)
            self.past[name][-k] = self.initial(init, now[name].shape[-1], -k)
            self.fields = now
        return self.past[name][self.it - back]

    # Kernels

    def kernel(self, spec):
        if "adjoint" in spec:
            return None
        weights, center = self.weights(spec), [None] * 3
        if spec.get("stagger") and weights.size > 1:
            axis = AXES.index(spec["axis"])
            center[axis] = weights.shape[axis] // 2 - (spec["stagger"] == "forward")
        if spec.get("flip"):
            weights = weights[::-1, ::-1, ::-1]
        if spec.get("normalize"):
            weights = weights / weights.sum(axis=(0, 1, 2, 3)[: min(weights.ndim, 4)])
        weights = weights * self.number(spec.get("scale", 1))
        dilation = self.integers(spec.get("dilation"), 1)
        for a, given in enumerate(self.integers(spec.get("center"), None)):
            usual = (
                (weights.shape[a] - 1) * dilation[a] // 2 if center[a] is None else center[a] * dilation[a]
            )
            center[a] = usual if given is None else given
        return weights, center, dilation

    def weights(self, spec):
        def numbers(nested):
            return np.vectorize(self.number, otypes=[self.kind])(np.array(nested, object))

        def outer(lines):
            return reduce(np.multiply, (along(line, a, 3) for a, line in enumerate(lines)))

        def radii(default):
            return [
                0 if n == 1 else r for n, r in zip(self.shape, self.integers(spec.get("radius"), default))
            ]

        kind, half = spec.get("type"), round(self.number(spec.get("order", 2))) // 2
        if kind == "laplacian":
            line = difference_weights(range(-half, half + 1), 2)
            weights = np.zeros([1 if n == 1 else 2 * half + 1 for n in self.shape])
            for a in (a for a in range(3) if self.shape[a] > 1):
                weights[tuple(slice(None) if b == a else weights.shape[b] // 2 for b in range(3))] += (
                    line / self.spacing(a) ** 2
                )
            return weights
        if kind == "derivative":
            axis, degree = AXES.index(spec["axis"]), round(self.number(spec.get("degree", 1)))
            offsets = (
                [Fraction(2 * k + 1, 2) for k in range(-half, half)]
                if spec.get("stagger")
                else range(-half, half + 1)
            )
            line = difference_weights(offsets, degree) if self.shape[axis] > 1 else [0]
            return along(line, axis, 3) / self.spacing(axis) ** degree
        if kind == "gaussian":
            lines = []
            for a, (sigma, radius) in enumerate(zip(self.triple(spec["sigma"], 0), radii(None))):
                sigma /= self.spacing(a)
                radius = int(4 * sigma + 0.5) if radius is None else radius
                line = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2) if sigma else np.ones(1)
                lines.append(line / line.sum())
            return outer(lines)
        if kind == "box":
            return outer([np.full(2 * r + 1, 1 / (2 * r + 1)) for r in radii(0)])
        if "fill" in spec:
            return np.full([round(self.number(n)) for n in spec["shape"]], self.number(spec["fill"]))
        if "separable" in spec:
            return outer([numbers(spec["separable"].get(axis, [1])) for axis in AXES])
        if "profile" in spec:
            offset = {
                AXES[a]: along(np.arange(-r, r + 1) * self.spacing(a), a) for a, r in enumerate(radii(0))
            }
            r = np.sqrt(sum(v * v for v in offset.values()))
            return np.broadcast_to(self.evaluate(spec["profile"], {**offset, "r": r}), r.shape)[..., 0]
        weights = numbers(spec["weights"]) if "weights" in spec else self.array(spec)
        return (
            weights.transpose(2, 3, 4, 1, 0)
            if spec.get("layout") == "pytorch" and weights.ndim == 5
            else weights
        )

    # Boundaries

    def rule(self, name, axis, side):
        for boundary in (self.field_specs[name].get("boundary"), self.config.get("boundary")):
            if (
                isinstance(boundary, dict)
                and not {"constant", "dirichlet", "neumann", "robin"} & boundary.keys()
            ):
                boundary = next(
                    (boundary[k] for k in (f"{AXES[axis]}_{side}", AXES[axis], "default") if k in boundary),
                    None,
                )
            if boundary is not None:
                return boundary
        return None

    def clock_of(self, name, back):
        """What the walls of a past level read."""
        if back == 0:
            return {}
        it = self.it - back
        _, at_start, at_first_use = self.clocks.get(max(it, 0), (0, self.scalars, {}))
        scalars = at_first_use.get(name, at_start) if it >= 0 else at_start
        return {**scalars, "it": it, "t": self.clocks[it][0] if it >= 0 else it * self.dt}

    def note_use(self, name, scalars=None):
        self.at_first_use.setdefault(name, dict(scalars or self.scalars))

    def padded(self, name, data, reach, clock):
        indices = [np.arange(n) for n in self.shape]
        for a in (a for a in range(3) if reach[a]):
            n, r = self.shape[a], reach[a]
            low, high = (self.rule(name, a, side) or "nearest" for side in ("low", "high"))  # for a probe
            if low == high and isinstance(low, str):
                data = np.pad(data, [(r, r) if b == a else (0, 0) for b in range(4)], NUMPY_PAD[low])
            else:
                below = [self.ghost(low, data, indices, a, m, False, clock) for m in range(r, 0, -1)]
                above = [self.ghost(high, data, indices, a, m, True, clock) for m in range(1, r + 1)]
                data = np.concatenate([*below, data, *above], axis=a)
            indices[a] = np.arange(-r, n + r) % n if low == "periodic" else np.arange(-r, n + r)
        return data

    def ghost(self, rule, data, indices, axis, m, high, clock):
        n = self.shape[axis]

        def inside(k):
            assert k < n, "the stencil reaches further than the axis is long"
            return data.take([n - 1 - k if high else k], axis)

        if isinstance(rule, str):
            return (
                np.zeros_like(inside(0))
                if rule == "zero"
                else inside({"reflect": m - 1, "mirror": m, "nearest": 0}[rule])
            )
        ((kind, expression),) = rule.items()
        place = (n - 1 + m if high else -m) if kind == "constant" else (n - 0.5 if high else -0.5)
        where = self.position([[place] if a == axis else index for a, index in enumerate(indices)])
        where.update(clock, ic=along(range(data.shape[3]), 3))
        if kind == "robin":
            a = (m - 0.5) * self.spacing(axis) * self.evaluate(expression["h"], where)
            return (inside(m - 1) * (1 - a) + 2 * a * self.evaluate(expression["ambient"], where)) / (1 + a)
        value = self.evaluate(expression, where)
        if kind == "constant":
            return np.broadcast_to(value, inside(0).shape)
        return (
            2 * value - inside(m - 1)
            if kind == "dirichlet"
            else inside(m - 1) + (2 * m - 1) * self.spacing(axis) * value
        )

    # Expressions

    def evaluate(self, expression, names):
        if isinstance(expression, list):
            items = np.broadcast_arrays(
                *(self.evaluate(e, names) + np.zeros((1, 1, 1, 1)) for e in expression)
            )
            return np.concatenate(items, axis=3)
        if isinstance(expression, (int, float)):
            return float(expression)
        return self.node(expression if isinstance(expression, ast.AST) else parse(expression), names)

    def node(self, node, names):
        def apply(operator, *operands):
            return np.asarray(self.operators[type(operator)](*operands)) * 1.0

        if isinstance(node, ast.Constant):
            return float(node.value)
        if isinstance(node, ast.UnaryOp):
            return apply(node.op, self.node(node.operand, names))
        if isinstance(node, ast.BinOp):
            return apply(node.op, self.node(node.left, names), self.node(node.right, names))
        if isinstance(node, ast.Compare):
            return apply(node.ops[0], self.node(node.left, names), self.node(node.comparators[0], names))
        if isinstance(node, ast.BoolOp):
            return reduce(lambda a, b: apply(node.op, a, b), (self.node(v, names) for v in node.values))
        if isinstance(node, ast.Call):
            return self.call(node.func.id[1:], node.args, names)
        if self.is_field(node, names):
            return self.stencil(node, names, np.ones((1, 1, 1)), [0] * 3, [1] * 3)
        return (
            self.indexed(node, names)
            if isinstance(node, ast.Subscript)
            else self.variable(node.id[1:], names)
        )

    def is_field(self, node, names):
        node = node.value if isinstance(node, ast.Subscript) else node
        return isinstance(node, ast.Name) and node.id[1:] in self.fields and node.id[1:] not in names

    def moved(self, names, shift):
        """The names as seen from another cell or step. The shift goes into every field that is read."""
        total = {axis: names.get(SHIFT, {}).get(axis, 0) + shift.get(axis, 0) for axis in "zyxt"}
        if "ix" not in names:
            return {**names, SHIFT: total}
        indices = [np.ravel(names["i" + axis]) + shift.get(axis, 0) for axis in AXES]
        return {**names, **self.position(indices), SHIFT: total}

    def indexed(self, node, names):
        shift, channels = self.indices(node)
        count = max(len(each) for each in shift.values())
        values = []
        for c in range(count):
            own = {axis: int(each[c % len(each)]) for axis, each in shift.items()}
            value = self.node(node.value, self.moved(names, own)) + np.zeros((1, 1, 1, 1))
            values.append(value if count == 1 else value[..., [c % value.shape[3]]])
        value = np.concatenate(np.broadcast_arrays(*values), axis=3)
        return value if channels is None else value[..., channels]

    def variable(self, name, names):
        if name in names:
            return names[name]
        if name in self.section("params"):
            return self.evaluate(self.section("params")[name], {})
        if name in self.scalars:
            return self.scalars[name]
        if name in self.defines:
            return self.evaluate(self.defines[name][1], names)
        if name in ("dz", "dy", "dx", "nz", "ny", "nx"):
            axis = AXES.index(name[1])
            return self.spacing(axis) if name[0] == "d" else float(self.shape[axis])
        return {
            "pi": lambda: math.pi,
            "dt": lambda: self.dt,
            "it": lambda: self.it,
            "t": lambda: self.t,
        }.get(name, lambda: self.monitor_values[name])()

    def call(self, name, args, names):
        if "adjoint" in self.section("kernels").get(name, {}):
            return self.transposed(self.section("kernels")[name]["adjoint"], args[0], names)
        if name in self.section("kernels"):
            apply = self.stencil if self.is_field(args[0], names) else self.tap_by_tap
            return apply(args[0], names, *self.kernels[name])
        if name in self.defines:
            parameters, formula = self.defines[name]
            items = formula if isinstance(formula, list) else [formula]
            return self.evaluate(
                [substituted(parse(item), dict(zip(parameters, args))) for item in items], names
            )
        if name in REDUCTIONS and len(args) == 1:
            names = {**names, **self.cells(), SHIFT: {}}
        values = [self.node(arg, names) for arg in args]
        if table := self.section("tables").get(name):
            x, y = np.vectorize(self.number)(np.array(table["points"], object)).T
            wraps = table.get("outside") == "periodic"
            return np.interp(x[0] + (values[0] - x[0]) % np.ptp(x) if wraps else values[0], x, y)
        if name in ("uniform", "normal"):
            rng = np.random.default_rng([int(values[0]), int(names.get("it", self.it)) + 16, *self.passes])
            return getattr(rng, name)(size=(*self.shape, names["ic"].size))
        if name in REDUCTIONS and len(values) == 1:
            return self.reductions[name](values[0] + np.zeros((*self.shape, 1)))
        return self.functions[name](*values)

    def indices(self, node):
        """The shifts, each one number or one per channel, and the channels picked."""
        shift, channels = dict.fromkeys("zyxt", np.zeros(1, int)), None
        if isinstance(node, ast.Subscript):
            for index in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
                axis = next(
                    (n.id[1:] for n in ast.walk(index) if isinstance(n, ast.Name) and n.id[1:] in shift), None
                )
                value = np.ravel(self.node(index, dict.fromkeys(shift, 0.0))).round().astype(int)
                shift, channels = ({**shift, axis: value}, channels) if axis else (shift, value)
        return shift, channels

    def reference(self, node):
        """A field's name, with its indices."""
        shift, channels = self.indices(node)
        node = node.value if isinstance(node, ast.Subscript) else node
        if node.id[1:] in self.section("define"):
            return self.reference(parse(self.section("define")[node.id[1:]]))
        return (
            node.id[1:],
            shift,
            np.arange(self.fields[node.id[1:]].shape[3]) if channels is None else channels,
        )

    def transposed(self, kernel, node, names):
        """For a kernel that the config applies to a plain field, and an adjoint that is not shifted."""
        field = re.search(rf"\b{kernel}\((\w+)\)", str(self.config))[1]
        weights, center, dilation = self.kernels[kernel]
        offsets = [np.arange(weights.shape[a]) * dilation[a] - center[a] for a in range(3)]
        reach = [int(np.abs(each).max()) for each in offsets]
        result = np.zeros_like(self.fields[field])
        numbers = np.arange(result.size, dtype=float).reshape(result.shape)
        factors, scaled_sources = (
            self.padded(field, values, reach, {}) - self.padded(field, result, reach, {})
            for values in (result + 1, numbers)
        )
        value, spread = self.node(node, names) + np.zeros((*self.shape, 1)), np.zeros_like(factors)
        for q in np.ndindex(weights.shape[:3]):
            view = spread[tuple(slice(reach[a] + offsets[a][q[a]], None) for a in range(3))]
            view[tuple(map(slice, self.shape))] += (
                value @ weights[q].T if weights.ndim == 5 else value * weights[q]
            )
        used = factors != 0
        np.add.at(
            result.reshape(-1),
            np.round((scaled_sources[used] / factors[used]).real).astype(int),
            (factors * spread)[used],
        )
        return result

    def tap_by_tap(self, node, names, weights, center, dilation):
        result = np.zeros((*self.shape, 1))
        for q in (q for q in np.ndindex(weights.shape[:3]) if np.any(weights[q])):
            shift = {axis: q[a] * dilation[a] - center[a] for a, axis in enumerate(AXES)}
            value = self.node(node, self.moved(names, shift)) + np.zeros((*self.shape, 1))
            result = result + (value @ weights[q] if weights.ndim == 5 else value * weights[q])
        return result

    def stencil(self, node, names, weights, center, dilation):
        name, shift, channels = self.reference(node)
        shift = {axis: own + names.get(SHIFT, {}).get(axis, 0) for axis, own in shift.items()}
        offsets = [np.arange(weights.shape[a]) * dilation[a] - center[a] for a in range(3)]
        reach = [int(np.abs(np.add.outer(offsets[a], shift[AXES[a]])).max()) for a in range(3)]
        for a, (side, sign) in itertools.product(range(3), [("low", -1), ("high", 1)]):
            crosses = (sign * np.add.outer(offsets[a], shift[AXES[a]]) > 0).any()
            if crosses and isinstance(rule := self.rule(name, a, side), dict) and self.changes(rule):
                self.note_use(name)
        back = -int(shift["t"][0])
        data = self.padded(name, self.level(name, back), reach, self.clock_of(name, back))
        shifts = np.transpose([np.broadcast_to(shift[axis], data.shape[3]) for axis in AXES])
        data = np.stack([np.roll(data[..., c], -shifts[c], (0, 1, 2)) for c in channels], axis=3)
        result = np.zeros((*self.shape, weights.shape[4] if weights.ndim == 5 else data.shape[3]))
        for q in np.ndindex(weights.shape[:3]):
            if np.any(weights[q]):
                view = data[tuple(slice(reach[a] + offsets[a][q[a]], None) for a in range(3))][
                    tuple(map(slice, self.shape))
                ]
                result = result + (view @ weights[q] if weights.ndim == 5 else view * weights[q])
        return result

    # Running

    def corners(self, point, spec, ghosts=(0, 0, 0)):
        """The cells round a point of a source or a probe, each with its weight. They count from the ghosts."""
        sides = []
        for a, n in enumerate(self.shape):
            place = 0 if n == 1 else (point[a] - self.origin(a)) / self.spacing(a) - 0.5
            radius = 4 if spec.get("interpolation") == "sinc" and n > 1 else 1
            wraps = self.rule(spec["field"].partition("[")[0], a, "low") == "periodic"
            if not wraps:
                place = min(max(place, -ghosts[a] / 2), n - 1 + ghosts[a] / 2)
                radius = max(1, min(radius, math.floor(place) + 1, n - 1 - math.floor(place)))
            cells = math.floor(place) + np.arange(1 - radius, radius + 1)
            weights = 1 - np.abs(cells - place)
            if radius > 1:
                b = {2: 2.94, 3: 4.53, 4: 6.31}[radius]
                weights = np.sinc(cells - place) * np.i0(b * np.sqrt(1 - ((cells - place) / radius) ** 2))
                weights /= weights.sum()
            sides.append(list(zip((cells if ghosts[a] and not wraps else cells % n) + ghosts[a], weights)))
        return [(tuple(i for i, _ in c), math.prod(w for _, w in c)) for c in itertools.product(*sides)]

    def points(self, probe):
        if "file" in probe.get("at", {}):
            return self.array(probe["at"])[:, ::-1]
        if "at" in probe:
            return [
                self.triple(p, 0) for p in (probe["at"] if isinstance(probe["at"], list) else [probe["at"]])
            ]
        return np.linspace(
            self.triple(probe["from"], 0),
            self.triple(probe["to"], 0),
            round(self.number(probe["count"])),
        )

    def run_stages(self, stages):
        for stage in listed(stages):
            if "integrate" in stage and "integrate" not in self.fields:
                self.integrate(stage)
            elif "solve" in stage and "solve" not in self.fields:
                self.solve(stage["for"], "({}) - ({})".format(*stage["solve"].split(" == ", 1)))
            elif "repeat" in stage:
                outer = self.passes
                for number in range(round(self.number(stage["repeat"]))):
                    self.passes = (*outer, number)
                    self.run_stages(stage["do"])
                    if self.evaluate(stage.get("until", 0), self.cells()):
                        break
                self.passes = outer
            else:
                scalars = {n: self.number(e) for n, e in stage.items() if n in self.scalars}
                self.fields = {**self.fields, **self.new_values(stage)}
                self.scalars.update(scalars)

    def new_values(self, stage):
        for name in stage.keys() & self.fields.keys():
            self.note_use(name)
        return {
            n: self.field_value(e, self.fields[n].shape[3], {}) for n, e in stage.items() if n in self.fields
        }

    def solve(self, name, imbalance):
        """To rounding, by GMRES, which leaves alone the cells whose equation is 0 == 0 and a mean that is open.

        An equation that is not linear goes to SciPy's least squares.
        """
        start = self.fields[name]
        self.note_use(name, self.clocks.get(self.it, (0, None))[1])

        def at(values):
            self.fields = {**self.fields, name: values.reshape(start.shape)}
            return self.field_value(imbalance, 1, {}).ravel()

        at_zero, large = at(np.zeros(start.size)), 2.0**40  # so that subtracting loses no digits
        trial = np.linspace(0.5, 1, start.size)
        if not np.allclose(
            at(2 * trial) - at(trial), at(trial) - at_zero, atol=1e-9 * np.abs(at(trial)).max()
        ):
            values = optimize.least_squares(at, start.ravel() + trial, xtol=1e-15, ftol=None, gtol=None).x
            at(values)
            return
        operator = linalg.LinearOperator((start.size,) * 2, lambda v: (at(large * v) - at_zero) / large)
        values = start.ravel()
        for _ in range(3):  # each gains five digits
            if size := np.linalg.norm(rest := at(values)):
                floor = 1e-15 * np.linalg.norm(at_zero) / size
                values = (
                    values - size * linalg.gmres(operator, rest / size, atol=floor, restart=200, maxiter=2)[0]
                )
        at(values)

    def integrate(self, stage):
        """Each row is (time, weights of the values so far, weights of dt times their derivatives)."""
        method, start = stage.get("method", "rk4"), self.t
        rows = self.rkl2(self.dt / self.number(stage["euler_dt"])) if method == "rkl2" else METHODS[method]
        values, rates = [], []
        for time, of_values, of_rates in rows:
            self.run_stages(stage.get("before", []))
            values.append(self.fields)
            rates.append(self.new_values(stage["integrate"]))
            new = {
                n: sum(w * values[i][n] for i, w in of_values)
                + self.dt * sum(w * rates[i][n] for i, w in of_rates)
                for n in stage["integrate"]
            }
            self.fields, self.t = {**self.fields, **new}, start + time * self.dt
            self.run_stages(stage.get("after", []))
        self.t = start

    @staticmethod
    def rkl2(ratio):
        """As Meyer, Balsara and Aslam (2014) write it."""
        s = next(s for s in itertools.count(2) if (s * s + s - 2) / 4 >= ratio)
        b = [1 / 3, 1 / 3] + [(j * j + j - 2) / (2 * j * (j + 1)) for j in range(2, s + 1)]
        w = 4 / (s * s + s - 2)
        yield w / 3, [(0, 1)], [(0, w / 3)]
        for j in range(2, s + 1):
            mu, nu = (2 * j - 1) / j * b[j] / b[j - 1], -(j - 1) / j * b[j] / b[j - 2]
            of_values = [(j - 1, mu), (j - 2, nu), (0, 1 - mu - nu)]
            yield w * (j * j + j - 2) / 4, of_values, [(j - 1, mu * w), (0, -(1 - b[j - 1]) * mu * w)]

    def next_time(self):
        time = self.config["time"]
        if not self.dt_varies:
            return (self.it + 1) * self.dt
        self.last_dt = self.number(time["dt"])
        if "end" in time and self.t + self.dt * (1 + 1e-9) >= (end := self.number(time["end"])):
            self.last_dt = end - self.t
            return end
        return self.t + self.dt

    def advance(self):
        for name, value in self.fields.items():
            self.past.setdefault(name, {})[self.it] = value
            self.past[name].pop(self.it - 17, None)
        next_time = self.next_time()
        self.at_first_use = {}
        self.clocks[self.it] = self.t, dict(self.scalars), self.at_first_use
        self.run_stages(self.config["step"])
        self.at_first_use = {}
        for source in self.section("sources"):
            name, _, channels = self.reference(parse(source["field"]))
            given, field = source.get("add", source.get("rate")), self.fields[name].copy()
            points = self.points(source)
            if isinstance(given, dict):
                table = self.array(given)
                table = table.reshape(-1, table.shape[-1] if len(points) > 1 and table.ndim == 2 else 1)
                amounts = np.broadcast_to(table[self.it] if self.it < len(table) else 0, len(points))
            else:
                amounts = [self.evaluate(given, {})] * len(points)
            scale = self.number("dt / (dx*dy*dz)" if "rate" in source else 1)
            for point, amount in zip(points, amounts):
                for cell, weight in self.corners(point, source):
                    field[cell][channels] += weight * np.ravel(amount * scale)
            self.fields = {**self.fields, name: field}
        self.it, self.t = self.it + 1, next_time

    def is_due(self, name, spec, every):
        if "every_time" not in spec:
            return self.it % round(self.number(spec.get("every", every))) == 0
        interval, reached = self.number(spec["every_time"]), self.t + 1e-9 * self.dt
        if reached < self.due_times.get(name, 0):
            return False
        self.due_times[name] = (reached // interval + 1) * interval
        return True

    def sample(self, name, probe):
        field, _, channels = self.reference(parse(probe["field"]))
        ghosts = [int(n > 1) for n in self.shape]
        data = self.padded(field, self.fields[field], ghosts, {})[..., channels]
        values = [
            sum(w * data[cell] for cell, w in self.corners(p, probe, ghosts)) for p in self.points(probe)
        ]
        self.probes[name].append([self.it, self.t, *np.ravel(values)])

    def setters(self, stages, before=None):
        """For each name that the stages set, the `before` that does so last, or None."""
        last = {}
        for stage in listed(stages):
            if "integrate" in stage and "integrate" not in self.fields:
                last |= self.setters(stage.get("before", []), stage.get("before"))
                last |= self.setters([stage["integrate"], *listed(stage.get("after", []))])
            elif "solve" in stage and "solve" not in self.fields:
                last[stage["for"]] = before
            else:
                last |= (
                    self.setters(stage["do"], before) if "repeat" in stage else dict.fromkeys(stage, before)
                )
        return last

    @contextlib.contextmanager
    def refreshed(self):
        """Meanwhile, what a `before` sets last is worked out from the present values."""
        fields, scalars, last_dt = self.fields, dict(self.scalars), self.last_dt
        scratch = {name for name, spec in self.field_specs.items() if spec.get("scratch")}
        shown = {n: by for n, by in self.setters(self.config["step"]).items() if by and n not in scratch}
        if self.dt_varies and self.it == 0:
            self.last_dt = self.number(self.config["time"]["dt"])
        for stage in listed(self.config["step"]) if shown else []:
            is_shown = any(stage.get("before") is by for by in shown.values())
            self.run_stages(stage["before"] if is_shown else {n: stage[n] for n in stage.keys() & scratch})
        self.fields = {n: self.fields[n] if n in shown else old for n, old in fields.items()}
        self.scalars = {n: self.scalars[n] if n in shown else old for n, old in scalars.items()}
        self.last_dt = last_dt
        yield
        self.fields, self.scalars = fields, scalars

    def record(self):
        """Take the monitors and probes that are due; true when `stop_when` holds."""
        for name, probe in self.section("probes").items():
            if self.is_due(name, probe, 1):
                self.sample(name, probe)
        monitors = self.section("monitors")
        due = self.is_due(None, monitors, 100)
        if not monitors or not (due or self.is_complete):
            return False
        values = self.monitor_values = {}
        for name, expression in monitors["values"].items():
            values[name] = self.number(expression)
        self.monitors.append([self.it, self.t, *values.values()])
        return due and self.it > 0 and bool(self.evaluate(monitors.get("stop_when", 0), values))

    def run(self):
        while True:
            with self.refreshed():
                if self.record() or self.is_complete:
                    self.last_fields = self.fields
                    for name, probe in self.section("probes").items():
                        if str(probe.get("last")).lower() == "true" and self.probes[name][-1][0] != self.it:
                            self.sample(name, probe)
                    return self
            self.advance()

    def result(self):
        kept = {
            name: value
            for name, value in self.last_fields.items()
            if not self.field_specs[name].get("scratch")
        }
        return {name: value[..., 0] if value.shape[3] == 1 else value for name, value in kept.items()}


def run(path):
    path = Path(path)
    with np.errstate(all="ignore"):
        return Model(yaml.load(path.read_bytes(), Loader), path.parent).run()
