"""Whether a run that has a logged job's id is that job, since ids are not unique."""

from datetime import timedelta

from runcast.formats.jobs import LoggedJob
from runcast.formats.run import NewRun
from runcast.store.runs import StoredRun

# A time that names no zone may have been read in another.
_WIDEST_ZONE = timedelta(hours=15)
_SAME_START_S = 1.5


def spare_ids(job: LoggedJob) -> list[str]:
    """For when another job has its id: Slurm reuses them, and Flink's can be fixed."""
    finish = f"-{job.finished_at.timestamp():.0f}" if job.finished_at else ""
    return [f"{job.id}@{job.runtime_s:g}", f"{job.id}@{job.runtime_s:g}{finish}"]


def has_its_runtime(job: LoggedJob, run: StoredRun | NewRun) -> bool:
    is_near = not (job.finished_at and run.finished_at) or abs(job.finished_at - run.finished_at) <= _WIDEST_ZONE
    return is_near and abs(job.runtime_s - (run.runtime_s or 0)) < 1e-6


def has_its_start(job: LoggedJob, run: StoredRun) -> bool:
    if not (job.finished_at and run.finished_at):
        return False
    later_s: float = (job.finished_at - run.finished_at).total_seconds()
    return bool(abs(later_s - job.runtime_s + (run.runtime_s or 0)) < _SAME_START_S)
