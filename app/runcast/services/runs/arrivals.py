"""Letting in the runs that belong to a committed import, or were set aside in vain, a few at a time."""

import time
from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.services.runs.ingest import note_new_runs
from runcast.store.database import Database
from runcast.store.removal import put_back
from runcast.store.staging import unpack_into
from runcast.store.tables import Arrival, ImportPart, Workload

_LOCK_HELD_S = 0.5
# An import that is alive lets some in more often than this.
_STALLED_AFTER_S = 3


def admit_arrivals(db: Database) -> None:
    while _next_sequence(db) is not None:
        with db.write() as session:
            give_up = time.monotonic() + _LOCK_HELD_S
            while arrival := session.scalar(sa.select(Arrival).where(_is_due()).order_by(Arrival.sequence).limit(1)):
                _admit(session, arrival)
                if time.monotonic() >= give_up:
                    break
            else:
                return
        db.give_way()


def admit_abandoned_arrivals(db: Database) -> None:
    """A worker's chore, for an import that was killed. Two that took turns would leave no gap for a post."""
    if (waiting := _next_sequence(db)) is not None:
        time.sleep(_STALLED_AFTER_S)
        if _next_sequence(db) == waiting:
            admit_arrivals(db)


def _next_sequence(db: Database) -> int | None:
    if not db.is_sqlite:
        return None
    with db.read() as session:
        return session.scalar(sa.select(sa.func.min(Arrival.sequence)).where(_is_due()))


def _is_due() -> sa.ColumnElement[bool]:
    return Arrival.aside_until.is_(None) | (Arrival.aside_until <= datetime.now(UTC))


def _admit(session: Session, arrival: Arrival) -> None:
    workload = session.get_one(Workload, arrival.workload_id)
    if arrival.aside_until:
        count = put_back(session, arrival.runs)
    else:
        part = session.get_one(ImportPart, (arrival.import_id, workload.id))
        count, spans = unpack_into(session, workload, arrival.runs)
        part.owned = part.owned + spans
    note_new_runs(session, workload, count)
    # An import that was planned meanwhile has not seen these runs.
    workload.import_revision += 1
    session.delete(arrival)
