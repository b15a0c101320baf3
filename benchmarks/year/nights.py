"""What happens each night and each morning."""

import io
import random
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from benchmarks.load.traffic import NightlyJob, as_submitted, night_of, site_job
from benchmarks.year.callers import Callers
from benchmarks.year.control import Control
from benchmarks.year.deployment import VICTIMS, Deployment
from benchmarks.year.ledger import SITE, Ledger

HARNESSES, IN_FLIGHT_SHARE = 4, 0.02
# One job in this many arrives as a Spark log, with its task traces.
LOGGED_EVERY = 10
# Each job has a model by then.
FIRST_QUESTIONS_NIGHT = 7
# These report every night, whatever the others do.
ALWAYS_NIGHTLY = 10

ROUTES = {
    "GET /healthz": "/healthz",
    "GET /readyz": "/readyz",
    "GET .../predict": "/v1/workloads/{job}/predict",
    "GET .../estimate": f"/v1/sites/{SITE}/estimate?user=u7&name=n7-1&cores=8&requested_s=14400",
    "GET /metrics": "/metrics",
    "GET /v1/fleet": "/v1/fleet",
    "GET /v1/workloads": "/v1/workloads",
    "GET /v1/imports": "/v1/imports",
    "GET .../runs": "/v1/workloads/{job}/runs",
    "GET .../models": "/v1/workloads/{job}/models",
    "GET .../accuracy": "/v1/workloads/{job}/accuracy",
    "GET .../history": "/v1/workloads/{job}/history",
    "GET .../curve": "/v1/workloads/{job}/curve?_over=input_gb",
    "GET .../recommend": "/v1/workloads/{logged}/recommend?executors=1..32&_deadline_s=7200",
    "GET .../analysis": "/v1/workloads/{logged}/analysis",
    "GET /v1/sites/{site}": f"/v1/sites/{SITE}",
    "GET .../jobs?user=": f"/v1/sites/{SITE}/jobs?user=u7",
    "GET .../jobs?name=": f"/v1/sites/{SITE}/jobs?name=once2",
    "GET .../jobs?status=": f"/v1/sites/{SITE}/jobs?status=pending",
    "GET .../report": f"/v1/sites/{SITE}/report",
    "GET .../report?_by=name": f"/v1/sites/{SITE}/report?_by=name",
    "GET .../report?_days=30": f"/v1/sites/{SITE}/report?_days=30",
    "the fleet's page": "/",
    "a workload's page": "/workloads/{job}",
    "its history's page": "/workloads/{job}/history",
    "its runs' page": "/workloads/{job}/runs",
    "the site's page": f"/sites/{SITE}",
}

Send = Callable[..., bool]


@dataclass(frozen=True)
class Size:
    jobs: int = 2000
    nights: int = 365
    site_jobs: int = 1_000_000
    kills: int = 24
    # Above 1, jobs take turns to report so many nights at once: the same runs, for a fraction of the checks.
    nights_a_report: int = 1


