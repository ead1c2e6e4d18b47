"""fp64sim.run, fp64sim.open and fp64sim.conv3d."""

import h5py
import numpy as np
import pytest
import scipy.ndimage

from clock import ticking
from product import assert_close, assert_same_bits, final, same_bits, saved
from random_convolution import TO_PYTORCH, Case
from ring import WAVE, factor, ring


def test_a_run_is_that_of_the_command_and_continues(product, fp64sim, cases):
    out = product.folder()
    assert fp64sim.run(cases["wave"], out=out, set={"time.steps": 17}).step == 17
    product.attempt(cases["wave"], out, "--set", "time.steps=30")
    result = fp64sim.run(cases["wave"], out=out, backend="cpu")
    assert result.summary["status"] == "complete" and result.folder == out
    assert_same_bits(out, product.run(cases["wave"]))
    assert same_bits(result.fields["u"], final(out))
    assert "continuing" in (out / "run.log").read_text()


def test_what_a_folder_holds(product, fp64sim):
    config = ring(
        snapshots={"every": 10, "stride": 2}, fields={"u": [f"{n} * cos(pi * ix / 16)" for n in (1, 2, 3)]}
    )
    out = product.run(product.config(repr(config)), "--set", "monitors.values.peak=max(u[1])")
    with (out / "monitors.csv").open("a") as table:
        table.write("26,13,0.")  # a row that is being written
    result = fp64sim.open(out)
    start = WAVE[..., None] * [1, 2, 3]
    assert (result.step, result.time, list(result.snapshots)) == (25, 12.5, [0, 10, 20, 25])
    assert_close("u", result.fields["u"], start * factor(0.1) ** 25)
    assert_close("snapshot", result.snapshots[10]["u"], start[:, :, ::2] * factor(0.1) ** 10)
    assert list(result.monitors["step"]) == [0, 10, 20, 25]
    assert_close("peak", result.monitors["peak"], 2 * factor(0.1) ** result.monitors["step"])
    assert_close(
        "ends", result.probes["ends"], factor(0.1) ** np.arange(0, 26, 5)[:, None, None] * start[0, 0, ::16]
    )
    with pytest.raises(KeyError, match="no snapshot 11"):
        result.snapshots[11]
    with pytest.raises(fp64sim.ConfigError, match="not a run folder"):
        fp64sim.open(product.work)

    with h5py.File(saved(out, "snapshots")[20], "r+") as file:
        file["fields/u"][0, 0, 0] = 7
    with pytest.raises(fp64sim.MachineError, match="checksum"):
        result.snapshots[20]["u"]


def test_a_folder_knows_arrays_by_their_values(product, fp64sim):
    out = product.folder()
    first = fp64sim.run(ring(), out=out, fields={"u": WAVE})
    longer = fp64sim.run(ring(), out=out, fields={"u": WAVE.copy()}, set={"time.steps": 40})
    assert_close("u", longer.fields["u"], WAVE * factor(0.1) ** 40)
    with pytest.raises(fp64sim.ConfigError, match="has changed since it was opened"):
        first.fields["u"]
    with pytest.raises(fp64sim.ConfigError, match="another problem"):
        fp64sim.run(ring(), out=out, fields={"u": 2 * WAVE})
    again = fp64sim.run(ring(), out=out, fields={"u": 2 * WAVE}, fresh=True)
    other = fp64sim.run(ring(), out=product.folder(), restart=out / "final.h5", set={"time.steps": 30})
    assert_close("u", other.fields["u"], again.fields["u"] * factor(0.1) ** 5)


def test_the_walltime_and_divergence(product, fp64sim):
    out = product.folder()
    code = f"""
        import fp64sim
        try:
            fp64sim.run({ring()}, out="{out}", set={{"time.steps": 10**9}}, walltime="0.5s", backend="reference")
        except fp64sim.Interrupted as stop:
            print(stop)
    """
    assert "stopped by walltime with a checkpoint" in product.python(code, env=ticking(0.002))
    stopped = fp64sim.open(out)
    assert stopped.summary["status"] == "interrupted" and stopped.step == max(saved(out)) > 0
    with pytest.raises(fp64sim.DivergedError, match="fresh=True"):
        fp64sim.run(ring(), out=product.folder(), set={"params.alpha": 1e100})


