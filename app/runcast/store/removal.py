"""Removing many runs from SQLite, which has one writer at a time, without keeping the others waiting."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.parts import in_parts
from runcast.store.database import Database, now
from runcast.store.inserts import insert_unless_stored
from runcast.store.staging import pack, unpack
from runcast.store.tables import Arrival, Check, Run, Workload

_CHUNK = 20_000
_ASIDE_FOR = timedelta(minutes=10)
_COLUMNS = Run.__table__.columns.keys()

# Runs by rising sequence.
Doomed = Mapping[Workload, Sequence[int]]


def is_many(db: Database, runs: int) -> bool:
    """Whether they are too many for one transaction."""
    return db.is_sqlite and runs > _CHUNK


def remove_ahead(db: Database, doomed: Doomed, owners: Mapping[Workload, str] | None = None) -> int:
    """Thins out runs that one transaction is about to remove, and brings `doomed`'s workloads up to date.

    Each workload keeps its first, which tells what was live before, and its last, lest SQLite give the numbers out
    again. It keeps the rest too if an import comes between, which may hold them. Given the import that owns each
    workload's runs, they are packed under it as they go. Returns how many went.
    """
    runs = [(workload, sequence) for workload, sequences in doomed.items() for sequence in sequences[1:-1]]
    removed = 0
    for part in in_parts(runs, _CHUNK) if is_many(db, len(runs)) else ():
        with db.write() as session:
            for known, its_runs in groupby(part, itemgetter(0)):
                workload = session.get(Workload, known.id)
                if workload is None or workload.import_revision != known.import_revision:
                    continue
                sequences, execute = [sequence for _, sequence in its_runs], session.connection().execute
                if owners:
                    sequences = _pack_aside(session, known, owners[known], sequences)
                execute(sa.delete(Check).where(Check.run_sequence.in_(sequences)))
                count = execute(sa.delete(Run).where(Run.sequence.in_(sequences))).rowcount
                for each in (workload, known):
                    each.run_count, each.import_revision = each.run_count - count, each.import_revision + 1
                removed += count
        db.give_way()
    return removed


@contextmanager
def set_aside(db: Database, doomed: Doomed, owners: Mapping[Workload, str]) -> Iterator[None]:
    """As `remove_ahead`, but unless the block deletes the runs' imports, the runs are put back."""
    try:
        remove_ahead(db, doomed, owners)
        yield
    except BaseException:
        if is_many(db, sum(map(len, doomed.values()))):
            with db.write() as session:
                theirs = Arrival.import_id.in_(set(owners.values()))
                session.execute(sa.update(Arrival).where(theirs).values(aside_until=now(session)))
        raise


def put_back(session: Session, packed: bytes) -> int:
    """Under their own sequences. Returns how many, since a run that has been posted meanwhile stands."""
    return insert_unless_stored(session, Run.__tablename__, _COLUMNS, unpack(packed))


def _pack_aside(session: Session, workload: Workload, import_id: str, sequences: list[int]) -> list[int]:
    """Returns those packed. Excluded runs stay, so that an import which is sent again can carry that over."""
    # Columns without types give the values as they are stored.
    whole: sa.Select[*tuple[Any, ...]] = sa.select(*map(sa.column, _COLUMNS))
    query = whole.where(Run.sequence.in_(sequences), ~Run.excluded)
    if rows := session.connection().execute(query).all():
        packed, until = pack(list(map(tuple, rows))), now(session) + _ASIDE_FOR
        session.add(Arrival(import_id=import_id, workload_id=workload.id, runs=packed, aside_until=until))
    return [row.sequence for row in rows]
