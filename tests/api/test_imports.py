import uuid

from tests.support.service import expect, refusal

FILE = "vms,runtime_ms\n1,4000\n1,4000\n2,2000\n"


def test_a_file_imported_twice_is_stored_once_with_its_true_repeats(service):
    path = f"/v1/workloads/{uuid.uuid4().hex}"
    assert expect(service.client.post(f"{path}/imports?dry_run=true", content=FILE), 201)["created"] == 3
    refusal(service.client.get(path), 404)
    assert expect(service.client.post(f"{path}/imports", content=FILE), 201)["dimensions"] == {"vms": "nodes"}
    assert expect(service.client.post(f"{path}/imports", content=FILE), 201)["duplicates"] == 3
    assert [run["runtime_s"] for run in expect(service.client.get(f"{path}/runs"))["items"]] == [4, 4, 2]


def test_a_bad_row_is_named(service):
    path = service.declare({"vms": "nodes"})
    assert "Row 5" in refusal(service.client.post(f"{path}/imports", content=FILE + "2,-1\n"))
    assert "unit" in refusal(service.client.post(f"{path}/imports", content="vms,runtime\n1,5\n"))
    assert expect(service.client.get(path))["runs"] == 0
