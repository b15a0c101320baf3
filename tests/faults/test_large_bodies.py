"""Many bodies near the limit at once, on every route that takes one."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.support.service import Service, expect, scaling_runs
from tests.support.waiting import eventually

MB = 2**20
PROFILE = {"slots": 8, "stages": [{"name": "map", "tasks": 10, "mean_s": 10}]}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bodies")
    (spool := folder / "spool").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(spool))
        service = Service(f"sqlite:///{folder}/runcast.db")
    with service:
        path = service.declare({"vms": "nodes"}, scaling_runs())
        service.train(path, "mlr")
        expect(service.client.put("/v1/sites/hpc"))
        yield service, path, spool


def peak_mb(service):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.process.pid}/status").read_text())[1]) / 1024


def padded(document):
    """White space makes it large for the service, and quick for the child that parses it."""
    yield json.dumps(document).encode()
    yield from [b" " * MB] * 55


def test_twenty_wait_on_disk_while_small_requests_pass(trained):
    service, path, spool = trained
    client, job = service.client, {"id": "1", "status": "pending", "user": "ada"}
    routes = [
        ("POST", f"{path}/runs", scaling_runs()),
        ("POST", f"{path}/predict", {"configs": [{"vms": 5}]}),
        ("PUT", "/v1/workloads/described/profile", {"config": {"slots": 8}, "profile": PROFILE}),
        ("POST", "/v1/simulate", {"profile": PROFILE, "slots": [8]}),
        ("POST", "/v1/sites/hpc/jobs", [job]),
        ("POST", "/v1/sites/hpc/estimate", {"jobs": [{"user": "ada"}]}),
        ("POST", f"{path}/imports", scaling_runs()),
    ]

    def send(method, address, document):
        return client.request(method, address, content=padded(document))

    def children():
        return [each for each in psutil.Process(service.process.pid).children() if "sandbox" in str(each.cmdline())]

    # With both children of the large bodies stopped, none of them can end.
    with ThreadPoolExecutor(20) as pool, ExitStack() as stopped:
        for response in pool.map(send, *zip(*routes[1:2] * 4, strict=True)):
            expect(response)
        assert len(children()) == 2
        for child in children():
            child.suspend()
            stopped.callback(child.resume)
        large = [pool.submit(send, *route) for route in (routes * 3)[:20]]
        eventually(lambda: sum(file.stat().st_size > 55 * MB for file in spool.iterdir()) == 20, timeout_s=120)
        for count in (1, 10_000):
            batch = expect(client.post(f"{path}/predict", json={"configs": [{"vms": 5}] * count}))
            assert len(batch["predictions"]) == count
        for runs in (scaling_runs(), scaling_runs() * 20):
            expect(client.post(f"{path}/runs", json=runs), 201)
        assert not any(each.done() for each in large)
    for each in large:
        assert each.result().is_success, each.result().text
    print(f"Peak: {peak_mb(service):.0f} MB.")
    assert peak_mb(service) < 500
    eventually(lambda: not list(spool.iterdir()))


def test_large_answers_that_nobody_reads_yet_wait_on_disk(trained):
    service, path, _ = trained
    body = json.dumps({"configs": [{"vms": 5}] * 100_000}).encode()
    head = f"POST {path}/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    with ExitStack() as stack:
        readers = [stack.enter_context(socket.create_connection(("127.0.0.1", service.port), 120)) for _ in range(12)]
        for reader in readers:
            reader.sendall(head + body)
        assert {reader.recv(12) for reader in readers} == {b"HTTP/1.1 200"}
        answer = service.client.post(f"{path}/predict", content=body)
    assert len(answer.content) > 30 * MB
    assert len(expect(answer)["predictions"]) == 100_000
    print(f"Peak: {peak_mb(service):.0f} MB.")
    assert peak_mb(service) < 500
