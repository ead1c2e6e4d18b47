import itertools

import torch
from checking import computed, refused, run_checks
from torch.autograd import gradcheck, gradgradcheck
from wave_problem import OUTPUTS, inputs, simulation

import fp64sim.torch as F64
from fp64sim._layer import INPUT, OUTPUT, WEIGHTS

torch.manual_seed(0)


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def layers():
    for axes, transposed in itertools.product((1, 2, 3), (False, True)):
        name = f"conv_transpose{axes}d" if transposed else f"conv{axes}d"
        cells, taps = (4, 3, 5)[-axes:], (2, 1, 3)[-axes:]
        weights = (4, 3, *taps) if transposed else (6, 2, *taps)
        more = {"output_padding": 1} if transposed else {}
        yield name, (2, 4, *cells), weights, {"stride": 2, "padding": 1, "groups": 2, **more}
        more = {"output_padding": (0, 0, 1)[-axes:]} if transposed else {"padding": "same"}
        yield name, (4, *cells), weights, {"dilation": (1, 1, 2)[-axes:], "groups": 2, **more}


def check_values_and_gradients_are_pytorchs():
    for name, input, weights, how in layers():
        arguments = normal(*input), normal(*weights), normal(6)
        ours, theirs = (getattr(module, name)(*arguments, **how) for module in (F64, torch.nn.functional))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-13)
        dy = torch.randn_like(ours)
        gradients = (torch.autograd.grad(y.relu_(), arguments, dy) for y in (ours, theirs))
        torch.testing.assert_close(*gradients, rtol=0, atol=1e-12)


def check_gradcheck():
    for name, input, weights, how in layers():
        arguments = normal(*input), normal(*weights), normal(6)

        def layer(*arguments, name=name, how=how):
            return getattr(F64, name)(*arguments, **how)

        assert gradcheck(layer, arguments, fast_mode=True, check_forward_ad=True)
        assert gradgradcheck(layer, arguments, fast_mode=True)


def check_other_dtypes_come_back():
    for dtype in torch.float32, torch.bfloat16:
        x, w = normal(1, 2, 6, 6, dtype=dtype), normal(3, 2, 3, 3, dtype=dtype)
        y = F64.conv2d(x, w)
        assert torch.equal(y, torch.nn.functional.conv2d(x.double(), w.double()).to(dtype))
        y.sum().backward()
        assert y.dtype == x.grad.dtype == w.grad.dtype == dtype
    with refused("real numbers"):
        F64.conv1d(normal(1, 1, 4, dtype=torch.complex128), normal(1, 1, 2))


def check_only_what_is_needed_is_computed():
    for needed in INPUT, WEIGHTS:
        x, w = (
            normal(1, 2, 5).requires_grad_(needed == INPUT),
            normal(3, 2, 2).requires_grad_(needed == WEIGHTS),
        )
        with computed() as results:
            F64.conv1d(x, w).sum().backward()
        assert results == [OUTPUT, needed]


def check_gradients_of_each_sample():
    x, w = normal(3, 2, 5, 5), normal(4, 2, 3, 3)

    def each(module):
        gradient = torch.func.grad(lambda w, x: module.conv2d(x, w).square().sum())
        return torch.func.vmap(gradient, (None, 0))(w, x)

    torch.testing.assert_close(each(F64), each(torch.nn.functional))


def check_simulate():
    sim, names = simulation(), list(inputs())
    tensors = [torch.tensor(each, requires_grad=True) for each in inputs().values()]

    def run(*tensors):
        return tuple(F64.simulate(sim, dict(zip(names, tensors)), OUTPUTS).values())

    assert gradcheck(run, tensors, fast_mode=True)
    (first,) = torch.autograd.grad(
        run(*tensors)[0].sum() + tensors[0].square().sum(), tensors[0], create_graph=True
    )
    with refused("no second derivative"):
        first.sum().backward()
    single = tensors[0].detach().float().requires_grad_()
    F64.simulate(sim, {"c": single, "gain": 0.5}, ["receivers"])["receivers"].square().sum().backward()
    assert single.grad.dtype == torch.float32 and single.grad.abs().max() > 0


def check_shots_share_a_simulation():
    sim, c = simulation(), torch.tensor(inputs()["c"], requires_grad=True)

    def shot(damping):
        sim.reset(set={"params.damping": damping})
        return F64.simulate(sim, {"c": c}, ["receivers"])["receivers"].square().sum()

    apart = sum(torch.autograd.grad(shot(damping), c)[0] for damping in (0.1, 0.4))
    torch.testing.assert_close(torch.autograd.grad(shot(0.1) + shot(0.4), c)[0], apart, rtol=1e-14, atol=0)


run_checks(globals())
