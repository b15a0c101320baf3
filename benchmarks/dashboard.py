"""How long the service takes to answer each page, with few runs and with many."""

import random
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.load.installation import DATABASES, installation, random_runs
from benchmarks.support import best_time_s, print_table
from tests.support.service import Service

FEW, MANY = 1_000, 100_000
PAGES = {
    "curve": "?_overlay=2",
    "plan": "/plan?_deadline=2h&vms=1..64",
    "what to measure next": "/suggestions?input=5e8",
    "models": "/models",
    "`gp` version": "/models/1",
    "`mlr` version": "/models/2",
    "runs": "/runs",
}


def main() -> None:
    for database in DATABASES:
        with installation(database) as service:
            header = ("page", f"{FEW:,} runs", f"{MANY:,} runs", "ratio", f"{MANY:,}, no two alike", "ratio", "largest")
            print_table(f"Pages on {database}", header, _rows(service))


def _rows(service: Service) -> Iterator[tuple[str, ...]]:
    workloads = [_trained(service, runs) for runs in (_repeated(FEW), _repeated(MANY), random_runs(MANY))]
    for page, tail in PAGES.items():
        (few_s, *many_s), sizes = zip(*(_measure(service, each + tail) for each in workloads), strict=True)
        cells = (cell for each in many_s for cell in (f"{each * 1000:.0f} ms", f"{each / few_s:.1f}"))
        yield page, f"{few_s * 1000:.0f} ms", *cells, f"{max(sizes) / 1000:.0f} kB"


def _repeated(count: int) -> list[dict[str, Any]]:
    """Over 200 configurations."""
    chance = random.Random(0)
    picked = chance.choices(random_runs(200), k=count)
    return [run | {"runtime_s": run["runtime_s"] * chance.lognormvariate(0, 0.1)} for run in picked]


def _trained(service: Service, runs: list[dict[str, Any]]) -> str:
    path = service.declare(runs=runs)
    service.train(path, "gp")
    service.train(path, "mlr", response="log")
    return path.removeprefix("/v1")


def _measure(service: Service, page: str) -> tuple[float, int]:
    def fetch() -> bytes:
        return service.client.get(page).raise_for_status().content

    size = len(fetch())
    return best_time_s(fetch, repeats=5, clock=time.perf_counter), size


if __name__ == "__main__":
    main()
