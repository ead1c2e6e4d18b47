"""`init`, the configs that it writes, their schema, and the examples.

test_closed_forms.py checks the results of heat and conv3d.
"""

import json
import math
import os
import runpy
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
import yaml
from PIL import Image
from scipy import integrate, ndimage, sparse
from scipy.sparse import csgraph, linalg

from clock import ticking
from model_check import assert_matches_model
from product import BINARY, CASES, PATIENCE, ROOT, assert_close, final, full, records, summary

CONFIGS = {path.stem: path for path in sorted(ROOT.glob("configs/*.yaml"))}
SPECTRAL = runpy.run_path(str(ROOT / "bench/spectral_peers.py"))
EXACT = runpy.run_path(str(ROOT / "bench/exact_solutions.py"))
sod_density = EXACT["sod_density"]
SCHEMA = json.loads((ROOT / "configs/fp64sim.schema.json").read_text())


def test_init_lists_and_writes_the_configs(product):
    listing = product.call("init").stdout
    assert [line.split()[0] for line in listing.split("\n\n")[0].splitlines()] == list(CONFIGS)
    assert not list(product.work.iterdir())
    for name, path in CONFIGS.items():
        product.call("init", name)
        assert (product.work / path.name).read_text() == path.read_text()
    assert (product.work / "frames.npy").read_bytes() == (ROOT / "configs/frames.npy").read_bytes()
    assert "did you mean 'heat'" in product.call("init", "haet", expect=2).stderr


def test_init_overwrites_nothing(product):
    (product.work / "heat.yaml").write_text("mine")
    (product.work / "wave.yaml").symlink_to("elsewhere")
    product.call("init", "heat", expect=2, saying="heat.yaml exists already")
    product.call("init", "wave.yaml", expect=2, saying="wave.yaml exists already")
    assert (product.work / "heat.yaml").read_text() == "mine" and not (product.work / "elsewhere").exists()
    product.call("init", "frames", ranks=2)


def run(product, name):
    """Returns the run folder and the monitors' columns."""
    out = product.folder()
    assert "warning" not in product.attempt(CONFIGS[name], out, "--backend", "cpu")
    assert list(out.glob(f"images/*-{summary(out)['step']:08}.png"))
    return out, records(out).get("monitors.csv", np.empty((0, 2))).T[2:]


def test_wave_reaches_the_receivers_as_from_a_point(product):
    out, _ = run(product, "wave")
    _, time, *traces = records(out)["probes/receivers.csv"].T
    for distance, trace in zip(range(100, 301, 50), traces):
        phase = (math.pi * 15 * (time - 0.08 - distance / 1500)) ** 2
        wanted = (1 - 2 * phase) * np.exp(-phase) / (4 * math.pi * distance)
        direct = time < 0.16 + distance / 1500
        assert_close(f"at {distance} m", trace[direct], wanted[direct], tolerance=0.05)


def test_gray_scott_fills_the_plane_with_stripes(product):
    out, (covered,) = run(product, "gray_scott")
    assert covered[0] < 0.02 and covered[-1] > 0.5
    ridges = final(out, "v")[0] > 0.25
    assert ridges.mean() > 0.15 and ndimage.distance_transform_edt(ridges).max() < 6


def test_cardiac_has_the_speed_of_a_nagumo_front(product):
    """Along a fibre, with no recovery. The grid slows the front by 0.2%."""
    fibre = ["grid={shape: {x: 200}, size: {x: 20}}", "time={end: 8, dt: 4}", "probes={}", "define.pace=0"]
    changes = [f"--set={each}" for each in [*fibre, "fields.u=x < 3"]]
    out = product.run(CONFIGS["cardiac"], "--backend", "reference", *changes)
    *_, excited, substeps = records(out)["monitors.csv"].T
    assert 20 * (excited[2] - excited[1]) / 4 == pytest.approx(math.sqrt(8 / 2) * (1 - 2 * 0.15), rel=0.005)
    assert substeps[2] < 20


@pytest.mark.full
def test_cardiac_keeps_turning(product):
    out, (excited, substeps) = run(product, "cardiac")
    voltage = records(out)["probes/electrode.csv"][:, 2]
    assert (np.diff((voltage > 0.5).astype(int)) == 1).sum() >= 2
    assert 0.1 < excited[-1] < 0.9 and substeps.max() < 12


def test_cahn_hilliard_separates_and_loses_energy(product):
    out, (mixture, energy) = run(product, "cahn_hilliard")
    np.testing.assert_allclose(mixture, mixture[0], rtol=0, atol=1e-14)
    assert (np.diff(energy) < 0).all()
    c = final(out, "c")
    assert c.min() < -0.9 and c.max() > 0.9 and np.abs(c).max() < 1.1


