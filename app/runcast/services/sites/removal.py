"""Removing a site's jobs, a part at a time so that posts need not wait: those that have expired, or all."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.estimating.history import LATEST_JOBS
from runcast.services.sites.usage import take_from_totals
from runcast.store.database import Database
from runcast.store.sites import RAN, STAGES, Site, StoredJob, get_site

_IN_A_TRANSACTION = 20_000
_REMOVE = sa.delete(StoredJob).where(
    StoredJob.site_id == sa.bindparam("site"), StoredJob.sequence.in_(sa.bindparam("keys", expanding=True))
)


def remove_jobs(session: Session, site: Site, sequences: Sequence[int], any_has_run: bool = True) -> None:
    if any_has_run:
        take_from_totals(session, site.id, sequences)
        site.generation += 1
    session.connection().execute(_REMOVE, {"site": site.id, "keys": sequences})
    site.jobs -= len(sequences)


def expire_jobs(db: Database, name: str, horizon: float) -> int:
    """Spares the jobs that estimates rest on, however old."""

    def expired(session: Session, site: Site) -> Sequence[int]:
        jobs = _sequences(site).where(StoredJob.stage.in_(STAGES))
        if session.scalar(jobs.where(StoredJob.at < horizon).limit(1)) is None:
            return []
        ran = sa.select(StoredJob.at).where(StoredJob.site_id == site.id, StoredJob.stage == RAN)
        remembered_from = session.scalar(ran.order_by(StoredJob.at.desc()).offset(LATEST_JOBS - 1).limit(1))
        return session.scalars(jobs.where(StoredJob.at < min(horizon, remembered_from or 0))).all()

    return _remove_in_parts(db, name, expired)


def delete_site(db: Database, name: str) -> None:
    _remove_in_parts(db, name, lambda session, site: session.scalars(_sequences(site)).all())
    with db.write() as session:
        site = get_site(session, name, lock=True)
        # Those that were posted meanwhile.
        session.connection().execute(sa.delete(StoredJob).where(StoredJob.site_id == site.id))
        session.delete(site)


def _sequences(site: Site) -> sa.Select[int]:
    return sa.select(StoredJob.sequence).where(StoredJob.site_id == site.id).limit(_IN_A_TRANSACTION)


def _remove_in_parts(db: Database, name: str, next_part: Callable[[Session, Site], Sequence[int]]) -> int:
    removed = 0
    while True:
        with db.write() as session:
            site = get_site(session, name, lock=True)
            if sequences := next_part(session, site):
                remove_jobs(session, site, sequences)
        removed += len(sequences)
        if len(sequences) < _IN_A_TRANSACTION:
            return removed
        db.give_way()
