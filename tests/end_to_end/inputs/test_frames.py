"""Fields that a file's frames feed: their values, against NumPy and SciPy."""

import json

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scipy import integrate, interpolate, ndimage
from scipy.io import netcdf_file

from films import FILM, film_config, saved_film
from gpu import without_trials
from input_files import write_netcdf
from product import assert_close, assert_same_bits, final, full, records

REFERENCE = ("--backend", "reference")
ADD_UP = {"u": "0.5 * u + f"}


def added_up(frames):
    return sum(0.5**age * frame for age, frame in enumerate(frames[::-1]))


def linear(film, every_time):
    return interpolate.interp1d(every_time * np.arange(len(film)), film, axis=0)


def test_every_format_and_order_of_axes(product, tmp_path):
    film = (FILM * 50 + 100).astype(np.uint16)
    np.save(tmp_path / "c.npy", film)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(film))
    np.save(tmp_path / "turned.npy", film[:, :, ::-1].transpose(0, 3, 2, 1))
    film.tofile(tmp_path / "film.raw")
    with h5py.File(tmp_path / "chunks.h5", "w") as file:
        file.create_dataset("m", data=film, chunks=(5, 2, 4, 4), compression="gzip")
    write_netcdf(tmp_path / "last.nc", np.moveaxis(film, 0, 3), ["z", "y", "x", "time"])
    tifffile.imwrite(tmp_path / "imagej.tif", film, imagej=True, metadata={"axes": "TZYX"})
    tifffile.imwrite(tmp_path / "ome.tif", film, ome=True, metadata={"axes": "TZYX"}, compression="zlib")
    with netcdf_file(tmp_path / "classic.nc", "w") as file:
        for name, length in zip(["time", "z", "y", "x"], [None, *film.shape[1:]]):
            file.createDimension(name, length)
        file.createVariable("m", "h", ["time", "z", "y", "x"])[:] = film
    keys = {"turned.npy": {"axes": "xyz", "reverse": "y"}, "film.raw": {"dtype": "uint16"}}
    names = sorted(path.name for path in tmp_path.iterdir())
    fields = {f"f{i}": {"file": name, "frames": {}, **keys.get(name, {})} for i, name in enumerate(names)}
    sums = {f"u{i}": f"0.5 * u{i} + f{i}" for i in range(len(names))}
    config = {"time": {"steps": len(film)}, "fields": fields | dict.fromkeys(sums, 0), "step": sums}
    out = product.run(product.config(json.dumps(config)), *REFERENCE, "--ranks", 2)
    for i, name in enumerate(names):
        assert_array_equal(final(out, f"u{i}"), added_up(film), name)
        assert_array_equal(final(out, f"f{i}"), film[-1], name)


@pytest.mark.parametrize(
    ("film", "shape"),
    [(FILM[:, 0], (1, 6, 7)), (FILM[:, 0, 0, 0], (1, 1, 1)), (np.stack([FILM, -FILM], 4), (4, 6, 7, 2))],
    ids=["flat", "numbers", "channels"],
)
def test_frames_of_other_shapes(product, film, shape):
    channels = shape[3] if len(shape) == 4 else 1
    more = {"u": {"channels": channels}}
    config = film_config(product, saved_film(product, film), {}, {"steps": 5}, ADD_UP, fields=more)
    assert_close("u", final(product.run(config, *REFERENCE)), added_up(film[:5]).reshape(shape))


def test_a_folder_of_pictures(product, tmp_path):
    (tmp_path / "film").mkdir()
    for number, picture in enumerate(FILM[:, 0]):
        tifffile.imwrite(tmp_path / f"film/{number}.tif", picture)
    config = film_config(product, "film/*.tif", {}, {"steps": 12}, ADD_UP)
    assert_close("u", final(product.run(config, *REFERENCE)), added_up(FILM[:, :1]))


def test_a_plain_stack_of_colour_pictures(product, tmp_path):
    film = np.random.default_rng(2).integers(0, 255, (5, 6, 7, 3), np.uint8)
    tifffile.imwrite(tmp_path / "rgb.tif", film, metadata=None)
    config = film_config(product, "rgb.tif", {}, {"steps": 5}, ADD_UP, fields={"u": {"channels": 3}})
    assert_array_equal(final(product.run(config, *REFERENCE))[0], added_up(film))


