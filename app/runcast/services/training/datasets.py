"""A workload's stored runs, as the data set that models are fitted on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.arrays import Mask
from runcast.modeling import dataset
from runcast.modeling.dataset import Dataset, Profiled
from runcast.modeling.dimensions import Config
from runcast.services.machines import all_machines, sizes
from runcast.store.runs import CONFIG_TEXT, HAPPENED_AT, HAS_USABLE_PROFILE
from runcast.store.tables import Run, Workload

# Profiles are large, and the newest say most.
MAX_PROFILES = 200


@dataclass(frozen=True)
class History:
    dataset: Dataset
    # For each successful run, whether it was posted rather than imported.
    posted: Mask
    # Positions of the runs at which drift was flagged.
    drift_starts: list[int]
    # Which runs these were: all up to a sequence number, less the excluded.
    summary: dict[str, Any]


def load_history(session: Session, workload: Workload) -> History:
    dimensions = workload.dimensions
    config_of = cache(lambda text: dimensions.check(orjson.loads(text)))
    usable = (Run.workload_id == workload.id, Run.status != "failed")
    query = sa.select(Run.sequence, Run.id, CONFIG_TEXT, Run.runtime_s, Run.status, Run.excluded, Run.imported)
    rows = session.connection().execute(query.where(*usable).order_by(HAPPENED_AT, Run.sequence))
    by_status: dict[str, list[dataset.Run]] = {"succeeded": [], "timed_out": []}
    posted, excluded_ids, last, newest = [], [], 0, None
    for sequence, run_id, config, runtime_s, status, excluded, imported in rows:
        last = max(last, sequence)
        if excluded:
            excluded_ids.append(run_id)
        elif runtime_s is not None:
            newest = sequence
            by_status[status].append(dataset.Run(config_of(config), runtime_s, run_id))
            if status == "succeeded":
                posted.append(not imported)
    described = workload.described
    data = Dataset.of(
        dimensions,
        by_status["succeeded"],
        sizes(all_machines(session)),
        timed_out=by_status["timed_out"],
        profiles=_profiles(session, workload, config_of, last),
        described=Profiled(dimensions.check(described["config"]), described["profile"]) if described else None,
    )
    newest_at = session.scalar(sa.select(HAPPENED_AT).where(Run.sequence == newest))
    summary = {
        **{status: len(runs) for status, runs in by_status.items()},
        "through_sequence": last,
        "newest_at": newest_at and newest_at.isoformat(),
        "excluded": excluded_ids,
    }
    first_runs = {drift["first_run"] for drift in workload.drifts}
    starts = [position for position, run_id in enumerate(data.run_ids) if run_id in first_runs]
    return History(data, np.array(posted, dtype=bool), starts, summary)


def _profiles(session: Session, workload: Workload, config_of: Callable[[str], Config], last: int) -> list[Profiled]:
    profiled = sa.select(CONFIG_TEXT, Run.sequence).where(
        Run.workload_id == workload.id,
        Run.sequence <= last,
        HAS_USABLE_PROFILE,
    )
    newest: dict[str, int] = {}
    for config, sequence in session.execute(profiled.order_by(HAPPENED_AT.desc(), Run.sequence.desc())):
        if len(newest) < MAX_PROFILES:
            newest.setdefault(config, sequence)
    query = sa.select(CONFIG_TEXT, Run.profile).where(Run.sequence.in_(newest.values()))
    rows = session.execute(query.order_by(HAPPENED_AT, Run.sequence))
    return [Profiled(config_of(config), profile) for config, profile in rows if profile]
