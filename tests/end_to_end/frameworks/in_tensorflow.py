import numpy as np
import tensorflow as tf
from checking import computed, refused, run_checks

import fp64sim.tensorflow
from fp64sim._layer import OUTPUT, WEIGHTS

rng = np.random.default_rng(0)
X, W = tf.constant(rng.normal(size=(2, 5, 6, 4, 2))), tf.Variable(rng.normal(size=(3, 2, 3, 2, 3)))


def derivatives(conv3d, x, *how):
    """The result, its gradients, and those of a penalty on them."""
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = conv3d(x, W, *how)
            loss = tf.reduce_sum(tf.sin(y))
        first = tape.gradient(loss, [x, W])
        penalty = sum(tf.reduce_sum(each**2) for each in first)
    return [y, *first, *outer.gradient(penalty, [x, W])]


def assert_all_close(got, wanted):
    for one, other in zip(got, wanted, strict=True):
        assert one.shape == other.shape and one.dtype == other.dtype
        np.testing.assert_allclose(one, other, rtol=1e-11, atol=1e-10)


def check_the_tape_gives_tensorflows_gradients():
    for how in ([1, 2, 1, 2, 1], "SAME"), ([1, 1, 2, 1, 1], "VALID"):
        wanted = derivatives(tf.nn.conv3d, X, *how)
        assert_all_close(derivatives(fp64sim.tensorflow.conv3d, X, *how), wanted)
        any_batch = [tf.TensorSpec([None, None, 6, 4, 2], tf.float64)]
        traced = tf.function(lambda x, how=how: derivatives(fp64sim.tensorflow.conv3d, x, *how), any_batch)
        assert_all_close(traced(X), wanted)
        assert traced.get_concrete_function().outputs[0].shape[2:] == wanted[0].shape[2:]


def check_formats_batches_groups_and_dilations():
    x, w = rng.normal(size=(2, 3, 5, 6, 7, 4)), rng.normal(size=(2, 2, 3, 2, 6))
    wanted = np.array([fp64sim.conv3d(each, w, groups=2, dilations=(1, 2, 2), padding="valid") for each in x])
    got = fp64sim.tensorflow.conv3d(x, w, [1] * 5, "VALID", dilations=[1, 1, 2, 2, 1])
    np.testing.assert_array_equal(got, wanted)
    got = fp64sim.tensorflow.conv3d(np.moveaxis(x[0], 4, 1), w, 1, "VALID", "NCDHW", [1, 1, 1, 2, 2])
    np.testing.assert_array_equal(np.moveaxis(got, 1, 4), wanted[0])
    with refused("1 for the batch"):
        fp64sim.tensorflow.conv3d(x, w, [2] * 5, "SAME")


def check_float32_and_only_the_gradient_that_is_needed():
    x, w = tf.cast(X, tf.float32), tf.Variable(tf.cast(W, tf.float32))
    with computed() as results:
        with tf.GradientTape() as tape:
            y = fp64sim.tensorflow.conv3d(x, w, [1] * 5, "SAME")
        gradient = tape.gradient(y, w)
    assert results == [OUTPUT, WEIGHTS] and y.dtype == gradient.dtype == tf.float32


run_checks(globals())
