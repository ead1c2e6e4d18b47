"""Arrays on a GPU, by DLPack."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("stand_in", "fp64sim")

START = f"""
        import json, sys, numpy as np, pytest, fp64sim
        sys.path.insert(0, {str(Path(__file__).parents[1] / "support")!r})
        from device_arrays import OnGpu, moved, taken
        from numpy.testing import assert_array_equal as equal

        random = np.random.default_rng(28)
        x, w, b = random.normal(size=(2, 9, 10, 24, 2)), random.normal(size=(2, 1, 3, 2, 2)), np.array([1.5, -2])
        LAYER = dict(boundary="periodic", strides=(1, 2, 1))
        want = fp64sim.conv3d(x, w, bias=b, backend="reference", **LAYER)
        u = random.normal(size=(12, 20, 24))
        HALVING = dict(time=dict(steps=9), fields=dict(u=0), step=dict(u="u / 2"))
"""


def bytes_over_the_bus(product, code):
    """Beyond those that the test's own arrays take."""
    counters = product.work / "counters"
    printed = product.python(
        START + code + "print(json.dumps(moved))", gpu=True, env={"FP64SIM_STAND_IN_COUNTERS": counters}
    )
    cards = [json.loads(line) for line in counters.read_text().splitlines()]
    return sum(sum(card[way] for card in cards) - own for way, own in json.loads(printed).items())


def test_a_layer_moves_no_field_through_the_host(product):
    code = """
        y = fp64sim.conv3d(OnGpu(x, 1), OnGpu(w, 1), bias=OnGpu(b, 1), **LAYER)
        assert (y.shape, y.dtype) == (want.shape, "float64")
        equal(taken(y, 1), want)

        turned = OnGpu(x.T, 1, lambda whole: whole.T)
        out = OnGpu(np.zeros((2, 9, 5, 48, 2)), 1, lambda whole: whole[:, ::-1, :, 1::2])
        assert fp64sim.conv3d(turned, w, bias=b, out=out, **LAYER) is out
        equal(out.numpy(), want)
        assert not out.viewed(lambda whole: whole[:, :, :, ::2]).numpy().any()

        fp64sim.conv3d(turned, w, bias=b, out=(own := turned.viewed(lambda whole: whole.T[::-1, :, :5])), **LAYER)
        equal(own.numpy(), want)
        """
    assert bytes_over_the_bus(product, code) < 8000  # for the tables; one item of the result has 17,280


def test_a_simulation_moves_no_field_through_the_host(product):
    code = """
        sim = fp64sim.Simulation(HALVING, fields={"u": OnGpu(u, 2)})
        sim.advance(2)
        quarter = sim.fields.dlpack("u")
        sim.fields["u"] = OnGpu(u, 2, lambda whole: whole[::-1])
        sim.advance(1)
        equal(taken(sim.fields.dlpack("u"), 2), u[::-1] / 2)
        sim.reset(fields={"u": {"file": OnGpu(u.T, 2), "axes": "xyz", "reverse": "y"}})
        equal(taken(sim.fields.dlpack("u"), 2), u[:, ::-1])
        sim.fields["u"] = quarter
        equal(taken(sim.fields.dlpack("u"), 2), u / 4)
        """
    assert bytes_over_the_bus(product, code) < 20_000  # a field has 46,080


def test_other_types_are_converted_on_the_card(product):
    code = """
        def widened(array):
            return taken(fp64sim.conv3d(array, [1.0]))

        for name in "i1 i2 i4 i8 u1 u2 u4 u8 ? f4".split():
            values = np.tile((random.normal(size=50) * 100).astype("i8"), 40).astype(name)
            equal(widened(OnGpu(values)), values.astype(float))
        bits = np.arange(0, 1 << 16, 32, dtype="u2") + np.uint16(1) * (np.arange(2048) % 3 == 1)
        equal(widened(OnGpu(bits.view("f2"))), bits.view("f2").astype(float))
        equal(widened(OnGpu(bits, kind=4)), (bits.astype("u4") << 16).view("f4").astype(float))

        equal(taken(fp64sim.conv3d(OnGpu(x), w, bias=b, dtype="float32", **LAYER)), want.astype("f4"))
        out = OnGpu(np.zeros(want.shape, "f4"))
        fp64sim.conv3d(OnGpu(x), w, bias=b, out=out, **LAYER)
        equal(out.numpy(), want.astype("f4"))
        with pytest.raises(fp64sim.ConfigError, match="too large for float32"):
            fp64sim.conv3d(OnGpu(x * 1e39), w, out=out, **LAYER)
        with pytest.raises(fp64sim.ConfigError, match="not real numbers"):
            fp64sim.conv3d(OnGpu(x.astype("c8")), w)
        """
    assert bytes_over_the_bus(product, code) < 8000  # the smallest result has 16,000


def test_a_result_comes_back_from_other_hardware(product):
    code = """
        for how in dict(backend="reference"), dict(devices=0), dict(backend="reference", ranks=2):
            equal(taken(fp64sim.conv3d(OnGpu(x, 3), w, bias=b, **LAYER, **how), 3), want)
        for given, out in (x, OnGpu(want * 0, 1)), (OnGpu(x), OnGpu(want * 0, 1)), (OnGpu(x), want * 0):
            fp64sim.conv3d(given, w, bias=b, out=out, **LAYER)
            equal(out if isinstance(out, np.ndarray) else out.numpy(), want)
        equal(np.asarray(fp64sim.conv3d(OnGpu(x), w, bias=b, **LAYER)), want)
        with pytest.raises(fp64sim.ConfigError, match="out has the shape"):
            fp64sim.conv3d(OnGpu(x), w, out=OnGpu(x), **LAYER)

        sim = fp64sim.Simulation(HALVING, fields={"u": OnGpu(u)}, backend="reference")
        equal(sim.fields.dlpack("u"), u)
        sim.fields["u"] = OnGpu(-u.T, 1, lambda whole: whole.T)
        equal(sim.fields["u"], -u)
        sim = fp64sim.Simulation(HALVING, fields={"u": OnGpu(u)}, devices=[1, 0])
        equal(taken(sim.fields.dlpack("u"), 1), u)
        """
    product.python(START + code, gpu=True)


def test_a_layer_forward_and_back_moves_no_field_through_the_host(product):
    code = """
        how = dict(strides=(1, 2, 1))
        y = fp64sim.conv3d(on_card := OnGpu(x, 1), weights := OnGpu(w, 1), **how)
        wanted = fp64sim.conv3d_gradients(x, w, fp64sim.conv3d(x, w, **how), backend="reference", **how)
        for got, array in zip(fp64sim.conv3d_gradients(on_card, weights, y, **how), wanted):
            equal(taken(got, 1), array)
        equal(taken(fp64sim.conv2d(OnGpu(x[0], 1), OnGpu(w[0], 1)), 1), fp64sim.conv2d(x[0], w[0]))
        """
    assert bytes_over_the_bus(product, code) < 8000  # one item of the result has 17,280
