"""Float64 convolutions and whole simulations that PyTorch can differentiate.

The convolutions have the signatures of torch.nn.functional. They also take `method`, and the keywords of
fp64sim.conv3d that choose the hardware. A tensor of another dtype is converted to float64, and the result back.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from fp64sim._errors import ConfigError
from fp64sim._layer import OTHERS, OUTPUT, WEIGHTS, Layer, transposed
from fp64sim._replay import NO_SECOND_DERIVATIVE, Replay
from fp64sim._simulation import Simulation

__all__ = [
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "simulate",
]

Counts = int | Sequence[int]


def _float64(tensor: Tensor, what: str) -> Tensor:
    if not isinstance(tensor, Tensor) or tensor.is_complex():
        kind = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise ConfigError(f"error: {what} takes a tensor of real numbers, not {kind}")
    return (tensor if tensor.is_cpu or tensor.is_cuda else tensor.cpu()).double()


def _array(tensor: Tensor) -> Any:
    return tensor.detach().resolve_neg() if tensor.is_cuda else tensor.numpy(force=True)


def _tensor(array: Any, like: Tensor) -> Tensor:
    return (
        torch.as_tensor(array)
        if like.is_cpu and hasattr(array, "flags")
        else torch.from_dlpack(array).to(like.device)
    )


def _each_in_turn(
    function: Any, size: int, axes: Sequence[int | None], arguments: Sequence[Any]
) -> list[Any]:
    def item(number: int) -> list[Any]:
        return [
            each.select(axis, number) if isinstance(axis, int) else each
            for each, axis in zip(arguments, axes)
        ]

    return [function(*item(number)) for number in range(size)]


class _Convolution(torch.autograd.Function):
    """One of a layer's three functions. Only the output has a bias."""

    @staticmethod
    def forward(
        layer: Layer, result: int, shape: Sequence[int], first: Tensor, second: Tensor, bias: Tensor | None
    ) -> Tensor:
        if bias is not None:
            return _tensor(layer.output(_array(first), _array(second), _array(bias)), first)
        return _tensor(layer.compute(result, shape, _array(first), _array(second)), first)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.layer, ctx.result, _, first, second, _ = inputs
        ctx.shapes = first.shape, second.shape, output.shape
        needs_first, needs_second = ctx.needs_input_grad[3:5]
        ctx.save_for_backward(first if needs_second else None, second if needs_first else None)
        ctx.save_for_forward(first, second)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        gradients: list[Tensor | None] = [None] * 6
        for place, argument in enumerate(OTHERS[ctx.result]):
            if ctx.needs_input_grad[3 + place]:
                pair = transposed(ctx.result, argument, saved[1 - place], cotangent)
                gradients[3 + place] = _Convolution.apply(ctx.layer, argument, ctx.shapes[place], *pair, None)
        if ctx.needs_input_grad[5]:
            # A bias is the weights of a layer whose input is 1.
            batch, channels, *cells = cotangent.shape
            ones = cotangent.new_ones(()).expand(batch, 1, *cells)
            sums = _Convolution.apply(
                ctx.layer.of_bias, WEIGHTS, (channels, 1, 1, 1, 1), ones, cotangent, None
            )
            gradients[5] = sums.reshape(channels)
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        first, second = ctx.saved_tensors
        head = ctx.layer, ctx.result, ctx.shapes[2]
        return _Convolution.apply(*head, tangents[3], second, tangents[5]) + _Convolution.apply(
            *head, first, tangents[4], None
        )

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[Tensor, int]:
        return torch.stack(_each_in_turn(_Convolution.apply, info.batch_size, axes, arguments)), 0


class _TorchLayer(Layer):
    def __init__(self, geometry: Mapping[str, Any], hardware: Mapping[str, Any]) -> None:
        super().__init__(5, layout="pytorch", **geometry, **hardware)
        self._hardware = hardware

    @functools.cached_property
    def of_bias(self) -> Layer:
        return _TorchLayer({}, self._hardware)


