import httpx
import pytest

from tests.support.metrics import scrape
from tests.support.processes import all_gone, descendants
from tests.support.service import Service, expect, scaling_runs
from tests.support.waiting import eventually

REQUESTS = "runcast_request_duration_seconds_count"
PREDICT = {"method": "GET", "route": "/v1/workloads/{name}/predict"}


def test_metrics_follow_trainings_and_the_live_model(service):
    path = service.declare({"vms": "nodes"}, scaling_runs())
    mine = {"workload": path.rpartition("/")[2]}
    assert scrape(service)("runcast_live_version", **mine) is None
    version = service.train(path, "gp")
    expect(service.client.post(f"{path}/runs", json=scaling_runs(nodes=[4], noise=[1, 2])), 201)
    eventually(lambda: scrape(service)("runcast_live_coverage_ratio", **mine) == 0.5)

    value = scrape(service)
    assert 0.2 < value("runcast_live_error_ratio", **mine) < 0.3
    assert value("runcast_live_version", **mine) == version
    assert value("runcast_runs", **mine) == 26
    assert 0 < value("runcast_last_training_duration_seconds", **mine) < 100
    assert value("runcast_last_training_failed", **mine) == value("runcast_drifting", **mine) == 0
    assert value("runcast_workers") == value("runcast_database_up") == 1


@pytest.mark.slow
def test_two_http_processes_report_each_others_requests_and_end_with_their_parent(sqlite_url):
    with Service(sqlite_url, "--workers", 2, "--no-worker") as service:
        eventually(lambda: service.log.count("api ready") == 2)
        path = service.declare({"vms": "nodes"}, scaling_runs())
        expect(service.client.post(f"{path}/trainings", json={}), 202)
        for number in range(30):
            # A connection each, so that they spread over the processes.
            headers = {"Connection": "close"}
            expect(service.client.get(f"{path}/predict?vms={number + 1}", headers=headers), 409)
            service.client.request("PROPFIND", f"/nowhere/{number}", headers=headers)
        eventually(lambda: scrape(service)(REQUESTS, **PREDICT, status="409") == 30)
        value = scrape(service)
        assert (value("runcast_trainings_queued"), value("runcast_workers")) == (1, 0)
        assert value("runcast_queue_wait_seconds") > 0
        text = httpx.get(f"{service.url}/metrics", trust_env=False).text
        assert "nowhere" not in text
        assert "PROPFIND" not in text

        children = descendants(service)
        service.process.kill()
        assert all_gone(children)