def test_maxwell_keeps_its_energy_and_focuses(product):
    out, (energy,) = run(product, "maxwell")
    x = np.linspace(-2, 2, 4001)
    pulse = np.exp(-((x / 0.25) ** 2)) * np.sin(2 * np.pi * x / 0.6)
    assert energy[0] == pytest.approx(4 * (pulse**2).sum() * 1e-3, rel=0.02)
    np.testing.assert_allclose(energy, energy[0], rtol=1e-12)
    field = np.abs(final(out, "E")[..., 2])
    z, y, x = np.unravel_index(field.argmax(), field.shape)
    assert field.max() > 1.5 * pulse.max() and max(abs(z - 32), abs(y - 32)) <= 2 and x > 64


def test_lattice_boltzmann_has_its_viscosity(product):
    _, (mass, energy) = run(product, "lattice_boltzmann")
    np.testing.assert_allclose(mass, 1, rtol=1e-12)
    decay = np.exp(-4 * 0.02 * (2 * math.pi / 64) ** 2 * np.arange(0, 501, 100))
    np.testing.assert_allclose(energy, 0.02**2 / 4 * decay, rtol=0.01)


def test_deconvolution_nears_the_specimen(product):
    out, (light, error) = run(product, "deconvolution")
    np.testing.assert_allclose(light, final(out, "specimen").sum(), rtol=1e-12)
    assert (np.diff(error) < 0).all() and error[-1] < 0.75 * error[0]


def test_frames_average_the_noise_away(product):
    out, (film, steady, clean) = run(product, "frames")
    np.testing.assert_allclose([film[-1], steady[-1], clean[-1]], [20, 20 / 2, 20 / 6], rtol=0.15)
    frames = np.load(ROOT / "configs/frames.npy")
    wanted = ndimage.uniform_filter(frames[31:35].mean(axis=0), 3, mode="nearest")
    assert_close("clean", final(out, "clean")[0], wanted)


def test_sod_nears_the_exact_solution(product):
    out, _ = run(product, "sod")
    assert (summary(out)["step"], summary(out)["time"]) == (436, 0.2)
    error = np.abs(final(out, "U")[0, 0, :, 0] - sod_density((np.arange(400) + 0.5) / 400, 0.2)).mean()
    assert error == pytest.approx(0.003183, abs=5e-7)


# Coarsening makes errors grow. At t = 100, second-order differences alone move the pattern by 4%, and the
# spectral scheme's own step moves it by 2%.
@pytest.mark.parametrize(("end", "dt", "error"), [(20, 0.01, 0.05), full(100, 0.001, 0.08)])
def test_pfhub_1a_nears_a_spectral_solution(product, end, dt, error):
    spectral = SPECTRAL["pfhub_1a"]
    (_, first_energy), (c, energy) = spectral(0), spectral(end, dt)
    out = product.run(CONFIGS["pfhub_1a"], "--backend", "cpu", "--set", f"time.end={end}")
    energies = records(out)["monitors.csv"][:, 2]
    np.testing.assert_allclose(energies[[0, -1]], [first_energy, energy], rtol=0.005)
    assert (np.diff(energies) < 0).all() and np.std(final(out, "c")[0] - c) < error * np.std(c)


@pytest.mark.parametrize(("side", "error"), [(24, 0.02), full(64, 0.006)])
def test_the_cavity_nears_the_published_profile(product, side, error):
    heights, published = np.loadtxt(ROOT / "bench/published/ghia_re100.csv", delimiter=",", unpack=True)
    backend = "cpu" if side > 24 else "reference"
    out = product.run(CONFIGS["cavity"], "--backend", backend, f"--set=grid.shape={{x: {side}, y: {side}}}")
    assert summary(out)["status"] == "converged"
    profile = records(out)["probes/middle.csv"][-1, 2:]
    ours = np.interp(heights, [0, *(np.arange(side) + 0.5) / side, 1], [0, *profile, 1])
    np.testing.assert_allclose(ours, published, rtol=0, atol=error)


@pytest.mark.parametrize(("side", "end"), [(16, 2), full(48, 10)])
def test_taylor_green_matches_a_projection_by_ffts(product, side, end):
    options = (f"--set=grid.shape={side}", f"--set=time.end={end}")
    out = product.run(CONFIGS["taylor_green"], "--backend", "cpu" if side > 16 else "reference", *options)
    for name, wanted in zip("wvu", SPECTRAL["taylor_green"](side, summary(out)["step"])):
        assert_close(name, final(out, name), wanted, tolerance=1e-6)