def _triple(value: Any, dimensions: int, neutral: int, what: str) -> tuple[Any, ...]:
    counts = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    if len(counts) not in (1, dimensions):
        raise ConfigError(
            f"error: {what} takes one number, or one for each of {dimensions} axes, not {value!r}"
        )
    return (neutral,) * (3 - dimensions) + counts * (dimensions // len(counts))


def _convolve(
    dimensions: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Counts,
    padding: Counts | str,
    dilation: Counts,
    groups: int,
    output_padding: Counts | None,
    method: str,
    hardware: dict[str, Any],
) -> Tensor:
    x, w = _float64(input, "input"), _float64(weight, "weight")
    if w.dim() != dimensions + 2 or x.dim() not in (dimensions + 1, dimensions + 2):
        raise ConfigError(
            f"error: a {dimensions}D layer takes an input of {dimensions + 1} or {dimensions + 2} axes and a weight"
            f" of {dimensions + 2}, not the shapes {list(x.shape)} and {list(w.shape)}"
        )
    strides = _triple(stride, dimensions, 1, "stride")
    if isinstance(padding, str) and (output_padding is not None or (padding == "same" and max(strides) > 1)):
        raise ConfigError(f"error: with a stride or a transpose, padding takes counts, not {padding!r}")
    if unknown := hardware.keys() - {"backend", "devices", "ranks", "threads", "decomposition", "comm"}:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    geometry = {
        "strides": strides,
        "padding": padding if isinstance(padding, str) else _triple(padding, dimensions, 0, "padding"),
        "dilations": _triple(dilation, dimensions, 1, "dilation"),
        "groups": groups,
        "transpose": output_padding is not None,
        "output_padding": _triple(output_padding or 0, dimensions, 0, "output_padding"),
        "method": method,
    }
    if "ranks" not in hardware:
        hardware.setdefault("threads", torch.get_num_threads())
    lift = (slice(None), slice(None), *[None] * (3 - dimensions))
    is_batch = x.dim() == dimensions + 2
    x = x if is_batch else x[None]
    if dimensions < 3:
        x, w = x[lift], w[lift]
    b = None if bias is None else _float64(bias, "bias").reshape(-1).to(x.device)
    y = _Convolution.apply(_TorchLayer(geometry, hardware), OUTPUT, (), x, w.to(x.device), b)
    if dimensions < 3:
        y = y.flatten(2, 5 - dimensions)
    return (y if is_batch else y[0]).to(input.device, torch.promote_types(input.dtype, weight.dtype))


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Counts = 1,
    padding: Counts | str = 0,
    dilation: Counts = 1,
    groups: int = 1,
    *,
    method: str = "direct",
    **hardware: Any,
) -> Tensor:
    """As torch.nn.functional.conv1d."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups, None, method, hardware)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Counts = 1,
    padding: Counts | str = 0,
    dilation: Counts = 1,
    groups: int = 1,
    *,
    method: str = "direct",
    **hardware: Any,
) -> Tensor:
    """As torch.nn.functional.conv2d."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups, None, method, hardware)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Counts = 1,
    padding: Counts | str = 0,
    dilation: Counts = 1,
    groups: int = 1,
    *,
    method: str = "direct",
    **hardware: Any,
) -> Tensor:
    """As torch.nn.functional.conv3d."""
    return _convolve(3, input, weight, bias, stride, padding, dilation, groups, None, method, hardware)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Counts = 1,
    padding: Counts = 0,
    output_padding: Counts = 0,
    groups: int = 1,
    dilation: Counts = 1,
    *,
    method: str = "direct",
    **hardware: Any,
) -> Tensor:
    """As torch.nn.functional.conv_transpose1d."""
    return _convolve(
        1, input, weight, bias, stride, padding, dilation, groups, output_padding, method, hardware
    )


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Counts = 1,
    padding: Counts = 0,
    output_padding: Counts = 0,
    groups: int = 1,
    dilation: Counts = 1,
    *,
    method: str = "direct",
    **hardware: Any,
) -> Tensor:
    """As torch.nn.functional.conv_transpose2d."""
    return _convolve(
        2, input, weight, bias, stride, padding, dilation, groups, output_padding, method, hardware
    )


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Counts = 1,
    padding: Counts = 0,
    output_padding: Counts = 0,
    groups: int = 1,
    dilation: Counts = 1,
    *,
    method: str = "direct",
    **hardware: Any,
) -> Tensor:
    """As torch.nn.functional.conv_transpose3d."""
    return _convolve(
        3, input, weight, bias, stride, padding, dilation, groups, output_padding, method, hardware
    )


