"""Slow runs stay in the limit and the deadline probability. `benchmarks.tails` is the same study with more seeds."""

import numpy as np
import pytest

from benchmarks.tails import JOBS, History, study
from tests.modeling.trained import Unscored, dataset_of, grid, measure

NIGHTLY = ["constant input", "varying input"]


@pytest.mark.parametrize("job", NIGHTLY)
def test_when_15_percent_take_three_times_as_long_the_95_percent_limit_and_deadlines_hold(job):
    held = study(History(job, slow_share=0.15, factors=(3, 3)), seeds=12)
    assert held.over_95 < 0.075
    assert abs(held.deadline_gap) < 0.05
    assert held.median_error < 0.03


@pytest.mark.parametrize("job", NIGHTLY)
def test_when_6_percent_take_over_twice_as_long_the_99_percent_limit_holds(job):
    assert study(History(job, 200, 0.06, (2.2, 2.2)), seeds=12).over_99 < 0.015


@pytest.mark.parametrize("job", JOBS)
def test_30_percent_of_slow_runs_do_not_bend_the_median(job):
    held = study(History(job, slow_share=0.3), seeds=4)
    assert held.median_error < 0.05
    assert held.over_95 < 0.1


@pytest.mark.parametrize("job", NIGHTLY)
def test_clean_runs_keep_a_short_limit(job):
    assert 1 < study(History(job), seeds=4).limit_ratio < 1.1


@pytest.mark.parametrize("job", NIGHTLY)
def test_slow_runs_that_were_killed_put_the_limit_well_past_the_kills(job):
    held = study(History(job, slow_share=0.15, killed_at=1.5), seeds=6)
    assert held.over_99 < 0.015
    assert held.median_error < 0.03


@pytest.mark.parametrize("kind", ["gp", "mlr", "svr"])
def test_no_kind_states_a_smaller_chance_of_a_miss_than_its_record(kind):
    runs = measure(grid(vms=[2, 4, 8, 16, 32]), lambda vms: 800 / vms, repeats=30)
    runs = [(config, seconds * (3 if number % 15 == 0 else 1)) for number, (config, seconds) in enumerate(runs)]
    model = Unscored(dataset_of({"vms": "nodes"}, runs), kind)
    forecast = model.predictor.model.forecast(model.points(*(config for config, _ in runs)))
    seconds = np.array([seconds for _, seconds in runs])
    assert (seconds > forecast.quantile(0.99)).mean() <= 0.015
    assert forecast.probability_within(np.array([2 * 800 / config["vms"] for config, _ in runs])).mean() < 0.945
