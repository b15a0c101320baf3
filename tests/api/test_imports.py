import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.formats.files import workbook, zipped
from tests.formats.spark_logs import finished_log
from tests.support.service import expect, refusal

FILE = "vms,runtime_ms\n1,4000\n1,4000\n2,2000\n"


def new_path():
    return f"/v1/workloads/{uuid.uuid4().hex}"


def counts(service, path, content, **query):
    answer = expect(service.client.post(f"{path}/imports", content=content, params=query), 201)
    return answer["created"], answer["duplicates"]


def stored(service, path):
    return expect(service.client.get(f"{path}/runs"))["items"]


def test_a_dry_run_shows_the_reading_and_stores_nothing(service):
    path = new_path()
    answer = expect(service.client.post(f"{path}/imports?dry_run=true", content=FILE), 201)
    assert (answer["created"], answer["dimensions"], answer["preview"][2]["runtime_s"]) == (3, {"vms": "nodes"}, 2)
    assert [column["read_as"] for column in answer["columns"]] == ["dimension vms (nodes)", "runtime in ms"]
    refusal(service.client.get(path), 404)


def test_nothing_is_stored_twice_and_true_repeats_are_kept(service):
    path = new_path()
    assert counts(service, path, FILE) == (3, 0)
    assert counts(service, path, FILE) == (0, 3)
    overlapping = workbook(runs=[["Time (s)", "VMs", "Notes"], [2, 2, "seen"], *[[4, 1]] * 3, [1, 4]])
    assert counts(service, path, overlapping) == (2, 3)
    assert counts(service, path, FILE, append=True) == (3, 0)
    assert [run["runtime_s"] for run in stored(service, path)] == [4, 4, 2, 4, 1, 4, 4, 2]


def test_dates_tell_equal_runs_apart(service):
    path = new_path()
    assert counts(service, path, "date,vms,runtime_s\n2024-01-30,1,4\n") == (1, 0)
    assert counts(service, path, "date;vms;runtime_s\n31.01.2024;1;4\n30.01.2024;1;4\n") == (1, 1)
    assert counts(service, path, FILE) == (1, 2)


def test_a_sources_ids_decide_and_a_clash_is_named(service):
    path, content = new_path(), "run_id,vms,runtime_s\na,1,4\nb,1,4\n"
    assert counts(service, path, content) == (2, 0)
    assert counts(service, path, content.replace("a,", "c,")) == (1, 1)
    clash = content.replace("b,1,4", "b,1,5")
    assert "Row 3" in refusal(service.client.post(f"{path}/imports", content=clash), 409)
    assert counts(service, path, clash, append=True) == (2, 0)


def test_the_same_file_sent_at_once_is_stored_once(service):
    path = new_path()
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: counts(service, path, FILE), range(4))) == [(0, 3)] * 3 + [(3, 0)]


def test_an_export_imports_back_to_the_same_runs(service):
    labels = ["=1+1", "3.10", "007", "'quoted'", " padded ", "n/a", "16 GB", "TRUE", "a;b,c"]
    profile = {"slots": 2, "overhead_s": 1, "stages": [{"name": "=map", "tasks": 2, "durations_s": [1.5, 2]}]}
    runs = [
        {"config": {"VMs": 2, "name": label, "tier": "1", "time": -0.125}, "runtime_s": 1 / 3, "id": f"-{at}"}
        for at, label in enumerate(labels)
    ]
    runs[0] |= {"profile": profile, "finished_at": "2026-03-01T12:00:00.5+01:00"}
    runs[1] |= {"status": "failed", "runtime_s": None, "failure_reason": "@OOM\n" + "\tat a.b\n" * 20}
    runs[2] |= {"status": "timed_out", "excluded": True, "exclusion_reason": "+odd"}
    roles = {"VMs": "nodes", "name": "category", "tier": "category", "time": "parameter"}
    path, copy = service.declare(roles, runs), new_path()
    export = service.client.get(f"{path}/runs?format=csv").text
    assert counts(service, path, export) == (0, len(runs))
    assert counts(service, copy, export) == (len(runs), 0)
    assert stored(service, copy) == stored(service, path)
    assert service.client.get(f"{copy}/runs?format=csv").text == export


