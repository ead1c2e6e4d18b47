"""The warning of an unstable step, where its coefficients come from files."""

import h5py
import numpy as np
import pytest

WAVE = """
time: {steps: 100, dt: 0.5}
boundary: zero
fields: {stiffness: {file: k.h5}, density: {file: rho.npy}, p: 0}
kernels: {lap: {type: laplacian}}
step: {p: "2*p - p[t-1] + dt^2 * stiffness / density * lap(p)"}
"""


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_fastest_layer_sets_the_limit(product, tmp_path, ranks):
    """The limit is dx / (c sqrt(3)). The fastest layer is neither the stiffest nor the lightest."""
    stiffness, density = np.ones((2, 12, 10, 14))
    for z, layer in {1: (100, 100), 2: (0.01, 0.01), 3: (3, 1), 7: (np.nan, 1), 10: (8, 0.5)}.items():
        stiffness[z], density[z] = layer
    with h5py.File(tmp_path / "k.h5", "w") as file:
        file.create_dataset("k", data=stiffness, chunks=(2, 5, 7))
    np.save(tmp_path / "rho.npy", density)
    check = ["check", product.config(WAVE), "--backend", "reference"]
    said = product.call(*check, ranks=ranks).stderr
    assert said.count("unstable") == 1 and "z=10," in said and "the largest stable dt is 0.1443\n" in said
    assert "unstable" not in product.call(*check, "--set", "time.dt=0.1443", ranks=ranks).stderr


def test_one_cell_among_a_million(product, tmp_path):
    density = np.ones((100, 100, 100), "f4")
    with h5py.File(tmp_path / "k.h5", "w") as file:
        file["k"] = density
    density[61, 7, 33] = 0.25
    np.save(tmp_path / "rho.npy", density)
    said = product.call("check", product.config(WAVE), "--backend", "reference").stderr
    assert "z=61, y=7, x=33" in said and "the largest stable dt is 0.2886\n" in said
