"""A finished run against the NumPy model."""

import numpy as np

import model
from product import assert_close, records, summary


def assert_matches_model(out, case):
    want, got = model.run(case), records(out)
    assert summary(out)["step"] == want.it
    assert summary(out)["status"] == ("complete" if want.is_complete else "converged")
    if want.monitors:
        header = (out / "monitors.csv").read_text().splitlines()[0]
        assert header.split(",") == ["step", "time", *want.config["monitors"]["values"]]
    assert {name for name in got if name.startswith("final")} == {
        f"final.h5/{name}" for name in want.result()
    }
    for name, array in want.result().items():
        assert_close(name, got[f"final.h5/{name}"], array)
    for name, rows in want.probes.items():
        expected, table = np.array(rows), got[f"probes/{name}.csv"]
        assert_close(f"probe {name}, step and time", table[:, :2], expected[:, :2])
        assert_close(f"probe {name}", table[:, 2:], expected[:, 2:])
    for column, values in enumerate(np.array(want.monitors).T):
        assert_close(f"monitor column {column}", got["monitors.csv"][:, column], values)
