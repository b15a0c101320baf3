"""Which workloads are about to have a new model."""

import sqlalchemy as sa

from runcast.services.training.schedule import WORTHWHILE_SHARE
from runcast.store.database import Database
from runcast.store.tables import UNFINISHED, Training, Workload

_UNDER_WAY = Workload.id.in_(sa.select(Training.workload_id).where(Training.status.in_(UNFINISHED)))
# New runs that have yet to be checked may turn out to be.
_WORTHWHILE = (
    Workload.retrain_wanted | Workload.checks_due | (Workload.untrained_runs >= WORTHWHILE_SHARE * Workload.run_count)
)
_DUE_SOON = Workload.auto_train & Workload.first_change_at.is_not(None) & _WORTHWHILE


def in_training(db: Database) -> set[str]:
    """The names of those with a training that is running, queued or about to be. Read it before what it may change."""
    with db.read() as session:
        return set(session.scalars(sa.select(Workload.name).where(_UNDER_WAY | _DUE_SOON)))
