"""Declaring, describing and deleting workloads."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.errors import Conflict, Invalid
from runcast.modeling.dimensions import Dimensions, Role, plain_config
from runcast.services.paging import Page, Paging, page
from runcast.services.training.jobs import queue_training
from runcast.services.training.schedule import note_change
from runcast.store.database import Database
from runcast.store.revision import announce_change
from runcast.store.runs import distinct_configs
from runcast.store.tables import Run, Workload
from runcast.store.workloads import WITH_LIVE_MODELS, create_workload, find_workload, get_workload


@dataclass(frozen=True)
class LiveInfo:
    version: int
    kind: str
    pinned: bool


@dataclass(frozen=True)
class WorkloadInfo:
    name: str
    dimensions: dict[str, Role]
    defaults: dict[str, int | float | str]
    auto_train: bool
    runs: int
    live: LiveInfo | None
    created_at: datetime


def put_workload(db: Database, name: str, dimensions: Dimensions, auto_train: bool) -> WorkloadInfo:
    with db.write() as session:
        workload = find_workload(session, name, lock=True) or create_workload(session, name, dimensions)
        workload.auto_train = auto_train
        if workload.dimensions != dimensions:
            _check_fit(session, workload, dimensions)
            _retrain(db, session, workload)
        workload.roles, workload.defaults = dict(dimensions.roles), dict(dimensions.defaults)
        return describe(workload)


def show_workload(db: Database, name: str) -> WorkloadInfo:
    with db.read() as session:
        return describe(get_workload(session, name))


def list_workloads(db: Database, paging: Paging) -> Page[WorkloadInfo]:
    with db.read() as session:
        return page(session, WITH_LIVE_MODELS, Workload.name, paging, describe)


def delete_workload(db: Database, name: str) -> None:
    with db.write() as session:
        workload = get_workload(session, name, lock=True)
        session.execute(sa.delete(Run).where(Run.workload_id == workload.id))
        session.delete(workload)
        announce_change(session)


def describe(workload: Workload) -> WorkloadInfo:
    live = workload.live
    return WorkloadInfo(
        name=workload.name,
        dimensions=workload.roles,
        defaults=plain_config(workload.defaults),
        auto_train=workload.auto_train,
        runs=workload.run_count,
        live=LiveInfo(live.version, live.kind, workload.pinned_version is not None) if live else None,
        created_at=workload.created_at,
    )


def _check_fit(session: Session, workload: Workload, dimensions: Dimensions) -> None:
    try:
        for config in distinct_configs(session, workload.id):
            dimensions.check(config)
        if workload.described:
            dimensions.check(workload.described["config"])
    except Invalid as error:
        raise Conflict(f"What is stored does not fit these dimensions, so nothing changed. {error.detail}") from None


def _retrain(db: Database, session: Session, workload: Workload) -> None:
    """The live model keeps the roles it was trained with, so it is replaced even without automatic training."""
    if workload.auto_train and (workload.run_count or workload.described):
        note_change(session, workload, retrain=True)
    elif live := workload.live:
        queue_training(db, session, workload, live.kind, live.options)
