"""Configs whose field f is fed with frames."""

import json

import numpy as np

FILM = np.random.default_rng(1).random((12, 4, 6, 7))


def saved_film(product, film=FILM):
    np.save(product.work / "film.npy", film)
    return "film.npy"


def film_config(product, file, frames, time, step, fields=None, **more):
    config = {
        "time": time,
        "boundary": "reflect",
        "fields": {"f": {"file": file, "frames": frames}, "u": 0, **(fields or {})},
        "kernels": {"lap": {"type": "laplacian"}},
        "step": step,
    }
    return product.config(json.dumps(config | more))
