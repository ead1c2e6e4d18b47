"""Arrays as films."""

import json
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

FILM = np.random.default_rng(5).integers(0, 200, (9, 20, 24, 28), np.uint8)


def adding_up(file):
    return {
        "time": {"steps": 18},
        "fields": {"f": {"file": file, "frames": {"every": 2}}, "u": 0},
        "step": {"u": "u + f"},
    }


class Watched:
    """Notes the frames that are asked for."""

    shape, dtype = FILM.shape, FILM.dtype

    def __init__(self):
        self.frames = set()

    def __getitem__(self, slices):
        self.frames.update(range(slices[0].start, slices[0].stop))
        return FILM[slices]


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_film_is_read_as_the_steps_need_it(fp64sim, ranks):
    film = Watched()
    sim = fp64sim.Simulation(adding_up(film), backend="reference", ranks=ranks)
    sim.advance(5)
    assert {0, 1, 2} <= film.frames <= {0, 1, 2, 3, 4}
    assert_array_equal(sim.fields["f"], FILM[2])
    with pytest.raises(fp64sim.ConfigError, match="gets its values from frames"):
        sim.fields["f"] = 0
    sim.run()
    assert_array_equal(sim.fields["u"], 2 * FILM.sum(axis=0))


def test_a_memmap_takes_the_place_of_a_file_and_is_not_copied(fp64sim, tmp_path):
    (tmp_path / "film.yaml").write_text(json.dumps(adding_up("absent.npy")))
    film = np.lib.format.open_memmap(tmp_path / "film.npy", "w+", FILM.dtype, FILM.shape)
    sim = fp64sim.Simulation(tmp_path / "film.yaml", fields={"f": film}, backend="reference")
    film[4:] = FILM[4:]
    sim.run()
    assert_array_equal(sim.fields["u"], 2 * FILM[4:].sum(axis=0))
    sim.reset(fields={"f": FILM})
    sim.run()
    assert_array_equal(sim.fields["u"], 2 * FILM.sum(axis=0))


def test_the_state_outlasts_a_file_that_fails(fp64sim, tmp_path):
    np.save(tmp_path / "film.npy", FILM)
    sim = fp64sim.Simulation(adding_up(tmp_path / "film.npy"), backend="reference")
    sim.advance(2)
    os.truncate(tmp_path / "film.npy", 1000)
    with pytest.raises(fp64sim.MachineError, match="cut short"):
        sim.run()
    assert 2 <= sim.step < 18
    assert_array_equal(sim.fields["u"], FILM.repeat(2, axis=0)[: sim.step].sum(axis=0))
