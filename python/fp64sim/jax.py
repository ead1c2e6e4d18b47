"""Float64 convolutions and whole simulations that JAX can differentiate, compile and map.

An array of another dtype is converted to float64, and the result back. JAX itself keeps float64 only with
`jax.config.update("jax_enable_x64", True)`. Under `jit`, these calls are callbacks on the host.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.typing import ArrayLike

from fp64sim._errors import ConfigError
from fp64sim._layer import OTHERS, OUTPUT, Layer, transposed
from fp64sim._replay import NO_SECOND_DERIVATIVE, Replay
from fp64sim._simulation import Simulation

__all__ = ["conv3d", "simulate"]


def _real(values: ArrayLike, what: str) -> jax.Array:
    array = jnp.asarray(values)
    if jnp.iscomplexobj(array):
        raise ConfigError(f"error: {what} holds values of the type {array.dtype}, not real numbers")
    return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)


def _is_traced(arrays: Sequence[Any]) -> bool:
    return any(isinstance(each, jax.core.Tracer) for each in arrays)


def _on_host(
    function: Callable[..., Sequence[Any]], results: Sequence[Any], *arrays: jax.Array
) -> list[jax.Array]:
    """Calls `function` on NumPy's float64, and gives what it returns the shapes and dtypes of `results`.

    A callback's thread may not see `enable_x64`, and would round to float32. So the arrays travel as bytes.
    """
    dtypes = [each.dtype for each in arrays]

    def call(*given: Any) -> list[Any]:
        values = [np.ascontiguousarray(each).view(dtype)[..., 0] for each, dtype in zip(given, dtypes)]
        found = function(*(each.astype(np.float64, copy=False) for each in values))
        return [
            np.asarray(each, like.dtype, "C")[..., None].view(np.uint16) for each, like in zip(found, results)
        ]

    def in_pieces(array: Any) -> jax.Array:
        return jax.lax.bitcast_convert_type(array, np.uint16).reshape(*array.shape, array.dtype.itemsize // 2)

    pieces = [jax.ShapeDtypeStruct((*each.shape, each.dtype.itemsize // 2), np.uint16) for each in results]
    found = jax.pure_callback(call, pieces, *map(in_pieces, arrays), vmap_method="sequential")
    return [
        jax.lax.bitcast_convert_type(each, like.dtype).reshape(like.shape)
        for each, like in zip(found, results)
    ]


# One of a layer's three functions. `shapes` are those of its input, its weights and its output.
_convolution = Primitive("fp64sim_conv3d")


def _at_once(first: jax.Array, second: jax.Array, *, layer: Layer, result: int, shapes: Any) -> jax.Array:
    devices = jnp.asarray(first).devices()
    if len(devices) == 1 and next(iter(devices)).platform == "gpu" and first.dtype == np.float64:
        return jax.dlpack.from_dlpack(layer.compute(result, shapes[result], first, second))
    found = layer.compute(
        result, shapes[result], np.asarray(first, np.float64), np.asarray(second, np.float64)
    )
    return jax.device_put(
        found.astype(first.dtype, copy=False), next(iter(devices)) if len(devices) == 1 else None
    )


def _as_callback(first: jax.Array, second: jax.Array, *, layer: Layer, result: int, shapes: Any) -> jax.Array:
    like = jax.ShapeDtypeStruct(shapes[result], first.dtype)
    return _on_host(lambda *pair: [layer.compute(result, like.shape, *pair)], [like], first, second)[0]


def _shape(first: Any, second: Any, *, layer: Layer, result: int, shapes: Any) -> Any:
    return jax.core.ShapedArray(shapes[result], first.dtype)


def _transpose(place: int, cotangent: jax.Array, *pair: Any, result: int, **params: Any) -> jax.Array:
    argument = OTHERS[result][place]
    return _convolution.bind(
        *transposed(result, argument, pair[1 - place], cotangent), result=argument, **params
    )


def _each_in_turn(
    pair: Sequence[jax.Array], axes: Sequence[int | None], **params: Any
) -> tuple[jax.Array, int]:
    mapped = {
        place: jnp.moveaxis(pair[place], axis, 0) for place, axis in enumerate(axes) if axis is not None
    }
    return jax.lax.map(
        lambda item: _convolution.bind(item.get(0, pair[0]), item.get(1, pair[1]), **params), mapped
    ), 0


_convolution.def_impl(_at_once)
_convolution.def_abstract_eval(_shape)
mlir.register_lowering(_convolution, mlir.lower_fun(_as_callback, multiple_results=False))
ad.defbilinear(_convolution, functools.partial(_transpose, 0), functools.partial(_transpose, 1))
batching.primitive_batchers[_convolution] = _each_in_turn


def conv3d(
    input: ArrayLike,
    weights: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    method: str = "direct",
    **options: Any,
) -> jax.Array:
    """As fp64sim.conv3d, with its keywords. It has derivatives of every order, forward and in reverse."""
    x, w = _real(input, "input"), _real(weights, "weights")
    wanted = options.pop("dtype", None)
    dtype = jnp.result_type(x, w)
    layer = Layer(x.ndim, method=method, **options)
    shapes = x.shape, w.shape, layer.output_shape(x.shape, w.shape)
    y = _convolution.bind(x.astype(dtype), w.astype(dtype), layer=layer, result=OUTPUT, shapes=shapes)
    if bias is not None:
        axis = -4 if str(options.get("layout")).lower() == "pytorch" else -1
        channels = y.shape[axis] if y.ndim > 3 else 1
        if jnp.size(b := _real(bias, "bias")) != channels:
            raise ConfigError(f"error: bias takes {channels} values, one for each channel, not {b.size}")
        y = y + b.astype(dtype).reshape((channels, *[1] * (-1 - axis)) if y.ndim > 3 else ())
    return y if wanted is None else y.astype(wanted)


def simulate(
    sim: Simulation, inputs: Mapping[str, ArrayLike], outputs: Sequence[str]
) -> dict[str, jax.Array]:
    """Runs a simulation from step 0 to its end, as a function of `inputs`. It has a first derivative, in reverse.

    All else is as `sim` has it when this is called or traced. JAX needs shapes beforehand, so tracing runs
    `sim` once as it stands if a probe is among the outputs.

    Args:
        sim: It is reset with the inputs. An input that you leave out keeps its last value.
        inputs: Arrays or numbers, by the names that `gradient.for` takes: fields, params, scalars, kernels
            and "sources.N". The config must give such a kernel by an array or a `fill`.
        outputs: The names of fields, which are given at the last step, and of probes.

    Returns:
        The outputs by name.

    Raises:
        ConfigError: A name is unknown, or a field or a scalar of `sim` has been assigned to.
        DivergedError: The run diverged.
    """
    replay = Replay(sim, inputs, outputs)
    arrays = [_real(each, f"inputs[{name!r}]") for name, each in inputs.items()]
    dtype = jnp.result_type(float, *arrays)
    output_shapes = functools.cache(replay.output_shapes)

    @functools.partial(jax.custom_vjp, nondiff_argnums=[0])
    def run(wanted: tuple[bool, ...], *given: jax.Array) -> list[jax.Array]:
        if _is_traced(given):
            results = [jax.ShapeDtypeStruct(shape, dtype) for shape in output_shapes()]
            return _on_host(lambda *values: replay.outputs(values, wanted), results, *given)
        return [
            jnp.asarray(each, dtype)
            for each in replay.outputs([np.asarray(each, np.float64) for each in given], wanted)
        ]

    def forward(_: Any, *given: Any) -> tuple[list[jax.Array], Any]:
        values = [each.value for each in given]
        results = run(tuple(each.perturbed for each in given), *values)
        return results, (values, [each.value if each.perturbed else None for each in given])

    def backward(_: Any, kept: Any, cotangents: Sequence[Any]) -> tuple[jax.Array | None, ...]:
        values, perturbed = kept
        wanted = [each is not None for each in perturbed]
        used = [not isinstance(each, SymbolicZero) for each in cotangents]

        def gradients(*given: Any) -> list[Any]:
            rest = iter(given[len(values) :])
            return replay.gradients(
                given[: len(values)], wanted, [next(rest) if each else None for each in used]
            )

        @jax.custom_jvp
        def once(*given: jax.Array) -> list[jax.Array]:
            results = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in perturbed if each is not None]
            if _is_traced(given):
                return _on_host(gradients, results, *given)
            found = gradients(*(np.asarray(each, np.float64) for each in given))
            return [jnp.asarray(each, like.dtype) for each, like in zip(found, results)]

        @once.defjvp
        def refuse(*_: Any) -> Any:
            raise ConfigError(NO_SECOND_DERIVATIVE)

        found = iter(once(*values, *(each for each, is_used in zip(cotangents, used) if is_used)))
        return tuple(next(found) if each else None for each in wanted)

    run.defvjp(forward, backward, symbolic_zeros=True)
    return dict(zip(outputs, run((), *arrays)))
