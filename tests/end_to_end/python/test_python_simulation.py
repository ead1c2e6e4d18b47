"""fp64sim.Simulation, against closed forms and against the command."""

import math

import numpy as np
import pytest

from product import BACKENDS, assert_close, final, full, records, same_bits
from ring import WAVE, N, factor, ring

# It resets first, and takes uneven strides, neither of which may change a bit.
STEP_AND_SAVE = """
import sys, numpy, fp64sim
config, backend, ranks = sys.argv[1:]
comm = __import__("mpi4py.MPI").MPI.COMM_WORLD if int(ranks) > 1 else None
sim = fp64sim.Simulation(config, backend=backend, comm=comm)
sim.advance(2)
sim.reset()
for steps in 1, 3, 0, 7:
    sim.advance(steps)
    for name in sim.fields:
        sim.fields[name] = numpy.asfortranarray(sim.fields[name])
sim.run()
arrays = {f"final.h5/{name}": values for name, values in sim.fields.items()}
arrays |= {f"probes/{name}.csv": rows.reshape(len(rows), -1) for name, rows in sim.probes.items()}
if len(sim.monitors) > 2:
    arrays["monitors.csv"] = numpy.column_stack(list(sim.monitors.values()))
sim.save("saved.h5")
if comm is None or comm.rank == comm.size - 1:
    numpy.savez("python.npz", **arrays)
"""


@pytest.mark.parametrize(
    ("case", "backend", "ranks"),
    [
        *(("wave", backend, 1) for backend in BACKENDS),
        ("wave", "cpu", 2),
        ("maxwell", "cpu", 1),
        ("history", "reference", 3),
        ("projection", "cpu", 1),
        full("wave", "cuda", 2),
        *(
            full(case, backend, 1)
            for case in ("heat", "functions", "network", "deconvolve")
            for backend in BACKENDS
        ),
    ],
)
def test_the_bits_of_the_command(product, fp64sim, cases, case, backend, ranks):
    out = product.run(cases[case], "--backend", backend)
    product.python(STEP_AND_SAVE, cases[case], backend, ranks, ranks=ranks, gpu=backend == "cuda")
    got = np.load(product.work / "python.npz")
    wanted = {name: values for name, values in records(out).items() if not name.startswith(("step-", "snap"))}
    assert set(got) == set(wanted)
    for name, values in wanted.items():
        assert same_bits(got[name], values[:, 2:].copy() if name.startswith("probes") else values), name
    product.call("diff", "saved.h5", out / "final.h5")


