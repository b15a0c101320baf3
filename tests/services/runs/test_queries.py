import orjson

from runcast.modeling.dimensions import Dimensions
from runcast.services import workloads
from runcast.services.runs import ingest, queries


def test_runs_are_found_by_their_values_as_the_workload_reads_them_today(db):
    def found(**fixed):
        return sorted(run.id for run in queries.runs_at(db, "job", fixed))

    roles = {"vms": "nodes", "input.gb": "size", "rate": "parameter", "codec": "category"}
    workloads.put_workload(db, "job", Dimensions.declare(roles, {}), auto_train=False)
    rows = {"a": (2, 100, 0.1, "7"), "b": (4, 104, 0.1, "7"), "c": (4, 110, -3, "8"), "failed": (4, 100, 0.1, "7")}
    runs = [{"id": name, "config": dict(zip(roles, row, strict=True)), "runtime_s": 9} for name, row in rows.items()]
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
