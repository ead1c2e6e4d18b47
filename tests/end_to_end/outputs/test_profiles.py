"""Profiles, and defines in snapshots and images, against NumPy and math.fsum."""

import math

import h5py
import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal

from gpu import observe
from product import assert_same_bits, final, full, records, same_bits, saved

RNG = np.random.default_rng(11)


def config_of(product, **sections):
    return product.config(yaml.safe_dump(sections, sort_keys=False))


def rows(out, name):
    return np.loadtxt(out / f"profiles/{name}.csv", delimiter=",", skiprows=1, ndmin=2)


def layers(values, axis):
    return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)


def exact_sums(values, axis):
    return np.array([math.fsum(layer) for layer in layers(values, axis)])


@pytest.mark.parametrize(
    ("shape", "options", "ranks"),
    [
        ((5, 6, 7), ["--backend=reference", "--decomposition=1,2,2"], 4),
        ((7, 41, 301), ["--backend=cpu", "--threads=3"], 1),
        ((7, 9, 70), ["--backend", "cuda", "--ranks=2", "--decomposition=1,1,2"], 1),
        full((70, 90, 601), ["--backend=cpu", "--threads=2", "--decomposition=1,1,2"], 2),
        full((301, 3, 5), ["--backend=cpu", "--ranks=3"], 1),
        full((1, 600, 530), ["--backend=cpu", "--threads=5"], 1),
        full((1, 1, 1000), ["--backend=cpu"], 1),
        full((40, 70, 130), ["--backend", "cuda", "--ranks=1"], 1),
    ],
)
def test_each_layer_is_reduced_exactly(product, either_way, tmp_path, shape, options, ranks):
    """`wild` has terms that cancel, and that no two doubles can add up."""
    wild = RNG.normal(size=shape) * 10.0 ** RNG.integers(-300, 300, shape)
    v = 300 + RNG.normal(size=(*shape, 2))
    np.save(tmp_path / "wild.npy", wild)
    np.save(tmp_path / "v.npy", v)
    profiles = {}
    for letter in "zyx":
        for name, value in {
            "wild": "sum(wild)",
            "mean": "mean(v)",
            "span": "max(wild) - min(wild)",
            "ahead": "sum(v[x+1, 0] - v[z-1, 1])",
            "formula": f"(mean(v) - top) / s + {letter} * i{letter} + sum(iy)",
        }.items():
            profiles[f"{name}_{letter}"] = {"value": value, "along": letter}
    config = config_of(
        product,
        grid={"shape": list(shape), "spacing": 0.5},
        time={"steps": 0},
        boundary="periodic",
        scalars={"s": 3},
        fields={"wild": {"file": "wild.npy"}, "v": {"file": "v.npy"}},
        step={"s": "s"},
        monitors={"values": {"top": "max(v)"}},
        profiles=profiles,
    )
    out = product.run(config, *options, ranks=ranks)
    ahead = np.roll(v[..., 0], -1, 2) - np.roll(v[..., 1], 1, 0)
    for axis, letter in enumerate("zyx"):
        index = np.arange(shape[axis])
        mean = exact_sums(v, axis) / (v.size // shape[axis])
        for name, wanted in {
            "wild": exact_sums(wild, axis),
            "mean": mean,
            "span": np.ptp(layers(wild, axis), axis=1),
            "ahead": exact_sums(ahead, axis),
            "formula": (mean - v.max()) / 3
            + (index + 0.5) / 2 * index
            + exact_sums(np.indices(shape)[1], axis),
        }.items():
            assert_array_equal(rows(out, f"{name}_{letter}"), [[0, 0, *wanted]], f"{name} along {letter}")


@pytest.mark.parametrize("backend", ["reference", full("cpu"), full("cuda")])
def test_wide_passes_and_values_that_are_not_finite(product, compiled, tmp_path, backend):
    """Many channels make a pass of pieces, and a kernel of many taps stays a loop."""
    u = RNG.integers(-9, 9, (6, 7, 21, 70)).astype(float)
    mask = RNG.normal(size=u.shape[:3])
    mask[1, 2, 3], mask[4, 5, 19] = np.nan, -np.inf
    weights = RNG.integers(1, 9, (5, 5, 5)).astype(float)
    for name, values in {"u": u, "mask": mask, "k": weights}.items():
        np.save(tmp_path / f"{name}.npy", values)
    filtered = sum(w * np.roll(u[..., 0], 2 - np.array(tap), (0, 1, 2)) for tap, w in np.ndenumerate(weights))
    wanted = {
        "sum(u)": (np.sum, u),
        "max(u)": (np.max, u),
        "min(mask)": (np.min, mask),
        "sum(K(u[0]))": (np.sum, filtered),
        "sum(round(mask))": (np.sum, mask.round()),
    }
    config = config_of(
        product,
        time={"steps": 0},
        boundary="periodic",
        kernels={"K": {"file": "k.npy"}},
        fields={"u": {"file": "u.npy"}, "mask": {"file": "mask.npy"}, "w": 0},
        step={"w": 1},
        profiles={
            f"{letter}{i}": {"value": value, "along": letter}
            for letter in "yx"
            for i, value in enumerate(wanted)
        },
    )
    out = product.run(config, "--backend", backend)
    for axis, letter in (1, "y"), (2, "x"):
        for i, (reduce, values) in enumerate(wanted.values()):
            assert_array_equal(rows(out, f"{letter}{i}")[0, 2:], reduce(layers(values, axis), axis=1))


RODS = """
grid: {shape: [4, 5, 6]}
time: {steps: 10, dt: 0.1}
params: {pair: [1, 2]}
boundary: reflect
fields:
  T: {init: 300 + 20 * uniform(1), boundary: {x_low: {neumann: -1e-3 * T}}}
  k: 1 + (z > 2)
  loss: 0
define:
  flux: -k * grad(T)
  heating: div(k * grad(T))
  excess: (T - mean(T)) * pair + ic + t
  doubled: 2 * loss
  twice(q): 2 * q
step:
  integrate: {T: heating - loss}
  before: {loss: 1e-3 * T}
run: {backend: reference}
"""
RECORDS = """
profiles:
  T: {value: mean(T), along: z, every: 3}
  lost: {value: mean(loss), along: x, every_time: 0.4}
snapshots: {every: 5, fields: [T, flux, heating, excess, doubled]}
images: {every: 10, fields: [heating, flux], channel: 1}
checkpoint: {every: 4}
"""


def test_rows_and_defines_belong_to_their_step(product):
    out = product.run(product.config(RODS + RECORDS))
    plain = product.run(product.config(RODS + "snapshots: {every: 1}"))
    assert same_bits(final(out, "T"), final(plain, "T"))
    assert {name for name in records(out) if "final" in name} == {
        f"final.h5/{name}" for name in ("T", "k", "loss")
    }
    film = np.array([records(plain)[f"step-{step:08}.h5/T"] for step in range(11)])
    assert (out / "profiles/T.csv").read_text().startswith("step,time,z0,z1,z2,z3\n0,0,")
    for name, steps, wanted in (
        ("T", [0, 3, 6, 9, 10], film.mean((2, 3))),
        ("lost", [0, 4, 8, 10], 1e-3 * film.mean((1, 2))),
    ):
        assert_array_equal(rows(out, name)[:, 0], steps)
        assert_allclose(rows(out, name)[:, 2:], wanted[steps], rtol=1e-14)
    for step, path in saved(out, "snapshots").items():
        with h5py.File(path) as file:
            shown, T = file["fields"], film[step]
            assert_array_equal(shown["doubled"], 2 * (1e-3 * T))
            assert_allclose(
                shown["excess"], (T - T.mean())[..., None] * [1, 2] + [0, 1] + step / 10, atol=1e-11
            )
            assert_allclose(shown["flux"][0, 1:-1, :, 1], (T[0, :-2] - T[0, 2:]) / 2, atol=1e-12)
    assert sorted(path.name for path in out.glob("images/*10.png")) == [
        "flux-00000010.png",
        "heating-00000010.png",
    ]
    assert 'Name="flux" AttributeType="Vector"' in (out / "snapshots.xdmf").read_text()
    first, _, last = sorted(saved(out, "snapshots").values())
    assert "excess: [4, 5, 6], 2 channels" in product.call("inspect", last).stdout
    assert "heating" in product.call("diff", first, last, expect=1).stdout
    assert "profile T along z" in product.call("check", product.config(RODS + RECORDS), "--dump").stdout


def test_tables_are_the_same_across_stops_and_ranks(product):
    config = product.config(RODS + RECORDS)
    whole, out = product.run(config), product.folder()
    product.attempt(config, out, "--set", "time.steps=7")
    product.attempt(config, out, "--set", "time.steps=9", "--ranks", 2)
    with (out / "profiles/T.csv").open("a") as table:
        table.write("12,1.2,1,2,3,4\n15,1.5,30")  # as a kill leaves it
    for _ in range(2):
        product.attempt(config, out, "--ranks", 3)
        assert_same_bits(out, whole)
    product.attempt(config, out, "--set", "time.steps=12", "--set", "profiles.T.along=y")
    assert rows(out, "T").shape == (1, 2 + 5)
    assert_array_equal(rows(out, "T.until-10")[:, 0], [0, 3, 6, 9])


def test_python(product, fp64sim):
    config = product.config(RODS + RECORDS)
    out = product.run(config)
    sim, result = fp64sim.Simulation(config, ranks=2), fp64sim.open(out)
    sim.advance(4)
    assert sim.profiles["T"].shape == (2, 4) and "flux" not in sim.fields
    sim.run()
    for holder in sim, result:
        assert sorted(holder.profiles) == ["T", "lost"]
        assert same_bits(holder.profiles["lost"], rows(out, "lost")[:, 2:])
        assert_array_equal(holder.profile_times["T"], rows(out, "T")[:, 1])
    assert result.snapshots[5]["flux"].shape == (4, 5, 6, 3)
    sim.reset()
    assert same_bits(sim.profiles["T"], rows(out, "T")[:1, 2:])


@pytest.mark.usefixtures("stand_in")
def test_only_the_totals_leave_a_gpu(product):
    plain = "{grid: {shape: 32}, time: {steps: 4}, fields: {u: x}, step: {u: u + 1}"
    profiled = ", profiles: {p: {value: mean(u), along: x, every: 1}}"
    without, moved = (
        observe(product, product.config(text + "}"), env={"FP64SIM_CUDA_SCHEDULE": 0}).counters[0]["to_host"]
        for text in (plain, plain + profiled)
    )
    assert moved - without == 5 * 32 * 576


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("profiles.T.value=T", "put it inside a reduction"),
        ("profiles.T.value=mean(T) * x", "'x' differs from cell to cell"),
        ("profiles.T.value=mean(T)[z+1]", "inside"),
        ("profiles.T.along=", "needs a value for 'along'"),
        ("profiles.T.along=r", "one of z, y, x"),
        ("profiles={a/b: {value: t, along: z}}", "cannot be the name of a profile"),
        ("grid.shape=[65537, 1, 1]", "the limit is 65536"),
        ("snapshots.fields=[twice]", "takes arguments"),
        ("snapshots.fields=[flux, flux]", "listed twice"),
        ("images.fields=[heatin]", "did you mean 'heating'"),
    ],
)
def test_mistakes(product, setting, words):
    product.call("check", product.config(RODS + RECORDS), "--set", setting, expect=2, saying=words)
