"""Bounded selections of a workload's runs, for charts and tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session, defer

from app.modeling.dimensions import Config, Dimensions, Value
from app.services.runs import RunInfo, describe
from app.store.database import Database
from app.store.runs import CONFIG_TEXT
from app.store.tables import Run, Workload
from app.store.workloads import get_workload

MAX_POINTS, SURVEYED_RUNS, RUNS_PER_PAGE = 1_000, 2_000, 50
# Inputs are seldom the same size twice.
SIZE_TOLERANCE = 0.05

Shown = Literal["all", "excluded", "unsuccessful"]
_CONDITIONS: dict[Shown, Any] = {"all": sa.true(), "excluded": Run.excluded, "unsuccessful": Run.status != "succeeded"}


@dataclass(frozen=True)
class Latest:
    runs: list[RunInfo]
    # Pass as `before` for the runs stored earlier.
    older: int | None


def survey(db: Database, name: str) -> list[tuple[Config, int]]:
    """The configurations of the latest successful runs, each with its number of runs."""
    with db.read() as session:
        workload = get_workload(session, name)
        query = sa.select(CONFIG_TEXT).where(Run.workload_id == workload.id, Run.status == "succeeded", ~Run.excluded)
        counts = Counter(session.scalars(query.order_by(Run.sequence.desc()).limit(SURVEYED_RUNS)))
        dimensions = workload.dimensions
        return [(dimensions.check(orjson.loads(text)), count) for text, count in counts.items()]


def runs_at(db: Database, name: str, fixed: Mapping[str, Value]) -> list[RunInfo]:
    """The latest MAX_POINTS runs, failures aside, that have these values."""
    with db.read() as session:
        workload = get_workload(session, name)
        dimensions = workload.dimensions
        alike = [_has(dimensions, each, value) for each, value in fixed.items() if each in dimensions.roles]
        return _describe(workload, _newest(session, workload, MAX_POINTS, Run.status != "failed", *alike))


def runs_named(db: Database, name: str, ids: Sequence[str]) -> dict[str, RunInfo]:
    with db.read() as session:
        workload = get_workload(session, name)
        query = sa.select(Run).options(defer(Run.profile)).where(Run.workload_id == workload.id, Run.id.in_(ids))
        return {run.id: run for run in _describe(workload, session.scalars(query).all())}


def latest_runs(db: Database, name: str, shown: Shown = "all", before: int | None = None) -> Latest:
    with db.read() as session:
        workload = get_workload(session, name)
        earlier = Run.sequence < before if before else sa.true()
        runs = _newest(session, workload, RUNS_PER_PAGE + 1, _CONDITIONS[shown], earlier)
        older = runs[-2].sequence if len(runs) > RUNS_PER_PAGE else None
        return Latest(_describe(workload, runs[:RUNS_PER_PAGE]), older)


def _newest(session: Session, workload: Workload, limit: int, *conditions: Any) -> Sequence[Run]:
    query = sa.select(Run).options(defer(Run.profile)).where(Run.workload_id == workload.id, *conditions)
    return session.scalars(query.order_by(Run.sequence.desc()).limit(limit)).all()


def _describe(workload: Workload, runs: Sequence[Run]) -> list[RunInfo]:
    dimensions = workload.dimensions
    return [describe(dimensions, run) for run in runs]


def _has(dimensions: Dimensions, name: str, value: Value) -> sa.ColumnElement[bool]:
    """Runs stay as they were stored: before a default was added, or before a number's role became a label's."""
    stored, default = Run.config[name].as_string(), dimensions.defaults.get(name)
    if dimensions.is_label(name):
        return sa.func.coalesce(sa.cast(stored, sa.Text), default).in_([str(value), f"{value}.0"])
    if isinstance(value, str):
        return sa.false()
    margin = abs(value) * (SIZE_TOLERANCE if dimensions.roles[name] == "size" else 1e-9)
    return sa.func.coalesce(sa.cast(stored, sa.Double), default).between(value - margin, value + margin)
