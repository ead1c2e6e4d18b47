"""Several GPUs of one node: how many a command takes, and which way their messages go."""

import json

import pytest

from gpu import AS_BETWEEN_NODES, DRY_RUN, JOBS, WORKLOADS, observe
from product import ROOT, assert_same_bits, full, summary

pytestmark = pytest.mark.usefixtures("stand_in")

HEAT = """
grid: {shape: [12, 10, 16]}
time: {steps: 9}
boundary: {z: periodic, y: reflect, x: zero}
fields: {u: uniform(1)}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.1 * lap(u)}
"""
BLUR = """
grid: {shape: [12, 10, 16]}
time: {steps: 2}
boundary: reflect
fields: {u: uniform(1)}
kernels: {blur: {type: gaussian, sigma: 1, method: fft}}
step: {u: blur(u)}
"""
POISSON = """
grid: {shape: [12, 10, 16]}
time: {steps: 1}
fields: {f: uniform(1) - 0.5, u: {boundary: {dirichlet: 0}}}
kernels: {lap: {type: laplacian}}
step: {solve: lap(u) == f, for: u}
"""
SINK = POISSON.replace("lap(u)", "lap(u) - f^2 * u")
WAVE = """
grid: {shape: 512}
time: {steps: 1}
fields:
  p: {init: 0, boundary: zero}
  c: 0.1 + 0.01 * uniform(1)
kernels: {lap: {type: laplacian, order: 8}}
step: {p: "2 * p - p[t-1] + c * lap(p)"}
"""
EIGHT = {"FP64SIM_STAND_IN_GPUS": 8}
WAYS = {"threads": {"cards": 4}, "MPI": {"ranks": 4}}
NOTE = "messages between such cards go through the host"


def cards_taken(product, config, *options, env=None):
    env = {**DRY_RUN, **EIGHT, **(env or {})}
    done = product.call("check", config, "--json", *options, gpu=True, env=env)
    return json.loads(done.stdout)["ranks"]


def total(run, *keys):
    return sum(card[key] for card in run.counters for key in keys)


def test_a_large_grid_takes_all_cards_and_a_small_one_takes_one(product):
    config = product.config(HEAT)
    assert cards_taken(product, config) == 1
    assert cards_taken(product, config, "--set", "grid.shape=1024") == 8


def test_a_grid_takes_as_many_cards_as_it_needs(product):
    """Its two buffers take over 8 MB."""
    options, env = (
        ("--set", "grid.shape=80", "--set", "time.steps=1"),
        {"FP64SIM_STAND_IN_MEMORY_MB": 5, **DRY_RUN},
    )
    found = summary(product.run(product.config(HEAT), *options, gpu=True, env=env))
    assert found["backend"] == "cuda" and found["ranks"] >= 2


@pytest.mark.full
def test_a_plain_run_says_which_cards_it_took(product):
    options = ("--set", "grid.shape=512", "--set", "time.steps=2")
    run = observe(product, WORKLOADS["heat7"], *options, cards=None, env={**DRY_RUN, **EIGHT})
    assert sorted(card["bus"] for card in run.counters) == list(range(1, 9))
    assert "taking 8 of the 8 GPUs" in run.printed and "rank 7 has GPU 7" in run.printed
    assert summary(run.out)["ranks"] == 8


@pytest.mark.full
def test_the_link_and_the_memory_count_in_the_choice(product):
    config = product.config(WAVE)
    pcie = {"FP64SIM_STAND_IN_LINK": 2}
    over_pcie = cards_taken(product, config, "--set", "grid.shape=256", env=pcie)
    assert over_pcie < cards_taken(product, config, "--set", "grid.shape=256")
    small_cards = {**pcie, "FP64SIM_STAND_IN_MEMORY_MB": 100}
    assert cards_taken(product, config, "--set", "grid.shape=256", env=small_cards) >= 5  # 400 MB of fields


