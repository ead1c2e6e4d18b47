"""The way back in a run folder: its memory, its stops, its file and its check."""

import json
import re
import shutil
import signal
import subprocess

import h5py
import numpy as np
import pytest
import yaml

from clock import ticking
from gpu import DRY_RUN, observe
from product import PATIENCE, assert_close, end, fault, full, prefix, same_bits, summary, wait_until

REFERENCE = ("--backend", "reference")
STEPS = 60

WAVE = f"""
grid: {{shape: [6, 8, 10]}}
params: {{a: 0.01}}
time: {{steps: {STEPS}, dt: 1}}
boundary: {{x: periodic, y: zero, z: reflect}}
fields: {{c: 0.1 + 0.05 * uniform(2), p: uniform(1)}}
kernels: {{lap: {{type: laplacian, order: 4}}}}
step: {{p: "2*p - p[t-1] + c*lap(p) - a*p^3"}}
sources: [{{field: p, at: {{x: 4.2, y: 3.7, z: 2.1}}, add: {{file: wavelet.npy}}}}]
probes:
  receivers: {{field: p, from: {{x: 1, y: 0.3, z: 3}}, to: {{x: 9, y: 7, z: 3}}, count: 5, observed: {{file: traces.npy}}}}
gradient: {{of: "misfit(receivers) + sum(p^2)", for: [c, p, a, sources.0]}}
"""

# Neither the number of steps nor the passes in one are known beforehand.
UNFORESEEN = """
grid: {shape: [1, 8, 10]}
params: {a: 0.5}
time: {end: 5, dt: 0.12 / max(u)}
boundary: reflect
fields: {k: 0.5 + 0.2 * uniform(2), u: 1 + uniform(1), v: 0}
kernels: {blur: {weights: [[[0.1, 0.5, 0.3]]]}}
step:
  - repeat: 40
    until: max(abs(v - u)) < 0.02
    do: {v: v + a * (u - v)}
  - u: u + dt * (div(k * grad(u)) + 0.1 * (blur(v) - u) + 0.1 * sin(3 * t))
gradient: {of: sum(u^2 * x), for: [k, u, a, blur]}
"""

GROWTH = """
grid: {shape: [2, 3, 4]}
params: {a: 0.5, unused: 2}
scalars: {s: 2}
time: {steps: 5}
fields: {u: 1 + x + 2*y + 3*z}
step: {u: a * u * s}
gradient: {of: sum(u^2), for: [u, a, s]}
"""


@pytest.fixture
def wave(product):
    rng = np.random.default_rng(0)
    np.save(product.work / "wavelet.npy", rng.standard_normal(STEPS) / 10)
    np.save(product.work / "traces.npy", rng.standard_normal((STEPS + 1, 5)))
    return product.config(WAVE)


def gradient(out):
    arrays = {}
    with h5py.File(out / "gradient.h5") as file:
        file.visititems(
            lambda name, item: arrays.update({name: item[...]} if isinstance(item, h5py.Dataset) else {})
        )
    del arrays["config"]
    return arrays


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    assert [name for name in expected if not same_bits(found[name], expected[name])] == []


def memory(size):
    return "--set", f"gradient.memory={size}"


def planned(product, config, *options):
    return json.loads(product.call("check", config, "--json", *REFERENCE, *options).stdout)["gradient"]


def least_memory(product, config, *options):
    refusal = product.attempt(config, product.folder(), *options, *memory("100B"), expect=2)
    return re.search(r"needs (.*?) of memory", refusal)[1]


def test_the_file_has_the_closed_form_and_the_commands_read_it(product):
    config = product.config(GROWTH)
    out = product.run(config, *REFERENCE)
    z, y, x = np.indices((2, 3, 4)) + 0.5
    u = 1 + x + 2 * y + 3 * z
    found, objective = gradient(out), np.sum(u**2)
    assert summary(out)["objective"] == pytest.approx(objective) and summary(out)["status"] == "complete"
    assert_close("u", found["fields/u"], 2 * u)
    assert found["params/a"] == pytest.approx(10 * objective / 0.5) and found["params/a"].shape == ()
    assert found["scalars/s"] == pytest.approx(10 * objective / 2)
    assert "gradient.h5:/fields/u" in (out / "gradient.xdmf").read_text() and not (out / "way-back").exists()

    shown = json.loads(product.call("inspect", out / "gradient.h5", "--json").stdout)
    assert shown["intact"] and shown["params"]["a"]["max"] == found["params/a"]
    other = product.run(
        config, *REFERENCE, "--set", "gradient.for=[u, a, s, unused]", saying="does not depend on 'unused'"
    )
    assert gradient(other)["params/unused"] == 0
    printed = product.call("diff", out / "gradient.h5", other / "gradient.h5", expect=1).stdout
    assert "params/a: equal" in printed and "params/unused: only in" in printed


