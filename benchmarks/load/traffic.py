"""Made-up production traffic: nightly jobs, their Spark logs, and a scheduler's stream of jobs."""

import random
from datetime import UTC, datetime, timedelta
from typing import Any

from tests.formats.spark_logs import START_MS, Log

USERS = 500


def night_of(night: int, nights: int) -> datetime:
    """The last one was yesterday's."""
    return datetime.now(UTC).replace(hour=2, minute=0, second=0, microsecond=0) - timedelta(days=nights - night)


class NightlyJob:
    """Its input varies and grows. One job in five gets half as slow again some night, and one in seven is resized."""

    def __init__(self, number: int, nights: int) -> None:
        self.name, self._chance = f"job_{number}", random.Random(number)
        self._work_s, self._growth = self._chance.uniform(500, 5000), self._chance.uniform(0, 0.002)
        self._slower_from = self._chance.randrange(nights) if number % 5 == 1 else nights
        self._resized_from = self._chance.randrange(nights) if number % 7 == 2 else nights

    def run(self, night: int, moment: datetime) -> dict[str, Any]:
        executors, size, work_s = self._draw(night)
        run = {"id": self._id(night), "config": {"executors": executors, "input_gb": round(100 * size, 3)}}
        status = "failed" if self._chance.random() < 0.01 else "succeeded"
        return run | {"runtime_s": round(60 + work_s * 8 / executors, 3), "status": status, "finished_at": str(moment)}

    def log(self, night: int, moment: datetime, tasks: int = 40) -> tuple[dict[str, Any], bytes]:
        """The run's id and runtime, and its Spark log."""
        executors, size, work_s = self._draw(night)
        log, start_ms = Log(f"{self.name}_{moment:%Y-%m-%d}", self._id(night), executors), int(moment.timestamp() * 1e3)
        log.lines = [line.replace(str(START_MS), str(start_ms)) for line in log.lines]
        log.now_ms += start_ms - START_MS
        counts = (tasks * 4 // 5, tasks // 5)
        stages = ([work_s / tasks * self._chance.lognormvariate(0, 0.2) for _ in range(count)] for count in counts)
        content = log.run(*stages, bytes_per_task=round(size * 1e8)).end()
        return {"id": self._id(night), "runtime_s": (log.now_ms - start_ms) / 1e3}, content

    def _id(self, night: int) -> str:
        return f"app-{self.name}-{night}"

    def _draw(self, night: int) -> tuple[int, float, float]:
        size = (1 + self._growth) ** night * self._chance.lognormvariate(0, 0.05)
        luck = self._chance.lognormvariate(0, 0.05) * (2.5 if self._chance.random() < 0.02 else 1)
        slowdown = 1.5 if night >= self._slower_from else 1
        return 4 if night >= self._resized_from else 8, size, self._work_s * size * luck * slowdown


def site_job(number: int, submitted_at: datetime, chance: random.Random) -> dict[str, Any]:
    """One that has ended. Half of the names never come again."""
    user, runtime_s = chance.randrange(USERS), round(min(1 + chance.lognormvariate(6, 1), 14_400), 1)
    return {
        "id": str(number),
        "status": "succeeded" if runtime_s < 14_400 else "timed_out",
        "user": f"u{user}",
        "name": f"n{user}-{chance.randrange(3)}" if number % 2 else f"once{number}",
        "queue": f"q{user % 3}",
        "cores": chance.choice([1, 8, 64]),
        "requested_s": 14_400,
        "requested_memory_gb": 32,
        "submitted_at": submitted_at.isoformat(),
        "finished_at": (submitted_at + timedelta(seconds=runtime_s)).isoformat(),
        "runtime_s": runtime_s,
        "peak_memory_gb": round(chance.uniform(1, 20), 2),
    }


def as_submitted(job: dict[str, Any]) -> dict[str, Any]:
    unknown = ("finished_at", "runtime_s", "peak_memory_gb")
    return {field: value for field, value in job.items() if field not in unknown} | {"status": "pending"}