@pytest.mark.parametrize("seed", range(12))
def test_conv3d_against_scipy(fp64sim, seed):
    case = Case(seed)
    data, weights, wanted = case.data, case.weights, case.by_scipy()
    if case.layout == "pytorch":
        data, wanted = (array.transpose(TO_PYTORCH["data"]) for array in (data, wanted))
        weights = weights.transpose(TO_PYTORCH["weights"])
    options = {name: getattr(case, name) for name in ("strides", "dilations", "padding", "layout")}
    assert_close("output", fp64sim.conv3d(data, weights, **options, backend="reference"), wanted)


@pytest.mark.parametrize(("backend", "ranks"), [("cpu", 1), ("cuda", 1), ("reference", 2)])
def test_conv3d_has_the_bits_of_the_command(product, fp64sim, backend, ranks):
    rng = np.random.default_rng(0)
    np.save(product.work / "x", rng.normal(size=(2, 3, 9, 8, 7)))
    np.save(product.work / "w", rng.normal(size=(2, 3, 3, 2, 3)))
    how = "--layout", "pytorch", "--axes", "xzy", "--strides", "1,2,1"
    product.call("conv", "x.npy", "w.npy", "y.npy", *how, "--backend", "reference")
    code = f"""
        import numpy, fp64sim
        comm = __import__("mpi4py.MPI").MPI.COMM_WORLD if {ranks} > 1 else None
        x, w, y = (numpy.load(name + ".npy") for name in "xwy")
        got = fp64sim.conv3d(x, w, layout="pytorch", axes="xzy", strides=(1, 2, 1), backend="{backend}", comm=comm)
        assert got.shape == y.shape and got.tobytes() == y.tobytes()
        print("same")
    """
    assert product.python(code, ranks=ranks, gpu=backend == "cuda").count("same") == ranks


@pytest.mark.parametrize(
    ("shape", "window", "stride"),
    [((101, 67, 300), (3, 3, 3), 1), ((2, 1501, 700), (4, 2, 1), 1), ((53, 131, 290), (5, 5, 3), 3)],
)
def test_conv3d_of_an_input_that_takes_many_tiles(fp64sim, shape, window, stride):
    """Whole numbers, so that any order of adding gives the same."""
    rng = np.random.default_rng(0)
    data, weights = rng.integers(-9, 9, (2, *shape, 2), "i2"), rng.integers(-9, 9, window)
    got = fp64sim.conv3d(data, weights, strides=stride, backend="cpu")
    origin = [0, *(n % 2 - 1 for n in window), 0]
    wanted = scipy.ndimage.correlate(data, weights[None, ..., None], mode="constant", origin=origin)
    pads = [max(k - (n % stride or stride), 0) // 2 for n, k in zip(shape, window)]
    kept = [slice((k - 1) // 2 - pad, None, stride) for k, pad in zip(window, pads)]
    assert np.array_equal(got, wanted[:, kept[0], kept[1], kept[2]])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"input": np.ones((4, 4))}, r"'input' has the shape \[4, 4\]"),
        ({"input": np.ones((0, 4, 4, 4, 2))}, "holds no values"),
        ({"input": None}, "not real numbers"),
        ({"weights": np.ones((3, 3, 3, 5, 1))}, "takes 5 channels, but the input has 2"),
        ({"weights": np.ones((5, 5, 5)), "padding": "VALID"}, "the weights span 5 cells"),
        ({"padding": "half"}, "same, valid, full, one count or three"),
        ({"padding": 1.5}, "whole number"),
        ({"layout": "jax"}, "tensorflow or pytorch"),
        (
            {"input": np.ones((8, 4, 9)), "weights": np.ones((4, 4, 3)), "layout": "pytorch"},
            "may be a 1D layer",
        ),
        ({"weights": np.full((3, 3, 3), 1e38), "dtype": "f4"}, "too large for float32"),
        ({"strides": 0}, "three counts"),
        ({"strides": (1, 2)}, "one number, or three"),
        ({"dilations": 2**40}, "three counts"),
        ({"axes": "xxy"}, "one of"),
    ],
)
def test_what_conv3d_refuses(fp64sim, arguments, words):
    with pytest.raises(fp64sim.ConfigError, match=words):
        fp64sim.conv3d(**{"input": np.ones((1, 4, 4, 4, 2)), "weights": np.ones((3, 3, 3)), **arguments})
