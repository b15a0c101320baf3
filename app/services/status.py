"""The state of a whole installation, for monitoring."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.orm import aliased

from app.services.accuracy import is_drifting, recent
from app.store.database import Database, now
from app.store.tables import Heartbeat, Training, Workload


@dataclass(frozen=True)
class WorkloadStatus:
    name: str
    runs: int
    live_version: int | None
    error: float | None
    coverage: float | None
    drifting: bool
    # Of the latest training that has ended.
    training_s: float | None
    training_failed: bool | None


@dataclass(frozen=True)
class Status:
    workers: int
    queued: int
    running: int
    longest_wait_s: float
    workloads: list[WorkloadStatus]


def read_status(db: Database, worker_timeout_s: float) -> Status:
    ended = aliased(Training)
    latest = sa.select(ended.id).where(ended.workload_id == Workload.id, ended.finished_at.is_not(None))
    latest_id = latest.order_by(ended.id.desc()).limit(1).correlate(Workload).scalar_subquery()
    with db.read() as session:
        moment = now(session)
        alive = Heartbeat.beat_at >= moment - timedelta(seconds=worker_timeout_s)
        queue = sa.select(sa.func.count(), sa.func.min(Training.created_at)).where(Training.status == "queued")
        queued, oldest = session.execute(queue).one()
        workloads = session.execute(sa.select(Workload, Training).outerjoin(Training, Training.id == latest_id))
        return Status(
            workers=session.scalars(sa.select(sa.func.count()).where(alive)).one(),
            queued=queued,
            running=session.scalars(sa.select(sa.func.count()).where(Training.status == "running")).one(),
            longest_wait_s=(moment - oldest).total_seconds() if oldest else 0,
            workloads=[_describe(*row) for row in workloads],
        )


def _describe(workload: Workload, training: Training | None) -> WorkloadStatus:
    accuracy = recent(workload)
    started, finished = (training.started_at, training.finished_at) if training else (None, None)
    return WorkloadStatus(
        name=workload.name,
        runs=workload.run_count,
        live_version=workload.live_version,
        error=accuracy.error,
        coverage=accuracy.coverage,
        drifting=is_drifting(workload),
        training_s=(finished - started).total_seconds() if started and finished else None,
        training_failed=training.status == "failed" if training else None,
    )