def test_stepping_and_its_records(fp64sim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sim = fp64sim.Simulation(ring())
    sim.advance(12)
    assert (sim.step, sim.time, sim.finished) == (12, 6.0, False)
    assert_close("u", sim.fields["u"], WAVE * factor(0.1) ** 12)
    assert list(sim.monitors["step"]) == [0, 10]
    sim.advance(1000)
    sim.run()
    assert (sim.step, sim.finished) == (25, True)
    assert list(sim.monitors["time"]) == [0, 5, 10, 12.5]
    assert_close("peak", sim.monitors["peak"], factor(0.1) ** np.array([0, 10, 20, 25]))
    assert_close("ends", sim.probes["ends"], np.outer(factor(0.1) ** np.arange(0, 26, 5), [1, -1]))
    assert not list(tmp_path.iterdir())


def test_stop_when_ends_the_run(fp64sim):
    sim = fp64sim.Simulation(ring(), set={"monitors.stop_when": "peak < 0.95", "time.steps": 1000})
    sim.run()
    assert factor(0.1) ** 20 < 0.95 < factor(0.1) ** 10
    assert (sim.step, sim.finished) == (20, True)


def test_changing_fields_and_past_levels(fp64sim):
    sim = fp64sim.Simulation(ring(step={"u": "2*u - u[t-1]"}))
    with pytest.raises(ValueError, match="read-only"):
        sim.fields["u"][0] = 1
    sim.fields["u"] = 3
    assert list(sim.monitors["peak"]) == [3]
    assert_close("past", sim.history["u"][1], WAVE)
    sim.history["u"][1] = np.arange(N, dtype=">i2")[::-1].reshape(1, 1, N)
    sim.advance(2)
    assert (sim.fields["u"].ravel() == 9 - 2 * np.arange(N)[::-1]).all()


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_resets_accumulate_and_compile_nothing(fp64sim, compiled, backend, monkeypatch, tmp_path):
    sim = fp64sim.Simulation(ring(), backend=backend)
    monkeypatch.setenv("FP64SIM_CXX", "/bin/false")
    monkeypatch.setenv("FP64SIM_CACHE_DIR", str(tmp_path))
    start = 2 * WAVE
    sim.reset(fields={"u": start})
    start[...] = 0  # the simulation has its own copy
    sim.advance(3)
    sim.reset(set={"params.alpha": np.float32(0.25), "probes.ends.at.1.x": 0.5})
    assert sim.step == 0 and len(sim.probes["ends"]) == 1
    sim.run()
    assert_close("u", sim.fields["u"], 2 * WAVE * factor(0.25) ** 25)
    assert_close("ends", sim.probes["ends"][-1], np.full(2, 2 * factor(0.25) ** 25))
    if backend == "cpu":
        with pytest.raises(fp64sim.MachineError, match="compiler"):
            sim.reset(set={"step.u": "u * u"})
        with pytest.raises(fp64sim.ConfigError, match="reset it"):
            sim.run()
        monkeypatch.undo()
    sim.reset(set={"step.u": "u * u", "grid.shape.x": 20}, fields={"u": np.full((1, 1, 20), 2)})
    sim.advance(3)
    assert (sim.fields["u"] == 256).all()


def test_a_reset_between_walls_and_a_ring(fp64sim):
    """The passes stay the same, but kernels for a ring read round the ends of a row."""
    start = np.arange(1.0, 65).reshape(1, 1, 64)
    config = {
        "time": {"steps": 1},
        "boundary": "zero",
        "fields": {"u": start},
        "kernels": {"lap": {"type": "laplacian"}},
    }
    sim = fp64sim.Simulation(config | {"step": {"u": "lap(u)"}}, backend="cpu")
    for rule, ends in ("periodic", [64, -64]), ("zero", [0, -65]), ("periodic", [64, -64]):
        sim.reset(set={"boundary": rule})
        sim.run()
        assert sim.fields["u"].ravel().tolist() == [ends[0], *[0] * 62, ends[1]]


def test_a_reset_on_a_gpu_compiles_nothing(product, fp64sim):
    code = f"""
        import os, pathlib, numpy, fp64sim
        entries = lambda: set(pathlib.Path("cache").rglob("*.bin"))
        sim = fp64sim.Simulation({ring()}, backend="cuda")
        before = entries()
        sim.reset(set={{"params.alpha": 0.25}}, fields={{"u": 2 * sim.fields["u"]}})
        sim.run()
        print(len(before) > 0, entries() == before, sim.monitors["peak"][-1])
    """
    compiled, unchanged, peak = product.python(code, gpu=True, env={"FP64SIM_CACHE_DIR": "cache"}).split()
    assert (compiled, unchanged) == ("True", "True") and float(peak) == pytest.approx(2 * factor(0.25) ** 25)


def test_arrays_in_a_dict_are_read_as_files_are(product, fp64sim):
    rng = np.random.default_rng(0)
    arrays = {
        "u": np.asfortranarray(rng.normal(size=(4, 5, 6, 2)).astype("f4")),
        "past": rng.integers(0, 9, (2, 6, 5, 4), "u1"),
        "mask": (rng.uniform(size=(4, 5, 12)) < 0.5)[::-1, :, ::2],
        "mix": rng.normal(size=(2, 2, 3, 1, 3)),
        "blur": rng.normal(size=(1, 3, 3)),
        "wavelet": rng.normal(size=3),
    }

    def config(name_of, weights_key, whole):
        past = {"file": name_of("past"), "layout": "channels_first", "axes": "xyz"}
        return {
            "params": {"bias": [0.5, -1]},
            "time": {"steps": 3},
            "boundary": "reflect",
            "fields": {"u": {"init": whole("u"), "history": [past]}, "mask": whole("mask")},
            "kernels": {"mix": {weights_key: name_of("mix"), "layout": "pytorch"}, "blur": whole("blur")},
            "step": {"u": "mix(u) * mask + blur(u[t-1]) + bias"},
            "sources": [{"field": "u[1]", "at": {"x": 2, "y": 2, "z": 2}, "add": whole("wavelet")}],
        }

    for name, values in arrays.items():
        np.save(product.work / name, values)
    from_files = config(lambda name: f"{name}.npy", "file", lambda name: {"file": f"{name}.npy"})
    wanted = final(product.run(product.config(repr(from_files)), "--backend", "reference"))
    sim = fp64sim.Simulation(config(arrays.get, "weights", arrays.get), backend="reference")
    sim.run()
    assert same_bits(sim.fields["u"], wanted)
    sim.reset(
        set={"kernels.mix.weights": 0 * arrays["mix"], "kernels.blur": np.zeros((1, 1, 1)), "sources": None}
    )
    sim.run()
    assert (sim.fields["u"] == [0.5, -1]).all()


def test_an_array_of_points(fp64sim):
    points = np.array([[0.5, 1.5, 2.5], [3.5, 0.5, 1.5]])
    config = {
        "grid": {"shape": 4},
        "time": {"steps": 1},
        "fields": {"u": 0},
        "step": {"u": "u"},
        "sources": [{"field": "u", "at": points, "add": np.array([[3, 5]])}],
        "probes": {"back": {"field": "u", "at": points[::-1]}},
    }
    sim = fp64sim.Simulation(config, backend="reference")
    sim.run()
    assert (sim.fields["u"][2, 1, 0], sim.fields["u"][1, 0, 3]) == (3, 5)
    assert sim.probes["back"].tolist() == [[0, 0], [5, 3]]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda sim: sim.fields["v"], "no field 'v'"),
        (lambda sim: sim.history["u"][1], "no past level 1"),
        (lambda sim: sim.monitors["energy"], "no monitor"),
        (lambda sim: sim.local("w"), "no stored field 'w'"),
        (
            lambda sim: sim.fields.__setitem__("u", np.zeros(N)),
            r"shape \[1, 1, 32\], but the array has \[32\]",
        ),
        (lambda sim: sim.fields.__setitem__("u", WAVE * 1j), "complex128"),
        (lambda sim: sim.fields.__setitem__("u", "text"), "not real numbers"),
        (lambda sim: sim.fields.__setitem__("u", [[1], [1, 2]]), "NumPy can take"),
        (lambda sim: sim.advance(-1), "at least 0"),
        (lambda sim: sim.advance(1.5), "whole number"),
        (lambda sim: sim.advance(10**30), "out of range"),
        (lambda sim: sim.reset(set={"params.alpah": 1}), "did you mean 'alpha'"),
        (lambda sim: sim.reset(set={"time.stpes": 1}), "unknown key"),
        (lambda sim: sim.reset(set={"params.alpha": object()}), "cannot be a"),
        (lambda sim: sim.reset(set={"params.alpha": math.nan}), "NaN"),
        (lambda sim: sim.reset(set=["params.alpha=1"]), "takes a dict"),
        (lambda sim: sim.reset(fields={"uu": WAVE}), "no field 'uu'"),
        (lambda sim: sim.reset(fields={"u": WAVE[..., 1:]}), r"has the shape \[1, 1, 31\]"),
        (lambda sim: sim.reset(fields={"u": WAVE[:0]}), "holds no values"),
    ],
)
def test_a_mistake_changes_nothing(fp64sim, mistake, words):
    sim = fp64sim.Simulation(ring(), backend="reference")
    sim.advance(5)
    with pytest.raises(fp64sim.ConfigError, match=words):
        mistake(sim)
    sim.run()
    assert_close("u", sim.fields["u"], WAVE * factor(0.1) ** 25)
    sim.reset()
    assert_close("u", sim.fields["u"], WAVE)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"config": "absent.yaml"}, "cannot read the config"),
        ({"config": 5}, "takes a path"),
        ({"config": {}}, "fields"),
        ({"backend": "gpu"}, "auto, cuda, cpu or reference"),
        ({"threads": 0}, "from 1 to 4096"),
        ({"decomposition": (1, 1, 2)}, "2 ranks|1 rank"),
        ({"comm": "world"}, "mpi4py"),
        ({"set": {"grid.shape": 20000}}, "of memory"),
    ],
)
def test_what_cannot_be_made(fp64sim, arguments, words):
    with pytest.raises(fp64sim.ConfigError, match=words):
        fp64sim.Simulation(**{"config": ring(), "backend": "reference", **arguments})


