"""What a direct solve asks of the cards, and its kernels' bits and machine code."""

import pytest

from gpu import compile_for_real, observe, per_step
from product import assert_same_bits, full

pytestmark = pytest.mark.usefixtures("stand_in")


def poisson(product, shape, rule="{dirichlet: 0}"):
    return product.config(f"""
grid: {{shape: {list(shape)}}}
time: {{steps: 1}}
fields: {{f: uniform(1), u: {{boundary: {rule}}}}}
kernels: {{lap: {{type: laplacian}}}}
step: {{solve: "lap(u) == (it + 1) * (f[x+1] - f)", for: u}}
boundary: periodic""")


@pytest.mark.parametrize(
    ("shape", "rule", "launches"),
    [((1, 16, 20), "reflect", 12), full((6, 8, 10), "periodic", 10)],
    ids=str,
)
def test_a_solve_takes_few_launches_and_one_wait(product, shape, rule, launches):
    step = per_step(product, poisson(product, shape, rule), 1, steps=4)
    assert step.launches <= launches and step.waits == 1
    assert step.run.counters[0]["launches"]["waves"] == 8 * (3 if shape[0] == 1 else 5)


@pytest.mark.full
@pytest.mark.parametrize(("shape", "is_too_long"), [((1, 2, 14_000), False), ((1, 30_011, 3), True)], ids=str)
def test_lines_of_any_length_have_the_bits_of_reference(product, shape, is_too_long):
    config = poisson(product, shape)
    run = observe(product, config)
    assert ("waves_long" in run.kernels) == is_too_long
    assert_same_bits(product.run(config, "--backend", "reference"), run.out)


@pytest.mark.full
@pytest.mark.parametrize("architecture", [80, 90])
def test_the_kernel_spills_nothing(product, architecture):
    compiled = compile_for_real(
        observe(product, poisson(product, (4, 4, 4))).source_of("waves"), architecture
    )
    assert compiled.local_bytes == {"waves": 0, "waves_long": 0}
    assert compiled.registers["waves"] <= 80, "three blocks fit on a multiprocessor"
