"""A workload's stored runs, as the data set that models are fitted on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.modeling import dataset as data
from runcast.modeling.dataset import Dataset, Profiled
from runcast.modeling.dimensions import Config, Dimensions
from runcast.services.machines import all_machines, sizes
from runcast.services.training.traces import traces_to_train_on
from runcast.store.runs import CONFIG_TEXT, HAPPENED_AT
from runcast.store.tables import Run, Workload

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
    return _history(workload.dimensions, _latest(session, workload, _RUNS.limit(count)))


def load_latest_in_time(session: Session, workload: Workload, count: int) -> tuple[History, list[datetime]]:
    rows = _latest(session, workload, _RUNS.add_columns(HAPPENED_AT).limit(count))
    return _history(workload.dimensions, (row[:-1] for row in rows)), [row[-1] for row in rows]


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


def _latest(session: Session, workload: Workload, query: sa.Select[*tuple[Any, ...]]) -> Sequence[Sequence[Any]]:
    """Oldest first."""
    query = query.where(Run.workload_id == workload.id, *_TIMED).order_by(HAPPENED_AT.desc(), Run.sequence.desc())
    return session.connection().execute(query).all()[::-1]


def _history(dimensions: Dimensions, rows: Iterable[Sequence[Any]]) -> History:
    config_of: Callable[[str], Config] = cache(lambda text: dimensions.check(orjson.loads(text)))
    by_status: dict[str, list[data.Run]] = {"succeeded": [], "timed_out": []}
    runs, sequences = [], []
    for position, (sequence, run_id, config, runtime_s, status) in enumerate(rows):
        runs.append(data.Run(config_of(config), runtime_s, run_id, position))
        sequences.append(sequence)
        by_status[status].append(runs[-1])
    return History(Dataset.of(dimensions, by_status["succeeded"], timed_out=by_status["timed_out"]), runs, sequences)


def _profiles(session: Session, workload: Workload, history: History) -> list[Profiled]:
    chosen = traces_to_train_on(session, workload)
    profiles = session.execute(sa.select(Run.sequence, Run.profile).where(Run.sequence.in_(chosen)))
    found = {sequence: profile for sequence, profile in profiles if profile}
    return [
        Profiled(run.config, found[sequence], run.runtime_s, run.position)
        for run, sequence in zip(history.runs, history.sequences, strict=True)
        if sequence in found
    ]
