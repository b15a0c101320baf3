"""What a site's jobs asked for against what they used."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from runcast.common.errors import Invalid, quote
from runcast.services.paging import Page, Paging
from runcast.services.sites.usage import KEYS, SUMS, TOTALS, GroupBy
from runcast.store.database import Database
from runcast.store.sites import RAN, Site, SiteUsage, StoredJob, get_site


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
    skipped = _skipped(paging.cursor)
    with db.read() as session:
        site = get_site(session, name)
        groups = (_totals(site, by) if days is None else _sums(site, by, days)).subquery()
        order = groups.c.wasted_core_hours.desc(), groups.c.wasted_gb_hours.desc(), groups.c.key
        rows = session.execute(sa.select(groups).order_by(*order).offset(skipped).limit(paging.limit + 1)).all()
    cursor = str(skipped + paging.limit) if len(rows) > paging.limit else None
    # Taking jobs off a total can leave a rounding error below zero.
    items = [Usage(key[1:] if key else None, *(max(each, 0) for each in sums)) for key, *sums in rows[: paging.limit]]
    return Page(items, cursor)


def _totals(site: Site, by: GroupBy) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(SiteUsage.key, *TOTALS).where(SiteUsage.site_id == site.id, SiteUsage.field == by)


def _sums(site: Site, by: GroupBy, days: float) -> sa.Select[*tuple[Any, ...]]:
    job, since = StoredJob, (site.newest_at or 0) - days * 86_400
    query = sa.select(KEYS[by].label("key"), *SUMS).group_by(KEYS[by])
    return query.where(job.site_id == site.id, job.stage == RAN, job.at >= since)


def _skipped(cursor: str | None) -> int:
    if cursor and not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 10):
        raise Invalid(
            f"cursor: {quote(cursor)} is not one that this list gave. Pass the last answer's 'next' unchanged."
        )
    return int(cursor or 0)
