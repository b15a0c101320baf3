"""What a log says of its application. No path, host name or secret in it is kept beyond this."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from runcast.common.errors import Invalid, TooLarge
from runcast.formats.files import File
from runcast.formats.spark.events import read_events
from runcast.formats.spark.tasks import Tasks

_SETTINGS = ("spark.master", "spark.task.cpus", "spark.executor.memory", "spark.dynamicAllocation.enabled")
_REPLANNED = "Adaptive query execution has replanned"
_MAX_TASKS, _MAX_OTHER_EVENTS = 5_000_000, 500_000

Event = dict[str, Any]
# A stage's id and attempt.
StageKey = tuple[int, int]


@dataclass
class Executor:
    host: str
    cores: int
    added_ms: float
    removed_ms: float = math.inf


@dataclass
class StageRun:
    planned_tasks: int
    failed: bool
    after: set[StageKey]
    ended_ms: float


@dataclass
class Application:
    start: Event | None = None
    end: Event | None = None
    settings: dict[str, str] = field(default_factory=dict)
    executors: dict[str, Executor] = field(default_factory=dict)
    # "JobSucceeded", "JobFailed", or None while it runs.
    results: dict[int, str | None] = field(default_factory=dict)
    stages: dict[StageKey, StageRun] = field(default_factory=dict)
    tasks: dict[StageKey, Tasks] = field(default_factory=lambda: defaultdict(Tasks))
    _task_count: int = 0
    # The ended stages that no other ended stage comes after, now and when each stage's job began.
    _latest: frozenset[StageKey] = frozenset()
    _before_job: dict[int, frozenset[StageKey]] = field(default_factory=dict)
    _last_attempt: dict[int, StageKey] = field(default_factory=dict)

    @classmethod
    def read(cls, file: File) -> "Application":
        application, others = cls(), 0
        with file.open() as stream:
            for name, event in read_events(stream, _HANDLERS):
                _HANDLERS[name](application, event)
                others += name != b"SparkListenerTaskEnd"
                _check_count(others, _MAX_OTHER_EVENTS, "events of jobs, stages and executors")
        return application

    def _started(self, event: Event) -> None:
        if self.start and (self.start.get("App ID"), self.start["Timestamp"]) != (
            event.get("App ID"),
            event["Timestamp"],
        ):
            raise Invalid("The file joins the Spark logs of several applications. Send them as a zip, or one by one.")
        self.start = event

    def _ended(self, event: Event) -> None:
        self.end = event

    def _configured(self, event: Event) -> None:
        properties = dict(event.get("Spark Properties") or {})
        self.settings |= {name: str(properties[name]).strip() for name in _SETTINGS if name in properties}

    def _executor_added(self, event: Event) -> None:
        about = event["Executor Info"]
        self.executors[event["Executor ID"]] = Executor(about["Host"], about["Total Cores"], event["Timestamp"])

    def _executor_removed(self, event: Event) -> None:
        if executor := self.executors.get(event["Executor ID"]):
            executor.removed_ms = min(executor.removed_ms, event["Timestamp"])

    def _job_started(self, event: Event) -> None:
        self.results[event["Job ID"]] = None
        for stage in event["Stage IDs"]:
            self._before_job.setdefault(stage, self._latest)

    def _job_ended(self, event: Event) -> None:
        result = event["Job Result"]
        # Adaptive SQL cancels jobs that its new plan does not need, and Spark logs them as failed.
        was_needless = _REPLANNED in str(result.get("Exception", {}).get("Message"))
        self.results[event["Job ID"]] = "JobSucceeded" if was_needless else result["Result"]

    def _task_ended(self, event: Event) -> None:
        if event["Task End Reason"]["Reason"] == "Success":
            task, stage = event["Task Info"], (event["Stage ID"], event.get("Stage Attempt ID", 0))
            read = ((event.get("Task Metrics") or {}).get("Input Metrics") or {}).get("Bytes Read", 0)
            tasks = self.tasks[stage]
            self._task_count += max(task["Index"] + 1 - tasks.indexes, 0)
            _check_count(self._task_count, _MAX_TASKS, "tasks")
            tasks.add(task["Index"], task["Launch Time"], task["Finish Time"], read)

    def _stage_ended(self, event: Event) -> None:
        about = event["Stage Info"]
        stage = (about["Stage ID"], about.get("Stage Attempt ID", 0))
        if stage not in self.stages:
            after = self._predecessors(stage, about)
            self.stages[stage] = StageRun(
                about["Number of Tasks"], "Failure Reason" in about, after, about.get("Completion Time", 0)
            )
            self._latest = self._latest - after | {stage}
            self._last_attempt[stage[0]] = stage

    def _predecessors(self, stage: StageKey, about: Event) -> set[StageKey]:
        """Its parents, and what had ended when its job began: that covers reused shuffles and adaptive SQL."""
        after = set(self._before_job.get(stage[0], ()))
        after.update(
            self._last_attempt[parent] for parent in about.get("Parent IDs", ()) if parent in self._last_attempt
        )
        if stage[1] or "Parent IDs" not in about:
            # A retry, or a log from before Spark named parents.
            after.update(
                other for other in self._latest if self.stages[other].ended_ms <= about.get("Submission Time", math.inf)
            )
        return after


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLarge(f"The Spark log is over the limit of {limit:,} {what}. Post its runtime as a run.")


_HANDLERS: dict[bytes, Callable[[Application, Event], None]] = {
    b"SparkListenerApplicationStart": Application._started,
    b"SparkListenerApplicationEnd": Application._ended,
    b"SparkListenerEnvironmentUpdate": Application._configured,
    b"SparkListenerExecutorAdded": Application._executor_added,
    b"SparkListenerExecutorRemoved": Application._executor_removed,
    b"SparkListenerJobStart": Application._job_started,
    b"SparkListenerJobEnd": Application._job_ended,
    b"SparkListenerTaskEnd": Application._task_ended,
    b"SparkListenerStageCompleted": Application._stage_ended,
}
