"""The table of backends, and the lists that must follow it."""

import json
import re

from product import BACKENDS, ROOT

CONFIG = "grid: {shape: 4}\ntime: {steps: 1}\nfields: {u: x}\nstep: {u: 2 * u}\n"


def test_every_list_of_backends_follows_the_table(product):
    offered = re.search(r"--backend NAME +(.*)", product.call("run", "--help").stdout)[1]
    names = re.split(", | or ", offered.replace(" (the default)", ""))
    assert sorted(names) == sorted(["auto", *BACKENDS])
    schema = json.loads((ROOT / "configs/fp64sim.schema.json").read_text())
    assert schema["properties"]["run"]["properties"]["backend"]["enum"] == [*names, None]
    docstring = re.search(r" backend: (\".*)", (ROOT / "python/fp64sim/_simulation.py").read_text())[1]
    assert re.findall(r'"(\w+)"', docstring) == names
    manual = re.search(r"\| `--backend NAME` \|(.*)", (ROOT / "docs/commands.md").read_text())[1]
    assert set(re.findall(r"`(\w+)`", manual)) == set(names)


def test_an_unknown_backend_is_refused_where_it_is_written(product):
    config = product.config(CONFIG + "run: {backend: cpus}\n")
    for options in [], ["--backend", "reference"]:
        message = product.call("check", config, *options, expect=2).stderr
        assert ".yaml:5:16: error: expected one of auto, cuda, cpu, reference" in message
        assert "did you mean 'cpu'?" in message
    message = product.call("check", product.config(CONFIG), "--backend", "cpus", expect=2).stderr
    assert "--backend takes auto, cuda, cpu or reference, not 'cpus'" in message
