import numpy as np
import pytest

from tests.support.service import expect
from tests.support.waiting import eventually

NODES = (2, 4, 8, 16)


def runs(count, factor=1.0, nodes=NODES, seed=0, **fields):
    noise = np.exp(np.random.default_rng(seed).normal(0, 0.04, count))
    sizes = [nodes[position % len(nodes)] for position in range(count)]
    return [
        {"config": {"vms": vms}, "runtime_s": factor * luck * 3600 / vms, **fields}
        for vms, luck in zip(sizes, noise, strict=True)
    ]


def trained(service, **others):
    path = service.declare({"vms": "nodes"}, runs(60), **others)
    if others.get("auto_train"):
        eventually(lambda: expect(service.client.get(path))["live"])
    else:
        service.train(path, "gp")
    return path


def accuracy_after(service, path, count):
    return eventually(lambda: (found := expect(service.client.get(f"{path}/accuracy")))["runs"] == count and found)


def predicted_s(service, path, vms):
    return expect(service.client.get(f"{path}/predict?vms={vms}"))["runtime_s"]


def test_new_runs_are_compared_with_the_model_that_had_not_seen_them(service):
    path = trained(service)
    assert expect(service.client.get(f"{path}/accuracy"))["error"] is None
    before_s = predicted_s(service, path, 4)
    wild = {"id": "wild", "config": {"vms": 4}, "runtime_s": 3 * before_s}
    failed = {"config": {"vms": 4}, "status": "failed", "runtime_s": 1}
    expect(service.client.post(f"{path}/runs", json=[wild, failed, *runs(20, seed=1)]), 201)
    service.train(path, "gp")

    found = accuracy_after(service, path, 21)
    [abnormal] = found["abnormal_runs"]
    assert (abnormal["id"], abnormal["version"], abnormal["config"]) == ("wild", 1, {"vms": 4})
    assert abnormal["predicted_s"] == pytest.approx(before_s)
    assert found["bias"] < 0 < found["error"] < 0.1
    assert 0.75 < found["coverage"] < 1
    assert (found["drifting"], found["drift"]) == (False, None)

    expect(service.client.patch(f"{path}/runs/wild", json={"excluded": True}))
    assert accuracy_after(service, path, 20)["abnormal_runs"] == []


def test_drift_is_flagged_and_recent_runs_prevail_where_none_was_measured(service):
    path = trained(service, auto_train=True)
    slow = runs(12, factor=2, nodes=(4, 8), seed=1)
    slow[0]["id"] = "first-slow"
    expect(service.client.post(f"{path}/runs", json=slow), 201)

    drift = accuracy_after(service, path, 12)["drift"]
    assert (drift["first_run"], drift["factor"]) == ("first-slow", pytest.approx(2, rel=0.1))
    eventually(lambda: predicted_s(service, path, 16) == pytest.approx(2 * 3600 / 16, rel=0.1))
    eventually(lambda: not expect(service.client.get(f"{path}/accuracy"))["drifting"])
    version = expect(service.client.get(path))["live"]["version"]
    [shift] = expect(service.client.get(f"{path}/models/{version}"))["runs"]["shifts"]
    assert shift["first_run"] == "first-slow"
    assert expect(service.client.get(f"{path}/runs"))["items"][0]["runtime_s"] == runs(60)[0]["runtime_s"]


def test_without_a_new_model_it_stays_drifting(local_service):
    path = trained(local_service)
    expect(local_service.client.post(f"{path}/runs", json=runs(10, factor=0.5, seed=1)), 201)
    first = accuracy_after(local_service, path, 10)
    expect(local_service.client.post(f"{path}/runs", json=runs(10, factor=0.5, seed=2)), 201)
    later = accuracy_after(local_service, path, 20)
    assert later["drifting"]
    assert later["drift"] == first["drift"] | {"factor": pytest.approx(0.5, rel=0.05)}
    assert later["bias"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("source", ["backdated", "extrapolated"])
def test_late_backfill_and_runs_outside_the_range_are_no_evidence_of_drift(local_service, source):
    client, path = local_service.client, trained(local_service)
    fields = {"finished_at": "2020-01-01T00:00:00Z"} if source == "backdated" else {"nodes": (20, 24)}
    expect(client.post(f"{path}/runs", json=runs(16, factor=2, **fields)), 201)
    assert accuracy_after(local_service, path, 16)["drift"] is None
    local_service.train(path, "gp")
    assert predicted_s(local_service, path, 2) == pytest.approx(1800, rel=0.15)
