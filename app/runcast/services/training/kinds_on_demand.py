"""Automatic training skips the kinds that cannot go live. Whoever asks for one of them gets it trained first."""

import time
from datetime import timedelta

import sqlalchemy as sa

from runcast.modeling.kinds import KINDS
from runcast.services.training.jobs import queue_training
from runcast.store.database import Database, now
from runcast.store.tables import UNFINISHED, Heartbeat, Training, Workload
from runcast.store.workloads import get_workload

_PATIENCE, _POLL_S = timedelta(seconds=20), 0.05


def bring_up_to_date(db: Database, name: str, kind: str) -> None:
    """Waits for the kind's training, if it needs one and there is a worker. Later trainings no longer skip it."""
    with db.read() as session:
        workload = get_workload(session, name)
        if kind not in KINDS or (kind in workload.asked_kinds and kind not in workload.skipped_kinds):
            return
    with db.write() as session:
        workload = get_workload(session, name, lock=True)
        workload.asked_kinds = sorted({*workload.asked_kinds, kind})
        if kind not in workload.skipped_kinds:
            return
        if not session.scalar(sa.select(sa.exists().where(*_unfinished(workload, kind)))):
            queue_training(db, session, workload, kind, {}, automatic=True)
    while _is_worth_waiting(db, workload, kind):
        time.sleep(_POLL_S)


def _is_worth_waiting(db: Database, workload: Workload, kind: str) -> bool:
    with db.read() as session:
        lately = now(session) - _PATIENCE
        is_recent = sa.exists().where(*_unfinished(workload, kind), Training.created_at > lately)
        return bool(session.scalar(sa.select(is_recent & sa.exists().where(Heartbeat.beat_at > lately))))


def _unfinished(workload: Workload, kind: str) -> tuple[sa.ColumnElement[bool], ...]:
    return Training.status.in_(UNFINISHED), Training.workload_id == workload.id, Training.kind == kind