def test_a_finished_run_gets_a_new_gradient_only_if_it_asks_for_another(product):
    config = product.config(GROWTH)
    out = product.run(config, *REFERENCE, "--set", "gradient=")
    assert "nothing to do" not in product.attempt(config, out, *REFERENCE)
    first = gradient(out)
    product.attempt(config, out, *REFERENCE, *memory("1GB"), saying="nothing to do")
    assert "objective" in summary(out)
    product.attempt(config, out, *REFERENCE, "--set", "gradient.of=3 * sum(u^2)")
    assert_close("u", gradient(out)["fields/u"], 3 * first["fields/u"])
    product.attempt(config, out, *REFERENCE, "--set", "time.steps=6", "--set", "gradient=")
    assert not (out / "gradient.h5").exists()
    product.attempt(
        config, product.folder(), "--restart", out / "final.h5", expect=2, saying="cannot have --restart"
    )


@pytest.mark.parametrize(
    ("shape", "keys", "stored"),
    [
        ((2, 3, 4, 2), {"axes": "xzy", "reverse": "y"}, lambda u: u[:, ::-1].transpose(2, 0, 1, 3)),
        (
            (2, 3, 4, 2),
            {"layout": "channels_first", "reverse": ["x", "z"]},
            lambda u: np.moveaxis(u[::-1, :, ::-1], 3, 0),
        ),
        ((1, 3, 4, 1), {}, lambda u: u[0, :, :, 0]),
        ((2, 3, 4, 1), {}, lambda u: np.asfortranarray(u[..., 0])),
    ],
)
def test_a_field_has_the_shape_and_order_of_its_file(product, shape, keys, stored):
    u = np.random.default_rng(0).standard_normal(shape)
    np.save(product.work / "u.npy", stored(u))
    config = {
        "grid": {"shape": list(shape[:3])},
        "time": {"steps": 1},
        "fields": {"u": {"init": {"file": "u.npy", **keys}, "channels": 2}},
        "step": {"u": "2 * u"},
        "gradient": {"of": "sum((u[0]^2 + 3 * u[1]^2) * (ix + 5 * iy))", "for": ["u"]},
    }
    out = product.run(product.config(yaml.safe_dump(config)), *REFERENCE, "--ranks", 2)
    _, y, x, _ = np.indices(shape)
    expected = 8 * u * (x + 5 * y) * ([1, 3] if shape[3] == 2 else 4)
    found = gradient(out)
    assert found["fields/u"].shape == stored(u).shape
    assert_close("u", found["fields/u"], stored(expected))
    shown = found[re.search(r"gradient.h5:/([\w/]+)", (out / "gradient.xdmf").read_text())[1]]
    assert_close("for ParaView", shown.reshape(shape), expected)
    assert "checksum good" in product.call("inspect", out / "gradient.h5").stdout


def test_no_memory_changes_a_bit_and_more_repeats_fewer_steps(product, wave):
    plain = product.run(wave, *REFERENCE, "--set", "gradient=")
    step = planned(product, wave)["step_bytes"]
    sizes = [least_memory(product, wave, *REFERENCE), f"{int(5.1 * step)}B", f"{int(25 * step)}B", "1GB"]
    runs = [product.run(wave, *REFERENCE, *memory(size)) for size in sizes]
    repeated = [summary(out)["way_back"]["steps_repeated"] for out in runs]
    assert repeated[0] == STEPS * (STEPS - 1) / 2 and repeated[1] > STEPS > repeated[2] > repeated[3] == 0
    assert planned(product, wave, *memory(sizes[2]))["repeated_steps"] == repeated[2]
    for out in runs:
        assert_same(gradient(out), gradient(runs[0]))
        assert (out / "probes/receivers.csv").read_text() == (plain / "probes/receivers.csv").read_text()
        product.call("diff", "--bits", out / "final.h5", plain / "final.h5")


def test_a_run_of_unknown_length_fits_any_memory_too(product):
    config = product.config(UNFORESEEN)
    runs = [
        product.run(config, *REFERENCE, *memory(size))
        for size in (least_memory(product, config, *REFERENCE), "2MB", "1GB")
    ]
    repeated = [summary(out)["way_back"]["steps_repeated"] for out in runs]
    assert repeated[0] > repeated[1] > repeated[2] == 0
    for out in runs:
        assert_same(gradient(out), gradient(runs[0]))
        assert summary(out)["loops"] == summary(runs[-1])["loops"]


