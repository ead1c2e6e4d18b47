"""fp64sim.torch, fp64sim.jax and fp64sim.tensorflow. The checks run in the Python that has those frameworks."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from peers import NEEDS_PEERS, PEERS_PYTHON
from product import ROOT

HERE = Path(__file__).parent


def with_framework(name, *arguments):
    finds = f"import importlib.util, sys; sys.exit(importlib.util.find_spec({name!r}) is None)"
    if not PEERS_PYTHON.exists() or subprocess.run([PEERS_PYTHON, "-c", finds]).returncode != 0:
        pytest.skip(NEEDS_PEERS)
    done = subprocess.run([PEERS_PYTHON, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.full
@pytest.mark.parametrize("name", ["torch", "jax", "tensorflow"])
def test_in_the_framework(fp64sim, name):
    with_framework(name, HERE / f"in_{name}.py")


@pytest.mark.full
def test_the_example_finds_the_weights(fp64sim):
    said = with_framework("torch", ROOT / "examples/train_layer.py", "32")
    assert float(said.split("within ")[1].split()[0]) < 1e-3


def test_no_framework_is_imported_unasked(fp64sim, tmp_path):
    for name in "torch", "jax", "tensorflow":
        (tmp_path / f"{name}.py").write_text("raise SystemExit(3)")
    subprocess.run([sys.executable, "-c", "from fp64sim import *"], cwd=tmp_path, check=True)


def test_each_function_of_a_layer_is_a_gradient_of_one_sum(fp64sim):
    """So are the gradients of those functions, which give the frameworks their higher derivatives."""
    from fp64sim._layer import OTHERS, Layer, transposed

    layer, rng = Layer(5, strides=2, groups=2, padding=1), np.random.default_rng(0)
    shapes = [(2, 5, 4, 6, 4), (3, 2, 3, 2, 6)]
    shapes.append(layer.output_shape(*shapes))
    arrays = [rng.normal(size=shape) for shape in shapes]
    total = np.vdot(fp64sim.conv3d(*arrays[:2], strides=2, groups=2, padding=1), arrays[2])
    for result, (first, second) in enumerate(OTHERS):
        for argument, other in (first, second), (second, first):
            pair = transposed(result, argument, arrays[other], arrays[result])
            assert np.vdot(
                layer.compute(argument, shapes[argument], *pair), arrays[argument]
            ) == pytest.approx(total)


def test_a_simulation_as_a_function_agrees_with_differences(fp64sim):
    from wave_problem import OUTPUTS, inputs, simulation

    from fp64sim._replay import Replay

    sim, given, rng = simulation(), inputs(), np.random.default_rng(1)
    replay, values = Replay(sim, given, OUTPUTS), list(given.values())
    cotangents = [rng.normal(size=shape) for shape in replay.output_shapes()]
    sim.reset(set={"params.damping": 0.5})  # which must change neither the function nor its gradient
    found = replay.gradients(values, [True] * len(values), cotangents)
    assert sim.params["damping"] == 0.5

    def loss(place, change):
        changed = [*values[:place], values[place] + change, *values[place + 1 :]]
        return sum(map(np.vdot, replay.outputs(changed), cotangents))

    for place, name in enumerate(given):
        change = 1e-6 * rng.normal(size=np.shape(values[place]))
        wanted = (loss(place, change) - loss(place, -change)) / 2
        assert np.vdot(found[place], change) == pytest.approx(wanted, rel=1e-6), name


@pytest.mark.parametrize(
    ("inputs", "outputs", "words"),
    [
        (["speed"], ["u"], "there is no input 'speed'"),
        (["sources.1"], ["u"], "there is no input 'sources.1'"),
        (["lap"], ["u"], "is not given by an array"),
        (["c"], ["receiver"], "there is no field or probe 'receiver'"),
        (["c"], "u", "a list of different names"),
        (["u"], ["c"], "both a field and a probe"),
    ],
)
def test_what_simulate_refuses(fp64sim, inputs, outputs, words):
    from wave_problem import simulation

    from fp64sim._replay import Replay

    sim = simulation()
    sim.reset(set={"probes.c": {"field": "u", "at": [{"y": 1, "x": 1}]}})
    with pytest.raises(fp64sim.ConfigError, match=words):
        Replay(sim, inputs, outputs)
