"""The NumPy model's derivative along one direction, by a complex step, which subtracts nothing.

Each value is x + i STEP x'. Functions that are not analytic get their slopes by hand.
"""

import ast
import math
from functools import reduce

import numpy as np
from scipy import special

import model

STEP = 1e-40


def with_slopes(function, *slopes):
    def extended(*arguments):
        real = [np.real(each) for each in arguments]
        changes = (
            np.where(np.imag(each) == 0, 0, slope(*real) * np.imag(each))
            for slope, each in zip(slopes, arguments)
        )
        return function(*real) + 1j * sum(changes)

    return extended


def analytic(function, of_complex=None):
    return with_slopes(function, lambda a: np.imag((of_complex or function)(a + 1j * STEP)) / STEP)


def flat(function):
    return lambda *arguments: function(*map(np.real, arguments))


def first_wins(a, b):
    return (a < b) + (a == b) / 2


minimum = with_slopes(np.minimum, first_wins, lambda a, b: first_wins(b, a))


def maximum(a, b):
    return -minimum(-a, -b)


def total(values):
    return complex(math.fsum(values.real.flat), math.fsum(values.imag.flat))


SMOOTH = "sqrt exp log sin cos tan sinh cosh tanh expm1 log1p log2 log10 asin acos atan asinh acosh atanh"
power = with_slopes(np.power, lambda a, b: b * a ** (b - 1), lambda a, b: a**b * np.log(a))
FUNCTIONS = {
    **model.FUNCTIONS,
    **{name: analytic(model.FUNCTIONS[name]) for name in SMOOTH.split()},
    **{name: flat(model.FUNCTIONS[name]) for name in ("floor", "ceil", "round", "sign")},
    **{name: analytic(getattr(special, name)) for name in ("erf", "erfc")},
    "abs": with_slopes(np.abs, np.sign),
    "cbrt": with_slopes(np.cbrt, lambda a: np.cbrt(a) / (3 * a)),
    "mod": with_slopes(np.mod, lambda a, b: 1, lambda a, b: -np.floor(a / b)),
    "hypot": with_slopes(np.hypot, lambda a, b: a / np.hypot(a, b), lambda a, b: b / np.hypot(a, b)),
    "atan2": with_slopes(np.arctan2, lambda a, b: b / (a * a + b * b), lambda a, b: -a / (a * a + b * b)),
    "pow": power,
    "min": lambda *a: reduce(minimum, a),
    "max": lambda *a: reduce(maximum, a),
    "clamp": lambda v, lo, hi: minimum(maximum(v, lo), hi),
    "where": lambda c, a, b: np.where(np.real(c) != 0, a, b),
}
ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.UAdd)
OPERATORS = {kind: each if kind in ARITHMETIC else flat(each) for kind, each in model.OPERATORS.items()}
REDUCTIONS = {
    "sum": total,
    "mean": lambda a: total(a) / a.size,
    "min": lambda a: a[a.real == a.real.min()].mean(),
    "max": lambda a: a[a.real == a.real.max()].mean(),
}


class TangentModel(model.Model):
    """`directions` has the changes of params, scalars, kernels and fields, whose `init`s must all differ."""

    kind, functions, operators, reductions = complex, FUNCTIONS, {**OPERATORS, ast.Pow: power}, REDUCTIONS

    def __init__(self, config, directions):
        self.changes_by_name = {name: 1j * STEP * np.asarray(each) for name, each in directions.items()}
        super().__init__(config)

    def change(self, name):
        return self.changes_by_name.get(name, 0)

    def number(self, value):
        number = complex(np.asarray(self.evaluate(value, {})).item())
        is_held = value is self.config["time"].get("dt")
        return number if number.imag and not is_held else number.real

    def variable(self, name, names):
        value = super().variable(name, names)
        is_param = name in self.section("params") and name not in names
        return value + self.change(name) if is_param else value

    def initial(self, init, channels, it):
        value = super().initial(init, channels, it)
        name = next((name for name, spec in self.field_specs.items() if spec.get("init") is init), None)
        return value + np.reshape(self.change(name), value.shape if name in self.changes_by_name else ())

    def weights(self, spec):
        name = next(name for name, each in self.section("kernels").items() if each is spec)
        return super().weights(spec) + self.change(name)

    def run_stages(self, stages):
        for name in self.scalars.keys() & self.changes_by_name.keys():  # the first call is for `setup`
            self.scalars[name] += self.changes_by_name.pop(name)
        super().run_stages(stages)

    def rkl2(self, ratio):
        return super().rkl2(np.real(ratio))

    def solve(self, name, imbalance):
        """By Newton's method, with a dense Jacobian from differences. Its error only slows that down."""
        shape = self.fields[name].shape
        self.note_use(name, self.clocks.get(self.it, (0, None))[1])

        def at(values):
            self.fields = {**self.fields, name: values.reshape(shape)}
            return self.field_value(imbalance, shape[3], {}).ravel()

        values = self.fields[name].ravel()
        for _ in range(3):
            start = at(values).real
            inverse = np.linalg.inv(
                [(at(values + 1e-6 * e).real - start) / 1e-6 for e in np.eye(values.size)]
            ).T
            for _ in range(8):
                values = values - inverse @ at(values)
            if np.abs(inverse @ at(values).real).max() < 1e-14 * np.abs(values).max():
                break
        at(values)


def slope(config, directions):
    """The objective of the config's `gradient`, and its derivative along the directions."""
    with np.errstate(all="ignore"):
        tangent = TangentModel(config, directions).run()
        tangent.fields = tangent.last_fields
        value = tangent.evaluate(config["gradient"]["of"], {})
    value = complex(np.asarray(value).item())
    return value.real, value.imag / STEP
