"""Creating and listing sites."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.services.paging import Page, Paging, page
from runcast.services.sites.jobs import as_moment
from runcast.store.database import Database
from runcast.store.sites import IN_FLIGHT, Site, StoredJob, ensure_site, get_site


@dataclass(frozen=True)
class SiteInfo:
    name: str
    jobs: int
    in_flight: int
    newest_job_at: datetime | None
    newest_submitted_at: datetime | None
    created_at: datetime


def put_site(db: Database, name: str) -> SiteInfo:
    with db.write() as session:
        return _describe(session, ensure_site(session, name))


def show_site(db: Database, name: str) -> SiteInfo:
    with db.read() as session:
        return _describe(session, get_site(session, name))


def list_sites(db: Database, paging: Paging) -> Page[SiteInfo]:
    with db.read() as session:
        return page(session, sa.select(Site), Site.name, paging, lambda site: _describe(session, site))


def _describe(session: Session, site: Site) -> SiteInfo:
    in_flight = sa.select(sa.func.count()).where(StoredJob.site_id == site.id, StoredJob.stage == IN_FLIGHT)
    newest = (as_moment(site.newest_at), as_moment(site.newest_submitted_at))
    return SiteInfo(site.name, site.jobs, session.scalars(in_flight).one(), *newest, site.created_at)
