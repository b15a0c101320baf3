import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runcast.modeling.domain import MachineSize
from runcast.modeling.gp import fitting
from runcast.modeling.gp.model import load
from tests.modeling.trained import Unscored, dataset_of, grid, measure

MACHINES = {
    f"{family}{cores}": MachineSize(cores, cores * memory)
    for family, memory in (("c", 2), ("r", 8))
    for cores in (2, 4, 8)
}
TYPED = {"vms": "nodes", "type": "machine"}


def on_machines(vms, type):
    return 30 + 5000 / (vms * MACHINES[type].cores)


def test_a_floor_is_found_and_followed_beyond_the_data():
    model = Unscored(
        dataset_of({"vms": "nodes"}, measure(grid(vms=[1, 2, 4, 8, 16]), lambda vms: 100 + 800 / vms, 0.01))
    )
    assert model.runtime(vms=64) == pytest.approx(112.5, rel=0.15)


def test_each_input_gets_its_own_memory_cliff():
    def runtime(vms, ram, input):
        return 4000 / vms * (4 if vms * ram < {"small": 60, "large": 180}[input] else 1)

    runs = measure(grid(vms=[2, 4, 7, 12, 16], ram=[4, 10, 32], input=["small", "large"]), runtime)
    model = Unscored(dataset_of({"vms": "nodes", "ram": "memory", "input": "category"}, runs))
    asked = grid(vms=[3, 9], ram=[5, 16, 25], input=["small", "large"])
    assert model.bounds(*asked).runtime_s == pytest.approx([runtime(**config) for config in asked], rel=0.08)
    # Nothing was measured between 160 and 224 GB in all.
    assert all(model.holds(seconds, vms=10, ram=19, input="large") for seconds in (400, 1600))


def test_runtime_may_grow_with_the_cluster_against_the_prior():
    model = Unscored(dataset_of({"ranks": "cores"}, measure(grid(ranks=[8, 16, 32, 64]), lambda ranks: ranks**0.8)))
    assert model.runtime(ranks=128) == pytest.approx(128**0.8, rel=0.15)


def test_a_machine_type_never_run_is_predicted_from_the_catalogue():
    runs = measure(grid(vms=[2, 4, 8], type=["c2", "c8", "r2", "r8"]), on_machines)
    model = Unscored(dataset_of(TYPED, runs, MACHINES), catalogue={"later": MachineSize(4, 16)})
    assert model.bounds(*grid(vms=[4], type=["r4", "later"])).runtime_s == pytest.approx(on_machines(4, "r4"), rel=0.1)
    assert model.width(vms=4, type="c2") < model.width(vms=4, type="r4") < model.width(vms=4, type="unknown")
    assert all(model.holds(on_machines(4, type), vms=4, type="unknown") for type in MACHINES)


@pytest.mark.parametrize(
    "catalogue", [{}, {"c2": MACHINES["c2"]}, {name: MachineSize(int(name[1])) for name in MACHINES}]
)
def test_machine_types_are_told_apart_however_little_the_catalogue_says(catalogue):
    model = Unscored(dataset_of(TYPED, measure(grid(vms=[2, 4, 16], type=MACHINES), on_machines), catalogue))
    for name in MACHINES:
        assert model.runtime(vms=8, type=name) == pytest.approx(on_machines(8, name), rel=0.1)


def test_a_thousand_labels_each_keep_their_level():
    levels = np.random.default_rng(0).lognormal(5, 1, 1000)
    runs = measure(grid(vms=[2, 8], query=range(1000)), lambda vms, query: levels[query] / vms)
    model = Unscored(dataset_of({"vms": "nodes", "query": "category"}, runs))
    bounds = model.bounds(*grid(vms=[4], query=range(1000)))
    assert np.abs(np.log(bounds.runtime_s * 4 / levels)).mean() < 0.04
    assert np.median(bounds.prediction_high_s / bounds.prediction_low_s) < 1.6
    assert model.width(vms=4, query="new") > 20


def test_effects_are_told_in_plain_words():
    roles = {"vms": "nodes", "input": "size", "ram": "memory", "level": "parameter", "codec": "category"}

    def runtime(vms, input, ram, level, codec):
        return vms**-0.761 * input * (1.2 + 0.1 * level) * {"lz4": 1, "gzip": 1.5}[codec]

    configs = grid(vms=[2, 4, 8], input=[1, 8], ram=[4, 8], level=[-2, 2], codec=["lz4", "gzip"])
    effects = Unscored(dataset_of(roles, measure(configs, runtime, noise=0.002))).diagnostics["effects"]
    assert [effect["text"] for effect in effects] == [
        "Doubling vms cuts runtime by 41%.",
        "Doubling input multiplies runtime by 2.0.",
        "Doubling ram makes no difference to runtime.",
        "Raising level from -2 to 2 adds 40% to runtime.",
        "Going from the fastest codec, lz4, to the slowest, gzip, adds 50% to runtime.",
    ]
    assert 0.57 < effects[0]["low"] < effects[0]["factor"] < effects[0]["high"] < 0.61


def test_covariance_is_least_where_the_runs_are():
    model = Unscored(dataset_of({"vms": "nodes"}, measure(grid(vms=[1, 2, 64]), lambda vms: 100 / vms, repeats=5)))
    points = model.points(*grid(vms=[2, 11, 12]))
    covariance = load(model.document["parameters"], model.predictor.domain).covariance(points, points)
    assert np.linalg.eigvalsh(covariance).min() > 0
    assert covariance[1, 2] > 0.8 * covariance[1, 1] > 10 * covariance[0, 0]


def test_past_the_limit_a_sample_of_configurations_is_fitted_and_that_is_said(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_CONFIGURATIONS", 400)
    runs = measure(grid(vms=range(100, 1100)), lambda vms: 1e5 / vms)
    model = Unscored(dataset_of({"vms": "nodes"}, runs, timed_out=[({"vms": 5000}, 1)]))
    assert model.runtime(vms=500.5) == pytest.approx(200, rel=0.02)
    assert "sample" in model.diagnostics["summary"][-1]


_NUMBERS = st.sampled_from([1e-9, 0.5, 1, 1 + 1e-12, 2, 7, 1e6, 1e18])
_VALUES = {
    **dict.fromkeys(("nodes", "cores", "memory", "size"), _NUMBERS),
    "parameter": _NUMBERS | st.sampled_from([0, -1, -1e18, 5e-324]),
    "machine": st.sampled_from(["c2", "r8", "cores-only", "uncatalogued"]),
    "category": st.sampled_from("abc"),
}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data(), st.sets(st.sampled_from(list(_VALUES))))
def test_any_mix_of_roles_and_any_runs_give_ordered_finite_answers(data, roles):
    configs = st.fixed_dictionaries({role: _VALUES[role] for role in sorted(roles)})
    pairs = st.tuples(configs, st.sampled_from([1e-6, 1, 60, 61, 1e9]))
    runs, timed_out = data.draw(st.lists(pairs, min_size=1, max_size=8)), data.draw(st.lists(pairs, max_size=2))
    catalogue = {**MACHINES, "cores-only": MachineSize(4)}
    model = Unscored(dataset_of({role: role for role in sorted(roles)}, runs, catalogue, timed_out))
    bounds = model.bounds(runs[0][0], *data.draw(st.lists(configs, max_size=3)))
    assert np.isfinite(bounds).all()
    assert (bounds.runtime_s > 0).all()
    assert (bounds.prediction_low_s <= bounds.runtime_s).all()
    assert (bounds.runtime_s <= bounds.prediction_high_s).all()
