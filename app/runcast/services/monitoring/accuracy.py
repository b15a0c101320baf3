"""How the live model has done on runs that it had not seen."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

import numpy as np
import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from runcast.common.errors import Conflict, Invalid
from runcast.modeling.dimensions import plain_config
from runcast.modeling.drift.comparison import Misses
from runcast.modeling.drift.shifts import sustained_shift
from runcast.modeling.evaluation import LEVEL
from runcast.modeling.predictor import Predictor
from runcast.services.machines import all_machines, sizes
from runcast.services.training.schedule import note_change
from runcast.store.database import Database, now
from runcast.store.runs import HAPPENED_AT
from runcast.store.tables import Check, ModelVersion, Run, Workload
from runcast.store.workloads import get_workload

# A run is abnormal outside the interval that holds this share of runs.
ABNORMAL_LEVEL = 0.99


@dataclass(frozen=True)
class Recent:
    """Over the latest runs compared. `bias` is above zero where predictions were too long."""

    runs: int = 0
    error: float | None = None
    bias: float | None = None
    coverage: float | None = None
    level: float = LEVEL


@dataclass(frozen=True)
class Drift:
    """From the run `first_run` on, runs took `factor` times what was predicted."""

    first_run: str
    since: datetime
    factor: float
    flagged_at: datetime
    # Versions up to this one were trained before it was flagged.
    last_version_before: int


@dataclass(frozen=True)
class AbnormalRun:
    id: str
    config: dict[str, int | float | str]
    finished_at: datetime
    runtime_s: float
    predicted_s: float
    # The share of runs that the model expected to be quicker.
    percentile: float
    extrapolated: bool
    version: int


@dataclass(frozen=True)
class Accuracy(Recent):
    # True while the live version is from before the last drift.
    drifting: bool = False
    drift: Drift | None = None
    abnormal_runs: tuple[AbnormalRun, ...] = ()


DRIFT = TypeAdapter(Drift)


def show_accuracy(db: Database, name: str) -> Accuracy:
    with db.read() as session:
        workload = get_workload(session, name)
        columns = (Check, Run.id, Run.config, HAPPENED_AT, Run.runtime_s)
        abnormal = sa.func.abs(Check.percentile - 0.5) > ABNORMAL_LEVEL / 2
        rows = session.execute(checks_of(workload, *columns).where(abnormal)).all()
        runs = tuple(
            AbnormalRun(
                run_id, plain_config(config), at, runtime_s, c.predicted_s, c.percentile, c.extrapolated, c.version
            )
            for c, run_id, config, at, runtime_s in reversed(rows)
        )
        drifting = is_drifting(workload)
        return Accuracy(**vars(recent(workload)), drifting=drifting, drift=last_drift(workload), abnormal_runs=runs)


def recent(workload: Workload) -> Recent:
    return Recent(**workload.recent_accuracy or {})


def last_drift(workload: Workload) -> Drift | None:
    return DRIFT.validate_python(workload.drifts[-1]) if workload.drifts else None


def is_drifting(workload: Workload) -> bool:
    drift = last_drift(workload)
    return drift is not None and (workload.live_version or 0) <= drift.last_version_before


def checks_of(workload: Workload, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
    """Columns of a workload's checks and their runs, oldest first, without the excluded."""
    query = sa.select(*columns).join_from(Check, Run, Run.sequence == Check.run_sequence)
    return query.where(Check.workload_id == workload.id, ~Run.excluded).order_by(HAPPENED_AT, Run.sequence)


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
