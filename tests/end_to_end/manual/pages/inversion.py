"""test_shipped.py has the example, which makes all the iterations."""

COMPILES = True
SMALLER = {'"maxiter": 30': '"maxiter": 5'}


def verify(names):
    first, _ = names["misfit_and_gradient"](names["start"])
    found, is_body = names["found"], names["truth"].ravel() > 1500
    assert found.fun < first / 5 and found.x[is_body].mean() > 1.6 > found.x[~is_body].mean()
