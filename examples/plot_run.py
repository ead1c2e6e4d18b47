#!/usr/bin/env python3
"""Plots the middle slice of a finished run's field, and its monitors, into FIELD.png."""

import argparse
from pathlib import Path

import h5py
import matplotlib.pyplot as plt
import numpy as np


def plot_slice(axes: plt.Axes, state: Path, field: str) -> None:
    with h5py.File(state) as file:
        data = file["fields"][field]  # [z, y, x], or [z, y, x, channel]
        plane = data[data.shape[0] // 2]  # only this much is read
        low = file.attrs["origin"]  # z, y, x
        high = low + file.attrs["spacing"] * data.shape[:3]
        time = file.attrs["time"]
    if plane.ndim == 3:
        plane, field = np.linalg.norm(plane, axis=-1), f"|{field}|"
    image = axes.imshow(plane, origin="lower", extent=(low[2], high[2], low[1], high[1]))
    axes.set(title=f"{field} at t = {time:.4g}", xlabel="x", ylabel="y")
    plt.colorbar(image, ax=axes)
    print(f"{field} runs from {plane.min():.6g} to {plane.max():.6g} in the middle of z")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="such as runs/heat")
    parser.add_argument("field", help="such as u")
    arguments = parser.parse_args()

    monitors = arguments.folder / "monitors.csv"
    table = np.genfromtxt(monitors, delimiter=",", names=True) if monitors.exists() else None
    columns = [] if table is None else table.dtype.names[2:]  # after step and time
    figure, axes = plt.subplots(1, 1 + len(columns), figsize=(4.5 * (1 + len(columns)), 4), squeeze=False)
    plot_slice(axes[0, 0], arguments.folder / "final.h5", arguments.field)
    for panel, name in zip(axes[0, 1:], columns):
        panel.plot("time", name, data=table)
        panel.set(title=name, xlabel="t")
    figure.tight_layout()
    figure.savefig(f"{arguments.field}.png")
    print(f"wrote {arguments.field}.png")


if __name__ == "__main__":
    main()
