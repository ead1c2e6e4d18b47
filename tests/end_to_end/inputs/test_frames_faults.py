"""Frames that run out, fail or change, and what they cost."""

import json
import os
import subprocess

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from films import FILM, film_config, saved_film
from input_files import write_netcdf
from product import PATIENCE, assert_same_bits, contents, end, fault, final, full, newest, summary, wait_until

REFERENCE = ("--backend", "reference")
ADD_UP = {"u": "0.5 * u + f"}


@pytest.mark.parametrize(
    ("frames", "time", "step", "saying"),
    [
        ({"every": 2}, {"steps": 25}, ADD_UP, "the last frame holds until step 24"),
        ({"every_time": 2}, {"steps": 23}, ADD_UP, "the last frame is at 22"),
        ({"every_time": 2}, {"end": 22.5, "dt": "1 + t"}, ADD_UP, "the last frame is at 22"),
        (
            {"every_time": 1, "outside": "periodic"},
            {"steps": 1, "dt": 33},
            {"integrate": {"u": "f"}},
            "at most 32",
        ),
        ({"every": 1, "every_time": 1}, {"steps": 1}, ADD_UP, "not both"),
        ({}, {"steps": 1}, {"f": 0}, "no stage or source can write it"),
        ({}, {"steps": 1}, {"solve": "lap(f) == u", "for": "f"}, "no stage or source can write it"),
    ],
)
def test_refusals_come_before_the_run(product, frames, time, step, saying):
    config, out = film_config(product, saved_film(product), frames, time, step), product.folder()
    product.call("check", config, *REFERENCE, expect=2, saying=saying)
    product.attempt(config, out, *REFERENCE, expect=2, saying=saying)
    assert not list(out.glob("*"))


def test_the_limit_on_frames(product, tmp_path):
    with h5py.File(tmp_path / "long.h5", "w") as file:
        file.create_dataset("m", (10_000_001, 2), "u1")[-1] = 1
    config = film_config(product, "long.h5", {}, {"steps": 1}, ADD_UP)
    product.call("check", config, expect=2, saying="the limit is 10000000")


def test_a_varying_dt_finds_the_end_on_the_way(product):
    config = film_config(product, saved_film(product), {"every_time": 1}, {"steps": 6, "dt": "1 + t"}, ADD_UP)
    out, hold = product.folder(), "--set=fields.f.frames.outside=hold"
    product.attempt(config, out, *REFERENCE, expect=3, saying="would reach the time 15")
    assert newest(out) == 3
    product.attempt(config, out, *REFERENCE, hold, saying="continuing")
    assert_same_bits(out, product.run(config, *REFERENCE, hold))
    product.run(config, *REFERENCE, hold, "--set=step={integrate: {u: f}}", expect=3, saying="min(..., 1)")


@pytest.mark.parametrize(
    ("times", "cause"), [([0, 1, 2, 4, 5], "not evenly"), ([4, 3, 2, 1, 0], "backwards")]
)
def test_a_files_own_times_are_not_passed_over(product, tmp_path, times, cause):
    write_netcdf(tmp_path / "a.nc", FILM[:5], ["time", "z", "y", "x"], {"time": np.array(times, float)})
    config = film_config(product, "a.nc", {"every_time": 1}, {"steps": 2}, ADD_UP)
    product.call("check", config, *REFERENCE, expect=2, saying=cause)
    product.call("check", config, *REFERENCE, "--set=fields.f.frames.every=1", saying=cause)
    assert (
        cause
        not in product.call("check", config, *REFERENCE, "--set=fields.f.frames.ignore_times=true").stderr
    )


