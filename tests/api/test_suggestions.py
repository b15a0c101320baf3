import pytest

from tests.support.service import expect, refusal, scaling_runs

SPACE = {"vms": {"min": 1, "max": 16}}


def suggest(service, path, **question):
    return service.client.post(f"{path}/suggest", json={"space": SPACE, **question})


def test_runs_count_without_any_training(service):
    path = service.declare({"vms": "nodes"})
    design = expect(suggest(service, path))
    assert (len(design["configs"]), design["estimates"], design["untried"]) == (5, None, 16)
    runs = [*scaling_runs([config["vms"] for config in design["configs"]]), {"config": {"vms": 99}, "status": "failed"}]
    expect(service.client.post(f"{path}/runs", json=runs), 201)
    later = expect(suggest(service, path, count=3))
    assert not [config for config in later["configs"] if config in design["configs"]]
    expected = [3600 / config["vms"] for config in later["configs"]]
    assert [estimate["runtime_s"] for estimate in later["estimates"]] == pytest.approx(expected, rel=0.15)


def test_the_live_model_may_be_of_any_kind(local_service):
    path = local_service.declare({"vms": "nodes"}, scaling_runs())
    before = expect(suggest(local_service, path, with_error=True))
    local_service.train(path, "mlr")
    assert expect(suggest(local_service, path, with_error=True)) == before
    assert before["held_out_error"] < 0.1


@pytest.mark.parametrize(
    ("question", "status", "cause"),
    [
        ({"space": {}}, 422, "'vms'"),
        ({"count": 0}, 422, "count"),
        ({"space": {"vms": {"min": 1, "max": 1e9}}}, 413, "limit"),
    ],
)
def test_a_bad_question_names_its_fault(local_service, question, status, cause):
    assert cause in refusal(suggest(local_service, local_service.declare({"vms": "nodes"}), **question), status)
