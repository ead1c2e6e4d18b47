import numpy as np


def verify(names):
    run = names["run"]
    np.testing.assert_allclose(run.monitors["loss"][-1], 0.15 * 20 / (0.2 / 0.8 + 0.1 / 0.04), rtol=1e-7)
    assert (run.fields["T"][0, 15:] == 280).all()
