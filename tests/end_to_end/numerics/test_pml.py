"""The perfectly matched layer of configs/wave.yaml."""

import numpy as np
import pytest
import yaml

from product import ROOT, full, records

PLAIN_WAVE = {"p": "2*p - p[t-1] + (c * dt)^2 * lap(p)"}


def shipped(is_flat):
    """With more receivers, in the last cells before the layer. The flat one is the slice through the source."""
    config = yaml.safe_load((ROOT / "configs/wave.yaml").read_text())
    del config["images"]
    for name, z in ("top", 775), ("bottom", 125):
        line = {"from": {"x": 125, "y": 125, "z": z}, "to": {"x": 1075, "y": 125, "z": z}, "count": 20}
        config["probes"][name] = {"field": "p", **line}
    if is_flat:
        config["grid"] = {"shape": [90, 1, 120], "spacing": [10, 10, 10]}
        config["sources"][0]["at"]["y"] = 5
        for probe in config["probes"].values():
            probe["from"]["y"] = probe["to"]["y"] = 5
    return config


def run(product, config):
    return records(product.run(product.config(yaml.safe_dump(config, sort_keys=False)), "--backend", "cpu"))


# The source lies 75 m from the layer, so the wave meets that at up to 83 degrees on its way along the top.
@pytest.mark.parametrize(
    ("is_flat", "end", "margin"), [(True, 0.9, 120), full(False, 0.72, 50)], ids=["2D", "3D"]
)
def test_reflects_under_a_thousandth_at_any_angle(product, is_flat, end, margin):
    config = shipped(is_flat)
    config["time"]["end"] = end
    got = run(product, config)
    config["step"] = PLAIN_WAVE
    bare = run(product, config) if is_flat else None
    margins = [margin if cells > 1 else 0 for cells in config["grid"]["shape"]]
    config["grid"]["shape"] = [cells + 2 * more for cells, more in zip(config["grid"]["shape"], margins)]
    config["grid"]["origin"] = [-10 * more for more in margins]
    del config["fields"]["psi"], config["fields"]["zeta"]
    config["define"] = {"phase": config["define"]["phase"]}
    open_ground = run(product, config)

    def echoes(traces, probe):
        """At each receiver, over the height of its own wave."""
        name = f"probes/{probe}.csv"
        wanted = open_ground[name][:, 2:]
        return np.abs(traces[name][:, 2:] - wanted).max(axis=0) / np.abs(wanted).max(axis=0)

    for probe in config["probes"]:
        assert echoes(got, probe).max() < 1e-3
        assert bare is None or echoes(bare, probe).min() > 0.1


@pytest.mark.parametrize("is_flat", [True, full(False)], ids=["2D", "3D"])
def test_noise_dies_away_for_good(product, is_flat):
    config = shipped(is_flat)
    del config["sources"], config["probes"]
    config["grid"]["shape"] = [45, 1 if is_flat else 32, 40]
    config["time"] = {"steps": 20000 if is_flat else 10000, "dt": config["time"]["dt"]}
    config["fields"]["p"] = "normal(1)"
    config["monitors"] = {"every": 1000, "values": {"size": "sqrt(mean(p^2))"}}
    sizes = run(product, config)["monitors.csv"][:, 2]
    assert sizes[-1] < 1e-3 and sizes[-3:].max() < sizes[-6:-3].max()
