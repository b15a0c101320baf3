"""A workload's stored runs, as the data set that models are fitted on."""

from collections.abc import Callable
from functools import cache
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.modeling import dataset
from app.modeling.dataset import Dataset, Profiled
from app.modeling.dimensions import Config
from app.services.machines import all_machines, sizes
from app.store.runs import CONFIG_TEXT, HAPPENED_AT
from app.store.tables import Run, Workload

# Profiles are large, and the newest say most.
MAX_PROFILES = 200


def load_dataset(session: Session, workload: Workload) -> tuple[Dataset, dict[str, Any]]:
    """Also says which runs those were: all up to a sequence number, less the excluded."""
    dimensions = workload.dimensions
    config_of = cache(lambda text: dimensions.check(orjson.loads(text)))
    query = sa.select(Run.sequence, Run.id, CONFIG_TEXT, Run.runtime_s, Run.status, Run.excluded)
    query = query.where(Run.workload_id == workload.id, Run.status != "failed").order_by(HAPPENED_AT, Run.sequence)
    by_status: dict[str, list[dataset.Run]] = {"succeeded": [], "timed_out": []}
    excluded_ids, last = [], 0
    for sequence, run_id, config, runtime_s, status, excluded in session.connection().execute(query):
        last = max(last, sequence)
        if excluded:
            excluded_ids.append(run_id)
        elif runtime_s is not None:
            by_status[status].append(dataset.Run(config_of(config), runtime_s, run_id))
    described = workload.described
    data = Dataset.of(
        dimensions,
        by_status["succeeded"],
        sizes(all_machines(session)),
        timed_out=by_status["timed_out"],
        profiles=_profiles(session, workload, config_of, last),
        described=Profiled(dimensions.check(described["config"]), described["profile"]) if described else None,
    )
    counts = {status: len(runs) for status, runs in by_status.items()}
    return data, {**counts, "through_sequence": last, "excluded": excluded_ids}


def _profiles(session: Session, workload: Workload, config_of: Callable[[str], Config], last: int) -> list[Profiled]:
    profiled = sa.select(CONFIG_TEXT, Run.sequence).where(
        Run.workload_id == workload.id,
        Run.sequence <= last,
        Run.profile.is_not(None),
        Run.status == "succeeded",
        ~Run.excluded,
    )
    newest: dict[str, int] = {}
    for config, sequence in session.execute(profiled.order_by(HAPPENED_AT.desc(), Run.sequence.desc())):
        if len(newest) < MAX_PROFILES:
            newest.setdefault(config, sequence)
    query = sa.select(CONFIG_TEXT, Run.profile).where(Run.sequence.in_(newest.values()))
    rows = session.execute(query.order_by(HAPPENED_AT, Run.sequence))
    return [Profiled(config_of(config), profile) for config, profile in rows if profile]
