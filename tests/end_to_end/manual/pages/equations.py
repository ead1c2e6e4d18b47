from pathlib import Path

import numpy as np

CONTEXT = {
    "c^2 * lap(u)": "params: {c: 1}",
    "div(q * grad(p))": "fields: {q: 0, p: 0}",
    "T^2.5 * grad(T)": "fields: {T: 1, old: 0}",
}


def verify(names):
    (config,) = [path for path in Path().glob("whole*") if "div(k * grad(u)) + 1" in path.read_text()]
    u = names["fp64sim"].open(f"runs/{config.stem}").fields["u"][0]
    x = (np.arange(64) + 0.5) / 64
    top = 13 / 44  # where the flux is 0, so that the two halves meet
    wanted = np.where(x < 0.5, top * x - x**2 / 2, (top * (x - 1) - (x**2 - 1) / 2) / 10)
    assert np.abs(u - wanted).max() < 0.001 * wanted.max()