@pytest.mark.parametrize("text", [WAVE, full(UNFORESEEN)], ids=["wave", "unforeseen"])
@pytest.mark.parametrize(
    ("backend", "ranks"), [("reference", 4), ("cpu", 1), full("cpu", 4), full("cuda", 1), full("cuda", 4)]
)
@pytest.mark.usefixtures("wave")
def test_every_backend_and_split_has_the_same_bits(product, text, backend, ranks):
    config = product.config(text)
    expected = gradient(product.run(config, *REFERENCE))
    options = "--backend", backend, "--ranks", ranks
    step = planned(product, config, *options)["step_bytes"]
    for size in (f"{int(6 * step)}B", f"{int(25 * step)}B", "1GB"):
        out = product.run(config, *options, *memory(size), env={"FP64SIM_DEPTH": 3} if size != "1GB" else {})
        assert_same(gradient(out), expected)


@pytest.mark.parametrize("text", [WAVE, full(UNFORESEEN)], ids=["wave", "unforeseen"])
@pytest.mark.usefixtures("wave")
def test_jobs_that_are_shorter_than_the_run_get_there(product, text):
    config, out = product.config(text), product.folder()
    expected = gradient(product.run(config, *REFERENCE))
    seen = []
    for job in range(200):
        done = product.call(
            "run",
            config,
            "--out",
            out,
            *REFERENCE,
            "--walltime",
            "60s",
            *memory(f"{2 + job % 2}MB"),
            env={**ticking(1), "FP64SIM_BACKGROUND_BYTES": 1},
            expect=(0, 75),
        )
        if done.returncode == 0:
            break
        assert summary(out)["status"] == "interrupted" and not (out / "gradient.h5").exists()
        seen.append((summary(out).get("way_back", {}).get("step"), len(list(out.glob("way-back/step-*")))))
    assert len({step for step, _ in seen}) > 3 and any(states for _, states in seen)
    assert_same(gradient(out), expected)
    assert not (out / "way-back").exists()


OFTEN = (*REFERENCE, "--set", "checkpoint.interval=20s", *memory("1MB"))


def breaking_rename(out, trace, at=0, **more):
    """With no thread that writes, every run looks at the clock equally often."""
    return {**ticking(1), "FP64SIM_BACKGROUND_BYTES": 1, **fault(out, trace, at, only="rename", **more)}


def renames_on_the_way_back(product, config, out):
    trace = out.with_suffix(".trace")
    product.attempt(config, out, *OFTEN, env=breaking_rename(out, trace))
    calls = trace.read_text().splitlines()
    return range(next(number for number, call in enumerate(calls, 1) if "way-back" in call), len(calls) + 1)


@pytest.mark.parametrize("every", [5, full(1)])
def test_a_kill_on_the_way_back_changes_no_bit(product, wave, every):
    whole, continued = product.folder(), 0
    for at in renames_on_the_way_back(product, wave, whole)[::-every]:
        out = product.folder()
        product.attempt(
            wave, out, *OFTEN, env=breaking_rename(out, out.with_suffix(".trace"), at), expect=-signal.SIGKILL
        )
        continued += "continuing the way back" in product.attempt(
            wave, out, *REFERENCE, "--ranks", 1 + at % 4
        )
        assert_same(gradient(out), gradient(whole))
        assert summary(out)["objective"] == summary(whole)["objective"]
    assert continued > 0


def test_a_signal_stops_the_way_back_and_a_damaged_file_is_passed_over(product, wave):
    whole, out, trace, gate = (
        product.folder(),
        product.folder(),
        product.work / "trace",
        product.work / "gate",
    )
    at = renames_on_the_way_back(product, wave, whole)[0]
    env = breaking_rename(out, trace, at, until=gate)
    process = subprocess.Popen([*prefix(env), *product.command(wave, out, *OFTEN)], cwd=product.work)
    try:
        wait_until(lambda: trace.exists() and len(trace.read_text().splitlines()) == at)
        process.terminate()
        gate.touch()
        assert process.wait(PATIENCE) == 75
    finally:
        end(process)
    assert summary(out)["stopped_by"] == "SIGTERM" and 0 < summary(out)["way_back"]["step"] <= STEPS
    copy = shutil.copytree(out, product.folder())
    with h5py.File(copy / "way-back/cotangents.h5", "r+") as file:
        file["fields/1"][0, 0, 0] += 1
    product.attempt(wave, copy, *REFERENCE, saying="which is damaged")
    assert "continuing the way back" in product.attempt(wave, out, *REFERENCE, ranks=2)
    assert_same(gradient(out), gradient(whole))
    assert_same(gradient(copy), gradient(whole))


NOT_FINITE = """\
grid: {shape: [1, 4, 6]}
time: {steps: 250}
fields:
  u: 1 + x
  w: {scratch: true}
  v: u
step:
  - w: (u - u[t-1])^2 + (it != 40)
  - v: v + sqrt(w)
  - u: u + 0.001 * (it != 39) * u
gradient: {of: sum(v), for: [u]}
"""


