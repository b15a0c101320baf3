"""Storing a site's jobs, posted or from a file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple

import sqlalchemy as sa
from pydantic import Field, TypeAdapter
from sqlalchemy.orm import Session

from runcast.common.errors import Invalid, quote
from runcast.common.parts import in_parts
from runcast.common.validation import parse_json
from runcast.estimating.history import LATEST_JOBS, has_run
from runcast.estimating.job import JOB_FIELDS, SiteJob
from runcast.formats.options import ImportOptions
from runcast.formats.reading import LeftOut, Remarks
from runcast.services.sites.jobs import MAX_JOBS, NewJob, as_site_job, checked, fields_of, in_order
from runcast.services.sites.removal import expire_jobs, remove_jobs
from runcast.services.sites.usage import add_to_totals
from runcast.store.database import Database, now
from runcast.store.inserts import insert_many
from runcast.store.sites import (
    IN_FLIGHT,
    JOBS_OF_SITE,
    NEVER_RAN,
    RAN,
    Site,
    StoredJob,
    check_site_name,
    ensure_site,
    find_site,
)

JobBatch = Annotated[list[NewJob], Field(max_length=MAX_JOBS, fail_fast=True)]

_ONE, _MANY = TypeAdapter(NewJob), TypeAdapter(JobBatch)
_DAY_S = 86_400
_AT_A_TIME = 5000
# Of a file. Others wait while so many are stored, for about half a second.
_IN_A_TRANSACTION = 20_000
_COLUMNS = [f'"{name}"' for name in ("site_id", "sequence", "at", "stage", *JOB_FIELDS)]
_WITH_IDS = JOBS_OF_SITE.where(StoredJob.id.in_(sa.bindparam("keys", expanding=True)))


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


class _Changes(NamedTuple):
    # Each with its time and stage.
    added: list[tuple[float, int, SiteJob]]
    # By sequence.
    replaced: dict[int, SiteJob]


def post_jobs(db: Database, name: str, body: bytes, retention_days: float) -> StoredJobs:
    check_site_name(name)
    if body.lstrip().startswith(b"["):
        posted = enumerate(parse_json(_MANY, body, "jobs"))
        jobs = [in_order(as_site_job(job), f"jobs[{position}].") for position, job in posted]
    else:
        jobs = [in_order(as_site_job(parse_json(_ONE, body)))]
    return store_jobs(db, name, [jobs], retention_days)


def import_jobs(db: Database, name: str, path: Path, options: ImportOptions, retention_days: float) -> ImportedJobs:
    # Loading the readers would slow each start of the service.
    from runcast.formats.sites.reading import read_jobs

    check_site_name(name)
    remarks = Remarks()
    if not (jobs := list(_valid(read_jobs(path, options, remarks), remarks))):
        raise Invalid(" ".join(["The file holds no job that can be stored.", *remarks.left_out]))
    if options.dry_run:
        stored = _rehearse(db, name, jobs, retention_days)
    else:
        stored = store_jobs(db, name, in_parts(jobs, _IN_A_TRANSACTION), retention_days)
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


def store_jobs(db: Database, name: str, parts: Sequence[Sequence[SiteJob]], retention_days: float) -> StoredJobs:
    """Each part whole, or not at all. If that stops halfway, storing them all again does no harm."""
    stored = StoredJobs()
    for number, jobs in enumerate(parts):
        with db.write() as session:
            site, clock = ensure_site(session, name), now(session).timestamp()
            if number == 0:
                day_before, today = (site.newest_at or 0) // _DAY_S, _today(site, chain(*parts), clock)
            site.newest_at = _latest(site.newest_at, (job.happened_at for job in jobs), clock)
            site.newest_submitted_at = _latest(site.newest_submitted_at, (job.submitted_at for job in jobs), clock)
            for some in in_parts(jobs, _AT_A_TIME):
                _apply(session, site, _changes(session, site, some, today, stored))
        if number + 1 < len(parts):
            db.give_way()
    if _may_expire(site.jobs, today // _DAY_S > day_before, stored):
        stored.expired = expire_jobs(db, name, today - retention_days * _DAY_S)
    return stored


def _rehearse(db: Database, name: str, jobs: Sequence[SiteJob], retention_days: float) -> StoredJobs:
    """What `store_jobs` would count, found without a lock."""
    stored, by_id = StoredJobs(), defaultdict(list)
    for job in jobs:
        by_id[job.id].append(job)
    with db.read() as session:
        site = find_site(session, name) or Site(id=0, jobs=0)
        today, kept, replaced = _today(site, jobs, now(session).timestamp()), [], set[int]()
        for records in in_parts(list(by_id.values()), _AT_A_TIME):
            changes = _changes(session, site, list(chain(*records)), today, stored)
            kept += [(at, stage) for at, stage, _ in changes.added]
            replaced.update(changes.replaced)
        if _may_expire(site.jobs + stored.created, today // _DAY_S > (site.newest_at or 0) // _DAY_S, stored):
            known = sa.select(StoredJob.at, StoredJob.stage, StoredJob.sequence).where(StoredJob.site_id == site.id)
            kept += [(at, stage) for at, stage, sequence in session.execute(known) if sequence not in replaced]
            remembered = nlargest(LATEST_JOBS, (at for at, stage in kept if stage == RAN))
            if len(remembered) == LATEST_JOBS:
                horizon = min(today - retention_days * _DAY_S, remembered[-1])
                stored.expired = sum(at < horizon for at, _ in kept)
    return stored


def _changes(session: Session, site: Site, jobs: Sequence[SiteJob], today: float, stored: StoredJobs) -> _Changes:
    by_id: dict[str, list[_Record]] = {job.id: [] for job in jobs}
    added, before = [], {}
    for _, sequence, *fields in session.connection().execute(_WITH_IDS, {"site": site.id, "keys": list(by_id)}):
        before[sequence] = job = SiteJob(*fields)
        by_id[job.id].append(_Record(job, sequence))
    for job in jobs:
        _merge(by_id[job.id], job, stored)
    for records in by_id.values():
        changed = False
        # Replicas take an ended job for the end of the one in flight with its id, so a new one must come after it.
        for job, sequence in sorted(records, key=lambda record: record.job.in_flight):
            if sequence is None or (changed and job.in_flight):
                at, changed = job.happened_at, True
                stage = IN_FLIGHT if job.in_flight else RAN if has_run(job) else NEVER_RAN
                added.append((today if at is None else at, stage, job))
            else:
                del before[sequence]
    return _Changes(added, before)


def _apply(session: Session, site: Site, changes: _Changes) -> None:
    if changes.replaced:
        remove_jobs(session, site, list(changes.replaced), any(map(has_run, changes.replaced.values())))
    numbered = enumerate(changes.added, site.sequence + 1)
    rows = [(site.id, sequence, at, stage, *fields_of(job)) for sequence, (at, stage, job) in numbered]
    insert_many(session, StoredJob.__tablename__, _COLUMNS, rows)
    if any(stage == RAN for _, stage, _ in changes.added):
        add_to_totals(session, site.id, after=site.sequence)
    site.sequence += len(rows)
    site.jobs += len(rows)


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


def _may_expire(jobs: int, is_new_day: bool, stored: StoredJobs) -> bool:
    return jobs > LATEST_JOBS and (is_new_day or stored.created >= _AT_A_TIME)


def _today(site: Site, jobs: Iterable[SiteJob], clock: float) -> float:
    """The site's time once it has these jobs, which is that of a job without times."""
    newest = _latest(site.newest_at, (job.happened_at for job in jobs), clock)
    return clock if newest is None else newest


def _latest(known: float | None, moments: Iterable[float | None], clock: float) -> float | None:
    """A job from the future, by a wrong clock, makes no other old."""
    return max((at for at in (known, *moments) if at is not None and at < clock + _DAY_S), default=None)