class _Simulate(torch.autograd.Function):
    @staticmethod
    def forward(replay: Replay, wanted: Sequence[bool], *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(torch.tensor, replay.outputs([each.numpy(force=True) for each in inputs], wanted)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.replay = inputs[0]
        ctx.save_for_backward(*inputs[2:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[2:]
        found = iter(_SimulateBack.apply(ctx.replay, wanted, *ctx.saved_tensors, *cotangents))
        return None, None, *(next(found) if is_wanted else None for is_wanted in wanted)


class _SimulateBack(torch.autograd.Function):
    """once_differentiable would not do: it misses a second derivative if the loss is linear in the outputs."""

    @staticmethod
    def forward(replay: Replay, wanted: Sequence[bool], *tensors: Any) -> tuple[Tensor, ...]:
        arrays = [None if each is None else each.numpy(force=True) for each in tensors]
        found = replay.gradients(arrays[: len(wanted)], wanted, arrays[len(wanted) :])
        inputs = [each for each, is_wanted in zip(tensors, wanted) if is_wanted]
        return tuple(torch.tensor(array, device=each.device) for array, each in zip(found, inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> None:
        raise ConfigError(NO_SECOND_DERIVATIVE)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[tuple[Tensor, ...], int]:
        items = _each_in_turn(_SimulateBack.apply, info.batch_size, axes, arguments)
        return tuple(map(torch.stack, zip(*items))), 0


def simulate(sim: Simulation, inputs: Mapping[str, Any], outputs: Sequence[str]) -> dict[str, Tensor]:
    """Runs a simulation from step 0 to its end, as a function of `inputs`.

    The gradient is that of this run, even if `sim` is reset to something else before it is taken. The way
    back then repeats the run first. There is no second derivative.

    Args:
        sim: It is reset with the inputs. An input that you leave out keeps its last value.
        inputs: Tensors or numbers, by the names that `gradient.for` takes: fields, params, scalars, kernels
            and "sources.N". The config must give such a kernel by an array or a `fill`.
        outputs: The names of fields, which are given at the last step, and of probes.

    Returns:
        The outputs by name, on the device and in the dtype of the tensors among the inputs.

    Raises:
        ConfigError: A name is unknown, or a field or a scalar of `sim` has been assigned to.
        DivergedError: The run diverged.
    """
    replay = Replay(sim, inputs, outputs)
    given = [each for each in inputs.values() if isinstance(each, Tensor)]
    floats = [each.dtype for each in given if each.is_floating_point()] or [torch.float64]
    device = next((each.device for each in given if not each.is_cpu), "cpu")
    tensors = [
        _float64(each, f"inputs[{name!r}]")
        if isinstance(each, Tensor)
        else torch.tensor(each, dtype=torch.float64)
        for name, each in inputs.items()
    ]
    results = _Simulate.apply(
        replay, [torch.is_grad_enabled() and each.requires_grad for each in tensors], *tensors
    )
    return {
        name: each.to(device, functools.reduce(torch.promote_types, floats))
        for name, each in zip(outputs, results)
    }
