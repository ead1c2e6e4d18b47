"""`run --profile`: its rows and their counts, and that they add up. No test expects any time."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from clock import ticking
from product import assert_same_bits, full, summary

ROW = re.compile(r" *([\d.]+)% +([\d.]+) ")


@dataclass
class Row:
    share: float
    seconds: float
    slowest: str
    calls: int | None
    per_cell: float | None
    name: str


def rows_in(text, heading):
    """Cuts each row where the heading's columns end."""
    ends = [0] + [match.end() for match in re.finditer(r"slowest \(rank\)|\S+", heading)][:-1]
    rows = []
    for line in text.splitlines():
        if ROW.match(line):
            share, seconds, *slowest, calls, per_cell = (line[a:b].strip() for a, b in zip(ends, ends[1:]))
            counts = (int(calls), float(per_cell)) if calls else (None, None)
            rows.append(
                Row(float(share[:-1]), float(seconds), "".join(slowest), *counts, line[ends[-1] :].strip())
            )
        elif line.startswith(" " * ends[-1] + "+ "):
            rows[-1].name += "\n" + line[ends[-1] + 2 :]
    return rows


def assert_adds_up(rows):
    assert sum(row.share for row in rows) == pytest.approx(100, abs=0.051 * len(rows))


def profiled(product, text, *options, **how):
    """The run's folder, and all its rows by name. Those that the screen leaves out are in the log."""
    (product.work / "job.yaml").write_text(text)
    out = product.folder()
    shown = product.call("run", "job.yaml", "--out", out, "--profile", *options, **how).stdout
    title, heading = shown.splitlines()[:2]
    assert re.fullmatch(r"where .* went(, in the mean of \d+ ranks)?:", title)
    assert_adds_up(rows_in(shown, heading))
    log = (out / "run.log").read_text()
    assert shown in log
    rows = [row for row in rows_in(log, heading) if "smaller rows" not in row.name]
    assert_adds_up(rows)
    assert [row.seconds for row in rows] == sorted((row.seconds for row in rows), reverse=True)
    return out, {row.name: row for row in rows}


def calls_by_line(rows):
    return {name: row.calls for name, row in rows.items() if name.startswith("job.yaml")}


def column(out, name):
    return np.genfromtxt(out / "monitors.csv", delimiter=",", names=True)[name]


PLAIN = """\
grid: {shape: {y: 24, x: 40}}
time: {steps: 12}
boundary: reflect
fields: {u: sin(x) * y, v: 0}
kernels: {lap: {type: laplacian}}
setup:
  - v: 1 + u^2
step:
  - u: u + 0.1 * lap(u)  # a comment
  - v: v + u
sources: [{field: u, at: {y: 5, x: 5}, add: sin(t)}]
probes: {here: {field: u, at: {y: 7, x: 9}}}
monitors: {every: 4, values: {total: sum(u)}}
snapshots: {every: 6}
"""
SETUP, FIRST, SECOND = "job.yaml:7  v: 1 + u^2", "job.yaml:9  u: u + 0.1 * lap(u)", "job.yaml:10  v: v + u"


@pytest.mark.parametrize(
    ("options", "env", "ranks"),
    [
        (["--backend=reference"], {}, 1),
        (["--backend=cpu", "--threads=1"], {}, 1),
        (["--backend=cpu", "--threads=3"], {"FP64SIM_CPU_TILE": "1,4,8,1", "FP64SIM_DEPTH": 4}, 1),
        (["--backend=reference", "--ranks=3"], {}, 1),
        (["--backend", "cuda", "--ranks=1"], {"FP64SIM_CUDA_SCHEDULE": 0}, 1),
        full(["--backend=cpu"], {}, 2),
        full(["--backend", "cuda", "--ranks=2"], {"FP64SIM_CUDA_SCHEDULE": 0}, 1),
    ],
)
def test_each_line_and_each_kind_of_work_has_a_row(product, options, env, ranks):
    how = {"env": {"FP64SIM_KERNELS": "compiled", **env}, "ranks": ranks}
    out, rows = profiled(product, PLAIN, *options, **how)
    assert calls_by_line(rows) == {SETUP: 1, FIRST: 12, SECOND: 12}
    assert rows["monitors"].calls == 4
    assert rows["checkpoints"].calls == 1
    kinds = {"walls", "sources", "probes", "snapshots and images", "starting values"}
    assert kinds | {"compiling and choosing kernels"} <= rows.keys()
    assert not [name for name in rows if name.startswith("hidden passes")]
    assert rows[FIRST].per_cell * 12 * 24 * 40 / 1e9 == pytest.approx(rows[FIRST].seconds, rel=0.01, abs=6e-4)

    count = summary(out)["ranks"]
    assert ("halos" in rows) == ("waiting for other ranks" in rows) == (count > 1)
    for row in rows.values() if count > 1 else []:
        seconds, rank = row.slowest.split()
        assert row.seconds <= float(seconds)
        assert int(rank.strip("()")) < count
    assert_same_bits(out, product.run("job.yaml", *options, **how))


def test_lines_that_one_kernel_holds_share_a_row(product):
    _, rows = profiled(product, PLAIN, "--backend", "cuda", "--ranks=1", env={"FP64SIM_CUDA_SCHEDULE": 1})
    (shared,) = (row for name, row in rows.items() if "\n" in name)
    assert shared.name.split("\n") == [FIRST, SECOND, "sources", "probes"]
    assert shared.calls == 12


