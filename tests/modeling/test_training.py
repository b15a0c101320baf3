import pytest

from runcast.common.errors import CannotTrain
from runcast.modeling.kinds import KINDS
from runcast.modeling.training import train
from tests.modeling.trained import dataset_of, grid, measure


def scaling(count):
    return dataset_of({"vms": "nodes"}, measure(grid(vms=range(1, count + 1)), lambda vms: 100 / vms))


def test_a_version_carries_its_held_out_scores_and_is_repeatable():
    trained = train(scaling(30), "mlr", {}, seed=3)
    scores = trained.candidates[trained.best].document["scores"]
    assert (scores["level"], scores["configurations"]) == (0.9, 30)
    assert 0.01 < scores["error"] < 0.04
    assert scores["coverage"] >= 0.8
    assert train(scaling(30), "mlr", {}, seed=3) == trained


def test_a_version_is_scored_on_larger_clusters_and_inputs_than_it_was_shown():
    def runtime(vms, input):
        return 100 * input / min(vms, 4)

    dataset = dataset_of({"vms": "nodes", "input": "size"}, measure(grid(vms=[1, 2, 4, 8], input=[1, 2, 3]), runtime))
    scores = train(dataset, "mlr", {}, seed=0).candidates[0].document["scores"]
    assert (scores["larger_clusters"]["configurations"], scores["larger_inputs"]["configurations"]) == (3, 4)
    assert scores["larger_clusters"]["error"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("count", "kinds"), [(1, ["gp"]), (8, ["gp", "mlr", "svr"])])
def test_auto_stores_each_kind_that_applies_and_serves_gp(count, kinds):
    trained = train(scaling(count), "auto", {}, seed=0)
    assert [each.document["kind"] for each in trained.candidates] == kinds
    assert trained.best == 0


def test_auto_serves_a_formula_that_the_runs_follow_closely():
    runs = measure(grid(vms=range(1, 21)), lambda vms: 500 - 20 * vms, noise=0.01)
    trained = train(dataset_of({"vms": "nodes"}, runs), "auto", {}, seed=0)
    assert trained.candidates[trained.best].document["kind"] == "mlr"
    assert trained.reason.startswith("mlr beat gp")


def test_the_smallest_model_has_no_scores():
    assert train(scaling(3), "mlr", {}, seed=0).candidates[0].document["scores"] is None


def test_auto_says_what_to_measure_if_no_kind_applies():
    with pytest.raises(CannotTrain, match="Measure"):
        train(scaling(0), "auto", {}, seed=0)


def test_a_broken_kind_fails_only_itself(monkeypatch, caplog):
    monkeypatch.setitem(KINDS, "broken", "runcast.modeling.missing")
    assert "mlr" in [each.document["kind"] for each in train(scaling(8), "auto", {}, seed=0).candidates]
    assert "Training broken failed" in caplog.text
    with pytest.raises(ModuleNotFoundError):
        train(scaling(0), "auto", {}, seed=0)
