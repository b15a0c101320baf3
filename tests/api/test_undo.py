"""Imports are listed, taken back and replaced."""

import random
import uuid

import pytest

from tests.support.service import expect, refusal

FILE = "vms,took\n1,40\n2,20\n4,10\n"
SECONDS, MINUTES = ({"runtime_column": "took", "unit": unit} for unit in ("s", "min"))


class Workload:
    def __init__(self, service):
        self.client, self.name = service.client, uuid.uuid4().hex
        self.path = f"/v1/workloads/{self.name}"

    def send(self, content, **query):
        return self.client.post(f"{self.path}/imports", content=content, params=query)

    def add(self, content, **query):
        return expect(self.send(content, **query), 201)["import_id"]

    def undo(self, import_id):
        return expect(self.client.delete(f"/v1/imports/{import_id}"))

    @property
    def runtimes(self):
        """None if there is no such workload."""
        answer = self.client.get(f"{self.path}/runs?limit=1000")
        if answer.status_code == 404:
            return None
        runtimes = sorted(run["runtime_s"] for run in expect(answer)["items"])
        assert self.info["runs"] == len(runtimes)
        return runtimes

    @property
    def info(self):
        return expect(self.client.get(self.path))

    @property
    def imports(self):
        return expect(self.client.get(f"/v1/imports?workload={self.name}"))["items"]


@pytest.fixture
def workload(service):
    return Workload(service)


def table(runtimes):
    return "vms,runtime_s\n" + "".join(f"1,{runtime}\n" for runtime in runtimes)


def test_an_import_is_listed_and_goes_with_the_workload_that_it_created(workload):
    first, second = workload.add(table([1, 2]), source="a.csv"), workload.add(FILE, **SECONDS)
    assert workload.add(table([3]), dry_run=True) is None
    listed = [(each["id"], each["source"], each["created"], each["options"]) for each in workload.imports]
    assert listed == [(second, None, 3, SECONDS), (first, "a.csv", 2, {})]
    page = expect(workload.client.get(f"/v1/imports?workload={workload.name}&limit=1"))
    rest = expect(workload.client.get(f"/v1/imports?workload={workload.name}&cursor={page['next']}"))
    assert [each["id"] for each in rest["items"]] == [first]
    assert (workload.undo(first)["removed"], workload.runtimes) == (2, [10, 20, 40])
    assert (workload.undo(second)["deleted_workloads"], workload.runtimes) == ([workload.name], None)
    refusal(workload.client.delete(f"/v1/imports/{second}"), 404)
    refusal(workload.send(FILE, replace=second, **SECONDS), 404)


def test_what_others_stored_or_declared_stays(workload):
    expect(workload.client.put(workload.path, json={"dimensions": {"vms": "nodes"}}))
    workload.undo(workload.add(table([1])))
    assert workload.runtimes == []
    expect(workload.client.post(f"{workload.path}/runs", json={"id": "a", "config": {"vms": 1}, "runtime_s": 5}), 201)
    workload.undo(workload.add("id,vms,runtime_s\na,1,5\nb,1,6\n"))
    assert workload.runtimes == [5]


def test_the_runs_are_always_those_of_the_imports_that_stand(workload):
    draw, standing = random.Random(0), {}
    for _ in range(40):
        chosen = draw.choice(list(standing)) if standing and draw.random() < 0.55 else None
        if chosen and draw.random() < 0.6:
            workload.undo(chosen)
        else:
            runtimes = draw.sample(range(1, 16), draw.randint(3, 8))
            standing[workload.add(table(runtimes), **{"replace": chosen} if chosen else {})] = runtimes
        standing.pop(chosen, None)
        assert workload.runtimes == (sorted({each for runs in standing.values() for each in runs}) or None)


@pytest.mark.parametrize("content", [FILE, "id,vms,took\na,1,40\nb,2,20\nc,4,10\n"])
def test_the_same_file_in_another_unit_is_offered_as_a_replacement(workload, content):
    workload.add(content, **SECONDS)
    workload.add(content, **SECONDS)
    for dry_run in (True, False):
        offer = expect(workload.send(content, dry_run=dry_run, **MINUTES), 409)
        assert f"replace={offer['replace']}" in offer["detail"]
    assert expect(workload.send(content, replace=offer["replace"], dry_run=True, **MINUTES), 201)["created"] == 3
    assert workload.runtimes == [10, 20, 40]
    replacement = workload.add(content, replace=offer["replace"], **MINUTES)
    assert (workload.runtimes, [each["id"] for each in workload.imports]) == ([600, 1200, 2400], [replacement])


def test_a_wrong_runtime_column_is_mended_with_the_dimension_that_it_left(workload):
    content = "id,vms,wait,work\na,1,3,40\nb,2,4,20\n"
    first = workload.add(content, runtime_column="wait", unit="s")
    expect(workload.client.patch(workload.path, json={"tags": ["etl"]}))
    expect(workload.client.patch(f"{workload.path}/runs/a", json={"excluded": True}))
    assert expect(workload.send(content, runtime_column="work", unit="s"), 409)["replace"] == first
    refusal(workload.send(content, runtime_column="work", unit="s", ignore="wiat", replace=first))
    assert workload.runtimes == [3, 4]
    workload.add(content, runtime_column="work", unit="s", ignore="wait", replace=first)
    assert (workload.runtimes, workload.info["dimensions"], workload.info["tags"]) == (
        [20, 40],
        {"vms": "nodes"},
        ["etl"],
    )
    assert expect(workload.client.get(f"{workload.path}/runs/a"))["excluded"]


def test_other_rows_of_a_file_or_the_same_reading_of_it_are_no_rivals(workload):
    workload.add(FILE, where="vms:1", **SECONDS)
    workload.add(FILE, where="vms:2", **MINUTES)
    workload.add(FILE, where="vms:1", decimal="point", **SECONDS)
    assert workload.runtimes == [40, 1200]


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_runtimes_in_another_unit_need_confirming(workload, factor):
    workload.add(table([40, 42]))
    assert expect(workload.send(table([41 * factor])), 422)["confirm"]
    workload.add(table([41 * factor]), confirm=True)
    assert len(workload.runtimes) == 3


def test_taking_back_the_latest_runs_brings_back_the_model_from_before_them(local_service):
    workload = Workload(local_service)
    expect(workload.client.put(workload.path, json={"dimensions": {"vms": "nodes"}, "auto_train": False}))
    rows = [(vms, 60 / vms + noise) for vms in (1, 2, 3, 4) for noise in (0, 0.1, 0.3)]
    workload.add("vms,runtime_s\n" + "".join(f"{vms},{took}\n" for vms, took in rows))
    local_service.train(workload.path, "mlr")
    mistake = workload.add("vms,runtime_min\n" + "".join(f"{vms},{took}\n" for vms, took in rows))
    local_service.train(workload.path, "mlr")
    assert expect(workload.client.get(f"{workload.path}/predict?vms=2"))["runtime_s"] > 100
    workload.undo(mistake)
    assert expect(workload.client.get(f"{workload.path}/predict?vms=2"))["runtime_s"] == pytest.approx(30, rel=0.1)
