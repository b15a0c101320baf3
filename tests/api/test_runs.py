import csv
import io
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import expect, refusal, scaling_runs

GOOD = {"config": {"vms": 2}, "runtime_s": 10}


@pytest.fixture
def runs(service):
    return f"{service.declare({'vms': 'nodes'})}/runs"


def counts(response):
    answer = expect(response, 201)
    return answer["created"], answer["duplicates"]


def test_an_id_makes_a_retry_safe(service, runs):
    run = GOOD | {"id": "a/b c", "finished_at": "2026-03-01T12:00:00+01:00"}
    assert counts(service.client.post(runs, json=run)) == (1, 0)
    assert counts(service.client.post(runs, json=[run, GOOD, GOOD])) == (2, 1)
    assert counts(service.client.post(runs, json=GOOD | {"id": "a/b c", "config": {"vms": 2.0}})) == (0, 1)
    assert expect(service.client.get(f"{runs}/a%2Fb%20c"))["finished_at"] == "2026-03-01T11:00:00Z"


@pytest.mark.parametrize(
    "change",
    [{"runtime_s": 11}, {"config": {"vms": 3}}, {"status": "timed_out"}, {"finished_at": "2026-01-02T00:00:00Z"}],
)
def test_an_id_with_other_content_is_a_conflict(service, runs, change):
    run = GOOD | {"id": "x", "finished_at": "2026-01-01T00:00:00Z"}
    assert next(iter(change)) in refusal(service.client.post(runs, json=[run, run | change]), 409)
    assert counts(service.client.post(runs, json=[run, run])) == (1, 1)
    assert "runs[1]" in refusal(service.client.post(runs, json=[GOOD, run | change]), 409)
    assert len(expect(service.client.get(runs))["items"]) == 1


def test_racing_posts_create_one_workload_and_store_each_id_once(service):
    runs = f"/v1/workloads/{uuid.uuid4().hex}/runs"
    batch = [GOOD | {"id": str(number)} for number in range(20)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: counts(service.client.post(runs, json=batch)), range(8)))
    assert sorted(answers) == [(0, 20)] * 7 + [(20, 0)]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        *(({"runtime_s": bad}, "runtime_s") for bad in (float("nan"), float("inf"), 0, -1, None, "9", True, 1e300)),
        *(
            ({"config": {"vms": bad}}, "vms")
            for bad in (float("nan"), float("inf"), 0, -1, None, "x", True, [], 10**400)
        ),
        ({"config": {}}, "vms"),
        ({"config": {"vms": 1, "gpus": 1}}, "gpus"),
        ({"status": "done"}, "status"),
        ({"id": "a\0"}, "id"),
        ({"status": "failed", "failure_reason": "a\0"}, "failure_reason"),
        ({"finished_at": "0001-01-01T00:00:00+10:00"}, "finished_at"),
        ({"runtime": 5}, "runtime"),
    ],
)
def test_a_bad_run_is_named_by_position_and_nothing_is_stored(service, runs, change, named):
    detail = refusal(service.client.post(runs, content=json.dumps([GOOD, GOOD | change])))
    assert detail.startswith("runs[1]")
    assert named in detail
    assert expect(service.client.get(runs))["items"] == []


def test_a_refused_first_post_creates_no_workload(service):
    path = f"/v1/workloads/{uuid.uuid4().hex}"
    refusal(service.client.post(f"{path}/runs", json=[GOOD, GOOD | {"runtime_s": -1}]))
    refusal(service.client.get(path), 404)


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[" * 5000, b'{"config": {"\\ud800": 1}}', b"null"])
def test_a_body_that_is_not_a_run_is_refused(service, runs, body):
    assert refusal(service.client.post(runs, content=body))


def test_a_failed_run_needs_no_runtime(service, runs):
    expect(service.client.post(runs, json={"config": {"vms": 1}, "status": "failed", "failure_reason": "OOM"}), 201)
    (run,) = expect(service.client.get(runs))["items"]
    assert (run["runtime_s"], run["failure_reason"]) == (None, "OOM")


def test_pages_hold_every_run_once_in_order(service, runs):
    batch = [{"config": {"vms": 1}, "runtime_s": 1 + number} for number in range(1000)]
    expect(service.client.post(runs, json=batch), 201)
    seen, page = [], {"next": ""}
    while page["next"] is not None:
        page = expect(service.client.get(runs, params={"limit": 250, "cursor": page["next"]}))
        seen += [run["runtime_s"] for run in page["items"]]
    assert seen == [run["runtime_s"] for run in batch]
    assert "cursor" in refusal(service.client.get(runs, params={"cursor": "nonsense"}))


def test_an_export_has_every_run_and_keeps_text_as_text(service):
    batch = [{"config": {"tag": "=1+1", "shift": -2}, "runtime_s": 0.1 + number} for number in range(2500)]
    path = service.declare({"tag": "category", "shift": "parameter"}, batch)
    rows = list(csv.DictReader(io.StringIO(service.client.get(f"{path}/runs?format=csv").text)))
    assert [float(row["runtime_s"]) for row in rows] == [run["runtime_s"] for run in batch]
    assert (rows[0]["tag"], rows[0]["shift"]) == ("'=1+1", "-2")


def test_an_excluded_run_is_kept_out_of_training_until_restored(service):
    path = service.declare({"vms": "nodes"}, [*scaling_runs(), {"config": {"vms": 2}, "runtime_s": 1e5, "id": "wild"}])

    def runs_seen():
        return expect(service.client.get(f"{path}/models/{service.train(path, 'mlr')}"))["runs"]

    run = expect(service.client.patch(f"{path}/runs/wild", json={"excluded": True, "reason": "bad disk"}))
    assert (run["excluded"], run["exclusion_reason"]) == (True, "bad disk")
    assert expect(service.client.get(f"{path}/runs?excluded=true"))["items"] == [run]
    assert (runs_seen()["succeeded"], runs_seen()["excluded"]) == (24, ["wild"])
    expect(service.client.patch(f"{path}/runs/wild", json={"excluded": False}))
    assert runs_seen()["succeeded"] == 25
    refusal(service.client.patch(f"{path}/runs/tame", json={"excluded": True}), 404)


@pytest.mark.parametrize(("excluded", "ids"), [("false", ["c", "a"]), ("true", ["b"])])
def test_a_search_is_narrowed_to_the_runs_that_are_or_are_not_excluded(local_service, excluded, ids):
    runs = [
        {"id": name, "config": {"vms": 2}, "runtime_s": 10 * at + 1, "excluded": name == "b"}
        for at, name in enumerate("dabc")
    ]
    path = local_service.declare({"vms": "nodes"}, runs)
    query = {"q": "runtime>5s", "sort": "-runtime_s", "excluded": excluded}
    assert [run["id"] for run in expect(local_service.client.get(f"{path}/runs", params=query))["items"]] == ids
