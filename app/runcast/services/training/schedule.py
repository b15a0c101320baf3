"""When automatic training starts."""

from datetime import datetime

from sqlalchemy.orm import Session

from runcast.store.database import now
from runcast.store.tables import Workload

WORTHWHILE_SHARE = 1 / 20
# A harness that never pauses is waited for only this long.
LONGEST_BURST_S = 30
LONGEST_WAIT_S = 3600


def note_change(session: Session, workload: Workload, new_runs: int = 0, retrain: bool = False) -> None:
    """`retrain` marks a change worth a training however few the new runs: an exclusion, a corrected role, drift."""
    workload.untrained_runs += new_runs
    workload.checks_due = True
    workload.retrain_wanted |= retrain
    workload.last_change_at = now(session)
    workload.first_change_at = workload.first_change_at or workload.last_change_at


def forget_changes(workload: Workload) -> None:
    workload.untrained_runs, workload.retrain_wanted = 0, False
    workload.first_change_at = workload.last_change_at = None


def is_due(workload: Workload, moment: datetime, pause_s: float) -> bool:
    if not workload.auto_train or workload.first_change_at is None or workload.last_change_at is None:
        return False
    waited_s = (moment - workload.first_change_at).total_seconds()
    settled = (moment - workload.last_change_at).total_seconds() >= pause_s or waited_s >= LONGEST_BURST_S
    worthwhile = workload.retrain_wanted or workload.untrained_runs >= WORTHWHILE_SHARE * workload.run_count
    return (settled and worthwhile) or waited_s >= LONGEST_WAIT_S
