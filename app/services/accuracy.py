"""How the live model has done on runs that it had not seen."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from app.modeling.dimensions import plain_config
from app.modeling.evaluation import LEVEL
from app.store.database import Database
from app.store.runs import HAPPENED_AT
from app.store.tables import Check, Run, Workload
from app.store.workloads import get_workload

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
