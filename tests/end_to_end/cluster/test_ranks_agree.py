"""Ranks that find different files at one path, as they do in folders that are local to a node."""

import re
import subprocess

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from input_files import write_virtual
from product import BINARY, PATIENCE, end, final

CONFIG = """
params: {a: 0.5}
time: {steps: 2}
boundary: periodic
fields: {u: {file: u.npy}, v: {file: virtual.h5}}
kernels: {k: {file: k.npy}}
step: {u: a * k(u)}
sources: [{field: u, at: {x: 1, y: 1, z: 1}, add: {file: series.npy}}]
monitors: {every: 1, values: {most: max(u)}}
"""
VOLUME = np.random.default_rng(7).normal(size=(6, 4, 5))
RUN = ["run", "c.yaml", "--out", "../out", "--backend", "reference"]
CONV = ["conv", "u.npy", "k.npy", "../out.npy", "--backend", "reference"]


def write_source(folder, values):
    with h5py.File(folder / "source.h5", "w") as file:
        file["m"] = values


@pytest.fixture
def other(tmp_path):
    """The folder of ranks 1 and 2, which starts as a copy of rank 0's."""
    write_virtual(
        tmp_path / "virtual.h5", VOLUME.shape, (..., h5py.VirtualSource("source.h5", "m", VOLUME.shape))
    )
    for folder in tmp_path / "first", tmp_path / "other":
        folder.mkdir()
        (folder / "c.yaml").write_text(CONFIG)
        (folder / "virtual.h5").hardlink_to(tmp_path / "virtual.h5")
        write_source(folder, VOLUME)
        for name, values in {"u": VOLUME, "k": np.ones((1, 1, 3)), "series": np.ones(2)}.items():
            np.save(folder / f"{name}.npy", values)
    return tmp_path / "other"


def launch(other, arguments, more=(), expect=2):
    first = ["-n", "1", "-wdir", other.with_name("first"), BINARY, *arguments]
    others = ["-n", "2", "-wdir", other, BINARY, *arguments, *more]
    command = ["mpirun", "-q", "--oversubscribe", "--bind-to", "none", *first, ":", *others]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = process.communicate(timeout=PATIENCE)[1]
        finally:
            end(process)
    assert process.returncode == expect, said
    assert expect == 0 or not list(other.parent.glob("out*"))
    return said


def test_equal_copies_make_one_problem(product, other):
    (other / "c.yaml").write_text(CONFIG + "# a comment\nrun: {threads: 1}\n")
    launch(other, RUN, expect=0)
    launch(other, CONV, expect=0)
    out = other.with_name("out")
    assert_array_equal(final(out, "v"), VOLUME)
    assert "nothing to do" in product.attempt(other / "c.yaml", out, "--backend", "reference")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("a: 0.5", "a: 0.25", "rank 1 has params.a = 0.25, where rank 0 has params.a = 0.5"),
        ("steps: 2", "steps: 20", "time.steps = 20"),
        (", values: {most: max(u)}}", ", values: {most: max(u), least: min(u)}}", "rank 0 has nothing more"),
    ],
)
def test_another_config(other, old, new, words):
    (other / "c.yaml").write_text(CONFIG.replace(old, new))
    assert words in launch(other, RUN)


def test_other_options(other):
    assert "--walltime" in launch(other, RUN, ["--walltime", "1h"])
    assert "--strides" in launch(other, CONV, ["--strides", "2"])


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("u", RUN, "'u.npy' holds other values for rank 1"),
        ("k", RUN, "rank 1 has kernels.k.file"),
        ("series", RUN, "rank 1 has sources.0.add"),
        ("u", CONV, "'u.npy' holds other values for rank 1"),
        ("k", CONV, "rank 1 has WEIGHTS"),
    ],
)
def test_one_other_value_in_an_input(other, name, arguments, words):
    values = np.load(other / f"{name}.npy")
    values.flat[0] += 1  # in rank 0's block, so that no rank would load it
    np.save(other / f"{name}.npy", values)
    assert words in launch(other, arguments)


def test_another_source_behind_one_virtual_dataset(other):
    write_source(other, -VOLUME)
    assert "'virtual.h5' holds other values" in launch(other, RUN)


def test_each_rank_reads_only_its_share(product, tmp_path):
    """A shell counts the bytes that its child has read, once that has ended."""
    np.save(tmp_path / "u.npy", np.ones((128, 128, 128)))
    config = product.config("time: {steps: 0}\nfields: {u: {file: u.npy}}\nstep: {u: u}\n")
    command = product.command(
        config, product.folder(), "--backend", "reference", "--decomposition", "4,1,1", ranks=4
    )
    counting = ["sh", "-c", '"$@" && grep rchar /proc/$$/io', "sh"]
    at = command.index(str(BINARY))
    said = subprocess.check_output(
        [*command[:at], *counting, *command[at:]], stdin=subprocess.DEVNULL, text=True
    )
    shares = [int(count) / (tmp_path / "u.npy").stat().st_size for count in re.findall(r"rchar: (\d+)", said)]
    assert len(shares) == 4 and max(shares) < 0.9, shares  # a quarter to hash, and a quarter to load
