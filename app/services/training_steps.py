"""A training's steps in the database. Jobs are delivered at least once, so each can be repeated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.modeling.kinds import AUTO, options_type
from app.services.retraining import forget_changes
from app.services.versions import choose
from app.store.database import Database, now
from app.store.revision import announce_change
from app.store.tables import ModelVersion, Training, Workload

MAX_ATTEMPTS = 3
UNFINISHED = ("queued", "running")


@dataclass(frozen=True)
class Job:
    workload_id: int
    kind: str
    options: Mapping[str, Any]
    seed: int


@dataclass(frozen=True)
class Outcome:
    """Each version's document and diagnostics, which of them is best, and why."""

    versions: Sequence[tuple[dict[str, Any], dict[str, Any]]]
    best: int
    reason: str


def begin(db: Database, training_id: str) -> Job | None:
    """None if there is nothing left to do."""
    with db.write() as session:
        if (found := _lock_unfinished(session, training_id)) is None:
            return None
        workload, training = found
        if training.attempts == MAX_ATTEMPTS:
            _fail(session, [training_id], f"{MAX_ATTEMPTS} workers died while running it. See their logs.")
            return None
        training.status, training.started_at, training.attempts = "running", now(session), training.attempts + 1
        if training.kind == AUTO:
            forget_changes(workload)
        return Job(workload.id, training.kind, training.options, training.seed)


def publish(db: Database, training_id: str, outcome: Outcome) -> None:
    with db.write() as session:
        if (found := _lock_unfinished(session, training_id)) is None:
            return
        workload, training = found
        training.status, training.finished_at = "succeeded", now(session)
        versions = [_add_version(session, workload, training, *parts) for parts in outcome.versions]
        best = versions[outcome.best]
        training.version = best.version
        if reason := outcome.reason if training.kind == AUTO else _reason_to_replace(session, workload, best):
            choose(session, workload, best.version, reason)
        announce_change(session)


def fail(db: Database, training_ids: Sequence[str], error: str) -> None:
    """Leaves alone those that have already ended."""
    with db.write() as session:
        _fail(session, training_ids, error)


def _fail(session: Session, training_ids: Sequence[str], error: str) -> None:
    unfinished = sa.update(Training).where(Training.id.in_(training_ids), Training.status.in_(UNFINISHED))
    session.execute(unfinished.values(status="failed", error=error, finished_at=now(session)))


def _lock_unfinished(session: Session, training_id: str) -> tuple[Workload, Training] | None:
    its_workload = sa.select(Training.workload_id).where(Training.id == training_id).scalar_subquery()
    workload = session.scalar(sa.select(Workload).where(Workload.id == its_workload).with_for_update(key_share=True))
    training = session.get(Training, training_id)
    return (workload, training) if workload and training and training.status in UNFINISHED else None


def _add_version(
    session: Session, workload: Workload, training: Training, document: dict[str, Any], diagnostics: dict[str, Any]
) -> ModelVersion:
    workload.last_version += 1
    options = options_type(document["kind"]).model_validate(document["options"])
    version = ModelVersion(
        workload_id=workload.id,
        version=workload.last_version,
        kind=document["kind"],
        options=options.model_dump(mode="json", exclude_defaults=True),
        scores=document["scores"],
        training_id=training.id,
        created_at=training.finished_at,
        document=document,
        diagnostics=diagnostics,
    )
    session.add(version)
    return version


def _reason_to_replace(session: Session, workload: Workload, new: ModelVersion) -> str | None:
    """An experiment with another kind, or other options, must not displace what is serving."""
    if workload.chosen_version is None:
        return "nothing was live"
    old = session.get_one(ModelVersion, (workload.id, workload.chosen_version))
    return f"retrained version {old.version}" if (old.kind, old.options) == (new.kind, new.options) else None
