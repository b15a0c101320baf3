"""Finding and creating workloads."""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict

import sqlalchemy as sa
from sqlalchemy.orm import Session, joinedload

from runcast.common.errors import Invalid, NotFound, quote
from runcast.modeling.dimensions import Dimensions
from runcast.store.database import now
from runcast.store.inserts import insert
from runcast.store.tables import Workload

LIVE_VERSION = sa.func.coalesce(Workload.pinned_version, Workload.chosen_version)
WITH_LIVE_MODELS = sa.select(Workload).options(joinedload(Workload.live))

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid(
            f"name: {quote(name)} cannot be a workload's name. "
            "Start with a letter or digit and use up to 100 letters, digits, '.', '_' and '-'."
        )


def no_such_workload(name: str) -> NotFound:
    return NotFound(f"There is no workload {quote(name)}. Post a run to it, or see `GET /v1/workloads`.")


def find_workload(session: Session, name: str, lock: bool = False) -> Workload | None:
    check_name(name)
    query = sa.select(Workload).where(Workload.name == name)
    return session.scalar(query.with_for_update(key_share=True) if lock else query)


def get_workload(session: Session, name: str, lock: bool = False) -> Workload:
    workload = find_workload(session, name, lock)
    if workload is None:
        raise no_such_workload(name)
    return workload


def set_dimensions(workload: Workload, dimensions: Dimensions) -> None:
    workload.roles, workload.defaults = dict(dimensions.roles), dict(dimensions.defaults)
    workload.units = dict(dimensions.units)


def create_workload(session: Session, name: str, dimensions: Dimensions) -> Workload:
    """Returns it locked. If another request has just created it, that one stands."""
    create_workloads(session, {name: dimensions})
    return get_workload(session, name, lock=True)


def create_workloads(
    session: Session, dimensions: Mapping[str, Dimensions], ids: Mapping[str, int] | None = None
) -> set[str]:
    """Returns the names that were not taken. `ids`, if given, has been reserved for all of them."""
    shared = {"auto_train": True, "created_at": now(session)}
    rows = [
        {"name": name, **asdict(dimensions[name]), **shared, **({"id": ids[name]} if ids else {})}
        for name in sorted(dimensions)
    ]
    creation = insert(session, Workload).on_conflict_do_nothing().returning(Workload.name)
    return set(session.scalars(creation, rows)) if rows else set()


def lock_workloads(session: Session, names: Collection[str]) -> dict[str, Workload]:
    """Those that exist, by name. They are locked in order, so that two requests cannot wait for each other."""
    query = sa.select(Workload).where(Workload.name.in_(names)).order_by(Workload.id).with_for_update(key_share=True)
    return {each.name: each for each in session.scalars(query.execution_options(populate_existing=True))}
