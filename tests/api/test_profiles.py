import uuid

import pytest

from tests.simulation.jobs import estimate, job, map_reduce, stage
from tests.support.service import expect, refusal
from tests.support.waiting import eventually

DESCRIPTION = {"config": {"cores": 60}, "profile": map_reduce()}


def run(name, day, **others):
    profile = job(stage(name, mean_s=1))
    return {
        "id": name,
        "config": {"cores": 8},
        "runtime_s": 9,
        "finished_at": f"2024-01-0{day}",
        "profile": profile,
        **others,
    }


def test_a_profile_alone_makes_a_workload_predict_and_a_run_calibrates_it(service):
    client, path = service.client, f"/v1/workloads/w-{uuid.uuid4().hex}"
    assert expect(client.put(f"{path}/profile", json=DESCRIPTION)) == {**DESCRIPTION, "run": None}

    def predict():
        return client.get(f"{path}/predict?cores=30&_kind=hybrid").json()

    eventually(lambda: "model" in predict())
    assert expect(client.get(f"{path}/predict?cores=30"))["model"] == {
        "version": 1,
        "kind": "hybrid",
        "uncalibrated": True,
    }
    assert predict()["runtime_s"] == pytest.approx(estimate(map_reduce(), 30).runtime_s, rel=0.05)

    measured = {"config": {"cores": 60}, "runtime_s": 2 * estimate(map_reduce(), 60).runtime_s}
    expect(client.post(f"{path}/runs", json=measured), 201)
    eventually(lambda: "uncalibrated" not in predict()["model"])
    assert predict()["runtime_s"] == pytest.approx(2 * estimate(map_reduce(), 30).runtime_s, rel=0.05)


def test_the_profile_in_use_is_the_newest_successful_runs_else_the_one_put(service):
    client, path = service.client, service.declare({"cores": "cores"})
    assert "has no job profile" in refusal(client.get(f"{path}/profile"), 404)
    expect(client.put(f"{path}/profile", json=DESCRIPTION))
    runs = [run("newer", 2), run("older", 1), run("failed", 3, status="failed"), run("bare", 4, profile=None)]
    expect(client.post(f"{path}/runs", json=runs), 201)
    for expected in ("newer", "older"):
        in_use = expect(client.get(f"{path}/profile"))
        assert in_use == {"config": {"cores": 8}, "profile": job(stage(expected, mean_s=1)), "run": expected}
        expect(client.patch(f"{path}/runs/{expected}", json={"excluded": True}))
    assert expect(client.get(f"{path}/profile")) == {**DESCRIPTION, "run": None}
    expect(client.delete(f"{path}/profile"), 204)
    refusal(client.get(f"{path}/profile"), 404)
    assert "exclude the run" in refusal(client.delete(f"{path}/profile"), 404)


def test_a_large_profile_with_any_text_in_it_is_stored_whole(service):
    path, profile = service.declare({"cores": "cores"}), job(stage("<b>\0é", 9000, durations_s=[0.125] * 9000))
    expect(service.client.put(f"{path}/profile", json={**DESCRIPTION, "profile": profile}))
    assert expect(service.client.get(f"{path}/profile"))["profile"] == profile


def test_a_refused_profile_changes_nothing(local_service):
    client, path = local_service.client, local_service.declare({"vms": "nodes"})
    assert refusal(client.put(f"{path}/profile", json=DESCRIPTION)).startswith("config: Unknown dimension 'cores'")
    cyclic = {"config": {"vms": 1}, "profile": job(stage(after=["map"], mean_s=1))}
    assert "cycle" in refusal(client.put(f"{path}/profile", json=cyclic))
    assert "cycle" in refusal(client.post(f"{path}/runs", json={**cyclic, "runtime_s": 1}))
    refusal(client.get(f"{path}/profile"), 404)
    refusal(client.put(f"{path}-new/profile", json={**DESCRIPTION, "config": {"cores": -1}}))
    refusal(client.get(f"{path}-new"), 404)
