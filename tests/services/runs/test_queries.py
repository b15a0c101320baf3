import orjson
import pytest

from runcast.modeling.dimensions import Dimensions
from runcast.services import workloads
from runcast.services.runs import ingest, queries


def test_runs_are_found_by_their_values_as_the_workload_reads_them_today(db):
    def found(**fixed):
        return sorted("abc"[int(run.runtime_s) - 1] for run in queries.runs_at(db, "job", fixed)[0])

    roles = {"vms": "nodes", "input.gb": "size", "rate": "parameter", "codec": "category"}
    workloads.put_workload(db, "job", Dimensions.declare(roles, {}), auto_train=False)
    rows = {"a": (2, 100, 0.1, "7"), "b": (4, 104, 0.1, "7"), "c": (4, 110, -3, "8"), "failed": (4, 100, 0.1, "7")}
    runs = [{"config": dict(zip(roles, row, strict=True)), "runtime_s": at} for at, row in enumerate(rows.values(), 1)]
    runs[-1]["status"] = "failed"
    ingest.post_runs(db, "job", orjson.dumps(runs))
    assert found(vms=4.0) == ["b", "c"]
    assert found(**{"input.gb": 100.0}) == found(rate=0.1) == found(codec="7") == ["a", "b"]
    assert found(rate=-3.0, vms=4.0) == ["c"]

    roles |= {"vms": "category", "codec": "parameter", "ram": "memory", "zone": "category"}
    workloads.put_workload(db, "job", Dimensions.declare(roles, {"ram": 8, "zone": "x"}), auto_train=False)
    assert found(vms="4", ram=8.0, zone="x") == ["b", "c"]
    assert found(codec=8.0) == ["c"]
    assert found(ram=16.0) == found(zone="y") == []


@pytest.mark.parametrize(("sizes", "drawn", "are_all"), [(20, 400, True), (400, 200, False)])
def test_a_campaign_is_drawn_whole_and_a_history_by_its_latest_runs(db, sizes, drawn, are_all):
    runs = [{"config": {"vms": 2, "input_gb": 1 + at % sizes}, "runtime_s": 1 + at} for at in range(400)]
    ingest.post_runs(db, "job", orjson.dumps(runs))
    found, is_whole = queries.runs_at(db, "job", {"vms": 2.0})
    assert ([run.runtime_s for run in found], is_whole) == (list(range(400, 400 - drawn, -1)), are_all)
