"""Reading and writing runs in bulk."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.formats.run import NewRun
from runcast.store.database import Database, to_json
from runcast.store.inserts import insert_many, moment_text
from runcast.store.tables import Run, Workload

# Many runs share a configuration, so it is compared as text and parsed once.
CONFIG_TEXT = sa.cast(Run.config, sa.Text)
# A run that does not say when it finished is taken to have been posted as it did.
HAPPENED_AT = sa.func.coalesce(Run.finished_at, Run.created_at).label("happened_at")
HAS_USABLE_PROFILE = sa.and_(Run.profile.is_not(None), Run.status == "succeeded", ~Run.excluded)

_IDS_PER_QUERY = 5000
_WORTH_STAGING = 200
_CACHE_KB = 128 * 1024
_SHARED_COLUMNS = ("workload_id", "live_version", "imported", "created_at")
_OWN_COLUMNS = (
    *("id", "config", "runtime_s", "status", "failure_reason", "finished_at", "profile"),
    *("excluded", "exclusion_reason", "settings"),
)
# What a newer reading of a run's log may change.
REWRITABLE = tuple(getattr(Run, name) for name in _OWN_COLUMNS)
# The condition of the index that finds an id in any workload.
_IS_LOGGED = sa.and_(Run.imported == sa.true(), Run.finished_at.is_not(None))

StoredRun = sa.Row[*tuple[Any, ...]]


def insert_runs(session: Session, workload: Workload, runs: Sequence[NewRun], imported: bool, at: datetime) -> None:
    shared = (workload.id, workload.live_version, imported, moment_text(at))
    insert_many(session, Run.__tablename__, _SHARED_COLUMNS + _OWN_COLUMNS, (shared + _row(run) for run in runs))


class StagedRuns:
    """Imported runs on their way into a transaction.

    SQLite has one writer at a time, so there they wait in a temporary table, and only copying them holds the lock.
    """

    def __init__(self, session: Session, batches: Mapping[str, Sequence[NewRun]] | None) -> None:
        self._session, self._batches = session, batches

    def insert(self, workload: Workload, runs: Sequence[NewRun], at: datetime) -> None:
        if self._batches is None:
            return insert_runs(self._session, workload, runs, True, at)
        own, shared = ", ".join(_OWN_COLUMNS), ", ".join(_SHARED_COLUMNS)
        last = self._last_rows[workload.name]
        self._session.connection().exec_driver_sql(
            f"INSERT INTO runs ({shared}, {own}) SELECT ?, ?, 1, ?, {own} FROM staged "
            "WHERE rowid > ? AND rowid <= ? ORDER BY rowid",
            (workload.id, workload.live_version, moment_text(at), last - len(runs), last),
        )
        return None

    @cached_property
    def _last_rows(self) -> dict[str, int]:
        batches = self._batches or {}
        return dict(zip(batches, accumulate(map(len, batches.values())), strict=True))


@contextmanager
def staging(db: Database, batches: Mapping[str, Sequence[NewRun]]) -> Iterator[tuple[Session, StagedRuns]]:
    """As `db.write`, with each workload's runs ready to be inserted."""
    if not db.is_sqlite or sum(map(len, batches.values())) < _WORTH_STAGING:
        with db.write() as session:
            yield session, StagedRuns(session, None)
        return
    # Begun without the lock, which the first write to a lasting table then waits for.
    with db.read() as session:
        connection = session.connection()
        execute = connection.exec_driver_sql
        # Indexes that outgrow the cache are written again and again.
        execute(f"PRAGMA cache_size = -{_CACHE_KB}")
        execute(f"CREATE TEMP TABLE staged ({', '.join(_OWN_COLUMNS)})")
        insert_many(session, "staged", _OWN_COLUMNS, map(_row, chain.from_iterable(batches.values())))
        # Closed afterwards, it drops the table and frees the cache once the lock has been let go.
        connection.detach()
        execute("DELETE FROM runs WHERE 0")
        yield session, StagedRuns(session, batches)


def _row(run: NewRun) -> tuple[Any, ...]:
    return (
        run.id,
        to_json(run.config),
        run.runtime_s,
        run.status,
        run.failure_reason,
        run.finished_at and moment_text(run.finished_at),
        run.profile and to_json(run.profile_document),
        run.excluded,
        run.exclusion_reason,
        to_json(run.settings) if run.settings else None,
    )


def runs_with_ids(session: Session, workload_id: int, ids: Sequence[str]) -> Iterator[StoredRun]:
    query = sa.select(Run.sequence, Run.imported, *REWRITABLE).where(Run.workload_id == workload_id)
    return _with_ids(session, query, ids)


def logged_runs(session: Session, ids: Sequence[str]) -> Iterator[StoredRun]:
    """The imported runs of any workload that have these ids."""
    query = sa.select(Run.sequence, Run.id, Run.runtime_s, Run.finished_at, Run.workload_id)
    return _with_ids(session, query.where(_IS_LOGGED), ids)


def _with_ids(session: Session, query: sa.Select[*tuple[Any, ...]], ids: Sequence[str]) -> Iterator[StoredRun]:
    for start in range(0, len(ids), _IDS_PER_QUERY):
        yield from session.connection().execute(query.where(Run.id.in_(ids[start : start + _IDS_PER_QUERY])))


def last_sequence(session: Session, workload_id: int) -> int:
    return session.scalar(sa.select(sa.func.max(Run.sequence)).where(Run.workload_id == workload_id)) or 0


def rewrite_runs(session: Session, fields_by_sequence: Mapping[int, Mapping[str, Any]]) -> None:
    if fields_by_sequence:
        session.execute(sa.update(Run), [{**fields, "sequence": at} for at, fields in fields_by_sequence.items()])


def distinct_configs(session: Session, workload_id: int) -> Iterator[dict[str, Any]]:
    """As stored: without defaults that were added later."""
    texts = session.scalars(sa.select(CONFIG_TEXT).where(Run.workload_id == workload_id).distinct())
    return map(orjson.loads, texts)