def pipe_by_scipy(times, nodes=161):
    """With nodes on the walls, where the config has cells between them. Returns T by time and node."""
    tables = yaml.safe_load(CONFIGS["pipe"].read_text())["tables"]
    k, bore = (np.transpose(tables[name]["points"]) for name in ("k", "bore"))
    r = np.linspace(0.05, 0.07, nodes)
    faces = np.append((r[1:] + r[:-1]) / 2, r[-1])

    def warming(t, inner):
        T = np.append(np.interp(t, *bore), inner)
        conducted = -np.interp((T[1:] + T[:-1]) / 2, *k) * np.diff(T) / np.diff(r)
        outwards = faces * np.append(conducted, 0.8 * 5.670374e-8 * (T[-1] ** 4 - 300**4))
        return -np.diff(outwards) / (4e6 * np.diff(faces**2) / 2)

    how = {"method": "LSODA", "lband": 1, "uband": 1, "rtol": 1e-9, "atol": 1e-8}
    inner = integrate.solve_ivp(warming, (0, times[-1]), np.full(nodes - 1, 300.0), t_eval=times, **how).y
    return r, np.column_stack([np.interp(times, *bore), inner.T])


def test_pipe_matches_scipy(product):
    out = product.run(CONFIGS["pipe"], "--backend", "reference")
    _, times, _, skin = records(out)["monitors.csv"].T
    r, wanted = pipe_by_scipy(times)
    assert times[-1] == 300 and np.ptp(skin) > 500
    assert np.abs(skin - wanted[:, -1]).max() < 0.03
    centres = 0.05 + 0.02 * (np.arange(50) + 0.5) / 50
    assert np.abs(final(out, "T").ravel() - np.interp(centres, r, wanted[-1])).max() < 0.03


def tortuosity(pore):
    """Of a network of unit resistors, by a direct solve. The walls are half a cell away."""
    cells, side = np.arange(pore.size).reshape(pore.shape), pore.shape[2]
    pairs = [(np.moveaxis(cells, a, 0)[1:].ravel(), np.moveaxis(cells, a, 0)[:-1].ravel()) for a in range(3)]
    i, j = np.concatenate(pairs, axis=1)
    links = sparse.csr_matrix((pore.flat[i] * pore.flat[j], (i, j)), shape=(pore.size,) * 2)
    inlet, outlet = (2 * (pore * (np.arange(side) == x)).ravel() for x in (0, side - 1))
    matrix = csgraph.laplacian(links + links.T) + sparse.diags(inlet + outlet + 1e-13)  # for sealed pores
    flux = outlet @ linalg.spsolve(matrix.tocsc(), inlet)
    return pore.mean() / (flux * side / pore[..., 0].size)


def test_tortuosity_matches_a_direct_solve(product):
    out = product.run(CONFIGS["tortuosity"], "--backend", "reference", "--set=grid.shape=22")
    wanted = tortuosity(final(out, "pore"))
    percolates, found = records(out)["monitors.csv"][-1, 3:5]
    assert 1.5 < wanted < 50 and percolates == 1 and found == pytest.approx(wanted, rel=1e-7)


def test_tortuosity_says_when_no_path_crosses(product):
    blocked = "--set=setup.pore=(blur(noise) > 0.02) * (ix != 9)"
    out = product.run(CONFIGS["tortuosity"], "--backend", "reference", "--set=grid.shape=22", blocked)
    assert records(out)["monitors.csv"][-1, 3:5].tolist() == [0, np.inf]


# The steps of the sphere's surface make the error fall only as the cell's size does.
@pytest.mark.parametrize(("side", "error"), [(16, 0.15), full(64, 0.035)])
def test_permeability_nears_the_drag_of_zick_and_homsy(product, side, error):
    backend = "cpu" if side > 16 else "reference"
    out = product.run(CONFIGS["permeability"], "--backend", backend, f"--set=grid.shape={side}")
    *_, drag, iterations = records(out)["monitors.csv"][-1]
    assert drag == pytest.approx(7.442, rel=error) and iterations < 15


def test_permeability_of_a_file_of_slits(product):
    """Between plates that are 12 cells apart, the discrete parabola is exact."""
    np.save(product.work / "slits.npy", np.ones((6, 12, 8)) * (np.arange(12) > 0)[:, None])
    changes = [
        f"fields.pore={{init: {{file: {product.work}/slits.npy}}}}",
        "grid.shape=",
        "monitors.values.drag=",
    ]
    out = product.run(
        CONFIGS["permeability"], "--backend", "reference", *(f"--set={each}" for each in changes)
    )
    assert records(out)["monitors.csv"][-1, 3] == pytest.approx((12**2 - 1) / 12 * 1e-12, rel=1e-6)


@pytest.mark.parametrize(("side", "error"), [(16, 0.12), full(64, 0.035)])
def test_elasticity_nears_lames_solution(product, side, error):
    backend = "cpu" if side > 16 else "reference"
    out = product.run(CONFIGS["elasticity"], "--backend", backend, f"--set=grid.shape={side}")
    pressure, iterations = records(out)["monitors.csv"][-1, 2:]
    wanted = EXACT["misfit_pressure"](1e-3, 380e9, 70e9, 0.3, fraction=4 / 3 * math.pi * 0.2**3)
    assert pressure == pytest.approx(wanted, rel=error) and iterations < 15


