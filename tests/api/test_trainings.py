import pytest

from tests.support.service import expect, refusal, scaling_runs
from tests.support.waiting import eventually


@pytest.fixture
def path(service):
    return service.declare({"vms": "nodes"}, scaling_runs())


def serving(service, path):
    return expect(service.client.get(f"{path}/predict?vms=4"))["model"]["version"]


def test_only_the_same_kind_and_options_replace_the_live_version(service, path):
    assert "no model yet" in refusal(service.client.get(f"{path}/predict?vms=4"), 409)
    assert service.train(path, "mlr") == serving(service, path) == 1
    assert service.train(path, "mlr", criterion="bic") == 2
    assert serving(service, path) == 1
    assert service.train(path, "mlr", criterion="aic") == serving(service, path) == 3
    listed = expect(service.client.get(f"{path}/models"))["items"]
    assert [model["options"] for model in listed] == [{}, {"criterion": "bic"}, {}]
    assert expect(service.client.get(f"{path}/models/3"))["options"]["criterion"] == "aic"
    assert service.train(path, "auto") == serving(service, path)


def test_a_pin_beats_later_trainings_until_it_is_removed(service, path):
    service.train(path, "mlr")
    service.train(path, "mlr")
    expect(service.client.put(f"{path}/live", json={"version": 1}))
    assert (service.train(path, "mlr"), serving(service, path)) == (3, 1)
    assert [model["live"] for model in expect(service.client.get(f"{path}/models"))["items"]] == [True, False, False]
    expect(service.client.delete(f"{path}/live"), 204)
    assert serving(service, path) == 3
    promotions = expect(service.client.get(f"{path}/promotions"))["items"]
    assert [promotion["version"] for promotion in promotions] == [1, 2, 1, 3]
    refusal(service.client.put(f"{path}/live", json={"version": 9}), 404)


def test_a_failed_training_says_what_to_measure(service):
    path = service.declare({"vms": "nodes"})
    training = expect(service.client.post(f"{path}/trainings?wait=60", json={"kind": "mlr"}), 202)
    assert (training["status"], training["version"]) == ("failed", None)
    assert "measure" in training["error"].lower()
    assert expect(service.client.get(f"/v1/trainings/{training['id']}")) == training


@pytest.mark.parametrize(
    ("body", "named"), [({"kind": "oracle"}, "kind"), ({"kind": "mlr", "options": {"depth": 3}}, "options.depth")]
)
def test_a_bad_request_is_refused_before_it_is_queued(service, path, body, named):
    assert named in refusal(service.client.post(f"{path}/trainings", json=body))
    assert expect(service.client.get(f"{path}/trainings"))["items"] == []


def test_a_burst_of_runs_gets_a_model_without_a_training_each(service):
    path = service.declare({"vms": "nodes"}, auto_train=True)
    for run in scaling_runs():
        expect(service.client.post(f"{path}/runs", json=run), 201)
    eventually(lambda: service.client.get(f"{path}/predict?vms=4").is_success)
    trainings = expect(service.client.get(f"{path}/trainings"))["items"]
    assert 1 <= len(trainings) <= 4
    assert all(training["automatic"] for training in trainings)


def test_correcting_a_role_retrains_and_leaves_old_versions_as_they_were(service):
    path = service.declare({"vms": "parameter"}, scaling_runs())
    service.train(path, "mlr")
    expect(service.client.put(path, json={"dimensions": {"vms": "nodes"}, "auto_train": False}))
    eventually(lambda: serving(service, path) > 1)
    roles = [expect(service.client.get(f"{path}/models/{version}"))["domain"]["roles"] for version in (1, 2)]
    assert roles == [{"vms": "parameter"}, {"vms": "nodes"}]


def test_auto_stores_each_kind_with_its_scores_and_logs_why_one_went_live(service, path):
    version = service.train(path, "auto")
    models = {model["kind"]: model for model in expect(service.client.get(f"{path}/models"))["items"]}
    assert set(models) == {"gp", "mlr", "svr"}
    assert [kind for kind, model in models.items() if model["live"]] == ["gp"]
    assert all({"error", "coverage", "larger_clusters"} <= set(model["scores"]) for model in models.values())
    (promotion,) = expect(service.client.get(f"{path}/promotions"))["items"]
    assert promotion["version"] == version == models["gp"]["version"]
    assert f"{models['gp']['scores']['error']:.1%}" in promotion["reason"]


def test_a_failed_training_leaves_the_live_version_alone(service, path):
    live = service.train(path, "gp")
    training = expect(service.client.post(f"{path}/trainings?wait=60", json={"kind": "hybrid"}), 202)
    assert (training["status"], serving(service, path)) == ("failed", live)


def test_a_timed_out_run_is_a_lower_bound_and_is_reported(service, path):
    stopped = {"id": "stuck", "config": {"vms": 0.5}, "runtime_s": 50_000, "status": "timed_out"}
    expect(service.client.post(f"{path}/runs", json=stopped), 201)
    version = service.train(path, "auto")
    assert expect(service.client.get(f"{path}/predict?vms=0.5"))["runtime_s"] >= 50_000
    assert expect(service.client.get(f"{path}/models/{version}/diagnostics"))["timed_out"][0]["id"] == "stuck"
