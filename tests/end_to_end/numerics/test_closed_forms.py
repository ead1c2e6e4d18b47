"""The mathematics, against results that are known without fp64sim."""

import math
import shutil

import numpy as np
import pytest
import scipy.ndimage

from product import BACKENDS, ROOT, assert_close, final, full, records


@pytest.mark.parametrize(
    ("backend", "n", "ranks"),
    [("reference", 12, 1), ("cpu", 24, 4), ("cuda", 12, 4), ("cpu", 200, 1), full("cpu", 200, 4)],
)
def test_the_conv3d_config_counts_its_taps(product, backend, n, ranks):
    smaller = ["--set", f"grid.shape={n}"] if n < 200 else []
    out = product.run(ROOT / "configs/conv3d.yaml", "--backend", backend, *smaller, ranks=ranks)
    u = final(out)
    shutil.rmtree(out)
    on_wall = np.isin(np.arange(n), [0, n - 1]).astype("i1")
    walls = on_wall[:, None, None] + on_wall[:, None] + on_wall
    assert u.shape == (n, n, n, 9)
    assert (u == np.array([486.0, 324.0, 216.0, 144.0])[walls][..., None]).all()


def test_the_heat_config_spreads_as_a_gaussian(product):
    out = product.run(ROOT / "configs/heat.yaml", "--backend", "cpu")
    steps, time, heat, _ = records(out)["monitors.csv"].T
    assert steps[-1] == 1000
    np.testing.assert_allclose(heat, (0.01 * math.pi) ** 1.5, rtol=1e-10)
    width, x = 0.01 + 4 * 0.01 * time[-1], (np.arange(128) + 0.5) / 128 - 0.5
    line = sum(np.exp(-((x + image) ** 2) / width) for image in (-1, 0, 1)) * math.sqrt(0.01 / width)
    assert_close("u", final(out), np.einsum("i,j,k", line, line, line), tolerance=1e-3)


MODE = """
grid: {size: 1}
boundary: periodic
define: {mode: sin(2*pi*x) * cos(2*pi*y) * sin(2*pi*z + 1)}
kernels: {lap: {type: laplacian}}
"""
K2 = 3 * (2 * math.pi) ** 2  # the mode's Laplacian is -K2 times the mode

# Each config, and its amplitude at the end if the Laplacian were exact.
HEAT = (
    """
time: {steps: 100, dt: 5e-5}
fields: {u: mode}
step: {u: u + dt * lap(u)}
""",
    (1 - 5e-5 * K2) ** 100,
)
WAVE = (
    """
time: {steps: 40, dt: 0.005}
fields: {u: {init: mode, history: [(1 - 6 * pi^2 * dt^2) * mode]}}
step: {u: "2*u - u[t-1] + dt^2 * lap(u)"}
""",
    math.cos(40 * math.acos(1 - 0.005**2 * K2 / 2)),
)


@pytest.mark.parametrize("order", [2, 4, 8])
@pytest.mark.parametrize(("text", "amplitude"), [HEAT, WAVE], ids=["heat", "wave"])
def test_the_error_falls_at_the_stencils_order(product, text, amplitude, order):
    def error(n):
        options = ("--set", f"grid.shape={n}", "--set", f"kernels.lap.order={order}")
        u = final(product.run(product.config(MODE + text), "--backend", "cpu", *options))
        phase = 2 * np.pi * (np.arange(n) + 0.5) / n
        exact = amplitude * np.einsum("i,j,k", np.sin(phase + 1), np.cos(phase), np.sin(phase))
        return np.linalg.norm(u - exact) / np.linalg.norm(exact)

    assert math.log2(error(16) / error(32)) == pytest.approx(order, abs=0.2)


@pytest.mark.parametrize("order", [2, 8])
@pytest.mark.parametrize("rule", ["reflect", "periodic"])
def test_closed_walls_conserve_the_sum(product, rule, order):
    start = np.random.default_rng(5).uniform(size=(14, 19, 23))
    np.save(product.work / "start.npy", start)
    config = product.config(f"""
time: {{steps: 200}}
boundary: {rule}
fields: {{u: {{file: start.npy}}}}
kernels: {{lap: {{type: laplacian, order: {order}}}}}
step: {{u: u + 0.05 * lap(u)}}
""")
    u = final(product.run(config, "--backend", "cpu"))
    assert u.std() < start.std() / 10
    assert math.fsum(u.flat) == pytest.approx(math.fsum(start.flat), rel=2e-13)


SCIPY_MODES = {
    "zero": "constant",
    "periodic": "wrap",
    "reflect": "reflect",
    "mirror": "mirror",
    "nearest": "nearest",
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_plain_rules_agree_with_scipy(product, backend):
    rng = np.random.default_rng(6)
    volume, odd, even = rng.normal(size=(5, 9, 14)), rng.normal(size=(3, 7, 5)), rng.normal(size=(4, 3, 2))
    for name, array in {"volume": volume, "odd": odd, "even": even}.items():
        np.save(product.work / f"{name}.npy", array)
    fields = [f"{rule}: {{init: {{file: volume.npy}}, boundary: {rule}}}" for rule in SCIPY_MODES]
    config = product.config(f"""
time: {{steps: 1}}
fields: {{{", ".join(fields)}}}
kernels:
  correlate: {{file: even.npy}}
  convolve: {{file: odd.npy, flip: true}}
step:
  - {{{", ".join(f"{rule}: correlate({rule})" for rule in SCIPY_MODES)}}}
  - {{{", ".join(f"{rule}: convolve({rule})" for rule in SCIPY_MODES)}}}
""")
    out = product.run(config, "--backend", backend)
    for rule, mode in SCIPY_MODES.items():
        correlated = scipy.ndimage.correlate(volume, even, mode=mode, origin=[-1, 0, -1])
        assert_close(rule, final(out, rule), scipy.ndimage.convolve(correlated, odd, mode=mode), 1e-13)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_filled_kernel_sums_its_window(product, backend):
    volume = np.random.default_rng(7).integers(-99, 99, size=(6, 7, 13, 3)).astype(float)
    np.save(product.work / "volume.npy", volume)
    config = product.config("""
time: {steps: 1}
boundary: zero
fields: {u: {file: volume.npy}, mixed: {channels: 2}}
kernels:
  each: {shape: [3, 1, 5], fill: 1/4}
  all: {shape: [3, 1, 5, 3, 2], fill: -2}
step: {u: each(u), mixed: all(u)}
""")
    out = product.run(config, "--backend", backend)
    windows = scipy.ndimage.correlate(volume, np.ones((3, 1, 5, 1)), mode="constant")
    np.testing.assert_array_equal(final(out), windows / 4)
    np.testing.assert_array_equal(final(out, "mixed"), -2 * windows @ np.ones((3, 2)))
