"""Getting a large import's runs into SQLite, which has one writer at a time, without keeping the others waiting."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import NamedTuple

import orjson
import sqlalchemy as sa
import zstandard
from sqlalchemy.orm import Session

from runcast.formats.run import NewRun
from runcast.store.database import Database
from runcast.store.inserts import insert_many, insert_unless_stored, moment_text
from runcast.store.runs import OWN_COLUMNS, SHARED_COLUMNS, backdate_runs, insert_runs, last_sequence, row_of
from runcast.store.spans import Spans
from runcast.store.tables import Arrival, Import, Run, Workload

# So many runs take a few tenths of a second to write. One with a profile counts as several.
_CHUNK, _PROFILE_WEIGHT = 20_000, 20
# Stored workloads take up to this many chunks in one transaction.
_CHUNKS_AT_ONCE = 3
_ABANDONED_AFTER = timedelta(hours=6)

Row = tuple[object, ...]


class Batch(NamedTuple):
    runs: Sequence[NewRun]
    # Where in time its undated runs belong, by id.
    placed: Mapping[str, datetime]


Batches = Mapping[str, Batch]


class StagedRuns:
    """Each workload's new runs, as near to being stored as they can be without being seen."""

    def __init__(self, session: Session, reserved_ids: Mapping[str, int], packed: Mapping[str, list[bytes]]) -> None:
        self._session, self._packed = session, packed
        # The ids under which the runs of new workloads have already been written.
        self.reserved_ids = reserved_ids

    def insert(self, workload: Workload, batch: Batch, record: Import) -> Spans:
        """Empty if the runs are left to arrive."""
        session, is_written = self._session, workload.name in self.reserved_ids
        if packed := self._packed.get(workload.name):
            session.add_all(Arrival(import_id=record.id, workload_id=workload.id, runs=each) for each in packed)
            return []
        before = 0 if is_written else last_sequence(session, workload.id)
        if not is_written:
            insert_runs(session, workload, batch.runs, True, record.created_at)
        backdate_runs(session, workload.id, batch.placed)
        return _stored_after(session, workload.id, before)


@contextmanager
def staging(db: Database, into_new: Batches, into_stored: Batches) -> Iterator[tuple[Session, StagedRuns]]:
    """As `db.write`, with the runs for new and for stored workloads ready.

    Nobody looks for the runs of a workload that does not exist yet, so those are written beforehand, in short
    transactions. Many runs for stored workloads are committed as packed arrivals, to be unpacked in the same way.
    """
    new_weight, stored_weight = (
        sum(map(_weight, chain(*(batch.runs for batch in each.values())))) if db.is_sqlite else 0
        for each in (into_new, into_stored)
    )
    packed = {}
    if stored_weight > _CHUNKS_AT_ONCE * _CHUNK:
        packed = {name: list(_packed(batch)) for name, batch in into_stored.items()}
    with _written_ahead(db, into_new if new_weight >= _CHUNK else {}) as reserved_ids, db.write() as session:
        yield session, StagedRuns(session, reserved_ids, packed)


def unpack_into(session: Session, workload: Workload, packed: bytes) -> tuple[int, Spans]:
    """Returns the number stored. A run that has been posted meanwhile stands."""
    before, columns = last_sequence(session, workload.id), SHARED_COLUMNS + OWN_COLUMNS
    shared = (workload.id, workload.live_version, True)
    rows = [shared + row for row in unpack(packed)]
    count = insert_unless_stored(session, Run.__tablename__, columns, rows)
    return count, _stored_after(session, workload.id, before) if count else []


def has_arrivals(session: Session, workload_ids: Iterable[int], *conditions: sa.ColumnElement[bool]) -> bool:
    return not set(session.scalars(sa.select(Arrival.workload_id).where(*conditions))).isdisjoint(workload_ids)


def _packed(batch: Batch) -> Iterator[bytes]:
    now, placed = moment_text(datetime.now(UTC)), {run: moment_text(at) for run, at in batch.placed.items()}
    rows = ((run, (placed.get(str(run.id), now), *row_of(run))) for run in batch.runs)
    return map(pack, _chunks(rows))


def pack(rows: list[Row]) -> bytes:
    return zstandard.compress(orjson.dumps(rows), 1)


def unpack(packed: bytes) -> list[Row]:
    return list(map(tuple, orjson.loads(zstandard.decompress(packed))))


def _chunks(rows: Iterable[tuple[NewRun, Row]]) -> Iterator[list[Row]]:
    chunk, weight = [], 0
    for run, row in rows:
        chunk.append(row)
        if (weight := weight + _weight(run)) >= _CHUNK:
            yield chunk
            chunk, weight = [], 0
    if chunk:
        yield chunk


def _stored_after(session: Session, workload_id: int, before: int) -> Spans:
    first = session.connection().scalars(_FIRST_AFTER, {"workload": workload_id, "before": before}).one()
    return [[first, last_sequence(session, workload_id)]]


_FIRST_AFTER = sa.select(sa.func.min(Run.sequence)).where(
    Run.workload_id == sa.bindparam("workload"), Run.sequence > sa.bindparam("before")
)


@contextmanager
def _written_ahead(db: Database, batches: Batches) -> Iterator[dict[str, int]]:
    if not batches:
        yield {}
        return
    _sweep(db)
    ids = dict(zip(batches, _reserve_workload_ids(db, len(batches)), strict=True))
    created_at = moment_text(datetime.now(UTC))
    rows = ((run, (ids[name], None, True, created_at, *row_of(run))) for name in ids for run in batches[name].runs)
    try:
        for chunk in _chunks(rows):
            with db.write() as session:
                insert_many(session, Run.__tablename__, SHARED_COLUMNS + OWN_COLUMNS, chunk)
            db.give_way()
        yield ids
    except BaseException:
        _remove_unclaimed(db, list(ids.values()))
        raise


def _reserve_workload_ids(db: Database, count: int) -> range:
    with db.write() as session:
        execute = session.connection().exec_driver_sql
        last = execute("DELETE FROM sqlite_sequence WHERE name = 'workloads' RETURNING seq").scalar() or 0
        execute("INSERT INTO sqlite_sequence VALUES ('workloads', ?)", (last + count,))
        return range(last + 1, last + count + 1)


def _sweep(db: Database) -> None:
    """Removes what imports that were killed had written ahead."""
    with db.read() as session:
        unclaimed = sa.select(Run.workload_id).except_(sa.select(Workload.id))
        written_at = sa.select(Run.created_at).limit(1)
        long_ago = datetime.now(UTC) - _ABANDONED_AFTER
        abandoned = [
            each
            for each in session.scalars(unclaimed).all()
            if session.scalars(written_at.where(Run.workload_id == each)).one() < long_ago
        ]
    _remove_unclaimed(db, abandoned)


def _remove_unclaimed(db: Database, workload_ids: Sequence[int]) -> None:
    is_unclaimed = (Run.workload_id.in_(workload_ids), Run.workload_id.not_in(sa.select(Workload.id)))
    chunk = sa.delete(Run).where(Run.sequence.in_(sa.select(Run.sequence).where(*is_unclaimed).limit(_CHUNK)))
    while workload_ids:
        with db.write() as session:
            if not session.connection().execute(chunk).rowcount:
                return
        db.give_way()


def _weight(run: NewRun) -> int:
    return _PROFILE_WEIGHT if run.profile else 1
