"""The FFT's kernels: their bits wherever a line is kept, and their machine code."""

import itertools

import pytest

from gpu import compile_for_real, observe
from product import assert_same_bits, full
from sass import disassemble, innermost_loops, opcodes

pytestmark = pytest.mark.usefixtures("stand_in")


def blur(product, shape):
    return product.config(
        f"grid: {{shape: {list(shape)}}}\ntime: {{steps: 1}}\nboundary: zero\nfields: {{u: uniform(1) - 0.5}}\n"
        "kernels: {K: {radius: 1, profile: 3 + x + r, method: fft}}\nstep: {u: K(u)}"
    )


@pytest.mark.parametrize(
    ("shape", "is_too_long"),
    [
        ((7, 18, 43), False),
        ((1, 2, 14_000), False),  # one line takes over 48 kB
        ((1, 3, 31_000), True),
        full((31_000, 1, 3), True),
        full((2, 700, 37), False),
        full((1, 1, 1), False),
    ],
)
def test_lines_of_any_length_have_the_bits_of_reference(product, shape, is_too_long):
    config = blur(product, shape)
    run = observe(product, config)
    assert ("fourier_long" in run.kernels) == is_too_long
    assert_same_bits(product.run(config, "--backend", "reference"), run.out)


def loads_in_flight(loop):
    """The most from device memory with no store between them."""
    accesses = [opcode for opcode in loop if opcode in ("LDG", "STS", "STG")]
    return max((len(list(run)) for opcode, run in itertools.groupby(accesses) if opcode == "LDG"), default=0)


@pytest.mark.parametrize("architecture", [90, full(80), full(120)])
def test_no_access_is_generic_and_several_loads_are_in_flight(product, architecture):
    source = observe(product, blur(product, (4, 4, 4))).source_of("fourier")
    compiled = compile_for_real(source, architecture)
    assert compiled.local_bytes == {"fourier": 0, "fourier_long": 0}
    assert compiled.registers["fourier"] <= 80, "three blocks fit on a multiprocessor"
    assert not {"LD", "ST"} & set(opcodes(disassemble(source, architecture)[0]))
    loops = innermost_loops(source, architecture, "fourier")
    (load,) = (loop for loop in loops if "STS" in loop and "LDS" not in loop)
    assert loads_in_flight(load) >= 8
    assert all({"LDS", "STS"} <= set(loop) for loop in loops if "DFMA" in loop)
