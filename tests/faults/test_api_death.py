import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.processes import all_gone, descendants
from tests.support.service import Service, expect
from tests.support.waiting import eventually


def run(run_id):
    return {"id": run_id, "config": {"vms": 2}, "runtime_s": 60}


def stored_ids(service, path):
    return [item["id"] for item in expect(service.client.get(f"{path}/runs?limit=10000"))["items"]]


def test_every_acknowledged_run_survives_kill_9_once(database_url):
    acknowledged = []

    def harness(number):
        """Posts pairs of runs until the API dies, and returns the pair that got no answer."""
        for count in range(100_000):
            pair = [run(f"{number}-{count}-{half}") for half in "ab"]
            try:
                expect(doomed.client.post(f"{path}/runs", json=pair), 201)
            except httpx.TransportError:
                return pair
            acknowledged.extend(each["id"] for each in pair)
        raise AssertionError("the API outlived its kill")

    with Service(database_url) as doomed, ThreadPoolExecutor(6) as pool:
        path = doomed.declare({"vms": "nodes"})
        in_doubt = pool.map(harness, range(6))
        eventually(lambda: len(acknowledged) > 200)
        children = descendants(doomed)
        doomed.process.kill()
        in_doubt = list(in_doubt)
        assert all_gone(children)

    with Service(database_url, "--no-worker") as restarted:
        assert set(acknowledged) <= set(stored_ids(restarted, path))
        for pair in in_doubt:
            assert expect(restarted.client.post(f"{path}/runs", json=pair), 201)["created"] in (0, 2)
            acknowledged.extend(each["id"] for each in pair)
        assert sorted(stored_ids(restarted, path)) == sorted(acknowledged)
        assert expect(restarted.client.get(path))["runs"] == len(acknowledged)


def test_sigterm_finishes_the_request_in_flight_and_leaves_no_child(postgres_url):
    body = json.dumps([run(str(number)) for number in range(2000)]).encode()
    with Service(postgres_url, "--workers", 2) as service:
        eventually(lambda: service.log.count("api ready") == 2 and "worker ready" in service.log)
        path, children = service.declare({"vms": "nodes"}), descendants(service)
        with socket.create_connection(("127.0.0.1", service.port)) as connection:
            headers = f"Host: localhost\r\nExpect: 100-continue\r\nContent-Length: {len(body)}"
            connection.sendall(f"POST {path}/runs HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            assert b" 100 " in connection.recv(1000)
            service.process.terminate()
            # One of the two HTTP processes has nothing in flight.
            eventually(lambda: "api stopped" in service.log)
            connection.sendall(body)
            assert b'"created":2000' in connection.makefile("rb").read()
        assert service.process.wait(30) == 0
        assert all_gone(children)
