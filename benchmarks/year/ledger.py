"""What the service acknowledged, against what its database holds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from runcast.store.database import Database
from runcast.store.sites import StoredJob
from runcast.store.tables import Run, Workload

SITE = "hpc"

Key = tuple[str, str]


@dataclass(frozen=True)
class Audit:
    acknowledged: int
    lost: int
    repeated: int
    altered: int

    @property
    def is_clean(self) -> bool:
        return not (self.lost or self.repeated or self.altered)


class Ledger:
    """Runtimes by workload or site, and id. A pending job has none."""

    def __init__(self) -> None:
        self._runtimes_s: dict[Key, float | None] = {}

    def note(self, owner: str, records: Iterable[Mapping[str, Any]]) -> None:
        self._runtimes_s.update({(owner, record["id"]): record.get("runtime_s") for record in records})

    def audit(self, db: Database) -> dict[str, Audit]:
        runs = {key: value for key, value in self._runtimes_s.items() if key[0] != SITE}
        jobs = {key: value for key, value in self._runtimes_s.items() if key[0] == SITE}
        with db.read() as session:
            of_workloads = sa.select(Workload.name, Run.id, Run.runtime_s).where(Run.workload_id == Workload.id)
            stored_runs = session.execute(of_workloads).all()
            stored_jobs = session.execute(sa.select(sa.literal(SITE), StoredJob.id, StoredJob.runtime_s)).all()
        return {"runs": compare(runs, stored_runs), "site's jobs": compare(jobs, stored_jobs)}


def compare(acknowledged: Mapping[Key, float | None], stored: Iterable[tuple[str, str, float | None]]) -> Audit:
    """A row that was never acknowledged counts as repeated, since each is sent until it is."""
    counts: Counter[Key] = Counter()
    altered = 0
    for owner, record_id, runtime_s in stored:
        counts[key := (owner, record_id)] += 1
        altered += key in acknowledged and abs((acknowledged[key] or 0) - (runtime_s or 0)) > 1e-6
    found = sum(key in counts for key in acknowledged)
    return Audit(len(acknowledged), len(acknowledged) - found, counts.total() - found, altered)