class Year:
    def __init__(self, size: Size, deployment: Deployment, callers: Callers, control: Control) -> None:
        self._size, self._deployment, self._callers, self._control = size, deployment, callers, control
        self._jobs = [NightlyJob(number, size.nights) for number in range(size.jobs)]
        self._first_night = night_of(0, size.nights)
        self._chance = random.Random(0)
        self._in_flight: list[dict[str, Any]] = []
        self._kills_done = 0
        self.ledger = Ledger()
        self.memory_mb: dict[int, dict[str, float]] = {}

    def live(self, night: int, patience_s: float) -> None:
        deployment, callers = self._deployment, self._callers
        reporting = [number for number in range(len(self._jobs)) if (night + number) % self._span(number) == 0]
        logged, posted, *others = (partial(self._report, number, night) for number in reporting)
        victim = self._victim(night)
        # In small batches, so that some are under way at a kill however small the soak.
        one_job, *batches = self._site_batches(night, 100 if victim else 5)
        timed = {"POST .../runs": posted, "POST /v1/imports": logged, "POST .../jobs": one_job}
        serving = deployment.serving()
        for route, post in timed.items():
            post(partial(callers.timed, route, night, serving))
            self._control.ask(night)
        self._post_at_once([*others, *batches], None if victim == "worker" else victim)
        deployment.pass_a_day()
        if victim == "worker":
            self._kill_worker(night, patience_s)
        deployment.wait_for_workers(patience_s)
        if night >= FIRST_QUESTIONS_NIGHT:
            self._ask(night, reporting)
        self.memory_mb[night] = deployment.memory_mb()

    def _post_at_once(self, posts: list[Callable[[Send], None]], victim: str | None) -> None:
        self._chance.shuffle(posts)
        with ThreadPoolExecutor(HARNESSES) as harnesses:
            under_way = [harnesses.submit(post, self._callers.send) for post in posts]
            for done, future in enumerate(as_completed(under_way)):
                future.result()
                if victim and done == len(posts) // 4:
                    self._deployment.kill(victim)

    def _kill_worker(self, night: int, patience_s: float) -> None:
        """With trainings under way, which users ask for, since a night may need none."""
        for job in self._jobs[:4] if night >= FIRST_QUESTIONS_NIGHT else ():
            self._callers.send("POST", f"/v1/workloads/{job.name}/trainings", json={})
        self._deployment.wait_for_training(patience_s)
        self._deployment.kill("worker")

    def _victim(self, night: int) -> str | None:
        if (night + 1) * (self._size.kills + 1) <= (self._kills_done + 1) * self._size.nights:
            return None
        self._kills_done += 1
        return VICTIMS[(self._kills_done - 1) % len(VICTIMS)]

    def _ask(self, night: int, reporting: list[int]) -> None:
        """A scheduler asks about the jobs; then routes are timed, on the same two jobs all year."""
        for number in reporting:
            self._callers.send("GET", f"/v1/workloads/{self._jobs[number].name}/predict")
        serving = self._deployment.serving()
        for route, path in ROUTES.items():
            self._callers.timed(route, night, serving, "GET", path.format(logged="job_0", job="job_1"))
            self._control.ask(night)

    def _span(self, number: int) -> int:
        return 1 if number < ALWAYS_NIGHTLY else self._size.nights_a_report

    def _moment(self, night: int) -> datetime:
        return self._first_night + timedelta(days=night)

    def _report(self, number: int, last_night: int, send: Send) -> None:
        job, nights = self._jobs[number], range(last_night - self._span(number) + 1, last_night + 1)
        if number % LOGGED_EVERY:
            runs = [job.run(night, self._moment(night)) for night in nights]
            acknowledged = send("POST", f"/v1/workloads/{job.name}/runs", json=runs if runs[1:] else runs[0])
        else:
            runs, logs = map(list, zip(*(job.log(night, self._moment(night)) for night in nights), strict=True))
            acknowledged = send("POST", "/v1/imports", content=_zipped(logs) if logs[1:] else logs[0])
        if acknowledged:
            self.ledger.note(job.name, runs)

    def _site_batches(self, night: int, count: int) -> Iterator[Callable[[Send], None]]:
        """One job alone, and then the rest. The day's last are pending, and end the next day."""
        first, end = (self._size.site_jobs * each // self._size.nights for each in (night, night + 1))
        start, gap = self._moment(night) - timedelta(days=1), timedelta(days=1) / (end - first)
        jobs = [site_job(number, start + (number - first) * gap, self._chance) for number in range(first, end)]
        ended = len(jobs) - int(len(jobs) * IN_FLIGHT_SHARE)
        records = [*jobs[:ended], *self._in_flight, *map(as_submitted, jobs[ended:])]
        self._in_flight = jobs[ended:]
        step = len(records) // count + 1
        for batch in [records[:1], *(records[at : at + step] for at in range(1, len(records), step))]:
            yield partial(self._post_jobs, batch)

    def _post_jobs(self, jobs: list[dict[str, Any]], send: Send) -> None:
        if send("POST", f"/v1/sites/{SITE}/jobs", json=jobs):
            self.ledger.note(SITE, jobs)


def _zipped(logs: list[bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for number, log in enumerate(logs):
            archive.writestr(f"log-{number}", log)
    return content.getvalue()
