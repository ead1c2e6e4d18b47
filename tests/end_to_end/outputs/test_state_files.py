"""State files as other programs see them, and the commands that read them."""

import json
import re
import shutil
import xml.etree.ElementTree as ET

import h5py
import numpy as np
import pytest

from product import ROOT, final, same_bits, saved

MIXED = """
grid: {shape: [4, 5, 6], spacing: [0.5, 1, 2], origin: [10, 20, 30]}
time: {steps: 2, dt: 0.5}
fields:
  u: ix + 10*iy + 100*iz
  v: [ix, iy, iz]
  w: [-1, ix]
  holes: where(ix == 1, sqrt(-ix), 2)
step: {u: "u[t-1] + 1"}
snapshots: {every: 1}
run: {backend: reference, threads: 1}
"""

# More than a slab or a chunk, and no multiple of either. Each value is its own place in the file.
NUMBERED = """
grid: {shape: %s}
time: {steps: 1}
fields: {u: {channels: 2, init: 2*(ix + nx*(iy + ny*iz)) + ic - 1}}
step: {u: u + 1}
snapshots: {every: 1, compress: true}
run: {backend: reference, threads: 1}
"""


def test_the_manuals_checksum_is_the_files(product):
    (code,) = re.findall(r"```python\n([^`]*def checksum.*?)```", (ROOT / "docs/files.md").read_text(), re.S)
    manual = {}
    exec(code, manual)
    out = product.run(
        product.config(MIXED), "--set", "snapshots.precision=float32", "--set", "fields.w=x/3", ranks=2
    )
    with h5py.File(out / "final.h5", "r") as last, h5py.File(saved(out, "snapshots")[1], "r") as snapshot:
        assert np.isnan(last["fields/holes"]).any()
        for data in [*last["fields"].values(), last["history/u/1"], *snapshot["fields"].values()]:
            assert manual["checksum"](data[...]) == data.attrs["checksum"], data.name
        assert last["config"][()].decode() == (out / "config.yaml").read_text()


@pytest.mark.parametrize(
    ("shape", "split", "precision"),
    [
        ([7, 301, 310], "1,3,1", "float64"),
        ([2, 3, 300001], "1,2,2", "float32"),
        ([1, 2, 600001], "1,1,3", "float64"),
    ],
)
def test_large_files_from_and_to_any_split(product, shape, split, precision):
    config = product.config(NUMBERED % shape)
    options = ("--set", f"snapshots.precision={precision}", "--decomposition", split)
    ranks = np.prod([int(count) for count in split.split(",")])
    want = np.arange(2.0 * np.prod(shape)).reshape(*shape, 2)
    out = product.run(config, *options, ranks=ranks)
    assert same_bits(final(out), want)
    with h5py.File(saved(out, "snapshots")[1], "r") as file:
        assert same_bits(file["fields/u"][...], want.astype(precision))
    assert saved(out, "snapshots")[1].stat().st_size < want.nbytes / 10
    product.call("inspect", saved(out, "snapshots")[1])
    product.attempt(config, out, *options, "--set", "time.steps=2", "--set", "snapshots=", ranks=ranks)
    assert same_bits(final(out), want + 1)


def test_the_file_is_the_same_from_any_number_of_ranks(product):
    config = product.config(MIXED)
    assert len({(product.run(config, ranks=ranks) / "final.h5").read_bytes() for ranks in (1, 3)}) == 1


def test_xdmf_lists_each_snapshot_on_its_own_grid(product):
    config = product.config(MIXED)
    out = product.run(config)
    product.attempt(config, out, "--set", "time.steps=3", "--set", "snapshots.stride={x: 4}")
    grids = ET.parse(out / "snapshots.xdmf").findall("Domain/Grid/Grid")
    assert [float(grid.find("Time").get("Value")) for grid in grids] == [0, 0.5, 1, 1.5]
    assert [grid.find("Topology").get("Dimensions") for grid in grids] == ["5 6 7"] * 3 + ["5 6 3"]
    assert [item.text for item in grids[3].find("Geometry")] == ["10 20 27", "0.5 1 8"]
    for document in "snapshots.xdmf", "final.xdmf":
        items = ET.parse(out / document).findall(".//DataItem[@Format='HDF']")
        assert len(items) >= 5
        for item in items:
            name, dataset = item.text.split(":")
            with h5py.File(out / name, "r") as file:
                assert file[dataset].shape == tuple(map(int, item.get("Dimensions").split()))


@pytest.fixture
def pair(product):
    """A checkpoint, and a copy to change."""
    original = product.run(product.config(MIXED)) / "final.h5"
    return original, shutil.copy(original, product.work / "copy.h5")


def test_inspect(product, pair):
    original, copy = pair
    assert (
        "u[t-1]: [4, 5, 6], 1 channel, float64, from 1 to 346, checksum good"
        in product.call("inspect", original).stdout
    )
    with h5py.File(copy, "r+") as file:
        file["fields/w"][1, 2, 3, 0] = -7
    done = product.call("inspect", copy, "--json", expect=1)
    report = json.loads(done.stdout)
    assert (report["step"], report["time"], report["origin"], report["intact"]) == (2, 1, [10, 20, 30], False)
    assert {name for name, field in report["fields"].items() if not field["intact"]} == {"w"}
    assert (report["fields"]["w"]["min"], report["fields"]["holes"]["non_finite"]) == (-7, 20)
    assert "w does not match its checksum" in done.stderr
    product.call("inspect", original.parent / "config.yaml", expect=1, saying="is no state file")
    product.call("inspect", "nowhere.h5", expect=2, saying="there is no file nowhere.h5")


def test_diff_tells_the_zeros_apart_if_asked(product):
    text = "{grid: {shape: {x: 4}}, time: {steps: 1}, scalars: {s: 0}, fields: {u: 0}, step: [u: 'where(ix == 2, %s, 0)', s: %s]}"
    plus, in_field, in_scalar = (
        product.run(product.config(text % zeros), "--backend", "reference") / "final.h5"
        for zeros in (("0", "0"), ("-0.0", "0"), ("0", "-(0)"))
    )
    product.call("diff", plus, plus, "--bits")
    for other, saying in (in_field, "(0 against -0) at z=0, y=0, x=2"), (in_scalar, "s: the difference is 0"):
        product.call("diff", plus, other)
        assert saying in product.call("diff", plus, other, "--bits", expect=1).stdout


def test_diff(product, pair):
    original, copy = pair
    product.call("diff", original, saved(original.parent, "snapshots")[2])
    with h5py.File(copy, "r+") as file:
        file["fields/v"][1, 2, 3, 1] += 0.25
        file["fields/v"][0, 0, 0, 0] += 0.125
    report = product.call("diff", original, copy, expect=1).stdout
    assert "2 of 360" in report and "0.25 (2 against 2.25) at z=1, y=2, x=3, channel 1" in report
    product.call("diff", original, copy, "--tol", 0.25)
    with h5py.File(copy, "r+") as file:
        file["history/u/1"][0, 0, 0] = np.nan
        del file["fields/w"]
    report = product.call("diff", original, copy, "--tol", 1e300, expect=1).stdout
    assert "u[t-1]: 1 of 120" in report and "w: only in" in report
    product.call("diff", original, original.parent / "config.yaml", expect=2, saying="is no state file")
