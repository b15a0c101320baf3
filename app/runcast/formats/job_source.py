"""Jobs as runs of one workload."""

from collections.abc import Mapping, Sequence
from itertools import chain

from runcast.formats.job_dimensions import Recipe
from runcast.formats.jobs import SUPERSEDED, Fact, LoggedJob
from runcast.formats.options import ImportOptions
from runcast.formats.reading import Reading, Remarks
from runcast.formats.run import NewRun
from runcast.modeling.dimensions import Dimensions, plain


class JobSource:
    """All the jobs of one format in an upload."""

    def __init__(self, jobs: Sequence[LoggedJob], facts: Mapping[str, Fact], remarks: Remarks) -> None:
        self._facts = facts
        self._jobs: list[LoggedJob] = []
        last: dict[str, int] = {}
        for application, attempt in (job.attempt for job in jobs if job.attempt):
            last[application] = max(attempt, last.get(application, 0))
        for job in jobs:
            if job.attempt and job.attempt[1] < last[job.attempt[0]]:
                remarks.leave_out(SUPERSEDED, job.place)
            elif job.unusable:
                remarks.leave_out(job.unusable, job.place)
            else:
                self._jobs.append(job)
        self._jobs = _reconciled(self._jobs, remarks)
        self._fields = ["id", *dict.fromkeys(chain.from_iterable(job.facts for job in self._jobs))]
        self._values: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def fields(self) -> Sequence[str]:
        return self._fields

    def values(self, field: str) -> Sequence[str] | None:
        name = next((name for name in self._fields if name.lower() == field.lower()), None)
        if name and name not in self._values:
            every = (job.id or "" if name == "id" else job.facts.get(name, "") for job in self._jobs)
            self._values[name] = [str(plain(value)) for value in every]
        return self._values[name] if name else None

    def applications(self, options: ImportOptions, target: Dimensions | None) -> Sequence[str] | None:
        is_dimension = "name" in options.mapped.values() or (target is not None and "name" in target.roles)
        return [""] * len(self) if is_dimension else self.values("name")

    def read(
        self, chosen: Sequence[int], options: ImportOptions, target: Dimensions | None, remarks: Remarks
    ) -> Reading:
        candidates = [self._jobs[at] for at in chosen]
        recipe = Recipe(candidates, self._facts, options, target, remarks)
        jobs, runs = [], []
        for job in candidates:
            config = recipe.config(job)
            if lacking := [name for name in recipe.roles if name not in config]:
                remedy = "Supply it with `set` or `map`, or give the workload a default."
                remarks.leave_out(f"The log gives no {lacking[0]!r}, which the workload has. {remedy}", job.place)
                continue
            for warning in job.warnings:
                remarks.warn(f"{job.place}: {warning}")
            jobs.append(job)
            runs.append(NewRun(config, job.runtime_s, job.id, job.status, job.finished_at, job.failure, job.profile))
        attempts = {job.id: job.attempt for job in jobs if job.id and job.attempt}
        files = [job.file for job in jobs]
        return Reading(
            runs, recipe.roles, recipe.described, lambda at: jobs[at].place, files, recipe.size_unit, attempts
        )


def _reconciled(jobs: Sequence[LoggedJob], remarks: Remarks) -> list[LoggedJob]:
    """Jobs that share an id are one job, as in Flink's overview and its details, unless their runtimes differ."""
    fullest: dict[tuple[str | None, float], int] = {}
    first_runtime_s: dict[str, float] = {}
    for job in jobs:
        key = (job.id, job.runtime_s)
        fullest[key] = max(len(job.facts), fullest.get(key, 0))
    kept = []
    for job in jobs:
        if job.id and len(job.facts) < fullest[job.id, job.runtime_s]:
            remarks.leave_out("Another file describes the same job more fully.", job.place)
            continue
        if job.id and first_runtime_s.setdefault(job.id, job.runtime_s) != job.runtime_s:
            remarks.warn(f"{job.place}: Another job has the id {job.id}, so this one's id gains its runtime.")
            job.id = f"{job.id}@{job.runtime_s:g}"
        kept.append(job)
    return kept
