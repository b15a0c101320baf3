"""A database from before imports were recorded takes the same logs again: no 409, no double, no value lost."""

from datetime import datetime
from pathlib import Path

import pytest

from runcast.formats.run import NewRun
from runcast.store.database import now
from runcast.store.runs import insert_runs
from runcast.store.workloads import get_workload
from tests.formats.spark_logs import finished_log
from tests.support.service import expect

FAILING = Path(__file__).parents[1] / "formats/failing"
SPARK = {"executors": "nodes", "cores": "cores", "memory_gb": "memory", "input": "size"}
SLURM = {"nodes": "nodes", "cores": "cores", "memory_gb": "memory"}
APP, APP_END = "app-20260528-0001", "2026-05-28T20:28:20Z"
MAY_1 = "2026-05-01T10:00:00Z"

# By file: the dimensions and the runs (id, values, runtime, end) that 0.1.0 stored, and the runs that count today.
READINGS = {
    "spark-cached-input": (SPARK, [(APP, (2, 4, 8, 9e6), 100, APP_END)], {APP: (2, 4, 8, 1e6)}),
    "spark-replaced-executors": (SPARK, [(APP, (10, 4, 8, 4000), 100, APP_END)], {APP: (8, 4, 8, 4000)}),
    "flink-fixed-id-1.json": (
        {"parallelism": "cores"},
        [("0" * 32, (4,), 90, "2026-05-28T20:28:10Z")],
        {"0" * 32: (4,)},
    ),
    "flink-stopped-stream.json": ({"parallelism": "cores"}, [("b2" * 16, (4,), 1036800, "2026-06-09T20:26:40Z")], {}),
    "sacct-gpus.txt": (
        SLURM,
        [("1", (1, 8, 64), 14400, None), ("2", (1, 8, 64), 7500, None), ("3", (1, 8, 64), 3960, None)],
        {"1": (1, 8, 64, 1), "2": (1, 8, 64, 2), "3": (1, 8, 64, 4)},
    ),
    "sacct-heterogeneous.txt": (
        SLURM,
        [
            *(("500+0", (1, 2, 4), 3600, MAY_1), ("500+1", (8, 32, 64), 3600, MAY_1)),
            *(("501+0", (1, 2, 4), 1920, MAY_1), ("501+1", (16, 32, 64), 1920, MAY_1)),
        ],
        {"500+0": (9, 28.67, 57.33), "501+0": (17, 30.24, 60.47)},
    ),
    "sacct-time-format.txt": (
        SLURM,
        [("1", (1, 8, 16), 3600, "2026-05-01T12:00:00Z"), ("2", (1, 8, 16), 3600, None)],
        {"1": (1, 8, 16), "2": (1, 8, 16)},
    ),
    "sacct-comma-steps.csv": (
        {"nnodes": "nodes", "ncpus": "cores"},
        [
            *(("1", (2, 16), 3600, None), ("1.batch", (1, 8), 3600, None), ("1.extern", (2, 16), 3600, None)),
            *(("1.0", (2, 16), 600, None), ("2", (4, 32), 1860, None), ("2.batch", (1, 8), 1860, None)),
        ],
        {"1": (2, 8), "2": (4, 8)},
    ),
}


def stored_formerly(service, roles, rows):
    """As the migration leaves such a workload."""
    path = service.declare(roles)
    runs = [
        NewRun(
            dict(zip(roles, values, strict=True)), runtime_s, run_id, finished_at=end and datetime.fromisoformat(end)
        )
        for run_id, values, runtime_s, end in rows
    ]
    with service.db.write() as session:
        workload = get_workload(session, path.rpartition("/")[2])
        insert_runs(session, workload, runs, True, now(session))
        workload.run_count, workload.from_import = len(runs), True
    return path


def send(service, path, content, **query):
    return expect(service.client.post(f"{path}/imports", content=content, params=query), 201)


def counted(service, path):
    runs = expect(service.client.get(f"{path}/runs?excluded=false"))["items"]
    return {run["id"]: tuple(run["config"].values()) for run in runs}


@pytest.mark.parametrize("name", READINGS)
def test_the_newer_reading_takes_the_older_ones_place(fresh_service, name):
    roles, rows, today = READINGS[name]
    path, content = stored_formerly(fresh_service, roles, rows), (FAILING / name).read_bytes()
    assert send(fresh_service, path, content)["created"] == 0
    assert counted(fresh_service, path) == today
    if today:
        again = send(fresh_service, path, content)
        assert (again["created"], again["updated"]) == (0, 0)
    assert counted(fresh_service, path) == today


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ((FAILING / "spark-cached-input").read_bytes(), (APP, (2, 4, 8, 5e8), 100, APP_END)),
        ((FAILING / "spark-replaced-executors").read_bytes(), (APP, (4, 10, 20, 4000), 100, APP_END)),
        (finished_log(hosts=1), ("app-1", (1, 4, 8, 8000), 28, "2023-11-14T22:13:48Z")),
    ],
    ids=["set=input:5e8", "set=executors:4", "map=hosts:executors"],
)
def test_values_that_the_user_gave_stand(fresh_service, content, row):
    path = stored_formerly(fresh_service, SPARK, [row])
    answer = send(fresh_service, path, content)
    assert (answer["created"], answer["updated"], answer["duplicates"]) == (0, 0, 1)
    assert "stay as they are" in answer["warnings"][-1]
    assert counted(fresh_service, path) == {row[0]: row[1]}


def test_a_size_that_only_the_user_gave_stays_a_dimension(fresh_service):
    path = stored_formerly(fresh_service, SLURM | {"input": "size"}, [("1", (1, 8, 16, 5), 3600, None)])
    send(fresh_service, path, "JobID|State|Elapsed|NNodes|NCPUS|ReqMem\n1|COMPLETED|01:00:00|1|8|16G\n")
    assert counted(fresh_service, path) == {"1": (1, 8, 16, 5)}


def test_the_same_options_give_the_newer_reading(fresh_service):
    path = stored_formerly(fresh_service, SPARK, [(APP, (10, 4, 8, 5e8), 100, APP_END)])
    answer = send(fresh_service, path, (FAILING / "spark-replaced-executors").read_bytes(), set="input:5e8")
    assert (answer["updated"], counted(fresh_service, path)) == (1, {APP: (8, 4, 8, 5e8)})
