#!/usr/bin/python3
"""Estimates how a config scales, from what `fp64sim check` counts and a network's latency and bandwidth.

    bench/scale_model.py build/fp64sim CONFIG --rate 400e9 --latency 5e-6 --bandwidth 25e9 [CHECK_OPTION...]

Strong scaling splits the config's grid; weak scaling gives each rank a block of that size. Options that this
script does not know go to `check`, such as `--backend cuda` and `--set`.

The model takes a cell to cost the same on any block and at any depth, and each rank to have a link of its own.
It knows nothing of congestion, of noise, of the time to launch a kernel, or of the transposes of an FFT.
"""

import argparse
import json
import math
import subprocess
from dataclasses import dataclass
from typing import Any

Plan = dict[str, Any]


@dataclass
class Machine:
    rate: float  # points per second of one rank alone
    latency: float  # seconds for each message
    bandwidth: float  # bytes per second that a rank can send, while it receives as many
    overlap: float  # the share of a message's time that can pass while the rank computes
    host_bandwidth: float = math.inf  # bytes per second between a GPU and its host, if halos pass that way


def plan_for(check: list[str], ranks: int, *options: str) -> Plan:
    done = subprocess.run([*check, "--json", "--ranks", str(ranks), *options], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr.strip())
    return json.loads(done.stdout)


def step_seconds(plan: Plan, machine: Machine) -> float:
    traffic = plan["traffic"]
    sweeps = traffic["sweeps_per_step"]
    block = math.prod(plan["block"]) / machine.rate
    seconds_per_byte = 1 / machine.bandwidth + 2 / machine.host_bandwidth  # down, across and up in turn
    exchange = traffic["messages_per_sweep"] * machine.latency + traffic["bytes_per_sweep"] * seconds_per_byte
    hidden = machine.overlap * min(sweeps * exchange, traffic["overlapped_share"] * block)
    reductions = traffic["reductions_per_step"] * math.ceil(math.log2(plan["ranks"])) * machine.latency
    return block * (1 + traffic["repeated_work"]) + sweeps * exchange - hidden + reductions


def doubled(shape: list[int], times: int) -> list[int]:
    """Along z, y and x in turn, but for axes of one cell."""
    grown, axes = list(shape), [axis for axis in range(3) if shape[axis] > 1]
    for turn in range(times):
        grown[axes[turn % len(axes)]] *= 2
    return grown


def columns(plan: Plan, machine: Machine) -> str:
    ideal = math.prod(plan["shape"]) / plan["ranks"] / machine.rate
    traffic = plan["traffic"]
    return (
        f"{plan['depth']:5} {traffic['bytes_per_sweep'] / 1e6:9.3g} {traffic['messages_per_sweep']:8.3g} "
        f"{ideal / step_seconds(plan, machine):10.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("binary")
    parser.add_argument("config")
    parser.add_argument(
        "--rate", type=float, required=True, help="points/s of one rank, from `fp64sim bench`"
    )
    parser.add_argument("--latency", type=float, required=True, help="seconds for each message")
    parser.add_argument("--bandwidth", type=float, required=True, help="bytes/s that each rank can send")
    parser.add_argument(
        "--overlap", type=float, default=1, help="the share of a message's time that computing can hide"
    )
    parser.add_argument(
        "--host-bandwidth",
        type=float,
        default=math.inf,
        help="bytes/s between a GPU and its host, if halos pass through the host",
    )
    parser.add_argument("--most-ranks", type=int, default=4096)
    args, options = parser.parse_known_args()
    if not (args.rate > 0 and args.bandwidth > 0 and args.host_bandwidth > 0 and args.latency >= 0):
        parser.error("the rate and the bandwidths must be positive, and the latency not negative")
    if not 0 <= args.overlap <= 1:
        parser.error("the overlap must be from 0 to 1")
    machine = Machine(args.rate, args.latency, args.bandwidth, args.overlap, args.host_bandwidth)
    check = [args.binary, "check", args.config, *options]
    shape = plan_for(check, 1)["shape"]

    heads = "depth  MB/sweep messages efficiency"
    print(f"Estimates, not measurements.\n{'':8}{'weak':38}strong\nranks   {heads}   {heads}")
    for times in range(args.most_ranks.bit_length()):
        ranks = 2**times
        weak = plan_for(check, ranks, "--set", f"grid.shape={doubled(shape, times)}")
        strong = columns(plan_for(check, ranks), machine) if ranks <= math.prod(shape) else ""
        print(f"{ranks:5}   {columns(weak, machine)}   {strong}", flush=True)


if __name__ == "__main__":
    main()
