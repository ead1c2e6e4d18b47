"""NVIDIA's compiler takes the very text that the stand-in ran."""

import json
import math
import re
import struct

import pytest

from gpu import WORKLOADS, compile_for_real, every_schedule, needs_stand_in, observe
from product import CASES, ROOT, full

pytestmark = pytest.mark.usefixtures("gpu")

SLOW_TO_COMPILE = {"double_layer", "plume"}
EXTREME = re.compile(r"\b(min|max)\.f64")


@pytest.mark.parametrize("architecture", [90, full(80)])
@pytest.mark.parametrize("name", [full(name) if name in SLOW_TO_COMPILE else name for name in CASES])
def test_the_kernels_of_the_cases_compile(product, cases, name, architecture):
    needs_stand_in()
    run = observe(product, cases[name])
    compiled = {
        kernel for source in run.sources for kernel in compile_for_real(source, architecture).registers
    }
    assert run.kernels
    assert run.kernels <= compiled


@pytest.mark.full
@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("name", CASES)
def test_the_tuned_kernels_of_the_cases_compile(product, cases, name, architecture):
    needs_stand_in()
    env = {"FP64SIM_STAND_IN_ARCHITECTURE": architecture, "FP64SIM_CUDA_SCHEDULE": 1}
    run = observe(product, cases[name], env=env)
    assert run.kernels <= {
        k for source in run.sources for k in compile_for_real(source, architecture).registers
    }


def long_constants(ptx):
    """The sizes of those with many digits, as a polynomial's coefficients have."""
    words = [
        word for word in re.findall(r"\b0d([0-9A-F]{16})", ptx) if not word.endswith(("000000", "FFFFFF"))
    ]
    return {abs(struct.unpack(">d", bytes.fromhex(word))[0]) for word in words}


def ptx_of(statements, architecture):
    kernel = f'// --fmad=false -arch=sm_90\nextern "C" __global__ void kernel(double* x) {{ {statements} }}'
    return compile_for_real(kernel, architecture).ptx


def test_no_function_comes_from_nvidia(product, cases):
    """NVIDIA's are inlined, so they are known by their coefficients."""
    needs_stand_in()
    sources = observe(product, cases["functions"]).sources
    ptx = "".join(compile_for_real(source, 90).ptx for source in sources)
    assert not EXTREME.search(ptx)
    assert not re.search(r"__internal|__cudart|__nv_|(ex2|lg2|sin|cos|tanh)\.approx", ptx)
    header = (ROOT / "engine/expr/elementary_constants.hpp").read_text()
    own = {float.fromhex(each) for each in re.findall(r"0x1\.\w+p[-+]\d+", header)}
    own |= {1 / math.log(2), 2 / math.pi}
    assert len(long_constants(ptx) & own) > 70
    for name in "exp log sin cos tan sinh cosh tanh atan erf pow atan2".split():
        assert f"op::{name}(v" in "".join(sources)
        theirs = long_constants(ptx_of(f"x[0] = {name}(x[0]{', x[1]' * (name in ('pow', 'atan2'))});", 90))
        assert theirs - own
        assert not (theirs - own) & long_constants(ptx), name


@pytest.mark.parametrize("architecture", [90, 100])
def test_no_select_becomes_a_minimum_or_a_maximum(product, architecture):
    """Those instructions put -0 below +0, where a comparison finds them equal."""
    needs_stand_in()
    selects = [f"where(a {sign} {b}, {first}, {second})" for sign in ("<", "<=", ">", ">=") for b in "0b"
               for first, second in (("a", b), (b, "a"))]  # fmt: skip
    selects += [f"{name}({pair})" for name in ("min", "max") for pair in ("a, 0", "0, a", "a, -0", "a, b")]
    selects += ["sign(a)", "mod(a, 1)", "clamp(a, 0, 1)"]
    fields = {"a": "ix - 2", "b": 0, "r": {"channels": len(selects)}}
    config = {"grid": {"shape": 4}, "time": {"steps": 1}, "fields": fields, "step": {"r": selects}}
    sources = observe(product, product.config(json.dumps(config))).sources
    assert any("op::where(v" in source for source in sources)
    assert not any(EXTREME.search(compile_for_real(source, architecture).ptx) for source in sources)


def test_only_a_kernel_that_calls_a_function_has_their_text(product, cases):
    needs_stand_in()
    sources = observe(product, cases["functions"]).sources
    assert {"kTwoOverPiBits" in source for source in sources} == {True, False}


def small(name, depth):
    return WORKLOADS[name], "--set", "grid.shape=[4, 8, 8]", "--set", f"time.steps={max(depth, 1)}"


def assert_no_spills(run, architecture):
    for source in run.sources:
        spilling = {
            name: n for name, n in compile_for_real(source, architecture).local_bytes.items() if n > 0
        }
        assert not spilling


@pytest.mark.parametrize("architecture", [90, full(80), full(120)])
@pytest.mark.parametrize("name", ["box27", "conv9", "dense7", "grayscott", "heat7", "wave25"])
def test_the_workloads_spill_nothing(product, name, architecture):
    needs_stand_in()
    run = observe(product, *small(name, 3), env={"FP64SIM_CUDA_SCHEDULE": 1, "FP64SIM_DEPTH": 3})
    assert run.tuned_kernels
    assert_no_spills(run, architecture)


@pytest.mark.full
@pytest.mark.parametrize("architecture", [80, 90, 120])
@pytest.mark.parametrize("name", WORKLOADS)
def test_no_schedule_of_the_workloads_spills(product, name, architecture):
    needs_stand_in()
    for depth in 1, 3, 5:
        env = {"FP64SIM_STAND_IN_ARCHITECTURE": architecture, "FP64SIM_DEPTH": depth}
        runs = list(every_schedule(product, *small(name, depth), env=env))
        assert runs
        for run in runs:
            assert_no_spills(run, architecture)
