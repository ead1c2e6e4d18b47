"""Pickles and copies, attributes that cannot be set, and the words of errors."""

import copy
import pickle

import numpy as np
import pytest

from product import same_bits

WAVE = {
    "params": {"c": 0.2, "twice": "2 * c", "pair": [1, 2]},
    "time": {"steps": 12},
    "boundary": "periodic",
    "scalars": {"count": 0},
    "kernels": {"lap": {"type": "laplacian"}},
    "step": [{"u": "2 * u - u[t-1] + c * k * lap(u) + 1e-3 * uniform(1)"}, {"count": "count + 1"}],
    "monitors": {"every": 2, "values": {"peak": "max(u)"}},
    "probes": {"point": {"field": "u", "at": [{"y": 1, "x": 2}], "every": 3}},
}
VARYING = {
    "params": {"c": 0.2},
    "time": {"end": 2, "dt": "0.1 + 0.1 * mean(k)"},
    "boundary": "periodic",
    "step": {"integrate": {"u": "-c * k"}, "before": {"k": "0.5 * k + 0.1 * u * u"}},
    "monitors": {"every": 1, "values": {"peak": "max(k)"}},
    "probes": {"point": {"field": "k", "at": [{"y": 1, "x": 2}]}},
}


def simulation(fp64sim, config=WAVE, **hardware):
    u, k = np.random.default_rng(0).random((2, 4, 6))
    return fp64sim.Simulation(config | {"fields": {"u": u, "k": k}}, backend="reference", **hardware)


def assert_same(first, second):
    assert (first.step, first.time, first.finished) == (second.step, second.time, second.finished)
    for part in "fields", "monitors", "probes", "scalars":
        one, other = getattr(first, part), getattr(second, part)
        assert list(one) == list(other)
        assert all(np.array_equal(one[name], other[name]) for name in one), part


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda sim: pickle.loads(pickle.dumps(sim))])
@pytest.mark.parametrize(("config", "ranks"), [(WAVE, 1), (WAVE, 2), (VARYING, 1)])
@pytest.mark.parametrize("steps", [0, 6, 99])
def test_a_copy_goes_on_as_the_simulation_does(fp64sim, duplicate, config, ranks, steps):
    sim, untouched = (simulation(fp64sim, config, ranks=ranks) for _ in range(2))
    for each in sim, untouched:
        each.reset(set={"params.c": 0.1}, fields={"k": np.full((4, 6), 0.5)})
        each.advance(steps)
        each.fields["u"] = each.fields["u"] + 0.25
        each.fields["k"]  # which refreshes it
    twin = duplicate(sim)
    assert_same(twin, untouched)
    twin.run()
    assert sim.step == untouched.step
    for each in sim, untouched:
        each.run()
        assert_same(twin, each)
    for each in twin, untouched:
        each.reset()
    assert_same(twin, untouched)


def test_a_pickle_that_is_cut_short_is_refused(fp64sim):
    packed, *rest = simulation(fp64sim).__getstate__()
    with pytest.raises(fp64sim.ConfigError, match="not those of a whole simulation"):
        fp64sim.Simulation.__new__(fp64sim.Simulation).__setstate__((packed[:-9], *rest))


def test_results_and_their_maps_are_pickled(fp64sim, tmp_path):
    config = WAVE | {"grid": {"shape": [1, 4, 6]}, "fields": {"u": "x", "k": 1}}
    result = fp64sim.run(config, out=tmp_path / "run", backend="reference")
    for twin in pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
        assert twin.folder == result.folder and same_bits(twin.fields["u"], result.fields["u"])
    fields = pickle.loads(pickle.dumps(result.fields))
    assert type(fields) is dict and same_bits(fields["u"], result.fields["u"])
    with pytest.raises(AttributeError):
        result.field = {}


def test_params_are_read_only_and_unknown_attributes_cannot_be_set(fp64sim):
    sim = simulation(fp64sim)
    sim.reset(set={"params.c": 0.125})
    assert (sim.params["c"], sim.params["twice"], sim.params["pair"].tolist()) == (0.125, 0.25, [1, 2])
    with pytest.raises(TypeError, match="reset"):
        sim.params["c"] = 1
    for holder in sim, sim.fields, sim.scalars, sim.params, sim.monitors:
        with pytest.raises(AttributeError):
            holder.c = 1


def test_errors_name_keywords_and_keep_the_users_text(fp64sim, tmp_path):
    def refusal(call, *arguments, **keywords):
        with pytest.raises(fp64sim.Error) as raised:
            call(*arguments, **keywords)
        return str(raised.value)

    line = np.ones(5)
    assert "output_padding needs transpose=True" in refusal(fp64sim.conv3d, line, line, output_padding=1)
    assert "error: threads takes a count" in refusal(fp64sim.conv3d, line, line, threads=0)
    assert refusal(fp64sim.conv3d, line, line, padding="a --flip").count("'a --flip'") == 1
    assert refusal(simulation(fp64sim).reset, set={"params.d": 1}).startswith("set:1:")
    config = {"grid": {"shape": 2}, "time": {"steps": 1}, "fields": {"u": 1}, "step": {"u": "u + 1"}}
    how = {"out": tmp_path / "run", "backend": "reference"}
    fp64sim.run(config, **how)
    text = refusal(fp64sim.run, config | {"fields": {"u": 2}}, **how)
    assert "with fresh=True, or elsewhere with out=DIR" in text
