"""A float64 conv3d that TensorFlow can differentiate, eagerly and in `tf.function`.

A tensor of another dtype is converted to float64, and the result back. Tensors pass through the host.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from fp64sim._errors import ConfigError
from fp64sim._layer import INPUT, OTHERS, OUTPUT, WEIGHTS, Layer, transposed

__all__ = ["conv3d"]

LayerOf = Callable[[Sequence[int], Sequence[int]], Layer]  # by the shapes of the input and the weights


def _with_gradient(
    value: tf.Tensor, argument: tf.Tensor, gradient: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    return tf.custom_gradient(lambda _: (tf.identity(value), gradient))(argument)


def _convolution(layer_of: LayerOf, result: int, like: tf.Tensor | None, *pair: tf.Tensor) -> tf.Tensor:
    """One of a layer's three functions. A gradient has the shape of `like`."""

    def compute(shape: Any, first: Any, second: Any) -> Any:
        shapes = {result: tuple(shape), **dict(zip(OTHERS[result], (first.shape, second.shape)))}
        return layer_of(shapes[INPUT], shapes[WEIGHTS]).compute(result, shapes[result], first, second)

    def gradient(place: int) -> Callable[[tf.Tensor], tf.Tensor]:
        argument = OTHERS[result][place]
        return lambda cotangent: _convolution(
            layer_of,
            argument,
            pair[place],
            *transposed(result, argument, pair[1 - place], tf.convert_to_tensor(cotangent)),
        )

    shape = tf.zeros([0], tf.int32) if like is None else tf.shape(like)
    value = tf.numpy_function(compute, [shape, *map(tf.stop_gradient, pair)], tf.float64, stateful=False)
    value = tf.ensure_shape(value, [None] * 5 if like is None else like.shape)
    # A tape computes all the gradients of an operation, or none. So each argument gets one of its own.
    nothing = tf.fill(tf.shape(value), tf.constant(-0.0, tf.float64))
    return _with_gradient(value, pair[0], gradient(0)) + _with_gradient(nothing, pair[1], gradient(1))


def _triple(value: Any, is_channels_first: bool, what: str) -> list[int]:
    counts = list(value) if isinstance(value, Sequence) else [1 if value is None else value]
    if len(counts) == 5 and counts[0] == counts[1 if is_channels_first else 4] == 1:
        return counts[2:] if is_channels_first else counts[1:4]
    if len(counts) not in (1, 3):
        raise ConfigError(
            f"error: {what} takes five counts, with 1 for the batch and the channels, not {value!r}"
        )
    return counts * (3 // len(counts))


def conv3d(
    input: Any,
    filters: Any,
    strides: int | Sequence[int],
    padding: str,
    data_format: str = "NDHWC",
    dilations: int | Sequence[int] | None = None,
    name: str | None = None,
    *,
    method: str = "direct",
    backend: str | None = None,
    threads: int | None = None,
) -> tf.Tensor:
    """As tf.nn.conv3d. It has derivatives of every order. The last three keywords are those of fp64sim.conv3d."""
    if data_format not in ("NDHWC", "NCDHW") or padding not in ("SAME", "VALID"):
        raise ConfigError(
            f"error: data_format takes NDHWC or NCDHW, and padding SAME or VALID, not {data_format!r} and {padding!r}"
        )
    is_first = data_format == "NCDHW"
    steps, gaps = _triple(strides, is_first, "strides"), _triple(dilations, is_first, "dilations")
    options = {"strides": steps, "padding": padding, "dilations": gaps, "method": method}

    def layer_of(x: Sequence[int], w: Sequence[int]) -> Layer:
        groups = max(x[1] // w[1] if is_first else x[4] // w[3], 1)
        layout = "pytorch" if is_first else "tensorflow"
        return Layer(5, layout=layout, groups=groups, backend=backend, threads=threads, **options)

    def cells_after(cells: int | None, taps: int | None, stride: int, dilation: int) -> int | None:
        if cells is None or taps is None:
            return None
        return (cells - 1 - (0 if padding == "SAME" else (taps - 1) * dilation)) // stride + 1

    with tf.name_scope(name or "conv3d"):
        given = tf.convert_to_tensor(input)
        weights = tf.convert_to_tensor(filters, dtype_hint=given.dtype)
        if (
            given.dtype.is_complex
            or weights.dtype.is_complex
            or weights.shape.rank != 5
            or (given.shape.rank or 0) < 5
        ):
            raise ConfigError(
                "error: conv3d takes real numbers, in an input of at least 5 axes and filters of 5, not"
                f" {given.dtype.name} {given.shape} and {weights.dtype.name} {weights.shape}"
            )
        x, w = tf.cast(given, tf.float64), tf.cast(weights, tf.float64)
        if given.shape.rank > 5:
            x = tf.reshape(x, tf.concat([[-1], tf.shape(x)[-4:]], 0))
        if is_first:
            w = tf.transpose(w, [4, 3, 0, 1, 2])
        if x.shape.is_fully_defined() and w.shape.is_fully_defined():
            layer_of(x.shape, w.shape).output_shape(
                x.shape, w.shape
            )  # inside the graph, an error loses its class
        y = _convolution(layer_of, OUTPUT, None, x, w)
        if given.shape.rank > 5:
            y = tf.reshape(y, tf.concat([tf.shape(given)[:-4], tf.shape(y)[1:]], 0))
        space = given.shape[-3:] if is_first else given.shape[-4:-1]
        cells = list(map(cells_after, space, weights.shape, steps, gaps))
        item = [weights.shape[4], *cells] if is_first else [*cells, weights.shape[4]]
        with tf.device(given.device):
            return tf.cast(tf.ensure_shape(y, [*given.shape[:-4], *item]), given.dtype)