@pytest.mark.parametrize(("outside", "mode"), [("hold", "clip"), ("periodic", "wrap")])
@pytest.mark.parametrize("every", [1, 3])
def test_past_levels_and_walls(product, every, outside, mode):
    steps = 14 * every
    step = {"u": "0.5 * u + lap(f) + 3 * f[t-1] + 7 * f[t-2]"}
    records_of_f = {
        "monitors": {"every": 1, "values": {"m": "sum(f)"}},
        "probes": {"p": {"field": "f", "at": {"x": 0.5, "y": 1.5, "z": 2.5}}},
        "snapshots": {"every": 4},
    }
    frames = {"every": every, "outside": outside}
    out = product.run(
        film_config(product, saved_film(product), frames, {"steps": steps}, step, **records_of_f), *REFERENCE
    )

    def f(step):
        return FILM.take(step // every, axis=0, mode=mode)

    terms = [ndimage.laplace(f(n), mode="reflect") + 3 * f(n - 1) + 7 * f(n - 2) for n in range(steps)]
    assert_close("u", final(out), added_up(terms))
    kept, shown = records(out), f(np.arange(steps + 1))
    assert_close("m", kept["monitors.csv"][:, 2], shown.sum(axis=(1, 2, 3)))
    assert_array_equal(kept["probes/p.csv"][:, 2], shown[:, 2, 1, 0])
    assert_array_equal(kept["step-00000008.h5/f"], f(8))


def test_starting_values_read_the_first_frame_and_history_comes_before_it(product):
    fields = {"f": {"init": {"file": saved_film(product), "frames": {}}, "history": [5]}, "u": "f", "v": 0}
    config = {
        "time": {"steps": 2},
        "fields": fields,
        "setup": {"v": "2 * f"},
        "step": {"u": "u + f[t-1] + 10 * f[t-2]"},
    }
    out = product.run(product.config(json.dumps(config)), *REFERENCE)
    assert_close("u", final(out), 12 * FILM[0] + 55)
    assert_array_equal(final(out, "v"), 2 * FILM[0])


@pytest.mark.parametrize(("dt", "steps"), [(0.1, 33), (0.07, 20), (0.8, 4)])
def test_the_field_is_linear_between_frames(product, dt, steps):
    step = {"u": "0.5 * u + f + 3 * f[t-1]"}
    config = film_config(product, saved_film(product), {"every_time": 0.3}, {"steps": steps, "dt": dt}, step)
    out = product.run(config, *REFERENCE)
    f = linear(np.concatenate([FILM, FILM[-1:]]), 0.3)
    assert_close("u", final(out), added_up([f(n * dt) + 3 * f(max(n - 1, 0) * dt) for n in range(steps)]))
    assert_close("f", final(out, "f"), f(steps * dt))
    assert dt != 0.1 or np.array_equal(final(out, "f"), FILM[-1])


def test_a_periodic_film_returns_to_its_first_frame(product):
    frames = {"every_time": 2, "outside": "periodic"}
    config = film_config(
        product, saved_film(product, FILM[:3]), frames, {"steps": 11}, {"u": "0.5 * u + f[t-1]"}
    )
    f = linear(FILM[[0, 1, 2, 0]], 2)
    assert_close("u", final(product.run(config, *REFERENCE)), added_up(f(np.arange(-1, 10) % 6)))


@pytest.mark.parametrize("dt", [0.13, 0.3, 0.7, "0.1 + 0.05 * t"])
def test_each_stage_of_rk4_has_the_field_at_its_own_time(product, dt):
    step = [{"integrate": {"u": "f - u"}}, {"v": "f"}]
    config = film_config(
        product, saved_film(product), {"every_time": 0.3}, {"steps": 4, "dt": dt}, step, fields={"v": 0}
    )
    out = product.run(config, *REFERENCE)
    f, u, t = linear(FILM, 0.3), 0, 0
    for _ in range(4):
        h, v = 0.1 + 0.05 * t if isinstance(dt, str) else dt, f(t)
        k1 = f(t) - u
        k2 = f(t + h / 2) - (u + h / 2 * k1)
        k3 = f(t + h / 2) - (u + h / 2 * k2)
        k4 = f(t + h) - (u + h * k3)
        u, t = u + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), t + h
    for name, wanted in {"u": u, "v": v, "f": f(t)}.items():
        assert_close(name, final(out, name), wanted)


