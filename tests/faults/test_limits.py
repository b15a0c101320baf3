"""Input past a stated limit is refused by name, in a service that has no memory for trying."""

import json
import socket

import psutil
import pytest

from tests.support.processes import descendants
from tests.support.service import THESIS_ROLES, Service, expect, refusal

HEADROOM_BYTES = 700 * 2**20
CONFIG = {"vms": 4, "cpus": 2, "ram": 8, "input": 5e8}
HUGE = {"min": 1, "max": 1e9}


def repeated(item, count):
    return b"[%b]" % ((json.dumps(item) + ",").encode() * count)[:-1]


def profile(**stage):
    return {"slots": 8, "stages": [{"name": "map", "tasks": 1000, "mean_s": 10, "max_s": 30, **stage}]}


OVERSIZED = {
    "runs in a batch": ("/runs", lambda: repeated({"config": CONFIG, "runtime_s": 1}, 250_001), "250000"),
    "configurations in a batch": ("/predict", lambda: b'{"configs":%b}' % repeated(CONFIG, 100_001), "100000"),
    "objects in a body": ("/runs", lambda: repeated({}, 20_000_000), "values"),
    "numbers in a body": ("/predict", lambda: b'{"configs":%b}' % repeated(1, 30_000_000), "values"),
    "an ordinary body": ("/recommend", lambda: repeated(1, 600_000), "1 MB"),
    "a search space": ("/recommend", {"space": dict.fromkeys(THESIS_ROLES, HUGE)}, "1,000,000"),
    "a space to suggest from": ("/suggest", {"space": dict.fromkeys(THESIS_ROLES, HUGE)}, "limit"),
    "tasks": ("/v1/simulate", {"profile": profile(tasks=10**12), "slots": [8]}, "tasks"),
    "users": ("/v1/simulate", {"profile": profile(), "slots": [8], "users": 10**9}, "users"),
    "slot counts": ("/v1/simulate", {"profile": profile(), "slots": list(range(1, 50_000))}, "slots"),
}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with Service(f"sqlite:///{tmp_path_factory.mktemp('capped')}/runcast.db") as service:
        path = service.load_example("kmeans")
        service.train(path, "mlr")
        for process in (psutil.Process(service.process.pid), *descendants(service)):
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + HEADROOM_BYTES,) * 2)
        yield service, path
        assert expect(service.client.get(path))["runs"] == 448
        expect(service.client.get(f"{path}/predict", params=CONFIG))


@pytest.mark.parametrize("case", OVERSIZED)
def test_too_much_is_refused_with_the_limit_named(capped, case):
    (service, path), (route, body, named) = capped, OVERSIZED[case]
    content = body() if callable(body) else json.dumps(body)
    address = route if route.startswith("/v1") else path + route
    response = service.client.post(address, content=content, headers={"Content-Type": "application/json"})
    assert response.status_code in (413, 422)
    detail = refusal(response, response.status_code)
    assert named in detail
    assert "memory" not in detail


@pytest.mark.parametrize("route", ["", "/runs"])
def test_too_many_dimensions_are_refused(capped, route):
    names, client = [f"knob{number}" for number in range(10_000)], capped[0].client
    if route:
        response = client.post("/v1/workloads/wide/runs", json={"config": dict.fromkeys(names, 1), "runtime_s": 1})
    else:
        response = client.put("/v1/workloads/wide", json={"dimensions": dict.fromkeys(names, "parameter")})
    assert "32" in refusal(response, 413)


@pytest.mark.parametrize("route", ["/runs", "/predict", "/imports"])
def test_a_body_declared_too_large_is_refused_before_it_is_sent(capped, route):
    service, path = capped
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
        head = f"POST {path}{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**11}\r\n\r\n"
        connection.sendall(head.encode())
        assert b" 413 " in connection.recv(1000)
