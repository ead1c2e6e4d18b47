"""A convolution as the frameworks differentiate it.

sum(conv(input, weights) * output) is linear in each of its three arrays. Its gradient for one of them is a
function of the other two: the layer itself, or one of the layer's two gradients. The derivatives of those
functions are the same three again, so one operation gives derivatives of every order.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from fp64sim import _core
from fp64sim._arrays import convolved
from fp64sim._conv import gradients, kept_settings

INPUT, WEIGHTS, OUTPUT = range(3)
OTHERS = (WEIGHTS, OUTPUT), (INPUT, OUTPUT), (INPUT, WEIGHTS)  # the arguments of each function

Value = TypeVar("Value")


def unread(shape: Sequence[int]) -> Any:
    """Stands for an array of which only the shape matters."""
    return np.broadcast_to(0.0, shape)


def transposed(result: int, argument: int, other: Value, cotangent: Value) -> tuple[Value, Value]:
    """The arguments of the function that is the gradient for `argument` of the function that gives `result`."""
    return (cotangent, other) if OTHERS[argument][0] == result else (other, cotangent)


class Layer:
    """`options` are those of conv3d, for an input with so many axes."""

    def __init__(self, axes: int, **options: Any) -> None:
        self._conv, self._options = kept_settings(
            min(axes, 3) if options.get("axes") is None else 3, **options
        )

    def output_shape(self, input: Sequence[int], weights: Sequence[int]) -> tuple[int, ...]:
        return tuple(_core.convolved_shape(list(input), list(weights), self._conv))

    def output(self, input: Any, weights: Any, bias: Any = None) -> Any:
        return convolved(input, weights, bias, None, self._conv, self._options)

    def compute(self, result: int, shape: Sequence[int], first: Any, second: Any) -> Any:
        """The array `result`, which has this shape, from the two OTHERS."""
        if result == OUTPUT:
            return self.output(first, second)
        input, weights = (unread(shape), first) if result == INPUT else (first, unread(shape))
        wanted = result == INPUT, result == WEIGHTS, False
        return gradients(input, weights, second, wanted, self._conv, self._options)[result]
