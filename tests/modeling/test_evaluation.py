import numpy as np
import pytest

from runcast.modeling.evaluation import MAX_CONFIGURATIONS, folds, hold_out, shortfall
from runcast.modeling.forecast import Forecast
from tests.modeling.trained import dataset_of


class Always:
    """Answers one runtime, give or take 16.4 s at the 90% level."""

    def __init__(self, runtime_s):
        self.runtime_s = runtime_s

    def forecast(self, points):
        ones = np.ones(len(points))
        return Forecast(self.runtime_s * ones, ones, 10 * ones, log=False)


def repeated(count):
    return dataset_of({"vms": "nodes"}, [({"vms": n + 1}, t) for n in range(count) for t in (70, 80, 90, 80)])


def test_error_is_against_medians_and_coverage_is_over_runs():
    scores = hold_out(repeated(10), lambda shown: Always(100.0), seed=0).to_json()
    assert scores == pytest.approx({"error": 0.25, "coverage": 0.25, "level": 0.9, "configurations": 10})


@pytest.mark.parametrize("runtime_s", [np.nan, -1.0])
def test_no_answer_is_a_full_miss(runtime_s):
    scores = hold_out(repeated(10), lambda shown: Always(runtime_s), seed=0).to_json()
    assert (scores["error"], scores["coverage"]) == (1, 0)


def test_a_fit_never_sees_a_run_of_a_configuration_that_it_is_asked_about():
    asked = []

    class Spy(Always):
        def __init__(self, shown):
            super().__init__(80.0)
            self.shown = shown

        def forecast(self, points):
            assert not set(points.nodes) & set(self.shown.points.nodes)
            assert len(self.shown.runtimes_s) == 4 * (12 - len(points))
            asked.extend(points.nodes)
            return super().forecast(points)

    hold_out(repeated(12), Spy, seed=0)
    assert sorted(asked) == list(range(1, 13))


def test_labels_that_only_hidden_configurations_have_are_not_scored():
    measured = [({"vms": n + 1, "engine": "rare" if n == 0 else "usual"}, 80) for n in range(10)]
    dataset = dataset_of({"vms": "nodes", "engine": "category"}, measured)
    assert sorted(hold_out(dataset, lambda shown: Always(80.0), seed=0).configurations) == list(range(1, 10))


def test_folds_follow_the_seed_and_large_data_need_only_one():
    assert np.array_equal(folds(50, seed=1), folds(50, seed=1))
    assert not np.array_equal(folds(50, seed=1), folds(50, seed=2))
    assert [len(fold) for fold in folds(10_000, seed=0)] == [MAX_CONFIGURATIONS]
    assert folds(2, seed=0) == []


def test_shortfall_counts_only_promises_that_timed_out_runs_broke():
    stopped = [({"vms": 1}, 400), ({"vms": 2}, 50)]
    assert shortfall(dataset_of({"vms": "nodes"}, [({"vms": 4}, 80)], timed_out=stopped), Always(100.0)) == 0.375
