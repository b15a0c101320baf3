from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runcast.common.errors import CannotTrain
from runcast.modeling.dataset import Profiled
from tests.modeling.trained import Version, dataset_of, grid, measure
from tests.simulation.jobs import estimate, job, map_reduce, stage

ROLES = {"vms": "nodes", "input": "size"}
PROFILED = {"vms": 10, "input": 6}


def simulated_s(vms, input=6):
    """The profiled job has 4 slots a machine, and 24 maps and 8 reducers for each unit of input."""
    return estimate(map_reduce(24 * input, 8 * input), 4 * vms).runtime_s


def described(runs=(), profile=None, roles=ROLES, config=PROFILED):
    return replace(dataset_of(roles, runs), described=Profiled(config, profile or map_reduce(slots=40)))


def test_without_a_profile_it_says_how_to_supply_one():
    with pytest.raises(CannotTrain, match=r"PUT /v1/workloads/NAME/profile"):
        Version(dataset_of(ROLES, measure(grid(vms=[1, 2, 4], input=[6]), simulated_s)), "hybrid")


def test_a_profile_that_takes_no_time_is_refused():
    with pytest.raises(CannotTrain, match="take no time"):
        Version(described(profile=job(stage(mean_s=0))), "hybrid")


def test_a_profile_alone_gives_the_simulators_curve_with_wide_intervals():
    version = Version(described(), "hybrid")
    for vms, size in [(10, 6), (1, 6), (25, 6), (500, 6), (10, 60), (40, 12)]:
        assert version.runtime(vms=vms, input=size) == pytest.approx(simulated_s(vms, size), rel=0.06)
    assert 4 < version.width(**PROFILED) < version.width(vms=100, input=6)
    assert version.diagnostics["calibrated"] is False
    assert version.diagnostics["notes"][0].startswith("Uncalibrated")


def test_one_measured_configuration_sets_the_level_and_the_simulator_the_shape():
    version = Version(described(measure([PROFILED], lambda **at: 1.7 * simulated_s(**at), repeats=5)), "hybrid")
    for vms in (2, 10, 40):
        assert version.runtime(vms=vms, input=6) == pytest.approx(1.7 * simulated_s(vms), rel=0.06)
    assert version.width(**PROFILED) < 2.2
    assert version.diagnostics["calibrated"] is True
    assert version.diagnostics["simulation"]["error"] == pytest.approx(1 - 1 / 1.7, abs=0.04)


def test_it_foresees_where_more_machines_stop_helping_and_svr_does_not():
    runs = measure(grid(vms=[1, 2, 3, 4], input=[6]), lambda **at: 1.3 * simulated_s(**at), noise=0.01, repeats=3)
    hybrid, svr = (Version(described(runs), kind).runtime(vms=100, input=6) for kind in ("hybrid", "svr"))
    assert hybrid == pytest.approx(1.3 * simulated_s(100), rel=0.15)
    assert svr < 0.7 * 1.3 * simulated_s(100)


def test_enough_runs_undo_a_profile_of_the_wrong_shape():
    def runtime(vms, input):
        return 500 * input / vms**0.9

    version = Version(described(measure(grid(vms=[2, 4, 8, 16, 32, 64, 128], input=[2, 6, 18]), runtime)), "hybrid")
    assert version.document["scores"]["error"] < 0.07


def test_runs_that_their_own_tasks_do_not_explain_count_for_less():
    sizes = [2, 4, 8]
    runs = measure(grid(vms=sizes, input=[6]), lambda vms, input: simulated_s(vms) * (2.5 if vms == 8 else 1), 0.01, 5)
    profiles = [Profiled({"vms": vms, "input": 6}, map_reduce(slots=4 * vms)) for vms in sizes]
    own, one = (Version(data, "hybrid") for data in (replace(described(runs), profiles=profiles), described(runs)))
    assert own.runtime(vms=16, input=6) == pytest.approx(simulated_s(16), rel=0.15)
    assert one.runtime(vms=16, input=6) > 1.2 * simulated_s(16)


def test_waiting_that_a_runs_profile_counts_as_task_time_is_discounted():
    waiting = map_reduce(slots=40)
    waiting["stages"][1] |= {"mean_s": 25, "max_s": 130}
    runs = [(PROFILED, simulated_s(10))]
    own = Version(replace(dataset_of(ROLES, runs), profiles=[Profiled(PROFILED, waiting)]), "hybrid")
    only_scaled = Version(described(runs, waiting), "hybrid")
    assert own.runtime(**PROFILED) == pytest.approx(simulated_s(10), rel=0.02)
    errors = [abs(each.runtime(vms=2, input=6) / simulated_s(2) - 1) for each in (own, only_scaled)]
    assert errors[0] < 0.6 * errors[1]


def test_the_newest_runs_profile_comes_before_the_described_one():
    dataset = described([(PROFILED, 100)])
    version = Version(replace(dataset, profiles=[Profiled(PROFILED, job(stage(mean_s=100)))]), "hybrid")
    assert version.runtime(vms=2, input=6) == pytest.approx(100, rel=0.02)


def test_the_published_algorithm_starts_from_simulated_points_and_then_merges_runs():
    runs = measure(grid(vms=[2, 4, 6, 8], input=[6]), lambda **at: 2 * simulated_s(**at), repeats=8)
    light, heavy = (Version(described(runs), "hybrid", published=True, run_weight=weight) for weight in (None, 5))
    rounds = light.diagnostics["rounds"]
    assert [(each["round"], each["runs"]) for each in rounds[:3]] == [(0, 0), (1, 4), (2, 8)]
    assert light.diagnostics["thresholds"] == {"iteration": 0.38, "stop": 0.24}
    assert [row["simulated_s"] for row in light.diagnostics["configurations"]] == pytest.approx(
        [simulated_s(vms) for vms in (2, 4, 6, 8)], rel=0.02
    )
    assert heavy.runtime(vms=4, input=6) == pytest.approx(2 * simulated_s(4), rel=0.1)


def test_the_published_algorithm_trains_on_the_simulated_sizes_asked_for_with_no_run():
    version = Version(described(), "hybrid", published=True, simulated_cores=[2, 3, 4, 6, 8, 12])
    assert version.runtime(vms=3, input=6) == pytest.approx(simulated_s(3), rel=0.15)
    assert version.document["parameters"]["uncalibrated"] is True


POSITIVE = st.sampled_from([1e-9, 0.5, 1, 7, 1e18])
CONFIGS = st.fixed_dictionaries(
    {
        "vms": POSITIVE,
        "input": POSITIVE,
        "skew": st.sampled_from([-1e18, 0, 1e-300, 3]),
        "type": st.sampled_from("ab"),
    }
)


@settings(max_examples=40)
@given(
    runs=st.lists(st.tuples(CONFIGS, st.sampled_from([1e-6, 60, 1e10])), max_size=5),
    profiled=CONFIGS,
    asked=CONFIGS,
    kernel=st.sampled_from(["linear", "gaussian", "polynomial"]),
)
def test_any_data_give_finite_ordered_bounds_anywhere(runs, profiled, asked, kernel):
    roles = {"vms": "nodes", "input": "size", "skew": "parameter", "type": "machine"}
    config = {name: profiled[name] for name in roles}
    bounds = Version(described(runs, roles=roles, config=config), "hybrid", kernel=kernel).bounds(asked)
    assert np.isfinite(bounds).all()
    assert 0 <= bounds.prediction_low_s <= bounds.runtime_s <= bounds.prediction_high_s
    assert bounds.runtime_s > 0