def test_a_mix_is_refused_or_split_and_all_groups_are_stored_or_none(service):
    prefix = f"{uuid.uuid4().hex[:8]}-"
    content = "job,vms,runtime_s\nword count,1,4\nsort(a),1,5\nsort[a],1,6\nword count,2,2\n"
    problem = expect(service.client.post(f"{new_path()}/imports", content=content), 422)
    assert problem["names"] == ["word count", "sort(a)", "sort[a]"]
    route = f"/v1/imports?group_by=Job&prefix={prefix}"
    assert "Row 6" in refusal(service.client.post(route, content=content + "zip,1,-1\n"))
    refusal(service.client.get(f"/v1/workloads/{prefix}word-count"), 404)
    answer = expect(service.client.post(route, content=content), 201)
    assert (answer["created"], [group["created"] for group in answer["workloads"]]) == (4, [1, 1, 2])
    assert [run["config"] for run in stored(service, f"/v1/workloads/{prefix}word-count")] == [{"vms": 1}, {"vms": 2}]


def test_one_spark_log_is_enough_for_a_scaling_curve(local_service):
    path = new_path()
    assert counts(local_service, path, zipped({"app-1": finished_log()})) == (1, 0)
    assert counts(local_service, path, finished_log()) == (0, 1)
    query = {"cores": 2, "memory_gb": 4, "input": 8000, "_version": local_service.train(path, "hybrid")}
    answers = [expect(local_service.client.get(f"{path}/predict", params=query | {"executors": n})) for n in (1, 2, 4)]
    assert [answer["runtime_s"] for answer in answers] == pytest.approx([53, 28, 18], rel=0.25)


@pytest.mark.parametrize(
    ("query", "named"),
    [("where=nope:1", "nope"), ("set=input", "dimension:value"), ("unit=weeks", "unit"), ("dryrun=true", "dryrun")],
)
def test_a_bad_option_is_named(local_service, query, named):
    assert named in refusal(local_service.client.post(f"{new_path()}/imports?{query}", content=FILE))


def test_a_refusal_from_the_worker_pool_keeps_its_reasons(local_service):
    files = zipped({"a.json": json.dumps({"unrelated": 1})})
    assert expect(local_service.client.post(f"{new_path()}/imports", content=files), 422)["left_out"][0]["count"] == 1
    assert "cut short" in refusal(local_service.client.post(f"{new_path()}/imports", content=b"\x1f\x8b\x08"))


@pytest.mark.parametrize("dimension", ["tier", "settings"])
def test_an_export_keeps_the_runs_settings(service, dimension):
    runs = [{"config": {dimension: "a"}, "runtime_s": 5}, {"config": {dimension: "b"}, "runtime_s": 6}]
    runs[1]["settings"] = {"commit": "007", "spark.x": '=a,"b"\n'}
    path, copy = service.declare({dimension: "category"}, runs), new_path()
    export = service.client.get(f"{path}/runs?format=csv").text
    assert (counts(service, path, export), counts(service, copy, export)) == ((0, 2), (2, 0))
    assert stored(service, copy) == stored(service, path)
    assert stored(service, copy)[1]["settings"] == runs[1]["settings"]
    assert "Row 3" in refusal(service.client.post(f"{new_path()}/imports", content=export.replace('""007""', "7")))


@pytest.mark.parametrize("direction", [1, -1])
def test_undated_rows_among_dated_ones_are_placed_by_their_order(service, direction):
    days = ["", "", "2026-03-01", "", "", "2026-03-04", "2026-03-05", ""]
    rows = [f"r{at},2,{10 + at},{day}\n" for at, day in enumerate(days)]
    path, content = new_path(), "id,vms,runtime_s,date\n" + "".join(rows[::direction])
    assert counts(service, path, content) == (8, 0)
    expect(service.client.post(f"{path}/runs", json={"id": "posted", "config": {"vms": 2}, "runtime_s": 9}), 201)
    assert counts(service, path, "id,vms,runtime_s,date\nr8,2,18,2026-03-06\n") == (1, 0)
    in_time = expect(service.client.get(f"{path}/runs?sort=finished_at"))["items"]
    assert [run["id"] for run in in_time] == [*(f"r{at}" for at in range(9)), "posted"]
    assert counts(service, path, content.replace(",13,", ",13,2026-03-03")) == (0, 8)