@pytest.mark.parametrize("method", ["dopri5", "stiff"])
def test_error_control_misses_no_frame(product, method):
    pulse = np.full((41, 2), 300.0)
    pulse[31] = 400, 900
    step = {"integrate": {"u": "f - 300"}, "method": method}
    config = film_config(
        product, saved_film(product, pulse), {"every_time": 3600}, {"steps": 2, "dt": 72000}, step
    )
    wanted = integrate.trapezoid(pulse - 300, dx=3600, axis=0)
    assert_close("u", final(product.run(config, *REFERENCE))[0, 0], wanted, 1e-9)


def test_a_wall_and_a_solve_read_the_field(product):
    film = np.repeat(np.array([[300.0], [500.0]]), 8, axis=1)
    fields = {"u": {"boundary": {"x_low": {"dirichlet": "f"}, "x_high": {"dirichlet": 300}}}}
    step = {"solve": "lap(u) == 0", "for": "u"}
    config = film_config(
        product, saved_film(product, film), {"every_time": 4}, {"steps": 4}, step, fields=fields
    )
    assert_close("u", final(product.run(config, *REFERENCE))[0, 0], 450 - 150 * np.arange(0.5, 8) / 8, 1e-7)


@pytest.mark.parametrize(("frames", "per_step"), [({}, 1), ({"every_time": 2.5}, 0.4)])
def test_a_gradient_goes_back_through_the_frames(product, frames, per_step):
    step = {"u": "c * u * f + f[t-1]"}
    gradient = {"of": "sum(u * f)", "for": ["c"], "memory": "100kB"}
    config = film_config(
        product, saved_film(product), frames, {"steps": 11}, step, params={"c": 0.9}, gradient=gradient
    )
    f, u = linear(FILM, 1)(np.maximum(np.arange(-1, 12), 0) * per_step), 0
    for n in range(11):
        u = (0.9 + 1e-30j) * u * f[n + 1] + f[n]
    with h5py.File(product.run(config, *REFERENCE) / "gradient.h5") as file:
        assert file["params/c"][()] == pytest.approx((u * f[-1]).sum().imag * 1e30, rel=1e-12)


def two_films(product, boundary):
    """Large enough to be read on other threads."""
    name = saved_film(product, np.random.default_rng(3).random((9, 24, 26, 28), np.float32))
    fields = {"g": {"file": name, "frames": {"every_time": 0.25}}}
    step = [{"integrate": {"u": "lap(u) + lap(g) + f[t-1]"}, "method": "ssprk3"}, {"u": "u + 0.1 * lap(f)"}]
    probes = {"p": {"field": "g", "at": {"x": 14, "y": 13, "z": 12}}}
    time = {"steps": 17, "dt": 0.11}
    return film_config(
        product, name, {"every": 4}, time, step, fields=fields, boundary=boundary, probes=probes
    )


@pytest.mark.parametrize(
    ("backend", "boundary"),
    [("cpu", "periodic"), full("cpu", "zero"), full("cuda", "periodic"), full("cuda", "mirror")],
)
def test_same_bits_on_any_backend_and_ranks_and_across_a_stop(product, backend, boundary):
    config = two_films(product, boundary)
    whole = product.run(config, *REFERENCE)
    options, deep = ("--backend", backend), {"FP64SIM_DEPTH": 2}
    out = product.run(config, *options, "--ranks", 2, "--set", "time.steps=6", env=deep)
    product.attempt(config, out, *options, "--set", "time.steps=12", ranks=3)
    product.attempt(config, out, *options, "--ranks", 1, env=deep)
    assert_same_bits(out, whole)


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize(
    ("frames", "step"),
    [
        ({"every": 2}, {"u": "lap(f) + f[t-2]"}),
        full({"every_time": 2}, {"u": "lap(f) + f[t-2]"}),
        full({"every_time": 2.1}, {"integrate": {"u": "f"}, "method": "ssprk3"}),
    ],
)
def test_each_frame_goes_to_a_gpu_once(product, frames, step):
    film = np.random.default_rng(4).random((8, 16, 24, 32))
    config = film_config(product, saved_film(product, film), frames, {"steps": 14}, step)
    run = without_trials(product, config)
    assert round(run.counters[0]["to_device"] / film[0].nbytes, 1) == len(film)
    assert_same_bits(run.out, product.run(config, *REFERENCE))
