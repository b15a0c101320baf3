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
    eventually(lambda: serving(service, path) == 2)
    roles = [expect(service.client.get(f"{path}/models/{version}"))["domain"]["roles"] for version in (1, 2)]
    assert roles == [{"vms": "parameter"}, {"vms": "nodes"}]
