"""Wild runs and timed-out runs."""

import pytest

from runcast.common.errors import CannotTrain
from runcast.modeling.domain import MachineSize
from tests.modeling.trained import Unscored, dataset_of, grid, measure

VMS = {"vms": "nodes"}
SIZES = [2, 3, 4, 6, 8, 12, 16, 24]


def steady(sizes=SIZES, repeats=1):
    return measure(grid(vms=sizes), lambda vms: 20 + 960 / vms, repeats=repeats)


def fitted(runs, timed_out=()):
    return Unscored(dataset_of(VMS, runs, timed_out=[({"vms": vms}, bound) for vms, bound in timed_out]))


def same_curve(model, other, sizes=SIZES):
    configs = grid(vms=sizes)
    return model.bounds(*configs).runtime_s == pytest.approx(other.bounds(*configs).runtime_s, rel=0.05)


@pytest.mark.parametrize("repeats", [1, 2, 5])
@pytest.mark.parametrize(("vms", "factor"), [(5, 10), (5, 0.05), (6, 10), (6, 1000), (32, 10), (24, 10)])
def test_one_wild_run_does_not_bend_the_curve(repeats, vms, factor):
    wild = ({"vms": vms}, factor * (20 + 960 / vms))
    assert same_curve(fitted([*steady(repeats=repeats), wild]), fitted(steady(repeats=repeats)), [*SIZES, 5])


def test_a_doubted_configuration_is_reported_with_its_runs():
    diagnostics = fitted([*steady(), ({"vms": 5}, 2000)]).diagnostics
    (flagged,) = [point for point in diagnostics["points"] if point["flags"]]
    assert (flagged["config"], flagged["run_ids"], flagged["measured_s"]) == ({"vms": 5}, ["run-8"], 2000)
    assert flagged["predicted_s"] == pytest.approx(212, rel=0.05)
    assert flagged["weight"] < 0.05 < 10 < flagged["standardised_residual"]


def test_a_cliff_that_repeats_confirm_is_served_and_carries_on_beyond_the_edge():
    runs = measure(grid(input=[1, 2, 3, 4, 6, 8, 12]), lambda input: 10 * input * (8 if input > 8 else 1), repeats=4)
    model = Unscored(dataset_of({"input": "size"}, runs))
    assert model.runtime(input=12) == pytest.approx(960, rel=0.05)
    assert model.runtime(input=14) > 900
    assert model.runtime(input=5) == pytest.approx(50, rel=0.05)
    assert model.holds(100, input=10)
    assert model.holds(700, input=11)


@pytest.mark.parametrize("bound", [1100, 3000, 50_000])
def test_a_timed_out_run_lifts_its_configuration_to_the_bound_and_leaves_the_others(bound):
    model = fitted(steady(), [(1, bound)])
    assert model.runtime(vms=1) >= bound
    assert same_curve(model, fitted(steady()))
    (listed,) = model.diagnostics["timed_out"]
    assert (listed["id"], listed["config"], listed["at_least_s"]) == ("stopped-0", {"vms": 1}, bound)


@pytest.mark.parametrize("vms", [1, 4, 5])
def test_a_run_stopped_early_is_not_taken_for_a_runtime(vms):
    model = fitted(steady(), [(vms, 30)] * 3)
    assert same_curve(model, fitted(steady()), [1, *SIZES])
    assert model.diagnostics["timed_out_runs"] == 3


def test_timed_out_runs_count_in_their_configuration_s_median():
    assert same_curve(fitted(steady(repeats=4), [(4, 7200)]), fitted(steady(repeats=4)))
    assert fitted(steady(repeats=2), [(4, 600)] * 5).runtime(vms=4) >= 600


def test_timed_out_runs_alone_make_no_model():
    with pytest.raises(CannotTrain, match="lower bound"):
        fitted([], [(1, 100)])


def test_a_machine_type_that_only_timed_out_keeps_its_bound_as_the_catalogue_grows():
    machines = {"a": MachineSize(4, 16), "b": MachineSize(8, 32), "small": MachineSize(2, 4)}
    runs = measure(grid(vms=[2, 4, 8], type="ab"), lambda vms, type: 4000 / vms / machines[type].cores)
    dataset = dataset_of({"vms": "nodes", "type": "machine"}, runs, machines, [({"vms": 2, "type": "small"}, 7200)])
    model = Unscored(dataset, catalogue={"new": MachineSize(16, 64)})
    assert model.runtime(vms=2, type="small") >= 7200
    assert model.runtime(vms=2, type="new") < 250


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_label_far_from_the_others_is_no_wild_run(repeats):
    configs = grid(vms=[2, 4, 8], engine="abcde") + grid(vms=[4], engine=["slow"])
    runs = measure(configs, lambda vms, engine: (1000 if engine == "slow" else 100) / vms, repeats=repeats)
    model = Unscored(dataset_of({"vms": "nodes", "engine": "category"}, runs))
    assert model.bounds(*grid(vms=[8], engine=["a", "slow"])).runtime_s == pytest.approx([12.5, 125], rel=0.1)
    assert model.holds(12.5, vms=8, engine="slow") == (repeats == 1)
