"""Freezes a populated database of each kind, with the answers it gave: `python -m tests.releases.freeze NAME`.

Run it once for each released schema or model format. What it wrote for earlier ones is never changed.
"""

import gzip
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import sqlalchemy as sa

from runcast.modeling.kinds import KINDS
from runcast.services.auth import create_key
from runcast.store.database import Database
from tests.support.postgres import PostgresServer, find_binaries
from tests.support.service import Service, expect
from tests.support.waiting import eventually

PATH = "/v1/workloads/etl"
ROLES = {"vms": "nodes", "type": "machine", "gb": "size", "codec": "category", "level": "parameter"}
CORES = {"small": 2, "large": 8}
PROFILE = {
    "slots": 8,
    "stages": [
        {"name": "map", "tasks": 64, "durations_s": [20.1, 18.7, 23.0]},
        {"name": "reduce", "tasks": 16, "after": ["map"], "mean_s": 12.9, "max_s": 36.5},
    ],
}
RUNS = [
    {
        "config": {"vms": vms, "type": machine, "gb": gb, "codec": codec},
        "runtime_s": (20 + 150 * gb / (vms * cores) ** 0.9) * slowness * noise,
    }
    for vms in (1, 2, 4)
    for machine, cores in CORES.items()
    for gb in (10, 40)
    for codec, slowness in (("lz4", 1), ("zstd ü", 1.3))
    for noise in (0.97, 1.04)
]
SITE_JOBS = [
    {"id": "1", "status": "succeeded", "user": "u1", "name": "align", "runtime_s": 600, "peak_memory_gb": 9.5},
    {"id": "2", "status": "pending", "user": "u1", "name": "align", "requested_s": 14400},
]


def populate(url):
    """Returns a key, the answers to some requests, and the id of a training left in the queue."""
    with Service(url) as service:
        client, config = service.client, RUNS[0]["config"]
        for name, cores in CORES.items():
            size = {"cores": cores, "memory_gb": 4 * cores, "price_per_hour": cores / 20}
            expect(client.put(f"/v1/machines/{name}", json=size))
        expect(client.put(PATH, json={"dimensions": ROLES, "defaults": {"level": -1}, "auto_train": False}))
        expect(client.put(f"{PATH}/profile", json={"config": config, "profile": PROFILE}))
        unusual = [
            {"id": "profiled", "config": config | {"vms": 4}, "runtime_s": 250, "profile": PROFILE},
            {"id": "failed", "config": config, "status": "failed", "failure_reason": "out of memory"},
            {"id": "stopped", "config": config | {"gb": 400}, "status": "timed_out", "runtime_s": 7200},
            {"id": "wild", "config": config, "runtime_s": 9000, "finished_at": "2026-03-01T12:00:00+01:00"},
        ]
        expect(client.post(f"{PATH}/runs", json=RUNS + unusual), 201)
        expect(client.patch(f"{PATH}/runs/wild", json={"excluded": True, "reason": "a disk failed"}))
        versions = [service.train(PATH, kind) for kind in KINDS]
        expect(client.put(f"{PATH}/live", json={"version": versions[0]}))
        expect(client.post(f"{PATH}/runs", json=[{**run, "runtime_s": 2 * run["runtime_s"]} for run in RUNS[:12]]), 201)
        eventually(lambda: expect(client.get(f"{PATH}/accuracy"))["drift"])
        expect(client.patch(PATH, json={"deadline_s": 900, "tags": ["finance"]}))
        expect(client.put("/v1/workloads/report", json={"dimensions": {"vms": "nodes"}, "auto_train": False}))
        expect(client.post("/v1/workloads/report/imports", content=b"vms,runtime_s\n2,50\n4,30\n"), 201)
        client.post("/v1/sites/hpc/jobs", json=SITE_JOBS).raise_for_status()
        others = ["/v1/machines", "/v1/imports", "/v1/workloads/report/runs", "/v1/sites/hpc/jobs"]
        others.append("/v1/sites/hpc/report?_by=name")
        routes = ["", "/runs", "/profile", "/models", "/promotions", "/accuracy"]
        routes += [
            f"/predict?_version={version}&vms={vms}&type=large&gb=25&codec=lz4&_deadline_s=300"
            for version in versions
            for vms in (3, 32)
        ]
        answers = {route: expect(client.get(route)) for route in (*others, *(PATH + each for each in routes))}
    with Service(url, "--no-worker") as service, closing(Database(url)) as db:
        queued = expect(service.client.post(f"{PATH}/trainings", json={"kind": "gp"}), 202)["id"]
        return {"key": create_key(db, "frozen", "write"), "answers": answers, "queued": queued}


def dump(url):
    address = sa.make_url(url)
    if address.get_backend_name() == "sqlite":
        with closing(sqlite3.connect(address.database)) as connection:
            return "\n".join(connection.iterdump())
    command = [find_binaries() / "pg_dump", "--inserts", "--no-owner", url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    # Those are commands for psql, not SQL.
    return "\n".join(line for line in lines if not line.startswith("\\"))


def thaw(release, url):
    """Fills the empty database at `url`, and returns what `populate` did."""
    address = sa.make_url(url)
    frozen = json.loads(gzip.decompress((release / f"{address.get_backend_name()}.json.gz").read_bytes()))
    if address.get_backend_name() == "sqlite":
        with closing(sqlite3.connect(address.database)) as connection:
            connection.executescript(frozen["sql"])
    else:
        with psycopg.connect(url) as connection:
            connection.execute(frozen["sql"])
    return frozen


def freeze(name):
    release = Path(__file__).with_name(name)
    release.mkdir()
    with tempfile.TemporaryDirectory() as folder, PostgresServer(find_binaries()) as postgres:
        for kind, url in {"sqlite": f"sqlite:///{folder}/runcast.db", "postgresql": postgres.url}.items():
            frozen = populate(url) | {"sql": dump(url)}
            (release / f"{kind}.json.gz").write_bytes(gzip.compress(json.dumps(frozen).encode(), mtime=0))


if __name__ == "__main__":
    freeze(sys.argv[1])
