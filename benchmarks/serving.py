"""Predictions over HTTP: their cost, their tail under heavy neighbours, and batches."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import httpx
import orjson

from benchmarks.load.empty_route import empty_server
from benchmarks.load.installation import DATABASES, as_csv, installation, random_configs, random_runs
from benchmarks.load.wrk import Load, load
from benchmarks.support import best_time_s, print_table
from runcast.modeling.kinds import KINDS
from tests.support.service import Service, expect

ROUNDS = 3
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
    with installation("PostgreSQL") as service, empty_server() as empty:
        batches = [f"batch of {size:,}" for size in BATCH_SIZES]
        header = ("kind", "CPU per prediction", "empty route", "ratio", *batches)
        print_table("Predictions", header, _kinds(service, empty))
    rows = (row for database in DATABASES for row in _tails(database))
    print_table("p99 of predictions", ("database", "meanwhile", "idle", "busy", "ratio"), rows)


def _predict(service: Service, path: str, **options: int) -> Load:
    headers = {"Authorization": service.client.headers["Authorization"]}
    return load(f"{service.url}{path}/predict?", service.process.pid, headers, **options)


def _kinds(service: Service, empty: tuple[str, int]) -> Iterator[tuple[str, ...]]:
    path = service.load_example("kmeans")
    expect(service.client.put(f"{path}/profile", json=PROFILED))
    for kind in KINDS:
        expect(service.client.put(f"{path}/live", json={"version": service.train(path, kind)}))
        # In turns, so that both meet the machine in the same state.
        rounds = [(_predict(service, path), load(*empty, {})) for _ in range(ROUNDS)]
        ours_s, empty_s = (median(each.cpu_s for each in side) for side in zip(*rounds, strict=True))
        single_rate = max(ours.per_second for ours, _ in rounds)
        gains = (f"{_batch_rate(service, path, size) / single_rate:.0f}×" for size in BATCH_SIZES)
        yield kind, f"{ours_s * 1e6:.0f} µs", f"{empty_s * 1e6:.0f} µs", f"{ours_s / empty_s:.2f}", *gains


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
