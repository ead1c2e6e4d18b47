"""Configs as people save them, and configs past the limits."""

import json
import re
import subprocess

import numpy as np
import pytest
import yaml

from product import PATIENCE, final, same_bits

CLEAN = """grid: {shape: 6}
params: {a: 0.001, b: 0.5}
time: {steps: 3}
boundary: periodic
fields:
  u: x * y + z
kernels:
  K: {weights: [[[1, 2, 4]]], flip: true}
step:
  u: >-
    b * u
    + a * K(u)
"""
COMMENTED = "# température, 20 °C – “warm”\n" + CLEAN
SAVED = {
    "CRLF and BOM": COMMENTED.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "UTF-16 from PowerShell": ("\ufeff" + COMMENTED.replace("\n", "\r\n")).encode("utf-16-le"),
    "UTF-16 big-endian": ("\ufeff" + COMMENTED).encode("utf-16-be"),
    "Windows-1252 comment": COMMENTED.encode("cp1252"),
    "other spellings": CLEAN.replace("0.001", "1E-3").replace("0.5", ".5").replace("true", "True").encode(),
    "document marks": f"%YAML 1.2\n---\n{CLEAN}...\n".encode(),
    "tabs after colons, spaces at line ends": CLEAN.replace(": ", ":\t").replace("\n", " \n").encode(),
    "JSON with tabs": json.dumps(yaml.safe_load(CLEAN), indent="\t").encode(),
    "JSON without spaces": json.dumps(yaml.safe_load(CLEAN), separators=(",", ":")).encode(),
    "dumped by PyYAML": yaml.safe_dump(yaml.safe_load(CLEAN)).encode(),
}
REFERENCE = ("--backend", "reference")


def test_a_config_saved_otherwise_is_the_same_problem(product, tmp_path):
    clean = product.config(CLEAN)
    wanted = final(product.run(clean, *REFERENCE))
    for name, data in SAVED.items():
        path = tmp_path / "résumé 測試.yaml"
        path.write_bytes(data)
        out = product.run(path, *REFERENCE)
        assert same_bits(final(out), wanted), name
        assert yaml.safe_load((out / "config.yaml").read_text().replace("\t", " "))["boundary"] == "periodic"
        product.attempt(clean, out, *REFERENCE)


def test_a_byte_order_mark_does_not_move_the_caret(product):
    config = product.config("")
    for encoding in "utf-8-sig", "utf-16":
        config.write_bytes(CLEAN.replace("shape", "shpae").encode(encoding))
        assert ".yaml:1:8: error" in product.attempt(config, product.folder(), expect=2)


def lines(template, count):
    return "".join(template.format(i=i, before=i - 1) for i in range(1, count + 1))


def with_step(expression, more=""):
    return CLEAN[: CLEAN.index("step:")] + f"step:\n  u: {expression}\n{more}"


DOUBLING = "define:\n  d0: u\n" + lines("  d{i}: d{before} + d{before}\n", 60)
DOUBLING_CALLS = "define:\n  f0(q): q\n" + lines("  f{i}(q): f{before}(q) + f{before}(q)\n", 60)
PAST_LIMITS = {  # name: (config, words of the message)
    "size": (CLEAN + "#" * 2**20, "1 MiB"),
    "YAML nesting": (CLEAN + "run: " + "[" * 1_000_000, "100 deep"),
    "YAML nesting in blocks": (CLEAN + "run:\n" + "- " * 400_000, "100 deep"),
    "nesting by aliases": ("a0: &a0 1\n" + lines("a{i}: &a{i} [*a{before}]\n", 200), "100 deep"),
    "expression nesting": (with_step("sin(" * 100_000 + "u"), "100 deep"),
    "nesting by defines": (
        with_step("d9000", "define:\n  d0: u\n" + lines("  d{i}: -d{before}\n", 9000)),
        "100 deep",
    ),
    "alias bomb": ("a0: &a0 1\n" + lines("a{i}: &a{i} [*a{before}, *a{before}]\n", 60), "200000 nodes"),
    "merge bomb": (
        "a0: &a0 {x: 1}\n" + lines("a{i}: &a{i} {{<<: [*a{before}, *a{before}]}}\n", 60),
        "200000 nodes",
    ),
    "aliases of long text": (f"a: &a {'u+' * 100_000}u\ndefine:\n" + lines("  d{i}: *a\n", 9000), "2 MiB"),
    "alias cycle": (CLEAN + "run: &a [*a]", "cycle"),
    "nodes": (CLEAN + "run: [" + "1," * 400_000 + "]", "200000 nodes"),
    "a lone comma": (",", "comma"),
    "doubling calls": (with_step("f60(u)", DOUBLING_CALLS), "200000 nodes"),
    "long chain": (with_step("u + " * 100_000 + "u"), "2000 operations"),
    "fields": (CLEAN.replace("fields:\n", "fields:\n" + lines("  f{i}: 0\n", 256)), "256 fields"),
    "channels": (CLEAN.replace("x * y + z", "{channels: 4097}"), "limit is 4096"),
    "past levels": (with_step("u[t-17]"), "16 past levels"),
    "shift": (with_step("u[x+65]"), "limit is 64"),
    "dilation": (CLEAN.replace("flip: true", "dilation: 65537"), "65536"),
    "radius": (CLEAN.replace("weights: [[[1, 2, 4]]]", "type: box, radius: 1e9"), "65536 cells"),
    "sigma": (CLEAN.replace("weights: [[[1, 2, 4]]]", "type: gaussian, sigma: 1e300"), "65536"),
    "weights": (CLEAN.replace("weights: [[[1, 2, 4]]]", "fill: 1, shape: [99, 99, 99, 99, 99]"), "weights"),
    "probe points": (
        CLEAN + "probes: {p: {field: u, from: &p {x: 1, y: 1, z: 1}, to: *p, count: 1e12}}",
        "1000000 points",
    ),
    "cells": (CLEAN.replace("shape: 6", "shape: 1e15"), "memory"),
    "petabyte header": (CLEAN.replace("x * y + z", "{file: huge.npy}"), "1000000000000000 bytes"),
}


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_past_a_limit_is_refused_within_a_gigabyte(product, tmp_path, name):
    with (tmp_path / "huge.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (50_000,) * 3}
        np.lib.format.write_array_header_1_0(file, header)
    text, words = PAST_LIMITS[name]
    command = [
        "prlimit",
        "--as=1000000000",
        *product.command(product.config(text), tmp_path / "out"),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=PATIENCE)
    assert done.returncode == 2, done.stderr
    assert re.search(rf"\.yaml:\d+:\d+: error: .*{words}", done.stderr)
    assert len(done.stderr) < 1000


def test_the_longest_chain_runs(product):
    out = product.run(product.config(with_step("u" + " + u" * 1999)), *REFERENCE, "--set", "fields.u=1")
    assert (final(out) == 2000.0**3).all()


def test_a_define_that_is_used_two_to_the_sixty_times_counts_once(product):
    start = final(product.run(product.config(with_step("u")), *REFERENCE))
    doubled = final(product.run(product.config(with_step("d60", DOUBLING)), *REFERENCE))
    assert same_bits(doubled, start * 2.0**180)