@pytest.mark.parametrize(
    ("changes", "line", "step"),
    [
        ({}, 9, 41),
        ({"+ (it != 40)": "+ 1", "v: u": "v: sqrt(u - 1.5)"}, 6, 0),
        ({"+ (it != 40)": "+ 1", "sum(v)": "sqrt(sum(v) - sum(v * (x > 0)))"}, 11, 250),
    ],
)
def test_a_gradient_that_is_not_finite_names_its_line(product, changes, line, step):
    text = NOT_FINITE
    for old, new in changes.items():
        text = text.replace(old, new)
    config, out = product.config(text), product.folder()
    printed = product.attempt(
        config, out, *REFERENCE, *memory("1MB"), expect=3, saying="gradient is NaN or infinite"
    )
    assert f"{config.name}:{line}:" in printed and f"at step {step}\n" in printed
    assert summary(out)["status"] == "diverged" and not (out / "gradient.h5").exists()


def agreement(product, config, *options, **how):
    return json.loads(
        product.call("check", config, "--gradient", "--json", *REFERENCE, *options, **how).stdout
    )["inputs"]


ADAPTIVE = """
grid: {shape: [1, 5, 6], spacing: 1e-3}
params: {rate: 2e-3}
scalars: {wall: 310}
time: {steps: 2, dt: 4}
boundary: reflect
fields:
  k: where(x < 3e-3, 1e-6, 1e-15) * (1 + uniform(1))
  T: {init: 300 + 1e-2 * uniform(2), boundary: {x: {dirichlet: wall}}}
  q: 0
step:
  - integrate: {T: "div(k * grad(T)) + q - rate * (T - 300)^2"}
    method: dopri5
    tolerance: 1e-3
gradient: {of: sum((T - 300)^2), for: [k, T, q, rate, wall]}
"""


@pytest.mark.parametrize("text", [WAVE, UNFORESEEN, ADAPTIVE], ids=["wave", "unforeseen", "adaptive"])
@pytest.mark.usefixtures("wave")
def test_the_check_agrees_with_differences(product, text):
    found = agreement(product, product.config(text), "--ranks", 2 if text == WAVE else 1)
    assert list(found) == yaml.safe_load(text)["gradient"]["for"]
    assert all(each["error"] < 1e-6 and each["by_differences"] != 0 for each in found.values()), found


FED = """
grid: {shape: [1, 4, 6]}
time: {steps: 30, dt: 0.1}
boundary: reflect
fields:
  film: {file: film.npy, frames: {every: 4}}
  wind: {file: film.npy, frames: {every_time: 0.45}}
  k: 0.3 + 0.1 * film
  u: uniform(1)
setup: {u: u^2 + k}
step:
  - integrate: {u: div(k * grad(u)) - wind * u^2}
  - u: u + 0.1 * u[t-1] * (film - film[t-1])
gradient: {of: sum(u^2 * film), for: [k, u]}
"""


def test_frames_are_sought_for_the_steps_that_are_taken_again(product):
    np.save(product.work / "film.npy", np.random.default_rng(0).random((9, 1, 4, 6)))
    config = product.config(FED)
    assert all(each["error"] < 1e-6 for each in agreement(product, config).values())
    step = planned(product, config)["step_bytes"]
    tight, roomy = (product.run(config, *REFERENCE, *memory(f"{int(steps * step)}B")) for steps in (3, 100))
    assert summary(tight)["way_back"]["steps_repeated"] > 30
    assert_same(gradient(tight), gradient(roomy))


def test_the_check_fails_at_a_jump(product):
    config = product.config(GROWTH.replace("a * u * s", "u * s * (1 + (a > 0.5))"))
    found = agreement(product, config, expect=1)
    assert found["u"]["agrees"] and not found["a"]["agrees"]
    product.call(
        "check", config, "--gradient", "--set", "gradient=", expect=2, saying="needs a config with a section"
    )


@pytest.mark.full
@pytest.mark.usefixtures("stand_in")
def test_a_step_back_of_the_wave_takes_few_launches_and_no_wait(product):
    config = product.config(
        """
grid: {shape: 96}
time: {steps: 1}
boundary: zero
fields: {c: 0.05 + 0.05*uniform(2), u: uniform(1)}
kernels: {lap: {type: laplacian, order: 8}}
step: {u: "2*u - u[t-1] + c*lap(u)"}
gradient: {of: sum(u^2), for: [c], memory: 500MB}
"""
    )

    def counted(steps):
        counters = observe(product, config, f"--set=time.steps={steps}", env=DRY_RUN).counters[0]
        return np.array([sum(counters["launches"].values()), counters["waits"]])

    # The memory is full either way, so no more is allocated. Each further step is taken, taken again with the
    # tape, and taken back; each stretch between two states has a copy or two, and the run a look for NaN.
    counted(200)  # which chooses the kernels
    launches, waits = (counted(400) - counted(200)) / 200
    assert 0 < launches < 1 + 1.5 + 3
    assert waits < 0.2
