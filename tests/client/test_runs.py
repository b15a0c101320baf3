import io
import sys
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

import runcast
from runcast import Client
from tests.support.service import scaling_runs

TABLE = b"vms,seconds\n1,80\n2,40\n"


@pytest.fixture
def lossy_proxy(local_service, away):
    """Passes each POST on, but loses the answer to the first."""

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            answer = local_service.client.post(self.path, content=body, headers={"Content-Type": "application/json"})
            server.posts += 1
            if server.posts > 1:
                self.send_response(answer.status_code)
                self.end_headers()
                self.wfile.write(answer.content)

    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.posts = 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        with Client(f"http://127.0.0.1:{server.server_port}") as client:
            yield client
        server.shutdown()


def test_a_run_comes_back_as_it_was_recorded(client, name):
    end = datetime(2026, 3, 1, 12, tzinfo=UTC)
    stored = client.record(name, {"config": "cold"}, vms=np.int64(4), runtime_s=np.float32(12.5), finished_at=end)
    assert (stored.created, stored.dimensions) == (1, {"config": "category", "vms": "nodes"})
    (run,) = client.runs(name)
    assert (run.config, run.status) == ({"config": "cold", "vms": 4}, "succeeded")
    assert (run.runtime_s, run.finished_at) == (12.5, end)


def test_a_time_without_a_zone_is_local(client, name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        client.record(name, runtime_s=1, finished_at=datetime(2026, 3, 1, 12))
    time.tzset()
    assert next(client.runs(name)).finished_at == datetime(2026, 3, 1, 17, tzinfo=UTC)


@pytest.mark.parametrize(
    "post",
    [
        lambda client, name: client.record(name, vms=1, runtime_s=8),
        lambda client, name: client.record_many(name, iter([{"config": {"vms": 1}, "runtime_s": 8}])),
    ],
)
def test_a_retry_counts_no_run_twice(client, lossy_proxy, name, post):
    assert post(lossy_proxy, name).duplicates == 1
    assert client.workload(name).runs == 1
    assert post(lossy_proxy, name).created == 1


def test_a_training_is_not_queued_twice(client, lossy_proxy, local_service, name):
    client.declare(name, {"vms": "nodes"}, auto_train=False)
    client.record_many(name, scaling_runs())
    with pytest.raises(runcast.Unavailable):
        lossy_proxy.train(name, "mlr")
    assert len(local_service.client.get(f"/v1/workloads/{name}/trainings").json()["items"]) == 1


def test_runs_follow_every_page(client, name, monkeypatch):
    monkeypatch.setattr("runcast.client.runs._PAGE", 100)
    client.declare(name, {}, auto_train=False)
    client.record_many(name, ({"config": {}, "runtime_s": seconds} for seconds in range(1, 251)))
    assert [run.runtime_s for run in client.runs(name)] == list(range(1, 251))


def test_a_block_is_timed_and_may_add_dimensions(client, name):
    with client.timed(name, vms=2) as timing:
        time.sleep(0.02)
        timing.config["rows"] = 1000
    (run,) = client.runs(name)
    assert (run.id, run.config, run.status) == (timing.id, {"vms": 2, "rows": 1000}, "succeeded")
    assert run.runtime_s == timing.runtime_s >= 0.02


@pytest.mark.parametrize(
    ("error", "recorded"),
    [
        (MemoryError("hunter2"), [("failed", "MemoryError")]),
        (TimeoutError(), [("timed_out", "TimeoutError")]),
        (SystemExit(2), [("failed", "SystemExit")]),
        (SystemExit(0), [("succeeded", None)]),
        (KeyboardInterrupt(), []),
    ],
)
def test_a_block_s_error_is_recorded_and_passes_on(client, name, error, recorded):
    client.declare(name, {"vms": "nodes"})
    with pytest.raises(type(error)) as raised, client.timed(name, vms=2):
        raise error
    assert raised.value is error
    assert [(run.status, run.failure_reason) for run in client.runs(name)] == recorded


def test_an_outage_neither_fails_a_block_nor_hides_its_error(away, caplog):
    with Client(away) as client:
        with client.timed("etl", vms=2) as timing:
            pass
        with pytest.raises(SystemExit), client.timed("etl", vms=2):
            sys.exit(1)
    assert isinstance(timing.error, runcast.Unavailable)
    assert timing.id in caplog.text


def test_a_path_a_folder_and_an_open_file_are_imported_alike(client, name, tmp_path):
    (path := tmp_path / "runs.csv").write_bytes(TABLE)
    options, sent = {"set": {"cpus": 2}, "runtime_column": "seconds"}, []
    assert client.import_runs(name, str(path), progress=lambda *told: sent.append(told), **options).created == 2
    assert sent[-1] == (len(TABLE), len(TABLE))
    partly_read = io.BytesIO(b"A title\n" + TABLE)
    partly_read.readline()
    for source in (tmp_path, [path], io.BytesIO(TABLE), partly_read):
        assert client.import_runs(name, source, **options).duplicates == 2
    assert client.import_runs(f"{name}-copy", io.BytesIO(client.export(name))).created == 2
    assert [run.config for run in client.runs(name)] == [{"vms": 1, "cpus": 2}, {"vms": 2, "cpus": 2}]


def test_groups_become_workloads(client, name):
    imported = client.import_groups("job", io.BytesIO(b"job,vms,runtime_s\na,1,8\nb,1,9\n"), prefix=f"{name}-")
    assert [group.workload for group in imported.workloads] == [f"{name}-a", f"{name}-b"]


def test_a_file_that_grows_while_it_is_sent_is_refused(client, name):
    class Growing(io.BytesIO):
        def read(self, size):
            return super().read(size).replace(b"1,8\n", b"1,8\n2,4\n")

    client.declare(name, {"vms": "nodes"})
    with pytest.raises(runcast.Invalid, match="changed size"):
        client.import_runs(name, Growing(b"vms,runtime_s\n1,8\n"))
    assert client.workload(name).runs == 0
