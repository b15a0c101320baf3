"""Summaries for people: how each workload stands, and its latest versions, trainings and promotions."""

from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.services import accuracy, trainings, versions, workloads
from app.services.accuracy import Recent
from app.services.pages import Page, Paging, page
from app.services.training_steps import UNFINISHED
from app.services.trainings import TrainingInfo
from app.services.versions import PromotionInfo, VersionInfo
from app.services.workloads import WorkloadInfo
from app.store.database import Database
from app.store.tables import ModelVersion, Promotion, Training, Workload
from app.store.workloads import get_workload

VERSIONS_SHOWN, EVENTS_SHOWN = 20, 5


@dataclass(frozen=True)
class Standing:
    workload: WorkloadInfo
    live: VersionInfo | None
    recent: Recent
    drifting: bool


@dataclass(frozen=True)
class History:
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


def show_history(db: Database, name: str, before: int | None = None) -> History:
    """`before` pages back through the versions."""
    with db.read() as session:
        workload = get_workload(session, name)
        models = sa.select(ModelVersion).filter_by(workload_id=workload.id).order_by(ModelVersion.version.desc())
        models = models.where(ModelVersion.version < before) if before else models
        jobs = sa.select(Training).filter_by(workload_id=workload.id).order_by(Training.id.desc())
        changes = sa.select(Promotion).filter_by(workload_id=workload.id).order_by(Promotion.sequence.desc())
        return History(
            [versions.describe(workload, each) for each in session.scalars(models.limit(VERSIONS_SHOWN))],
            [trainings.describe(each, name) for each in session.scalars(jobs.limit(EVENTS_SHOWN))],
            [PromotionInfo(p.version, p.reason, p.created_at) for p in session.scalars(changes.limit(EVENTS_SHOWN))],
            busy=session.scalar(jobs.where(Training.status.in_(UNFINISHED)).limit(1)) is not None,
        )


def _standing(session: Session, workload: Workload) -> Standing:
    live = versions.get_version(session, workload, workload.live_version) if workload.live_version else None
    return Standing(
        workloads.describe(session, workload),
        versions.describe(workload, live) if live else None,
        accuracy.recent(workload),
        accuracy.is_drifting(workload),
    )
