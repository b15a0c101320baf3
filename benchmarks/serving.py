"""Predictions over HTTP: their cost, their tail under heavy neighbours, and batches."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import httpx
import orjson

from benchmarks.load.empty_route import empty_server
from benchmarks.load.installation import DATABASES, as_csv, installation, random_configs, random_runs
from benchmarks.load.wrk import Load, load
from benchmarks.spark.speed import write_log
from benchmarks.support import best_time_s, print_table
from runcast.modeling.kinds import KINDS
from tests.support.service import Service, expect

ROUNDS = 3
CONNECTIONS = (16, 1)
BATCH_SIZES = (1000, 100_000)
# The K-Means runs came without a profile, and `hybrid` needs one. What a prediction costs does not depend on it.
PROFILED = {
    "config": {"vms": 4, "cpus": 2, "ram": 8, "input": 5e8},
    "profile": {"slots": 8, "stages": [{"name": "iterate", "tasks": 320, "mean_s": 110, "max_s": 160}]},
}
MILLION_CONFIGURATIONS = {
    "vms": {"min": 1, "max": 250},
    "cpus": {"min": 1, "max": 40},
    "ram": {"min": 1, "max": 100},
    "input": 5e8,
}


def main() -> None:
    with installation("SQLite") as service, empty_server() as empty:
        costs = [f"× an empty route, {count} at once" for count in CONNECTIONS]
        batches = [f"batch of {size:,}" for size in BATCH_SIZES]
        print_table("Predictions", ("model", *costs, *batches), [*_kinds(service, empty), _traced(service, empty)])
    rows = (row for database in DATABASES for row in _tails(database))
    print_table("p99 of predictions", ("database", "meanwhile", "idle", "busy", "ratio"), rows)


def _predict(service: Service, path: str, query: str = "", **options: int) -> Load:
    headers = {"Authorization": service.client.headers["Authorization"]}
    return load(f"{service.url}{path}/predict?{query}", service.process.pid, headers, **options)


def _costs(service: Service, empty: tuple[str, int], path: str, query: str = "") -> tuple[list[str], float]:
    """CPU over the empty route's for each of CONNECTIONS, and the most predictions a second."""
    ratios, rates = [], []
    for count in CONNECTIONS:
        # In turns, so that both meet the machine in the same state.
        options = {"seconds": 1, "connections": count}
        rounds = [(_predict(service, path, query, **options), load(*empty, {}, **options)) for _ in range(ROUNDS)]
        ratios.append(f"{median(ours.cpu_s / theirs.cpu_s for ours, theirs in rounds):.2f}")
        rates += [ours.per_second for ours, _ in rounds]
    return ratios, max(rates)


def _traced(service: Service, empty: tuple[str, int]) -> tuple[str, ...]:
    path = "/v1/workloads/traced"
    with tempfile.TemporaryDirectory() as folder:
        write_log(log := Path(folder, "log"), 5, 200)
        expect(service.client.post(f"{path}/imports", content=log.read_bytes()), 201)
    service.train(path)
    ratios, _ = _costs(service, empty, path, "cores=4&memory_gb=4&input=1000000&executors=")
    return "gp with task traces", *ratios, *[""] * len(BATCH_SIZES)


def _kinds(service: Service, empty: tuple[str, int]) -> Iterator[tuple[str, ...]]:
    path = service.load_example("kmeans")
    expect(service.client.put(f"{path}/profile", json=PROFILED))
    for kind in KINDS:
        expect(service.client.put(f"{path}/live", json={"version": service.train(path, kind)}))
        ratios, single_rate = _costs(service, empty, path)
        gains = (f"{_batch_rate(service, path, size) / single_rate:.0f}×" for size in BATCH_SIZES)
        yield kind, *ratios, *gains


def _batch_rate(service: Service, path: str, size: int) -> float:
    body = orjson.dumps({"configs": random_configs(size)})

    def ask() -> None:
        service.client.post(f"{path}/predict", content=body).raise_for_status()

    return size / best_time_s(ask, repeats=5, clock=time.perf_counter)


def _tails(database: str) -> Iterator[tuple[str, ...]]:
    with installation(database) as service:
        path, file = service.load_example("kmeans"), as_csv(random_runs(200_000))
        service.train(path, "gp")
        neighbours = {
            "imports of 200,000 runs": lambda: service.client.post(f"{service.declare()}/imports", content=file),
            "searches of a million configurations": lambda: service.client.post(
                f"{path}/recommend", json={"space": MILLION_CONFIGURATIONS, "deadline_s": 3600}
            ),
        }
        for name, request in neighbours.items():
            idle_s = _predict(service, path, seconds=8).p99_s
            busy_s = _while_repeating(request, lambda: _predict(service, path, seconds=8)).p99_s
            yield database, name, f"{idle_s * 1e3:.1f} ms", f"{busy_s * 1e3:.1f} ms", f"{busy_s / idle_s:.1f}"


def _while_repeating(request: Callable[[], httpx.Response], measure: Callable[[], Load]) -> Load:
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            request().raise_for_status()

    with ThreadPoolExecutor(1) as pool:
        neighbour = pool.submit(repeat)
        try:
            return measure()
        finally:
            done.set()
            neighbour.result()


if __name__ == "__main__":
    main()
