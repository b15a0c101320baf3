"""Storing a site's jobs, posted or from a file: all of them or none."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import sqlalchemy as sa
from pydantic import Field, TypeAdapter
from sqlalchemy.orm import Session

from runcast.common.errors import Invalid, quote
from runcast.common.validation import parse_json
from runcast.estimating.history import LATEST_JOBS, has_run
from runcast.estimating.job import JOB_FIELDS, SiteJob
from runcast.formats.options import ImportOptions
from runcast.formats.reading import LeftOut, Remarks
from runcast.services.sites.jobs import MAX_JOBS, NewJob, as_site_job, checked, fields_of, in_order
from runcast.store.database import Database, now
from runcast.store.inserts import insert_many
from runcast.store.sites import (
    IN_FLIGHT,
    JOBS_OF_SITE,
    NEVER_RAN,
    RAN,
    STAGES,
    Site,
    StoredJob,
    check_site_name,
    ensure_site,
)

JobBatch = Annotated[list[NewJob], Field(max_length=MAX_JOBS, fail_fast=True)]

_ONE, _MANY = TypeAdapter(NewJob), TypeAdapter(JobBatch)
_DAY_S = 86_400
_AT_A_TIME = 5000
_COLUMNS = [f'"{name}"' for name in ("site_id", "sequence", "at", "stage", *JOB_FIELDS)]
_WITH_IDS = JOBS_OF_SITE.where(StoredJob.id.in_(sa.bindparam("keys", expanding=True)))
_REMOVE = sa.delete(StoredJob).where(
    StoredJob.site_id == sa.bindparam("site"), StoredJob.sequence.in_(sa.bindparam("keys", expanding=True))
)


@dataclass
class StoredJobs:
    created: int = 0
    updated: int = 0
    # Records that told nothing new.
    duplicates: int = 0
    # Jobs that retention removed.
    expired: int = 0


@dataclass(kw_only=True)
class ImportedJobs(StoredJobs):
    left_out: list[LeftOut]
    warnings: list[str]


class _Record(NamedTuple):
    job: SiteJob
    # None unless it is stored as it is.
    sequence: int | None = None


def post_jobs(db: Database, name: str, body: bytes, retention_days: float) -> StoredJobs:
    check_site_name(name)
    if body.lstrip().startswith(b"["):
        posted = enumerate(parse_json(_MANY, body, "jobs"))
        jobs = [in_order(as_site_job(job), f"jobs[{position}].") for position, job in posted]
    else:
        jobs = [in_order(as_site_job(parse_json(_ONE, body)))]
    with db.write() as session:
        return store_jobs(session, name, jobs, retention_days)


def import_jobs(db: Database, name: str, path: Path, options: ImportOptions, retention_days: float) -> ImportedJobs:
    # Loading the readers would slow each start of the service.
    from runcast.formats.sites.reading import read_jobs

    check_site_name(name)
    remarks = Remarks()
    if not (jobs := list(_valid(read_jobs(path, options, remarks), remarks))):
        raise Invalid(" ".join(["The file holds no job that can be stored.", *remarks.left_out]))
    with db.write() as session:
        stored = store_jobs(session, name, jobs, retention_days)
        if options.dry_run:
            session.rollback()
    return ImportedJobs(**vars(stored), left_out=list(remarks.left_out.values()), warnings=remarks.warnings)


def _valid(jobs: list[SiteJob], remarks: Remarks) -> Iterator[SiteJob]:
    # Taken off the list, so that a large file is not held twice.
    jobs.reverse()
    while jobs:
        job = jobs.pop()
        try:
            yield checked(job)
        except Invalid as error:
            remarks.leave_out(error.detail, f"job {quote(job.id)}")


def store_jobs(session: Session, name: str, jobs: Sequence[SiteJob], retention_days: float) -> StoredJobs:
    site, stored = ensure_site(session, name), StoredJobs()
    day_before, clock = (site.newest_at or 0) // _DAY_S, now(session).timestamp()
    site.newest_at = _latest(site.newest_at, (job.happened_at for job in jobs), clock)
    site.newest_submitted_at = _latest(site.newest_submitted_at, (job.submitted_at for job in jobs), clock)
    # A job without times counts as the newest.
    arrival = clock if site.newest_at is None else site.newest_at
    for start in range(0, len(jobs), _AT_A_TIME):
        _store_some(session, site, jobs[start : start + _AT_A_TIME], arrival, stored)
    site.jobs += stored.created
    if site.jobs > LATEST_JOBS and (arrival // _DAY_S > day_before or stored.created >= _AT_A_TIME):
        stored.expired = _expire(session, site, arrival - retention_days * _DAY_S)
    return stored


def _store_some(session: Session, site: Site, jobs: Sequence[SiteJob], arrival: float, stored: StoredJobs) -> None:
    connection = session.connection()
    by_id: dict[str, list[_Record]] = {job.id: [] for job in jobs}
    before = {}
    for _, sequence, *fields in connection.execute(_WITH_IDS, {"site": site.id, "keys": list(by_id)}):
        before[sequence] = job = SiteJob(*fields)
        by_id[job.id].append(_Record(job, sequence))
    for job in jobs:
        _merge(by_id[job.id], job, stored)

    rows: list[tuple[object, ...]] = []
    for records in by_id.values():
        changed = False
        # Replicas take an ended job for the end of the one in flight with its id, so a new one must come after it.
        for job, sequence in sorted(records, key=lambda record: record.job.in_flight):
            if sequence is None or (changed and job.in_flight):
                at, changed = job.happened_at, True
                stage = IN_FLIGHT if job.in_flight else RAN if has_run(job) else NEVER_RAN
                rows.append(
                    (site.id, site.sequence + len(rows) + 1, arrival if at is None else at, stage, *fields_of(job))
                )
            else:
                del before[sequence]
    if before:
        connection.execute(_REMOVE, {"site": site.id, "keys": list(before)})
        site.generation += any(map(has_run, before.values()))
    insert_many(session, StoredJob.__tablename__, _COLUMNS, rows)
    site.sequence += len(rows)


def _merge(records: list[_Record], job: SiteJob, stored: StoredJobs) -> None:
    """Into the records that have its id."""
    for position, (known, _) in enumerate(records):
        if not (_came_after(job, known) or _came_after(known, job)):
            if job == known or (job.in_flight and not known.in_flight):
                stored.duplicates += 1
            else:
                records[position] = _Record(job)
                stored.updated += 1
            return
    records.append(_Record(job))
    stored.created += 1


def _came_after(job: SiteJob, other: SiteJob) -> bool:
    """Whether it was submitted once the other had ended, as when an id is used again or a job is requeued."""
    if other.in_flight or job.submitted_at is None or other.submitted_at is None or other.finished_at is None:
        return False
    return job.submitted_at > other.submitted_at and job.submitted_at >= other.finished_at


def _expire(session: Session, site: Site, horizon: float) -> int:
    """Spares the jobs that estimates rest on, however old."""
    ran = sa.select(StoredJob.at).where(StoredJob.site_id == site.id, StoredJob.stage == RAN)
    remembered_from = session.scalar(ran.order_by(StoredJob.at.desc()).offset(LATEST_JOBS - 1).limit(1))
    old = (StoredJob.site_id == site.id, StoredJob.stage.in_(STAGES), StoredJob.at < min(horizon, remembered_from or 0))
    expired = session.connection().execute(sa.delete(StoredJob).where(*old)).rowcount
    site.jobs -= expired
    site.generation += expired > 0
    return expired


def _latest(known: float | None, moments: Iterable[float | None], clock: float) -> float | None:
    """A job from the future, by a wrong clock, makes no other old."""
    return max((at for at in (known, *moments) if at is not None and at < clock + _DAY_S), default=None)
