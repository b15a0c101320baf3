"""Comparing each new run with the version that was live when it arrived, and flagging drift."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.errors import Conflict, Invalid
from app.modeling.drift.comparison import Misses
from app.modeling.drift.shifts import sustained_shift
from app.modeling.evaluation import LEVEL
from app.modeling.predictor import Predictor
from app.services.accuracy import DRIFT, Drift, Recent, checks_of, last_drift
from app.services.machines import all_machines, sizes
from app.services.retraining import note_change
from app.store.database import Database, now
from app.store.runs import HAPPENED_AT
from app.store.tables import Check, ModelVersion, Run, Workload

RECENT_RUNS = 200
# Training fits a model for each.
REMEMBERED_DRIFTS = 5

logger = logging.getLogger(__name__)

Row = sa.Row[*tuple[Any, ...]]


def check_new_runs(db: Database) -> None:
    """Safe to call from every worker at once."""
    with db.read() as session:
        due = session.scalars(sa.select(Workload.id).where(Workload.checks_due)).all()
    for workload_id in due:
        _check_workload(db, workload_id)


def _check_workload(db: Database, workload_id: int) -> None:
    # Models are opened and asked before the lock is taken, so that no harness waits for them.
    with db.read() as session:
        if (before := session.get(Workload, workload_id)) is None:
            return
        last = _last_sequence(session, workload_id)
        runs = session.execute(_comparable(workload_id, before.checked_through, last).limit(RECENT_RUNS)).all()
        checks = [
            check
            for version, its_runs in groupby(runs, lambda run: run.live_version)
            for check in _compare(session, workload_id, version, list(its_runs))
        ]
    with db.write() as session:
        workload = session.get(Workload, workload_id, with_for_update={"key_share": True})
        if workload is None or workload.checked_through != before.checked_through:
            return
        session.add_all(checks)
        workload.checked_through = last
        workload.checks_due = _last_sequence(session, workload_id) > last
        _forget_old_checks(session, workload)
        rows = session.execute(checks_of(workload, *Check.__table__.c, Run.id, Run.runtime_s, HAPPENED_AT)).all()
        workload.recent_accuracy = vars(_summary(rows))
        _look_for_drift(session, workload, rows)


def _last_sequence(session: Session, workload_id: int) -> int:
    return session.scalar(sa.select(sa.func.max(Run.sequence)).where(Run.workload_id == workload_id)) or 0


def _comparable(workload_id: int, after: int, through: int) -> sa.Select[*tuple[Any, ...]]:
    """Newest first."""
    query = sa.select(Run.sequence, Run.live_version, Run.config, Run.runtime_s, Run.imported, Run.finished_at)
    query = query.where(Run.workload_id == workload_id, Run.sequence.between(after + 1, through))
    return query.where(Run.status == "succeeded", Run.live_version.is_not(None)).order_by(Run.sequence.desc())


def _compare(session: Session, workload_id: int, version: int, runs: Sequence[Row]) -> Iterator[Check]:
    """Leaves out the runs that this version could not have been asked about."""
    if (model := session.get(ModelVersion, (workload_id, version))) is None:
        return
    try:
        predictor = Predictor.open(model.document, sizes(all_machines(session)))
    except Conflict:
        return
    domain, asked = predictor.domain, []
    for run in runs:
        with suppress(Invalid):
            asked.append((run, domain.row(domain.dimensions.check(run.config), pool_unseen=True)))
    if not asked:
        return
    points = domain.points([row for _, row in asked])
    runtimes_s = np.array([run.runtime_s for run, _ in asked])
    forecast = predictor.model.forecast(points)
    misses, percentiles = Misses.of(forecast, runtimes_s), forecast.probability_within(runtimes_s)
    predicted_s, outside, telling = forecast.runtime_s, domain.outside(points).sum(axis=1) > 0, misses.telling
    for at in np.flatnonzero(np.isfinite(misses.log_ratio + misses.spread + misses.doubt)).tolist():
        run = asked[at][0]
        yield Check(
            run_sequence=run.sequence,
            workload_id=workload_id,
            version=version,
            predicted_s=float(predicted_s[at]),
            percentile=float(percentiles[at]),
            spread=float(misses.spread[at]),
            doubt=float(misses.doubt[at]),
            extrapolated=bool(outside[at]),
            evidence=bool(telling[at] and not outside[at] and not _is_history(run, model)),
        )


def _is_history(run: Row, model: ModelVersion) -> bool:
    newest_seen = model.document["runs"]["newest_at"]
    backdated = run.finished_at and newest_seen and run.finished_at < datetime.fromisoformat(newest_seen)
    return bool(run.imported or backdated)


def _forget_old_checks(session: Session, workload: Workload) -> None:
    its_own = Check.workload_id == workload.id
    newest = sa.select(Check.run_sequence).where(its_own).order_by(Check.run_sequence.desc()).limit(RECENT_RUNS)
    session.execute(sa.delete(Check).where(its_own, Check.run_sequence.not_in(newest)))


def _summary(rows: Sequence[Row]) -> Recent:
    if not rows:
        return Recent()
    ratios, percentiles = np.array([(row.predicted_s / row.runtime_s, row.percentile) for row in rows]).T
    return Recent(
        runs=len(rows),
        error=float(np.abs(ratios - 1).mean()),
        bias=float(np.expm1(np.log(ratios).mean())),
        coverage=float((np.abs(percentiles - 0.5) <= LEVEL / 2).mean()),
    )


def _look_for_drift(session: Session, workload: Workload, rows: Sequence[Row]) -> None:
    # A version from before the last drift goes on missing, which is no news.
    previous = last_drift(workload)
    rows = [row for row in rows if row.evidence and row.version > (previous.last_version_before if previous else 0)]
    columns = np.array([(np.log(row.runtime_s / row.predicted_s), row.spread, row.doubt) for row in rows])
    if shift := sustained_shift(Misses(*columns.reshape(-1, 3).T)):
        first = rows[shift.start]
        drift = Drift(first.id, first.happened_at, shift.factor, now(session), workload.last_version)
        workload.drifts = [*workload.drifts, DRIFT.dump_python(drift, mode="json")][-REMEMBERED_DRIFTS:]
        note_change(session, workload, retrain=True)
        logger.warning("drift", extra={"workload": workload.name, "factor": shift.factor, "first_run": first.id})
