"""A bad config gets one message and leaves nothing; a run that diverges keeps its last good state."""

import json
import re

import h5py
import numpy as np
import pytest
import yaml

from product import assert_same_bits, saved, summary

GOOD = """grid: {shape: 8}
time: {steps: 500}
fields:
  u: x
kernels:
  lap: {type: laplacian}
step:
  u: u + 0.1*lap(u)
boundary: zero
"""
BAD = {  # name: (text to replace, replacement, pattern the message must match)
    "misspelt key": ("steps:", "stpes:", r":2:\d+.*steps"),
    "repeated key": ("  u: x\n", "  u: x\n  u: y\n", r":5:\d+"),
    "unknown name": ("0.1*lap", "0.1*lapp", r":8:\d+.*lapp"),
    "unclosed bracket": ("lap(u)\n", "lap(u\n", r":8:\d+"),
    "tab": ("  u: x", "\tu: x", r":4:\d+"),
    "fractional steps": ("500", "2.5", r":2:\d+"),
    "negative shape": ("shape: 8", "shape: [8, -1, 8]", r":1:\d+"),
    "odd order": ("laplacian", "laplacian, order: 3", r":6:\d+"),
    "half periodic": ("zero", "{default: zero, x_low: periodic}", r":9:\d+.*periodic"),
    "no boundary": ("boundary: zero", "", r":\d+:\d+.*boundary"),
    "param cycle": ("fields:", "params: {a: b, b: a}\nfields:", r":3:\d+"),
    "missing file": ("u: x", "u: {file: nowhere.npy}", r"nowhere\.npy"),
    "wrong shape": ("u: x", "u: {file: data/scan.npy}", r"6\D+14\D+15"),
    "channel mismatch": ("{type: laplacian}", "{file: data/w9.npy}", r"channel"),
    "source outside": ("step:", "sources: [{field: u, at: {x: 9, y: 1, z: 1}, add: 1}]\nstep:", r":7:\d+"),
    "too large": ("shape: 8", "shape: 100000", r"(?i)memory"),
    "too deep": ("u: x", "u: " + "(" * 100000 + "x" + ")" * 100000, r":4:\d+.*(?<![\w:])100(?!\d)"),
    "code in a name": ("  u: x\n", "  u: x\n  'v; exit(0)': 1\n", r":5:\d+"),
}
DIVERGING = GOOD.replace("u + 0.1*lap(u)", "u * 1e10")


@pytest.mark.parametrize(("name", "ranks"), [*((name, 1) for name in BAD), ("unknown name", 3)])
def test_refused(product, cases, name, ranks):
    old, new, pattern = BAD[name]
    (product.work / "data").symlink_to(cases["heat"].parent / "data")
    out = product.folder()
    message = product.attempt(product.config(GOOD.replace(old, new)), out, ranks=ranks, expect=2)
    assert re.search(pattern, message, re.DOTALL), f"no {pattern!r} in: {message[:300]}"
    places = re.findall(r"\.yaml:\d+:\d+", message)
    assert ranks == 1 or len(places) == len(set(places)), "every rank printed the message"
    assert not out.exists(), "a refused run left a folder"


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_divergence_never_becomes_a_checkpoint(product, backend):
    out, config = product.folder(), product.config(DIVERGING + "checkpoint: {every: 10}")
    product.attempt(config, out, "--backend", backend, ranks=2, expect=3, saying="diverged: u is NaN")
    assert summary(out)["status"] == "diverged"
    assert summary(out)["step"] <= 131
    with h5py.File(saved(out)[max(saved(out))], "r") as file:
        assert file.attrs["step"] == 30
        assert np.isfinite(file["fields/u"][...]).all()


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_divergence_is_noticed_between_checkpoints(product, backend):
    out = product.folder()
    message = product.attempt(product.config(DIVERGING), out, "--backend", backend, "--quiet", expect=3)
    assert summary(out)["step"] <= 131
    assert re.search(r"\bu\b", message), "the field is not named"
    assert not (out / "final.h5").exists()


@pytest.mark.parametrize(
    "encode",
    [
        pytest.param(
            lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="Windows line ends and a BOM"
        ),
        pytest.param(lambda text: json.dumps(yaml.safe_load(text)).encode(), id="JSON"),
    ],
)
def test_a_config_saved_otherwise_is_not_bad(product, encode):
    config = product.config("")
    config.write_bytes(encode(GOOD + "# température\n"))
    assert_same_bits(product.run(product.config(GOOD)), product.run(config))