@pytest.mark.parametrize(
    ("times", "units", "right", "wrong"),
    [
        (6 * np.arange(5), "hours since 2020-01-01", [21600, 6, 0.25], 3600),
        (np.arange(5, dtype="f4") / 24 + 44000, "days since 1900-01-01", [3600, 1], 1800),
        (0.25 * np.arange(5), None, [0.25], 1),
        (np.arange(5), None, [1, 0.3], None),
    ],
)
def test_every_time_must_be_the_files_own_step(product, tmp_path, times, units, right, wrong):
    described = (times, {"units": units} if units else {})
    write_netcdf(tmp_path / "a.nc", FILM[:5], ["time", "z", "y", "x"], {"time": described})

    def check(every_time, ignore_times=False, **outcome):
        frames = {"every_time": every_time, "outside": "hold", "ignore_times": ignore_times}
        product.call(
            "check", film_config(product, "a.nc", frames, {"steps": 2}, ADD_UP), *REFERENCE, **outcome
        )

    for every_time in right:
        check(every_time)
    if wrong:
        check(wrong, expect=2, saying=f"apart, but 'every_time' is {wrong}")
        check(wrong, ignore_times=True)


@pytest.mark.parametrize(
    ("kind", "stated"),
    [("imagej", {"finterval": 0.5}), ("ome", {"TimeIncrement": 500, "TimeIncrementUnit": "ms"})],
)
def test_every_time_must_be_a_tiffs_own_step(product, tmp_path, kind, stated):
    tifffile.imwrite(
        tmp_path / "a.tif", FILM[:5].astype("f4"), metadata={"axes": "TZYX", **stated}, **{kind: True}
    )
    config = film_config(product, "a.tif", {"every_time": 0.5}, {"steps": 2}, ADD_UP)
    product.call("check", config, *REFERENCE)
    product.call(
        "check", config, *REFERENCE, "--set=fields.f.frames.every_time=2", expect=2, saying="0.5 seconds"
    )


def write_chunks(path, film):
    with h5py.File(path, "w") as file:
        stored = file.create_dataset("m", data=film, chunks=(1, 2, 6, 7), compression="gzip")
        return stored.id.get_chunk_info_by_coord((7, 2, 0, 0)).byte_offset


@pytest.mark.parametrize(("options", "ranks"), [(("--ranks", 2), 1), full((), 2)], ids=["threads", "mpi"])
@pytest.mark.parametrize(("harm", "code"), [("chunk", 1), ("NaN", 3)])
def test_a_bad_frame_ends_the_run_with_a_checkpoint(product, tmp_path, harm, code, options, ranks):
    film, path = FILM.copy(), tmp_path / "a.h5"
    if harm == "NaN":
        film[7, 3, 1, 2] = np.nan
    offset = write_chunks(path, film)
    if harm == "chunk":
        with path.open("r+b") as file:
            os.pwrite(file.fileno(), bytes(20), offset + 5)
    monitors = {"every": 1, "values": {"m": "sum(u)"}}
    config, out = (
        film_config(product, "a.h5", {"every": 2}, {"steps": 24}, ADD_UP, monitors=monitors),
        product.folder(),
    )
    split = (*REFERENCE, *options, "--decomposition=2,1,1")
    said = product.attempt(config, out, *split, ranks=ranks, expect=code, saying="frame 7 of 'f'")
    assert harm != "NaN" or "z=3, y=1, x=2" in said
    assert (newest(out), summary(out)["status"]) == (13, "failed" if code == 1 else "diverged")
    write_chunks(path, FILM)
    product.attempt(config, out, *REFERENCE, saying="from its checkpoint of step 13")
    assert_same_bits(out, product.run(config, *REFERENCE))


