#!/usr/bin/env python3
"""Finds the resonance of a driven string, by a sweep over the frequency. The kernels are compiled once."""

import time

import numpy as np

import fp64sim

# With length 1 and wave speed 1, the lowest mode has the frequency 1/2.
STRING = {
    "grid": {"shape": {"x": 100}, "size": {"x": 1}},
    "params": {"frequency": 0.3},
    "time": {"end": 20, "dt": 0.008},
    "fields": {"u": {"init": 0, "boundary": {"x": {"dirichlet": 0}, "default": "zero"}}},
    "kernels": {"lap": {"type": "laplacian"}},
    "step": {"u": "2*u - u[t-1] + dt^2 * (lap(u) + sin(2*pi * frequency * t))"},
    "monitors": {"every": 25, "values": {"height": "max(abs(u))"}},
}


def main() -> None:
    string = fp64sim.Simulation(STRING)
    frequencies = np.linspace(0.3, 0.7, 21)
    heights = []
    start = time.perf_counter()
    for frequency in frequencies:
        string.reset(set={"params.frequency": frequency})
        string.run()
        heights.append(string.monitors["height"].max())
        print(f"{frequency:.2f} {'#' * round(12 * heights[-1])}")
    print(f"{len(frequencies)} runs took {time.perf_counter() - start:.2f} s")
    print(f"the resonance is at {frequencies[np.argmax(heights)]:.2f}")


if __name__ == "__main__":
    main()
