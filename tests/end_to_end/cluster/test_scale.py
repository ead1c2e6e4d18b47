"""What `check` says of the halo's traffic, and the estimates that bench/scale_model.py makes of it."""

import json
import re
import sys

import pytest

from product import BINARY, ROOT, full

HEAT = """
grid: {shape: [48, 48, 48]}
time: {steps: 100}
boundary: periodic
fields: {u: uniform(1)}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.1 * lap(u)}
run: {backend: reference, threads: 1}
"""
MIXED = """
grid: {shape: [14, 13, 9]}
boundary: {z: periodic, y: reflect, x: zero}
fields: {u: uniform(1), k: uniform(2), v: {channels: 3, init: uniform(3)}}
time: {steps: 100}
step:
  u: (u[z+1, y-1] + k[z-1] * u[z-2]) / 2
  v: (v[y+1] + u[z+1]) / 2
run: {backend: reference, threads: 1}
"""


def traffic(product, text, *options, depth=1):
    done = product.call("check", product.config(text), "--json", *options, env={"FP64SIM_DEPTH": depth})
    return json.loads(done.stdout)["traffic"]


def test_a_cube_among_32768(product):
    cubes = ("--ranks", 32768, "--set", "grid.shape=3200")
    single, fused = (traffic(product, HEAT, *cubes, depth=depth) for depth in (1, 2))
    assert single == pytest.approx(
        {
            "bytes_per_sweep": 8 * 6 * 100**2,
            "messages_per_sweep": 6,
            "sweeps_per_step": 1,
            "overlapped_share": 0.98**3,
            "repeated_work": 0,
            "reductions_per_step": 0,
        }
    )
    assert fused == pytest.approx(
        {
            "bytes_per_sweep": 8 * (104**3 - 100**3),
            "messages_per_sweep": 26,
            "sweeps_per_step": 0.5,
            "overlapped_share": 0,
            "repeated_work": (1.02**3 - 1) / 2,
            "reductions_per_step": 0,
        }
    )


def sent(product, text, split, ranks, depth, steps):
    """Bytes and messages by rank, as Open MPI counts them."""
    prefix = product.folder()
    env = {
        "FP64SIM_DEPTH": depth,
        "OMPI_MCA_pml": "ob1,monitoring",
        "OMPI_MCA_pml_monitoring_enable": 2,
        "OMPI_MCA_pml_monitoring_enable_output": 3,
        "OMPI_MCA_pml_monitoring_filename": prefix,
    }
    product.run(
        product.config(text), "--decomposition", split, "--set", f"time.steps={steps}", ranks=ranks, env=env
    )
    for rank in range(ranks):
        lines = re.findall(
            r"^E\t.*\t(\d+) bytes\t(\d+) msgs", prefix.with_suffix(f".{rank}.prof").read_text(), re.M
        )
        yield sum(int(size) for size, _ in lines), sum(int(count) for _, count in lines)


@pytest.mark.parametrize(
    ("split", "ranks", "depth"), [("1,3,1", 3, 2), full("2,2,1", 4, 1), full("3,1,1", 3, 0)]
)
def test_the_counts_are_those_of_a_run(product, split, ranks, depth):
    short, long = (list(sent(product, MIXED, split, ranks, depth, steps)) for steps in (100, 200))
    most = max((b[0] - a[0], b[1] - a[1]) for a, b in zip(short, long))
    planned = traffic(product, MIXED, "--decomposition", split, depth=depth)
    sweeps = 100 * planned["sweeps_per_step"]
    assert (sweeps * planned["bytes_per_sweep"], sweeps * planned["messages_per_sweep"]) == pytest.approx(
        most
    )


def test_the_model(product):
    """A block takes 1 s a step. Two ranks of 48^3 cells trade 2 faces in one message, in 0.5 + 2 s."""
    machine = ("--rate", 48**3, "--latency", 0.5, "--bandwidth", 8 * 48**2, "--most-ranks", 2)
    script, how = ROOT / "bench/scale_model.py", {"program": sys.executable, "env": {"FP64SIM_DEPTH": 1}}
    table = product.call(script, BINARY, product.config(HEAT), *machine, **how).stdout
    weak, strong = 1 / (2.5 + 2 / 48), 0.5 / (2.5 + 2 / 48)
    assert re.findall(r"\d+%", table) == ["100%", "100%", f"{weak:.0%}", f"{strong:.0%}"]