def test_everything_matches_the_model(product):
    run(product, "everything")
    short = product.config(CONFIGS["everything"].read_text().replace("steps: 200", "steps: 4"))
    assert_matches_model(product.run(short, "--backend", "cpu"), short)


def test_the_schema_takes_the_configs():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    for path in [*CONFIGS.values(), *CASES.values(), *ROOT.glob("bench/*/*.yaml")]:
        jsonschema.Draft7Validator(SCHEMA).validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ("monitor: {}", "'monitor'"),
        ("grid: {shape: [64, 64]}", "three"),
        ("boundary: wrap", "'wrap'"),
        ("boundary: {dirichlet: 0}", "the top-level boundary takes only"),
        ("fields: {u: {inital: 0}}", "'inital'"),
        ("kernels: {lap: {type: laplace}}", "'laplace'"),
        ("step: [{repeat: 3}]", "'do'"),
        ("sources: [{field: u, at: {w: 0.5}, add: 1}]", "'w'"),
        ("images: {every: 1, slice: {x: 0.5, y: 0.5}}", "one axis"),
    ],
)
def test_the_schema_refuses_what_the_program_does(product, mistake, cause):
    config = yaml.safe_load(CONFIGS["heat"].read_text()) | yaml.safe_load(mistake)
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(config)
    product.call("check", product.config(json.dumps(config)), expect=2, saying=cause)


def example(product, name, *arguments, expect=0, env=None):
    """Programs in the test's folder come first on the PATH."""
    done = subprocess.run(
        [*([sys.executable] if name.endswith(".py") else []), ROOT / "examples" / name, *arguments],
        cwd=product.work,
        env={
            **os.environ,
            "PATH": f"{product.work}:{BINARY.parent}:{os.environ['PATH']}",
            "SLURM_JOB_ID": "7",
            **{name: str(value) for name, value in (env or {}).items()},
        },
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == expect, done.stderr
    return done.stdout + done.stderr


def test_the_conv3d_example(product, fp64sim):
    said = example(product, "from_conv3d.py")
    assert said.count("from SciPy") == 2 and "warning" not in said


def test_the_sweep_example(product, fp64sim):
    assert "the resonance is at 0.50" in example(product, "sweep.py")


def test_the_inversion_example(product, fp64sim):
    said = example(product, "waveform_inversion.py", env={"MPLBACKEND": "agg"})
    assert float(said.split()[-2]) == pytest.approx(1700, abs=25)
    assert Image.open(product.work / "inversion.png").width > 500


@pytest.mark.full
def test_the_example_that_fits_a_conductivity(product, fp64sim):
    assert float(example(product, "fit_conductivity.py").split()[-1].rstrip("%")) < 3


def test_the_example_that_learns_a_stencil(product, fp64sim):
    assert float(example(product, "learn_stencil.py").split()[-1]) < 1e-4


def test_the_example_on_two_ranks(product, fp64sim):
    said = product.python((ROOT / "examples/two_ranks.py").read_text(), ranks=2)
    assert "rank 0 has z 0:24, y 0:16, x 0:16" in said and "rank 1 has z 0:24, y 0:16, x 16:32" in said


def test_the_example_that_stops_and_continues(product):
    said = example(product, "stop_and_continue.sh")
    assert "stopped by SIGTERM" in said and "continuing runs/stopped" in said
    assert summary(product.work / "runs/stopped")["ranks"] == 2


@pytest.mark.full
def test_the_slurm_example(product):
    for name, body in ("srun", 'while [[ $1 == --* ]]; do shift; done; exec "$@"'), ("scontrol", 'echo "$*"'):
        (product.work / name).write_text(f"#!/bin/bash\n{body}\n")
        (product.work / name).chmod(0o755)
    job = ("slurm_job.sh", CONFIGS["everything"], "--backend", "reference")
    assert "requeue 7" in example(product, *job, "--walltime", "1s", env=ticking(0.01))
    assert "requeue" not in example(product, *job)
    assert summary(product.work / "runs/everything")["status"] == "complete"
    refused = example(product, *job, "--set", "params.alpha=1", expect=2)
    assert "a run of another problem" in refused and "requeue" not in refused


def test_the_plotting_example(product):
    out = product.run(CONFIGS["everything"], "--backend", "reference", "--set", "time.steps=3")
    length = np.linalg.norm(final(out, "gradient")[8], axis=-1)
    assert f"to {length.max():.6g} " in example(product, "plot_run.py", out, "gradient")
    assert Image.open(product.work / "gradient.png").width > 1000  # three panels
