"""A workload's stored runs, as the data set that models are fitted on."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.modeling import dataset as data
from runcast.modeling.dataset import Dataset, Profiled, cluster_of
from runcast.modeling.dimensions import Config, Dimensions, Value
from runcast.services.machines import all_machines, sizes
from runcast.store.runs import CONFIG_TEXT, HAPPENED_AT, HAS_USABLE_PROFILE
from runcast.store.tables import Run, Workload

# Profiles are large, and the newest say most.
MAX_PROFILES, PROFILES_OF_A_CLUSTER = 40, 5

_RUNS = sa.select(Run.sequence, Run.id, CONFIG_TEXT, Run.runtime_s, Run.status)
_TIMED = (Run.status != "failed", ~Run.excluded)


@dataclass(frozen=True)
class History:
    dataset: Dataset
    # The successful and timed-out runs by position, which is in time order, and their numbers in the store.
    runs: list[data.Run]
    sequences: list[int]


def load_history(session: Session, workload: Workload) -> History:
    """All runs, with their profiles and the machine catalogue."""
    query = _RUNS.where(Run.workload_id == workload.id, *_TIMED).order_by(HAPPENED_AT, Run.sequence)
    history, described = _history(workload.dimensions, session.connection().execute(query)), workload.described
    complete = replace(
        history.dataset,
        machines=sizes(all_machines(session)),
        profiles=_profiles(session, workload, history),
        described=Profiled(workload.dimensions.check(described["config"]), described["profile"]) if described else None,
    )
    return replace(history, dataset=complete)


def load_latest(session: Session, workload: Workload, count: int) -> History:
    """The runs alone."""
    query = _RUNS.where(Run.workload_id == workload.id, *_TIMED).order_by(HAPPENED_AT.desc(), Run.sequence.desc())
    return _history(workload.dimensions, reversed(session.connection().execute(query.limit(count)).all()))


def summarize(session: Session, workload: Workload, history: History) -> dict[str, Any]:
    """Which runs these were: all up to a sequence number, less the excluded."""
    excluded = sa.select(Run.sequence, Run.id).where(Run.workload_id == workload.id, Run.excluded == sa.true())
    ids = {row.sequence: row.id for row in session.execute(excluded.where(Run.status != "failed"))}
    newest_at = session.scalar(sa.select(HAPPENED_AT).where(Run.sequence.in_(history.sequences[-1:])))
    return {
        "succeeded": len(history.dataset.run_ids),
        "timed_out": len(history.dataset.timed_out),
        "through_sequence": max([*history.sequences, *ids], default=0),
        "newest_at": newest_at and newest_at.isoformat(),
        "excluded": [ids[sequence] for sequence in sorted(ids)],
    }


def _history(dimensions: Dimensions, rows: Iterable[sa.Row[*tuple[Any, ...]]]) -> History:
    config_of: Callable[[str], Config] = cache(lambda text: dimensions.check(orjson.loads(text)))
    by_status: dict[str, list[data.Run]] = {"succeeded": [], "timed_out": []}
    runs, sequences = [], []
    for position, (sequence, run_id, config, runtime_s, status) in enumerate(rows):
        runs.append(data.Run(config_of(config), runtime_s, run_id, position))
        sequences.append(sequence)
        by_status[status].append(runs[-1])
    return History(Dataset.of(dimensions, by_status["succeeded"], timed_out=by_status["timed_out"]), runs, sequences)


def _profiles(session: Session, workload: Workload, history: History) -> list[Profiled]:
    profiled = set(session.scalars(sa.select(Run.sequence).where(Run.workload_id == workload.id, HAS_USABLE_PROFILE)))
    dimensions, seen = history.dataset.dimensions, Counter[tuple[Value, ...]]()
    ranked = []
    for run, sequence in zip(reversed(history.runs), reversed(history.sequences), strict=True):
        if sequence in profiled:
            seen[cluster := cluster_of(dimensions, run.config)] += 1
            if seen[cluster] <= PROFILES_OF_A_CLUSTER:
                ranked.append((seen[cluster], sequence, run))
    # Every cluster's newest comes before any cluster's second.
    chosen = {sequence: run for _, sequence, run in sorted(ranked, key=lambda each: each[0])[:MAX_PROFILES]}
    rows = session.execute(sa.select(Run.sequence, Run.profile).where(Run.sequence.in_(chosen)))
    found = [(chosen[sequence], profile) for sequence, profile in rows if profile]
    found.sort(key=lambda each: each[0].position)
    return [Profiled(run.config, profile, run.runtime_s, run.position) for run, profile in found]