@pytest.mark.parametrize(
    ("harm", "saying"),
    [
        (os.remove, "has gone"),
        (lambda path: os.truncate(path, 2000), "cut short"),
        (lambda path: np.save(path, -FILM), "been changed"),
    ],
    ids=["removed", "truncated", "changed"],
)
def test_a_file_that_is_harmed_in_mid_run(product, tmp_path, harm, saying):
    config = film_config(product, saved_film(product), {"every": 3}, {"steps": 30}, ADD_UP)
    out, trace, go = product.folder(), tmp_path / "trace", tmp_path / "go"
    held = {name: str(value) for name, value in fault(out, trace, 1, only="fallocate", until=go).items()}
    command = product.command(config, out, *REFERENCE)
    with subprocess.Popen(command, env=os.environ | held, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: trace.exists() and trace.read_text())
            harm(tmp_path / "film.npy")
            go.touch()
            assert saying in process.communicate(timeout=PATIENCE)[1]
        finally:
            end(process)
    assert (process.returncode, newest(out)) == (1, 2)
    saved_film(product)
    product.attempt(config, out, *REFERENCE, saying="from its checkpoint of step 2")
    assert_same_bits(out, product.run(config, *REFERENCE))


def test_gaps_pass_if_the_step_fills_them(product):
    film = np.where(FILM > 0.9, np.nan, FILM)
    step = {"u": "u + where(f == f, f, 0)"}
    config = film_config(
        product, saved_film(product, film), {"every_time": 0.1}, {"steps": 11, "dt": 0.1}, step
    )
    np.testing.assert_allclose(
        final(product.run(config, *REFERENCE)), np.nansum(film[:11], axis=0), rtol=1e-14
    )


@pytest.mark.parametrize(("count", "frame"), [(12, 0), (12, 3), (12, 11), (1100, 3)])
def test_a_run_knows_its_frames_by_their_values(product, tmp_path, count, frame):
    film = np.resize(FILM, (count, 4, 6, 7))
    config = film_config(product, saved_film(product, film), {}, {"steps": 10}, ADD_UP)
    out = product.run(config, *REFERENCE, "--set=time.steps=5")
    before = contents(out)
    other = film.copy()
    other[frame, 1, 2, 3:5] = film[frame, 1, 2, 4:2:-1]
    saved_film(product, other)
    product.attempt(config, out, *REFERENCE, expect=2, saying="has changed")
    assert contents(out) == before
    write_chunks(tmp_path / "same.h5", film)
    product.attempt(config, out, *REFERENCE, "--set=fields.f.frames.every=2", expect=2, saying="frames")
    product.attempt(config, out, *REFERENCE, "--set=fields.f.file=same.h5", "--ranks=3", saying="continuing")


def test_a_restart_takes_the_frames_of_its_step_from_the_new_file(product):
    config = film_config(product, saved_film(product), {}, {"steps": 6}, {"u": "u + f + 10 * f[t-1]"})
    first = product.run(config, *REFERENCE, "--set=time.steps=5", "--set=step={u: 0}")
    saved_film(product, np.round(8 * FILM))
    out = product.run(config, *REFERENCE, "--restart", first / "final.h5")
    assert_array_equal(final(out), np.round(8 * FILM[5]) + 10 * np.round(8 * FILM[4]))


@pytest.mark.parametrize("span", [full(1), full(8)])
def test_memory_does_not_grow_with_the_film_and_check_counts_it(product, tmp_path, span):
    frame = np.ones((32, 64, 64))
    peaks, planned = [], []
    for count in 48, 144:
        with h5py.File(tmp_path / "a.h5", "w") as file:
            stored = file.create_dataset("m", (count, *frame.shape), "f8", chunks=(span, *frame.shape))
            stored[...] = frame
        config = film_config(product, "a.h5", {}, {"steps": count}, {"n": "n + 1"}, scalars={"n": 0})
        planned.append(json.loads(product.call("check", config, *REFERENCE, "--json").stdout)["frame_bytes"])
        command = product.command(config, product.folder(), *REFERENCE)
        peaks.append(int(product.python(PEAK, *command)))
    assert peaks[1] - peaks[0] < 48 * frame.nbytes
    assert (2 + span) * frame.nbytes < planned[0] == planned[1] < (8 + 2 * span) * frame.nbytes


PEAK = """
    import resource, subprocess, sys
    subprocess.run(sys.argv[1:], check=True, capture_output=True)
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""
