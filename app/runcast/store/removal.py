"""Removing many runs from SQLite, which has one writer at a time, without keeping the others waiting."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter

import sqlalchemy as sa

from runcast.common.parts import in_parts
from runcast.store.database import Database
from runcast.store.tables import Check, Run, Workload

_CHUNK = 20_000


def remove_ahead(db: Database, doomed: Mapping[Workload, Sequence[int]]) -> int:
    """Thins out runs, given by rising sequence, that one transaction is about to remove. Returns how many went.

    Each workload keeps its first, which tells what was live before, and its last, lest SQLite give the numbers out
    again. It keeps the rest too if an import comes between, which may hold them.
    """
    runs = [(workload.id, sequence) for workload, sequences in doomed.items() for sequence in sequences[1:-1]]
    if not db.is_sqlite or len(runs) <= _CHUNK:
        return 0
    revisions, removed = {workload.id: workload.import_revision for workload in doomed}, 0
    for part in in_parts(runs, _CHUNK):
        with db.write() as session:
            for workload_id, its_runs in groupby(part, itemgetter(0)):
                workload = session.get(Workload, workload_id)
                if workload is None or workload.import_revision != revisions[workload_id]:
                    continue
                sequences, execute = [sequence for _, sequence in its_runs], session.connection().execute
                execute(sa.delete(Check).where(Check.run_sequence.in_(sequences)))
                count = execute(sa.delete(Run).where(Run.sequence.in_(sequences))).rowcount
                workload.run_count, removed = workload.run_count - count, removed + count
                revisions[workload_id] = workload.import_revision = workload.import_revision + 1
        db.give_way()
    return removed
