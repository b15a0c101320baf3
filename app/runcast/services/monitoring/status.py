"""Summaries for people: how each workload stands, and its latest versions, trainings and promotions."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from runcast.services import workloads
from runcast.services.monitoring import accuracy
from runcast.services.monitoring.accuracy import Recent, is_drifting, recent
from runcast.services.paging import Page, Paging, page
from runcast.services.training import jobs, registry
from runcast.services.training.jobs import TrainingInfo
from runcast.services.training.registry import PromotionInfo, VersionInfo
from runcast.services.workloads import WorkloadInfo
from runcast.store.database import Database, now
from runcast.store.tables import UNFINISHED, Heartbeat, ModelVersion, Promotion, Training, Workload
from runcast.store.workloads import get_workload

VERSIONS_SHOWN, EVENTS_SHOWN = 20, 5


@dataclass(frozen=True)
class Standing:
    workload: WorkloadInfo
    live: VersionInfo | None
    recent: Recent
    drifting: bool


@dataclass(frozen=True)
class ModelHistory:
    """Each list is newest first."""

    versions: list[VersionInfo]
    trainings: list[TrainingInfo]
    promotions: list[PromotionInfo]
    # A training is queued or running.
    busy: bool


def list_standings(db: Database, paging: Paging) -> Page[Standing]:
    with db.read() as session:
        return page(session, sa.select(Workload), Workload.name, paging, partial(_standing, session))


def show_standing(db: Database, name: str) -> Standing:
    with db.read() as session:
        return _standing(session, get_workload(session, name))


def newest_of_each_kind(db: Database, name: str) -> dict[int, str]:
    """Kinds by version number."""
    with db.read() as session:
        newest = sa.select(sa.func.max(ModelVersion.version), ModelVersion.kind).group_by(ModelVersion.kind)
        rows = session.execute(newest.where(ModelVersion.workload_id == get_workload(session, name).id))
        return {version: kind for version, kind in rows}  # noqa: C416


def show_history(db: Database, name: str, before: int | None = None) -> ModelHistory:
    """`before` pages back through the versions."""
    with db.read() as session:
        workload = get_workload(session, name)
        models = sa.select(ModelVersion).filter_by(workload_id=workload.id).order_by(ModelVersion.version.desc())
        models = models.where(ModelVersion.version < before) if before else models
        trainings = sa.select(Training).filter_by(workload_id=workload.id).order_by(Training.id.desc())
        changes = sa.select(Promotion).filter_by(workload_id=workload.id).order_by(Promotion.sequence.desc())
        return ModelHistory(
            [registry.describe(workload, each) for each in session.scalars(models.limit(VERSIONS_SHOWN))],
            [jobs.describe(each, name) for each in session.scalars(trainings.limit(EVENTS_SHOWN))],
            [PromotionInfo(p.version, p.reason, p.created_at) for p in session.scalars(changes.limit(EVENTS_SHOWN))],
            busy=session.scalar(trainings.where(Training.status.in_(UNFINISHED)).limit(1)) is not None,
        )


def _standing(session: Session, workload: Workload) -> Standing:
    live = registry.get_version(session, workload, workload.live_version) if workload.live_version else None
    return Standing(
        workloads.describe(session, workload),
        registry.describe(workload, live) if live else None,
        accuracy.recent(workload),
        accuracy.is_drifting(workload),
    )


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
