"""What one import finds in fleets whose truth is known, and how the first page's time grows with the fleet."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from benchmarks.support import best_time_s, print_table
from runcast.store.database import Database
from runcast.store.fleet import Summary
from runcast.store.tables import ModelVersion, Workload, new_mark
from tests.support.fleets import make_fleet, score, settle, write_logs
from tests.support.local import LocalService

FEW, MANY = 50, 2000
# Jobs, nights, and how much a job's input may vary from night to night.
FLEETS = ((FEW, 60, 0.06), (FEW, 60, 0.15), (FEW, 30, 0.06), (FEW, 30, 0.15), (FEW, 60, 0.25))
REQUESTS = {
    "`GET /v1/fleet`": "/v1/fleet",
    "with other slack, confidence and prices": "/v1/fleet?_slack=1.5&_confidence=0.93&_core_hour=0.04",
    "the home page": "/",
}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(name, str(number)) for number in range(len(FLEETS))]
        header = ("fleet", "workloads", "possible saving", "found", "promised", "in time: stated", "true")
        rows = (
            _truth(folder, seed, *shape) for seed, (folder, shape) in enumerate(zip(folders, FLEETS, strict=True), 31)
        )
        print_table("One import", (*header, "slowdowns found", "false alarms"), rows)
        header_of_times = ("request", f"{FEW} workloads", f"{MANY:,}", "ratio")
        print_table("The first page, in CPU time", header_of_times, _speed(_url(folders[0])))


def _url(folder: Path) -> str:
    return f"sqlite:///{folder}/fleet.db"


def _truth(folder: Path, seed: int, jobs: int, nights: int, scatter: float) -> tuple[object, ...]:
    folder.mkdir()
    fleet = make_fleet(jobs, nights, seed, scatter=scatter)
    with LocalService(_url(folder)) as service:
        logs = write_logs(folder / "logs", fleet, nights)
        command = [sys.executable, "-m", "runcast", "import", str(logs), "--url", service.url]
        subprocess.run(command, check=True, capture_output=True)
        settle(service)
        found = score(fleet, nights, service.client.get("/v1/fleet").json()["items"])
    shares = (found.possible / found.cost, found.found / found.possible, found.promised / found.possible)
    return (
        f"{jobs} jobs, {nights} nights, input varies by up to {scatter:.0%}",
        found.workloads,
        *(f"{each:.0%}" for each in (*shares, found.stated_chance, found.true_chance)),
        f"{found.slowdowns_found} of {found.slowdowns}",
        f"{found.false_alarms} of {found.jobs - found.slowdowns}",
    )


def _speed(url: str) -> Iterator[tuple[str, ...]]:
    few_s = _times_s(url)
    _multiply(url, MANY // FEW)
    for request, many_s in _times_s(url).items():
        yield request, f"{few_s[request] * 1000:.1f} ms", f"{many_s * 1000:.1f} ms", f"{many_s / few_s[request]:.1f}"


def _times_s(url: str) -> dict[str, float]:
    """The client shares the process, and its part is small: it does not parse the answer."""
    first_s = []
    for _ in range(3):
        with LocalService(url, worker=False) as service:
            service.client.get("/healthz")
            start = time.process_time()
            service.client.get("/v1/fleet").raise_for_status()
            first_s.append(time.process_time() - start)
            later_s = {name: _time_s(service, path) for name, path in REQUESTS.items()}
    return {**later_s, "the first `GET /v1/fleet` after a start": min(first_s)}


def _time_s(service: LocalService, path: str) -> float:
    return best_time_s(lambda: service.client.get(path).raise_for_status(), repeats=7)


def _multiply(url: str, times: int) -> None:
    """Copies each workload with its models and its summary. The fleet reads no runs."""
    with Database(url).write() as session:
        for table in (Workload.__table__, ModelVersion.__table__, Summary.__table__):
            assert isinstance(table, sa.Table)
            key, rows = "id" if "id" in table.c else "workload_id", session.execute(sa.select(table)).mappings().all()
            for copy in range(1, times):
                own = (
                    {key: row[key] + copy * 1000, "name": f"{row.get('name')}-{copy}", "mark": new_mark()}
                    for row in rows
                )
                changed = ({name: each[name] for name in each if name in table.c} for each in own)
                session.execute(table.insert(), [{**row, **each} for row, each in zip(rows, changed, strict=True)])


if __name__ == "__main__":
    main()
