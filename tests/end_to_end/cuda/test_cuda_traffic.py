"""The bytes that the stand-in counts for one launch of each kind of kernel, against sums done by hand."""

import json
import math
import re

import numpy as np
import pytest

from gpu import observe

pytestmark = pytest.mark.usefixtures("stand_in")


def one_step(product, shape, kernel, channels=(1, 1), schedule=1):
    """The values of 8 bytes that each kernel moves, in all its launches."""
    config = {
        "grid": {"shape": shape},
        "time": {"steps": 1},
        "boundary": "zero",
        "fields": {"u": {"channels": channels[0]}, "v": {"channels": channels[1]}},
        "kernels": {"K": kernel},
        "step": {"v": "K(u)"},
    }
    run = observe(product, product.config(json.dumps(config)), env={"FP64SIM_CUDA_SCHEDULE": schedule})
    return {name: moved // 8 for name, moved in run.counters[0]["moved_bytes"].items()}


def only(moved, prefix):
    """The numbers in the kernel's name, and its values."""
    ((name, values),) = [each for each in moved.items() if each[0].startswith(prefix)]
    return [int(number) for number in re.findall(r"\d+", name)], values


def test_a_plain_kernel_reads_its_box_and_a_rim(product):
    assert (
        8 * 12 * 22 + 6 * 10 * 20
        in one_step(product, [6, 10, 20], {"type": "laplacian"}, schedule=0).values()
    )


def test_a_march_loads_whole_tiles_and_warms_up(product):
    (_, height, width, _), values = only(one_step(product, [1, 4, 600], {"type": "laplacian"}), "stream")
    tiles = math.ceil(600 / (width - 4))  # a rim is a pair of cells
    moves, rest = divmod(values - 4 * 600, tiles * height * width)
    assert rest == 0 and moves % 3 == 0
    assert 4 + 2 <= moves <= 4 * 6, "from one march over the four rows, to one for each"


def test_a_convolution_stages_each_tile_with_its_rim(product):
    moved = one_step(product, [5, 20, 40], {"radius": 2, "profile": "1 + r"})
    (planes, height, width, _), values = only(moved, "convolve")
    tiles = math.ceil(5 / planes) * math.ceil(20 / height) * math.ceil(40 / width)
    assert values == tiles * (planes + 4) * (height + 4) * (width + 4) + 5 * 20 * 40


def test_a_layer_reads_its_inputs_and_weights(product):
    weights = np.random.default_rng(1).uniform(size=(1, 3, 3, 70, 8)).tolist()
    _, values = only(one_step(product, [2, 5, 9], {"weights": weights}, (70, 8), schedule=0), "layer")
    assert values == 70 * 2 * 7 * 11 + 8 * 2 * 5 * 9 + 9 * 70 * 8


def test_an_fft_reads_and_writes_its_array_for_each_axis(product):
    _, values = only(
        one_step(product, [12, 12, 12], {"radius": 2, "profile": "1 + r", "method": "fft"}), "fourier"
    )
    # Three transforms for the spectrum and five for the field, which also reads the spectrum. Ghosts pad them.
    assert 17 * 12**3 <= values <= 17 * 20**3