@pytest.mark.parametrize(
    ("options", "buses"),
    [
        (("--devices", "all"), [1, 2, 3, 4]),
        (("--devices", "3,smi:2"), [1, 3]),
        (("--set", "run.ranks=3"), [2, 3, 4]),
        (("--devices", "2", "--ranks", "2"), [2]),
        (("--decomposition", "1,2,1"), [3, 4]),
    ],
)
def test_the_options_fix_the_cards(product, options, buses):
    """The stand-in's ordinals 0 to 3 are on buses 4 to 1."""
    config = product.config(HEAT)
    run = observe(product, config, *options, cards=None)
    assert sorted(card["bus"] for card in run.counters) == buses
    assert_same_bits(run.out, product.run(config, "--backend", "reference"))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "text", [HEAT, BLUR, SINK, full(POISSON)], ids=["halos", "an FFT", "coarse grids", "a direct solve"]
)
def test_messages_go_from_card_to_card(product, text, way):
    """The other way, each byte of a message goes down to the host and up again."""
    config = product.config(text)
    direct = observe(product, config, **WAYS[way])
    staged = observe(product, config, env=AS_BETWEEN_NODES, **WAYS[way])
    trial = 4 * 3 * 128  # each card reads each other one, and hands that to its host
    sent = total(direct, "from_peers") - trial
    assert sent > 1000 and total(staged, "from_peers") == 0
    assert total(staged, "to_device") - total(direct, "to_device") == sent - 4 * 128
    assert NOTE not in direct.printed + staged.printed
    assert_same_bits(direct.out, product.run(config, "--backend", "reference"))
    assert_same_bits(direct.out, staged.out)


@pytest.mark.parametrize("way", WAYS)
def test_no_host_waits_for_an_exchange(product, way):
    config, env = product.config(HEAT), {"FP64SIM_DEPTH": 0, "FP64SIM_CUDA_SCHEDULE": 0}
    few, many = (observe(product, config, f"--set=time.steps={n}", env=env, **WAYS[way]) for n in (3, 63))
    assert total(many, "from_peers") > 10 * total(few, "from_peers")
    assert total(many, "to_device") == total(few, "to_device")
    assert total(many, "waits") - total(few, "waits") < 4 * 20


@pytest.mark.parametrize(
    ("way", "env", "cause", "is_any_direct"),
    [
        ("threads", {"FP64SIM_STAND_IN_LINK": 0}, "no peer access", False),
        ("MPI", {"FP64SIM_STAND_IN_LINK": 0}, "mapping another process's memory", False),
        ("MPI", {"FP64SIM_STAND_IN_FAULTY_LINK": 2}, "a trial transfer arrived damaged", True),
    ],
)
def test_cards_with_no_sound_link_go_through_the_host(product, way, env, cause, is_any_direct):
    config = product.config(HEAT)
    run = observe(product, config, env=env, **WAYS[way])
    assert run.printed.count(NOTE) == 1 and cause in run.printed
    assert (total(run, "from_peers") > 4 * 3 * 128) == is_any_direct
    assert_same_bits(run.out, product.run(config, "--backend", "reference"))


@pytest.mark.parametrize("seed", [1, *map(full, range(2, 8))])
def test_cards_that_run_far_apart_keep_the_bits(product, seed):
    """With nothing to make them wait, only the events keep a card from packing over what another has yet to read."""
    config = product.config(HEAT.replace("steps: 9", "steps: 40"))
    env = {"FP64SIM_STAND_IN_SEED": seed, "FP64SIM_DEPTH": seed % 3}
    run = observe(product, config, "--decomposition", "2,2,1", cards=4, env=env)
    assert_same_bits(run.out, product.run(config, "--backend", "reference"))


@pytest.mark.full
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("config", "most_sent"),
    [(WAVE, 8.4e6), (JOBS["lattice_boltzmann"], None), (ROOT / "configs/deconvolution.yaml", None)],
    ids=["wave", "lattice Boltzmann", "deconvolution"],
)
def test_full_size_jobs_send_nothing_through_the_host(product, config, most_sent, way):
    config = product.config(config) if isinstance(config, str) else config
    steps = 12
    _, few, many = (  # the first finds the kernels
        observe(
            product, config, f"--set=time.steps={n}", "--runs=1", command="bench", env=DRY_RUN, **WAYS[way]
        )
        for n in (steps, steps, 2 * steps)
    )
    assert total(many, "to_host", "to_device") - total(few, "to_host", "to_device") < steps * 10e3
    sent = max(card["from_peers"] for card in many.counters) - max(
        card["from_peers"] for card in few.counters
    )
    assert 0 < sent <= steps * (most_sent or sent)


@pytest.mark.full
def test_check_does_not_blame_memory_that_is_free(product):
    """Two steps of the wave would need spare buffers, but no kernel holds two."""
    options = "--backend", "cuda", "--ranks", 4, "--set=time.steps=96", "--json"
    done = product.call("check", product.config(WAVE), *options, env={**DRY_RUN, "FP64SIM_DEPTH": 3})
    assert json.loads(done.stdout)["fusion"]["obstacle"] == "one kernel cannot hold so much"
