"""How long the largest imports keep a post to SQLite waiting, and what a pass of `watch` over old logs costs."""

import csv
import json
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain, count, islice
from pathlib import Path

import httpx

from benchmarks.load.installation import installation
from benchmarks.load.traffic import site_job
from benchmarks.support import best_time_s, print_table
from runcast.cli.watching.folders import Folder
from runcast.cli.watching.state import State
from runcast.cli.watching.watcher import Watcher
from runcast.client import Client
from runcast.formats.tables.table import MAX_ROWS
from runcast.services.sites.jobs import MAX_JOBS
from tests.support.service import Service

LOGS = 50_000
_RUN = {"config": {"vms": 1}, "runtime_s": 60}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        header = ("request", "takes, s", "longest post, s")
        print_table(f"{MAX_ROWS:,} rows into SQLite", header, chain(_tables(Path(name)), _site(Path(name))))
        print_table(f"A pass over {LOGS:,} old logs", ("CPU s", "× listing them"), [_old_logs(Path(name))])


def _tables(folder: Path) -> Iterator[tuple[str, ...]]:
    for what, jobs, has_ids in (("1,000 jobs", 1000, False), ("one job, random ids and dates", 1, True)):
        with installation("SQLite", "--no-worker") as service:
            for seed, when in enumerate(("new", "stored")):
                _write_table(folder / "table", jobs, has_ids, random.Random(seed))
                yield f"{what}; {when} workloads", *_beside_posts(service, _sending(service, "/v1", folder / "table"))
            replace = _sending(service, "/v1", folder / "table", replace=_latest_import(service))
            yield f"{what}; replaced", *_beside_posts(service, replace)
            undo = partial(service.client.delete, f"/v1/imports/{_latest_import(service)}", timeout=None)
            yield f"{what}; undone", *_beside_posts(service, undo)
            yield f"{what}; dry run", *_beside_posts(service, _sending(service, "/v1", folder / "table", dry_run=True))


def _site(folder: Path) -> Iterator[tuple[str, ...]]:
    chance, start = random.Random(0), datetime(2025, 1, 1, tzinfo=UTC)
    jobs = (site_job(number, start + timedelta(seconds=30 * number), chance) for number in count())
    with (folder / "jobs").open("w") as file:
        writer = csv.DictWriter(file, next(jobs))
        writer.writeheader()
        writer.writerows(islice(jobs, MAX_ROWS))
    batch = json.dumps(list(islice(jobs, MAX_JOBS)))
    with installation("SQLite", "--no-worker") as service:
        yield "a site's jobs", *_beside_posts(service, _sending(service, "/v1/sites/hpc", folder / "jobs"))
        post = partial(service.client.post, "/v1/sites/hpc/jobs", content=batch, timeout=None)
        yield f"{MAX_JOBS:,} more, posted at once", *_beside_posts(service, post)
        yield "the site deleted", *_beside_posts(service, partial(service.client.delete, "/v1/sites/hpc", timeout=None))


def _latest_import(service: Service) -> str:
    return service.client.get("/v1/imports").json()["items"][0]["id"]


def _sending(service: Service, owner: str, path: Path, **options: bool | str) -> Callable[[], httpx.Response]:
    return partial(service.client.post, f"{owner}/imports", content=path.read_bytes(), params=options, timeout=None)


def _beside_posts(service: Service, request: Callable[[], httpx.Response]) -> tuple[str, str]:
    """A harness posts a run every tenth of a second for as long as the request takes."""
    start, longest_s = time.perf_counter(), 0.0
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(request)
        while not answer.done():
            posted_at = time.perf_counter()
            service.client.post("/v1/workloads/harness/runs", json=_RUN, timeout=None).raise_for_status()
            longest_s = max(longest_s, time.perf_counter() - posted_at)
            time.sleep(0.1)
    answer.result().raise_for_status()
    return f"{time.perf_counter() - start:.0f}", f"{longest_s:.2f}"


def _write_table(path: Path, jobs: int, has_ids: bool, draw: random.Random) -> None:
    with path.open("w") as file:
        file.write("id,finished_at," * has_ids + "job,vms,input,runtime_s\n")
        for row in range(MAX_ROWS):
            identity = f"{draw.getrandbits(128):x},2026-01-01T00:00:00," * has_ids
            file.write(f"{identity}job{row % jobs},{draw.randint(1, 32)},5e8,{draw.uniform(60, 9e3):.3f}\n")


def _old_logs(folder: Path) -> tuple[str, str]:
    (logs := folder / "logs").mkdir()
    for number in range(LOGS):
        (logs / f"application_1700000000000_{number}").write_text("{}")
    source, state = Folder(logs), State(folder, "benchmark")
    state.remember({log.name: log.version for log in source.logs()})
    with Client() as client:
        pass_s = best_time_s(Watcher(client, source, state, {}).poll)
    listing_s = best_time_s(lambda: [entry.stat() for entry in os.scandir(logs)])
    return f"{pass_s:.2f}", f"{pass_s / listing_s:.1f}"
