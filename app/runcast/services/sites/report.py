"""What a site's jobs asked for against what they used."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from runcast.common.errors import Invalid, quote
from runcast.services.paging import Page, Paging
from runcast.store.database import Database
from runcast.store.sites import RAN, StoredJob, get_site

GroupBy = Literal["user", "name", "queue"]


@dataclass(frozen=True)
class Usage:
    """Time is over the jobs that requested some, and memory over those that requested some and have a measured peak."""

    group: str | None
    jobs: int
    timed_out: int
    out_of_memory: int
    requested_core_hours: float
    used_core_hours: float
    wasted_core_hours: float
    requested_gb_hours: float
    used_gb_hours: float
    wasted_gb_hours: float


def report(db: Database, name: str, by: GroupBy, paging: Paging, days: float | None = None) -> Page[Usage]:
    """Of the jobs that have run, or of those within `days` of the site's newest; worst waste first."""
    job, skipped = StoredJob, _skipped(paging.cursor)
    runtime = sa.func.coalesce(job.runtime_s, _positive(job.finished_at - job.started_at))
    time = _hours(job.requested_s > 0, _or_one(job.cores), job.requested_s, runtime)
    sized = (job.requested_memory_gb > 0) & (job.peak_memory_gb > 0)
    memory = _hours(sized, _or_one(job.nodes) * runtime, job.requested_memory_gb, job.peak_memory_gb)
    counts = [sa.func.count().filter(job.status == status) for status in ("timed_out", "out_of_memory")]
    group = getattr(job, by)
    query = sa.select(group, sa.func.count(), *counts, *time, *memory).group_by(group)
    query = query.order_by(time[2].desc(), memory[2].desc(), group.nulls_last()).offset(skipped).limit(paging.limit + 1)
    with db.read() as session:
        site = get_site(session, name)
        if days is not None:
            query = query.where(job.at >= (site.newest_at or 0) - days * 86_400)
        rows = session.execute(query.where(job.site_id == site.id, job.stage == RAN)).all()
    cursor = str(skipped + paging.limit) if len(rows) > paging.limit else None
    return Page([Usage(*row) for row in rows[: paging.limit]], cursor)


def _hours(counted: sa.ColumnElement[bool], weight: Any, requested: Any, used: Any) -> list[sa.Label[float]]:
    """Requested, used and wasted. A job that went over its request does not make up for another's waste."""
    sums = (sa.func.sum(weight * amount).filter(counted) for amount in (requested, used, _positive(requested - used)))
    return [sa.cast(sa.func.coalesce(each, 0) / 3600.0, sa.Double).label(None) for each in sums]


def _positive(amount: Any) -> sa.ColumnElement[float]:
    return sa.case((amount > 0, amount), else_=0.0)


def _or_one(count: Any) -> sa.ColumnElement[float]:
    return sa.case((count > 0, count), else_=1)


def _skipped(cursor: str | None) -> int:
    if cursor and not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 10):
        raise Invalid(
            f"cursor: {quote(cursor)} is not one that this list gave. Pass the last answer's 'next' unchanged."
        )
    return int(cursor or 0)
