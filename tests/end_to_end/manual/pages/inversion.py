COMPILES = True


def verify(names):
    first, _ = names["misfit_and_gradient"](names["start"])
    found, is_body = names["found"], names["truth"].ravel() > 1500
    assert found.fun < first / 20 and found.x[is_body].mean() > 1.65 > 1.51 > found.x[~is_body].mean()