EQUATIONS = """\
grid: {shape: {y: 12, x: 16}, spacing: 0.1}
time: {steps: 3, dt: 0.01}
boundary: zero
fields: {u: sin(3 * x) * y, p: 0, q: 0, w: 1, r: 0}
kernels: {lap: {type: laplacian}}
step:
  - method: rk4
    integrate:
      u: 0.01 * lap(u) - r
    before:
      - r: u^3
  - solve: div((1 + x) * grad(p)) == u
    for: p
  - {solve: lap(q) - q^3 == u, for: q}
  - {integrate: {w: -900 * w * sin(40 * t)}, method: dopri5}
  - repeat: 5
    do: {w: 0.5 * w + 1}
monitors: {every: 1, values: {for_p: iterations(p), for_q: iterations(q), for_w: substeps(w)}}
"""


@pytest.mark.parametrize(
    "options",
    [["--backend=reference"], full(["--backend=cpu", "--ranks=2"]), full(["--backend", "cuda", "--ranks=1"])],
)
def test_a_solve_or_an_integration_is_one_row_with_its_iterations(product, options):
    out, rows = profiled(product, EQUATIONS, *options, env={"FP64SIM_CUDA_SCHEDULE": 0})
    counts = {}
    for name, calls in calls_by_line(rows).items():
        line, word, mean = re.fullmatch(r"(.*?)(?:  \((\w+) a call: (.*)\))?", name).groups()
        counts[line] = (calls, word, mean and float(mean))

    def mean_of(monitor):
        return pytest.approx(column(out, monitor)[1:].mean(), rel=0.006)

    assert counts == {
        "job.yaml:8  integrate: u: 0.01 * lap(u) - r": (3, None, None),
        # Four times in each step, and once for the checkpoint.
        "job.yaml:11  r: u^3": (13, None, None),
        "job.yaml:12  solve: div((1 + x) * grad(p)) == u": (3, "iterations", mean_of("for_p")),
        "job.yaml:14  solve: lap(q) - q^3 == u": (3, "iterations", mean_of("for_q")),
        "job.yaml:15  integrate: w: -900 * w * sin(40 * t)": (3, "substeps", mean_of("for_w")),
        "job.yaml:16  repeat: 5": (3, "passes", 5),
        "job.yaml:17  w: 0.5 * w + 1": (15, None, None),
    }
    assert not [name for name in rows if name.startswith("hidden passes")]


GRADIENT = """\
grid: {shape: {x: 16}}
params: {a: 0.1}
time: {steps: 5, dt: 0.1}
boundary: zero
fields: {u: sin(x), p: 0}
kernels: {lap: {type: laplacian}}
step:
  - integrate: {u: a * lap(u) - u^3}
  - {solve: p - lap(p) == u, for: p}
  - u: u + 0.1 * p^2
gradient: {of: sum(u^2), for: [a]}
"""


def test_each_line_has_a_row_for_the_way_back(product):
    _, rows = profiled(product, GRADIENT, "--backend=reference")
    back = {name.split("  (")[0]: calls for name, calls in calls_by_line(rows).items() if "way back" in name}
    assert back == {
        "job.yaml:8  way back of integrate: u: a * lap(u) - u^3": 5,
        "job.yaml:9  way back of solve: p - lap(p) == u": 5,
        "job.yaml:10  way back of u: u + 0.1 * p^2": 5,
    }
    assert rows["job.yaml:10  u: u + 0.1 * p^2"].calls >= 5
    assert "saving values for the way back" in rows


SHORT = "grid: {shape: {x: 8}}\ntime: {steps: 1000000000}\nfields: {u: 2}\nstep: {u: u + 1}\n"


def test_a_run_that_is_stopped_has_a_table_even_if_it_is_quiet(product):
    options = ["--backend=reference", "--walltime=8s", "--quiet"]
    out, rows = profiled(product, SHORT, *options, env=ticking(0.002), expect=75)
    assert calls_by_line(rows) == {"job.yaml:4  u: u + 1": summary(out)["step"]}


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_that_diverges_has_a_table_with_the_text_as_it_ran(product, ranks):
    long = "u * u" + " + 0.0001" * 9
    options = ["--backend=reference", f"--ranks={ranks}", "--set", f"step.u={long}"]
    out, rows = profiled(product, SHORT, *options, expect=3, saying="diverged")
    assert calls_by_line(rows) == {f"job.yaml:4  u: {long[:42]}...": summary(out)["step"]}


def test_a_run_that_ends_before_it_has_a_log_shows_every_row(product):
    config = product.config(SHORT + "setup: {repeat: 7, do: {u: u + 1}, until: max(u) < 0}\n")
    shown = product.call("run", config, "--backend=reference", "--profile", expect=3).stdout
    rows = rows_in(shown, shown.splitlines()[1])
    assert_adds_up(rows)
    assert [row.calls for row in rows if row.name.endswith(":5  u: u + 1")] == [7]


def test_there_is_no_table_unasked_or_for_a_refused_run(product):
    config = product.config(SHORT)
    assert product.call("run", config, "--backend=reference", "--set=time.steps=2").stdout == ""
    assert product.call("run", config, "--profile", "--set=time.steps=1", expect=2).stdout == ""
    assert "  --profile\n" in product.call("sbatch", config, "--profile").stdout
