"""Storing runs over HTTP, against the driver alone, and whether a full table slows anything."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from statistics import median

import orjson

from benchmarks.load.installation import DATABASES, as_csv, installation, random_runs
from benchmarks.support import best_time_s, print_table
from runcast.store.database import Database
from runcast.store.inserts import insert_many, moment_text
from tests.support.service import Service, expect

BULK = 100_000
_COLUMNS = ("workload_id", "id", "config", "runtime_s", "status", "imported", "excluded", "created_at")


def main() -> None:
    rows = (row for database in DATABASES for row in _bulk(database))
    print_table(f"Storing {BULK:,} runs", ("database", "as", "Runcast", "driver", "ratio"), rows)
    rows = (row for database in DATABASES for row in _growth(database))
    print_table("With a million runs stored", ("database", "request", "a thousand", "a million", "ratio"), rows)


def _bulk(database: str) -> Iterator[tuple[str, ...]]:
    runs = random_runs(BULK)
    bodies = {"JSON": ("runs", orjson.dumps(runs)), "CSV": ("imports", as_csv(runs))}
    with installation(database, "--no-worker") as service, closing(Database(service.database_url)) as db:
        at, unused_workloads = moment_text(datetime.now(UTC)), itertools.count(1000)

        def driver_s() -> float:
            """Rows that are ready, into the same table, by COPY or executemany."""
            workload = next(unused_workloads)
            rows = [
                (workload, f"{n:028}", orjson.dumps(run["config"]).decode(), run["runtime_s"], "succeeded", 0, 0, at)
                for n, run in enumerate(runs)
            ]
            start = time.perf_counter()
            with db.write() as session:
                insert_many(session, "runs", _COLUMNS, rows)
            return time.perf_counter() - start

        theirs_s = min(driver_s() for _ in range(3))
        for name, (route, body) in bodies.items():

            def store(route: str = route, body: bytes = body) -> None:
                assert expect(service.client.post(f"{service.declare()}/{route}", content=body), 201)["created"] == BULK

            ours_s = best_time_s(store, clock=time.perf_counter)
            yield database, name, f"{ours_s:.2f} s", f"{theirs_s:.2f} s", f"{ours_s / theirs_s:.1f}"


def _growth(database: str) -> Iterator[tuple[str, ...]]:
    with installation(database, "--no-worker") as small, installation(database, "--no-worker") as large:
        sides = [_requests(small, batches=1, size=1000), _requests(large, batches=10, size=BULK)]
        for name in sides[0]:
            # In turns, so that both meet the machine in the same state.
            times = [[_time_s(side[name]) for side in sides] for _ in range(200)]
            small_s, large_s = map(median, zip(*times, strict=True))
            yield database, name, f"{small_s * 1e3:.1f} ms", f"{large_s * 1e3:.1f} ms", f"{large_s / small_s:.2f}"


def _requests(service: Service, batches: int, size: int) -> dict[str, Callable[[], object]]:
    client, path, body = service.client, service.declare(), orjson.dumps(random_runs(size))
    for _ in range(batches):
        expect(client.post(f"{path}/runs", content=body), 201)
    [run], ids = random_runs(1), itertools.count()
    cursor = expect(client.get(f"{path}/runs?limit=500"))["next"]
    return {
        "post one run": lambda: expect(client.post(f"{path}/runs", json={**run, "id": str(next(ids))}), 201),
        "list a page": lambda: client.get(f"{path}/runs", params={"cursor": cursor}).raise_for_status(),
        "list the excluded": lambda: client.get(f"{path}/runs?excluded=true").raise_for_status(),
    }


def _time_s(request: Callable[[], object]) -> float:
    return best_time_s(request, repeats=1, clock=time.perf_counter)


if __name__ == "__main__":
    main()
