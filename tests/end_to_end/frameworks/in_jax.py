import functools

import jax
import jax.numpy as jnp
import numpy as np
from checking import computed, refused, run_checks
from jax import test_util
from wave_problem import OUTPUTS, inputs, simulation

import fp64sim.jax
from fp64sim._layer import OUTPUT, WEIGHTS

normal = np.random.default_rng(0).normal


def of_jax(x, w):
    return jax.lax.conv_general_dilated(
        x, w, (2, 1, 1), "SAME", dimension_numbers=("NDHWC", "DHWIO", "NDHWC")
    )


def ours(x, w):
    return fp64sim.jax.conv3d(x, w, strides=(2, 1, 1))


def check_float32_stays_float32():
    x, w = normal(size=(1, 4, 4, 4, 2)), normal(size=(3, 3, 3, 2, 3))
    for function in ours, jax.jit(ours):
        assert function(x, w).dtype == jnp.float32
        np.testing.assert_allclose(function(x, w), of_jax(x, w), atol=1e-5)


def check_float64_of_one_thread_stays_float64():
    x, w = normal(size=(1, 20, 20, 20, 2)), normal(size=(3, 3, 3, 2, 3))
    with jax.enable_x64():
        np.testing.assert_array_equal(jax.jit(ours)(x, w), fp64sim.conv3d(x, w, strides=(2, 1, 1)))


def check_grads_under_jit():
    jax.config.update("jax_enable_x64", True)
    for x, w, how in [
        ((2, 4, 3, 5, 2), (2, 3, 2, 2, 3), {"strides": 2, "boundary": "mirror"}),
        ((4, 2, 3, 3), (4, 1, 2, 1, 3), {"layout": "pytorch", "transpose": True, "groups": 2, "strides": 2}),
        ((5, 6), (2, 3), {"padding": "full", "flip": True}),
    ]:
        arguments = normal(size=x), normal(size=w), normal(size={5: 3, 4: 2, 2: 1}[len(x)])
        layer = jax.jit(lambda x, w, b, how=how: fp64sim.jax.conv3d(x, w, bias=b, **how))
        np.testing.assert_array_equal(
            layer(*arguments), fp64sim.conv3d(*arguments[:2], bias=arguments[2], **how)
        )
        test_util.check_grads(layer, arguments, order=2 if len(x) == 5 else 1)


def check_vmap_of_gradients():
    jax.config.update("jax_enable_x64", True)
    x, w = normal(size=(1, 3, 4, 4, 5, 2)), normal(size=(3, 3, 3, 2, 3))

    def each(layer):
        return jax.vmap(jax.grad(lambda w, x: jnp.sum(layer(x, w) ** 2)), (None, 1))

    for gradients in each(ours), jax.jit(each(ours)):
        np.testing.assert_allclose(gradients(w, x), each(of_jax)(w, x), atol=1e-10)
    with computed() as results:
        jax.grad(lambda w: ours(x[:, 0], w).sum())(w)
    assert results == [OUTPUT, WEIGHTS]
    with refused("takes 2 channels, but the input has 5"):
        jax.jit(ours)(x[..., 0], w)


def check_simulate():
    jax.config.update("jax_enable_x64", True)
    run = functools.partial(fp64sim.jax.simulate, simulation(), outputs=OUTPUTS)
    for function in run, jax.jit(run):
        test_util.check_grads(function, (inputs(),), order=1, modes=["rev"], eps=1e-6)

    def loss(gain):
        return run({"gain": gain, "c": inputs()["c"]})["receivers"].sum() + gain**2

    gains = jnp.array([0.3, 0.6])
    np.testing.assert_array_equal(jax.vmap(jax.grad(loss))(gains), [jax.grad(loss)(gain) for gain in gains])
    with refused("no second derivative"):
        jax.grad(jax.grad(loss))(0.3)


run_checks(globals())
