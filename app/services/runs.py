"""Looking at stored runs, and keeping some out of training."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

import sqlalchemy as sa
from sqlalchemy.orm import Session, defer

from app.errors import NotFound, quote
from app.formats.run import RunStatus
from app.modeling.dimensions import Dimensions, plain_config, read_label
from app.services.intake import check_reason
from app.services.pages import Page, Paging, page
from app.services.retraining import note_change
from app.store.database import Database
from app.store.tables import Run, Workload
from app.store.workloads import get_workload


@dataclass(frozen=True)
class RunInfo:
    id: str
    config: dict[str, int | float | str]
    runtime_s: float | None
    status: RunStatus
    failure_reason: str | None
    finished_at: datetime
    excluded: bool
    exclusion_reason: str | None


def list_runs(db: Database, name: str, paging: Paging, excluded: bool | None = None) -> Page[RunInfo]:
    with db.read() as session:
        workload = get_workload(session, name)
        query = sa.select(Run).options(defer(Run.profile)).where(Run.workload_id == workload.id)
        if excluded is not None:
            query = query.where(Run.excluded == excluded)
        return page(session, query, Run.sequence, paging, partial(describe, workload.dimensions))


def show_run(db: Database, name: str, run_id: str) -> RunInfo:
    with db.read() as session:
        workload = get_workload(session, name)
        return describe(workload.dimensions, _get(session, workload, run_id))


def set_exclusion(db: Database, name: str, run_id: str, excluded: bool, reason: str | None) -> RunInfo:
    check_reason("reason", reason)
    with db.write() as session:
        workload = get_workload(session, name, lock=True)
        run = _get(session, workload, run_id)
        mark_excluded(session, workload, run, excluded, reason)
        return describe(workload.dimensions, run)


def mark_excluded(session: Session, workload: Workload, run: Run, excluded: bool, reason: str | None) -> None:
    if run.excluded != excluded:
        note_change(session, workload, retrain=True)
        workload.checks_due = True
    run.excluded, run.exclusion_reason = excluded, reason if excluded else None


def _get(session: Session, workload: Workload, run_id: str) -> Run:
    run = session.scalar(sa.select(Run).where(Run.workload_id == workload.id, Run.id == read_label("id", run_id)))
    if run is None:
        raise NotFound(f"{workload.name!r} has no run {quote(run_id)}. See GET /v1/workloads/{workload.name}/runs.")
    return run


def describe(dimensions: Dimensions, run: Run) -> RunInfo:
    return RunInfo(
        id=run.id,
        config=plain_config(dimensions.check(run.config)),
        runtime_s=run.runtime_s,
        status=run.status,
        failure_reason=run.failure_reason,
        finished_at=run.finished_at or run.created_at,
        excluded=run.excluded,
        exclusion_reason=run.exclusion_reason,
    )
