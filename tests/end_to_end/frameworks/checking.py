"""What the frameworks' checks need of pytest, which their Python lacks."""

import sys
from contextlib import contextmanager

import fp64sim._layer


@contextmanager
def refused(words):
    try:
        yield
    except Exception as error:
        if words not in str(error):
            raise
    else:
        raise AssertionError(f"nothing said {words!r}")


@contextmanager
def computed():
    """Lists which of a layer's three functions are called."""
    results, compute = [], fp64sim._layer.Layer.compute
    fp64sim._layer.Layer.compute = lambda layer, result, *rest: (
        results.append(result) or compute(layer, result, *rest)
    )
    try:
        yield results
    finally:
        fp64sim._layer.Layer.compute = compute


def run_checks(names):
    """All of them, or those that the command line names."""
    for name in sys.argv[1:] or [name for name in names if name.startswith("check_")]:
        print(name, flush=True)
        names[name]()
