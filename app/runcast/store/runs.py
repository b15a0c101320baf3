"""Reading and writing runs in bulk."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.formats.run import NewRun
from runcast.store.database import to_json
from runcast.store.inserts import insert_many, moment_text
from runcast.store.tables import Run, Workload

# Many runs share a configuration, so it is compared as text and parsed once.
CONFIG_TEXT = sa.cast(Run.config, sa.Text)
# A run that does not say when it finished is taken to have been posted as it did.
HAPPENED_AT = sa.func.coalesce(Run.finished_at, Run.created_at).label("happened_at")
HAS_USABLE_PROFILE = sa.and_(Run.profile.is_not(None), Run.status == "succeeded", ~Run.excluded)

_IDS_PER_QUERY = 5000
_COLUMNS = (
    *("workload_id", "live_version", "imported", "created_at", "id", "config", "runtime_s", "status"),
    *("failure_reason", "finished_at", "profile", "excluded", "exclusion_reason"),
)


def insert_runs(session: Session, workload: Workload, runs: Sequence[NewRun], imported: bool, at: datetime) -> None:
    workload_id, live_version, created_at = workload.id, workload.live_version, moment_text(at)
    rows = (
        (
            workload_id,
            live_version,
            imported,
            created_at,
            run.id,
            to_json(run.config),
            run.runtime_s,
            run.status,
            run.failure_reason,
            run.finished_at and moment_text(run.finished_at),
            run.profile and to_json(run.profile_document),
            run.excluded,
            run.exclusion_reason,
        )
        for run in runs
    )
    insert_many(session, Run.__tablename__, _COLUMNS, rows)


def runs_with_ids(session: Session, workload_id: int, ids: Sequence[str]) -> Iterator[sa.Row[*tuple[Any, ...]]]:
    query = sa.select(Run.id, Run.config, Run.runtime_s, Run.status, Run.failure_reason, Run.finished_at, Run.profile)
    for start in range(0, len(ids), _IDS_PER_QUERY):
        chunk = ids[start : start + _IDS_PER_QUERY]
        yield from session.execute(query.where(Run.workload_id == workload_id, Run.id.in_(chunk)))


def distinct_configs(session: Session, workload_id: int) -> Iterator[dict[str, Any]]:
    """As stored: without defaults that were added later."""
    texts = session.scalars(sa.select(CONFIG_TEXT).where(Run.workload_id == workload_id).distinct())
    return map(orjson.loads, texts)
