"""What the service inside a test's process leaves out: the worker's process, the queue and the child processes."""

import time
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.metrics import scrape
from tests.support.service import expect, scaling_runs
from tests.support.waiting import eventually


def test_one_command_stores_trains_by_itself_predicts_and_keeps_score(sqlite_service):
    client, path = sqlite_service.client, sqlite_service.declare({"vms": "nodes"}, scaling_runs(), auto_train=True)
    eventually(lambda: expect(client.get(path))["live"])
    assert expect(client.get(f"{path}/predict?vms=5"))["runtime_s"] == pytest.approx(720, rel=0.05)
    assert len(expect(client.post(f"{path}/suggest", json={"space": {"vms": [5, 7]}, "count": 2}))["configs"]) == 2
    expect(client.post(f"{path}/runs", json=scaling_runs(nodes=[5])), 201)
    eventually(lambda: expect(client.get(f"{path}/accuracy"))["runs"] == 3)
    assert scrape(sqlite_service)("runcast_workers") == 1


@pytest.mark.slow
def test_a_connection_outlasts_the_five_seconds_for_which_clients_reuse_it(sqlite_service):
    with closing(HTTPConnection("127.0.0.1", sqlite_service.port)) as connection:
        for pause_s in (0, 6):
            time.sleep(pause_s)
            connection.request("GET", "/healthz")
            assert connection.getresponse().read()
