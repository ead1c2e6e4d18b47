"""What an iteration of a solve asks of the cards, and that their ways with coarse grids keep the bits."""

from collections import Counter

import pytest

from gpu import AS_BETWEEN_NODES, DRY_RUN, compile_for_real, observe
from product import assert_same_bits, full

pytestmark = pytest.mark.usefixtures("stand_in")

# The coefficient is 0, and keeps the equation from being solved by transforms.
POISSON = """
grid: {shape: [12, 10, 16]}
time: {steps: 1}
fields: {f: uniform(1) - 0.5, u: {boundary: {dirichlet: 0}}}
kernels: {lap: {type: laplacian}}
step: {solve: lap(u) - (ix < 0) * u == f, for: u}
"""
WALLS = ()
PERIODIC = ("--set=fields.u.boundary=periodic", "--set=step.balance=true")
MIXED = ("--set=fields.u.boundary={z: periodic, y: {dirichlet: 0}, x: periodic}",)
JUMP = ("--set=step.solve=lap(u) - where(f > 0, 50, 0) * u == f",)
FLOW = ("--set=step.solve=lap(u) - 0.3 * (u - u[x-1]) == f",)
NEVER_CONVERGES = {**DRY_RUN, "FP64SIM_STAND_IN_DRY_TOTALS": 1}
ONE, THREADS, MPI = {"cards": 1}, {"cards": 4}, {"ranks": 4}


def an_iteration(product, *options, env=None, **how):
    """By card, the launches of each kernel and the waits. Two solves run out of iterations, one of them later."""
    config = product.config(POISSON)
    env = {**(env or {}), "OMPI_MCA_orte_abort_on_non_zero_status": 0}  # so that each rank leaves its counts

    def up_to(limit):
        stop = {"expect": (0, 3), "saying": f"within its limit of {limit} iterations"}
        return observe(product, config, *options, f"--set=step.limit={limit}", env=env, **stop, **how)

    few = up_to(2)
    if "fingerprint" in few.kernels:  # it also tried its kernels
        few = up_to(2)
    many = up_to(3)
    before = {card["bus"]: card for card in few.counters}
    launches = [
        Counter(card["launches"]) - Counter(before[card["bus"]]["launches"]) for card in many.counters
    ]
    return launches, [card["waits"] - before[card["bus"]]["waits"] for card in many.counters], many


@pytest.mark.parametrize("how", [ONE, full(THREADS), full(MPI)], ids=["one card", "threads", "MPI"])
def test_small_coarse_grids_take_one_launch_on_one_card(product, how):
    """There are four of them, which alone would take 45 launches."""
    launches, waits, _ = an_iteration(product, **how)
    assert [card["sequence"] for card in launches if "sequence" in card] == [1]
    assert max(card.total() for card in launches) <= (25 if how is ONE else 100)
    assert max(waits) <= 2


@pytest.mark.full
@pytest.mark.parametrize("walls", [WALLS, PERIODIC], ids=["walls", "periodic"])
@pytest.mark.parametrize(
    ("how", "env", "most_launches", "most_waits"),
    [(ONE, {}, 60, 2), (THREADS, {}, 100, 3), (MPI, {}, 100, 3), (MPI, AS_BETWEEN_NODES, 100, 14)],
    ids=["one card", "threads", "MPI", "through the host"],
)
def test_an_iteration_at_full_size(product, walls, how, env, most_launches, most_waits):
    launches, waits, run = an_iteration(
        product, "--set=grid.shape=256", *walls, env={**NEVER_CONVERGES, **env}, **how
    )
    assert all(15 < card.total() <= most_launches for card in launches)
    assert all(0 < each <= most_waits for each in waits)
    assert [card["sequence"] for card in launches if "sequence" in card] == [1]
    if how is ONE:
        assert compile_for_real(run.source_of("sequence"), 90).local_bytes == {"sequence": 0}


@pytest.mark.full
@pytest.mark.parametrize(
    ("shape", "equation", "split"),
    [
        ([35, 33, 37], WALLS, "1,1,1"),
        ([35, 33, 37], PERIODIC, "2,2,1"),
        ([34, 36, 33], (*MIXED, *JUMP), "1,1,1"),
        ([1, 131, 150], FLOW, "1,1,2"),
        ([1, 728, 727], MIXED, "1,2,1"),  # each card has all the fine cells of its coarse ones
        ([1, 731, 726], MIXED, "1,2,2"),
        ([101, 102, 105], MIXED, "2,2,1"),
    ],
    ids=str,
)
def test_fused_and_split_coarse_grids_keep_the_bits(product, shape, equation, split):
    """Each has a coarse grid too large for the sequence. In the last three it is split, with a deep halo."""
    config = product.config(POISSON)
    options = (f"--set=grid.shape={shape}", "--set=step.tolerance=0.1", *equation)
    run = observe(
        product, config, *options, "--decomposition", split, cards=None, env={"FP64SIM_CUDA_SCHEDULE": 1}
    )
    assert "sequence" in run.kernels
    assert_same_bits(run.out, product.run(config, *options, "--backend", "reference"))