def test_an_error_has_the_text_of_the_command(product, fp64sim):
    config = product.config(repr(ring(step={"u": "u + lapl(u)"})))
    with pytest.raises(fp64sim.Error) as caught:
        fp64sim.Simulation(config)
    assert f"{caught.value}\n" == product.call("run", config, expect=2).stderr


def test_divergence(fp64sim):
    sim = fp64sim.Simulation(ring(step={"u": "u + alpha * dt * lap(u)"}), set={"time.steps": 5000})
    with pytest.raises(fp64sim.ConfigError, match="the largest dt that passes"):
        sim.reset(set={"params.alpha": 1e7})
    sim.reset(set={"params.alpha": 1e7, "time.check_stability": False})
    with pytest.raises(fp64sim.DivergedError, match="u is NaN or infinite at step 100"):
        sim.run()
    with pytest.raises(fp64sim.DivergedError):
        sim.fields["u"]
    assert sim.monitors["peak"][0] == 1

    sim.reset()
    sim.advance(70)  # between two of the checks that stepping makes
    with pytest.raises(fp64sim.DivergedError, match="at step 70"):
        sim.fields["u"]

    sim.reset(set={"params.alpha": 0.2, "time.steps": 25})
    sim.run()
    assert_close("u", sim.fields["u"], WAVE * factor(0.1) ** 25)
    with pytest.raises(fp64sim.ConfigError, match="the step is unstable"):
        fp64sim.Simulation(ring(step={"u": "u + 9 * dt * lap(u)"}))


def test_a_saved_state_restarts(product, fp64sim):
    sim = fp64sim.Simulation(ring())
    sim.advance(7)
    sim.fields["u"] = 3 * sim.fields["u"]
    with pytest.raises(fp64sim.MachineError, match="cannot write"):
        sim.save(product.work / "absent/state.h5")
    sim.save(product.work / "state.h5")
    sim.run()
    assert same_bits(
        final(product.run(product.config(repr(ring())), "--restart", "state.h5")), sim.fields["u"]
    )
    assert_close("u", sim.fields["u"], 3 * WAVE * factor(0.1) ** 25)
