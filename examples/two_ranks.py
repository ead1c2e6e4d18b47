#!/usr/bin/env python3
"""Splits a simulation over MPI ranks, and compares it with one that each rank runs alone.

Start it with `mpirun -n 2 python3 -m mpi4py two_ranks.py`. With `-m mpi4py`, an exception on one rank ends all.
"""

import numpy as np
from mpi4py import MPI

import fp64sim

HEAT = {
    "time": {"steps": 50},
    "boundary": "periodic",
    "fields": {"u": np.random.default_rng(0).uniform(size=(24, 16, 32))},  # the same on every rank
    "kernels": {"lap": {"type": "laplacian"}},
    "step": {"u": "u + 0.1 * lap(u)"},
}


def main() -> None:
    split = fp64sim.Simulation(HEAT, comm=MPI.COMM_WORLD)
    split.run()
    whole = split.fields["u"]  # every rank asks, and every rank gets all of it
    block, slices = split.local("u")

    alone = fp64sim.Simulation(HEAT)
    alone.run()
    assert np.array_equal(whole, alone.fields["u"]) and np.array_equal(block, whole[slices])

    cells = ", ".join(f"{axis} {part.start}:{part.stop}" for axis, part in zip("zyx", slices))
    lines = MPI.COMM_WORLD.gather(f"rank {MPI.COMM_WORLD.rank} has {cells}, with the bits of a lone run")
    if lines:
        print("\n".join(lines))


if __name__ == "__main__":
    main()
