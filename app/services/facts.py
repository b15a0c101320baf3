"""What planning reads from the store: which configurations were tried and how they ended, and today's catalogue."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.errors import Invalid
from app.modeling.dimensions import Dimensions
from app.planning.history import Tried, names_lack_of_memory
from app.planning.scope import Facts
from app.services.machines import MachineInfo, sizes
from app.store.runs import CONFIG_TEXT
from app.store.tables import Run, Workload


def load_facts(
    session: Session, workload: Workload, dimensions: Dimensions, machines: Mapping[str, MachineInfo]
) -> Facts:
    """In `dimensions`, which may be those of an older model version."""
    prices = {name: each.price_per_hour for name, each in machines.items() if each.price_per_hour is not None}
    return Facts(dimensions, _history(session, workload, dimensions), sizes(machines), prices)


def _history(session: Session, workload: Workload, dimensions: Dimensions) -> list[Tried]:
    query = sa.select(CONFIG_TEXT, Run.status, Run.failure_reason).where(Run.workload_id == workload.id, ~Run.excluded)
    tried: dict[tuple[Any, ...], Tried] = {}
    for text, status, reason in session.connection().execute(query.distinct()):
        stored = workload.defaults | orjson.loads(text)
        # A run that an older version's roles cannot describe says nothing about its configurations.
        with suppress(Invalid):
            config = dimensions.check({name: value for name, value in stored.items() if name in dimensions.roles})
            entry = tried.setdefault(tuple(config.values()), Tried(config))
            entry.succeeded |= status == "succeeded"
            entry.ran_out_of_memory |= status == "failed" and names_lack_of_memory(reason)
    return list(tried.values())
