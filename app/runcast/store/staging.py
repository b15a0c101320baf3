"""Getting a large import's runs into SQLite, which has one writer at a time, without keeping the others waiting."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import accumulate, chain

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.formats.run import NewRun
from runcast.store.database import Database
from runcast.store.inserts import insert_many, moment_text
from runcast.store.runs import OWN_COLUMNS, SHARED_COLUMNS, insert_runs, last_sequence, row_of
from runcast.store.spans import Spans
from runcast.store.tables import Run, Workload

# So many runs take a few tenths of a second to write. One with a profile counts as several.
_CHUNK, _PROFILE_WEIGHT = 20_000, 20
_CACHE_KB = 128 * 1024
_ABANDONED_AFTER = timedelta(hours=6)

Batches = Mapping[str, Sequence[NewRun]]


class StagedRuns:
    """Each workload's new runs, as near to being stored as they can be without being seen."""

    def __init__(self, session: Session, reserved_ids: Mapping[str, int], waiting: Batches) -> None:
        self._session = session
        # The ids under which the runs of new workloads have already been written.
        self.reserved_ids = reserved_ids
        # Where each other workload's runs end in the temporary table.
        self._last_rows = dict(zip(waiting, accumulate(map(len, waiting.values())), strict=True))

    def insert(self, workload: Workload, runs: Sequence[NewRun], at: datetime) -> Spans:
        session, is_written = self._session, workload.name in self.reserved_ids
        before = 0 if is_written else last_sequence(session, workload.id)
        if last_row := self._last_rows.get(workload.name):
            own, shared = ", ".join(OWN_COLUMNS), ", ".join(SHARED_COLUMNS)
            session.connection().exec_driver_sql(
                f"INSERT INTO runs ({shared}, {own}) SELECT ?, ?, 1, ?, {own} FROM staged "
                "WHERE rowid > ? AND rowid <= ? ORDER BY rowid",
                (workload.id, workload.live_version, moment_text(at), last_row - len(runs), last_row),
            )
        elif not is_written:
            insert_runs(session, workload, runs, True, at)
        first = session.connection().scalars(_FIRST_AFTER, {"workload": workload.id, "before": before}).one()
        return [[first, last_sequence(session, workload.id)]]


_FIRST_AFTER = sa.select(sa.func.min(Run.sequence)).where(
    Run.workload_id == sa.bindparam("workload"), Run.sequence > sa.bindparam("before")
)


@contextmanager
def staging(db: Database, into_new: Batches, into_stored: Batches) -> Iterator[tuple[Session, StagedRuns]]:
    """As `db.write`, with the runs for new and for stored workloads ready.

    Nobody looks for the runs of a workload that does not exist yet, so those are written beforehand, in short
    transactions. The others wait in a temporary table, and only copying them holds the lock.
    """
    runs = chain(*into_new.values(), *into_stored.values())
    if not db.is_sqlite or sum(map(_weight, runs)) < _CHUNK:
        with db.write() as session:
            yield session, StagedRuns(session, {}, {})
        return
    _sweep(db)
    # A transaction that is begun as a read takes the lock at its first write to a lasting table.
    with _written_ahead(db, into_new) as reserved_ids, db.read() as session:
        execute = session.connection().exec_driver_sql
        # Indexes that outgrow the cache are written again and again.
        execute(f"PRAGMA cache_size = -{_CACHE_KB}")
        execute(f"CREATE TEMP TABLE staged ({', '.join(OWN_COLUMNS)})")
        try:
            insert_many(session, "staged", OWN_COLUMNS, map(row_of, chain(*into_stored.values())))
            execute("DELETE FROM runs WHERE 0")
            yield session, StagedRuns(session, reserved_ids, into_stored)
        finally:
            # Closed afterwards, it drops the table and frees the cache once the lock has been let go.
            session.connection().detach()


@contextmanager
def _written_ahead(db: Database, batches: Batches) -> Iterator[dict[str, int]]:
    ids = dict(zip(batches, _reserve_workload_ids(db, len(batches)), strict=True))
    created_at = moment_text(datetime.now(UTC))
    try:
        rows, weight = [], 0
        for name, runs in batches.items():
            for run in runs:
                rows.append((ids[name], None, True, created_at, *row_of(run)))
                if (weight := weight + _weight(run)) >= _CHUNK:
                    _write(db, rows)
                    rows, weight = [], 0
        _write(db, rows)
        yield ids
    except BaseException:
        _remove_unclaimed(db, list(ids.values()))
        raise


def _write(db: Database, rows: Sequence[Sequence[object]]) -> None:
    with db.write() as session:
        insert_many(session, Run.__tablename__, SHARED_COLUMNS + OWN_COLUMNS, rows)
    _give_way()


def _give_way() -> None:
    """A writer that waits for SQLite looks again only every tenth of a second."""
    time.sleep(0.11)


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
        _give_way()


def _weight(run: NewRun) -> int:
    return _PROFILE_WEIGHT if run.profile else 1
