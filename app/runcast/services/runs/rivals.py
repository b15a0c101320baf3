"""Earlier imports of the same file, beside which another reading of it would be a double."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.errors import Conflict, quote
from runcast.services.runs.undo import workloads_of
from runcast.store.tables import Import

# These choose among a file's runs, or say what is kept of them.
_NOT_ABOUT_READING = {"where", "sheet", "keep", "append"}


def is_read_otherwise(earlier: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Another sheet, or the rows of another filter, are other runs."""
    if any(earlier.get(part) and given.get(part) and earlier[part] != given[part] for part in ("sheet", "where")):
        return False
    return any(earlier.get(name) != given.get(name) for name in {*earlier, *given} - _NOT_ABOUT_READING)


def with_repeats(session: Session, record: Import) -> list[str]:
    """The same import made again holds the same runs, which would outlast their replacement."""
    names = workload_names(session, record)
    same_file = session.scalars(sa.select(Import).where(Import.digest == record.digest))
    alike = (each for each in same_file if each.options.get("where") == record.options.get("where"))
    repeats = (each for each in alike if each.options.get("sheet") == record.options.get("sheet"))
    return [
        each.id
        for each in repeats
        if each is record or (not each.options.get("append") and workload_names(session, each) == names)
    ]


def workload_names(session: Session, record: Import) -> set[str]:
    return {workload.name for workload in workloads_of(session, [record.id])}


def offer_to_replace(earlier: Import) -> Conflict:
    options = ", ".join(f"{name} {quote(value)}" for name, value in earlier.options.items()) or "none"
    return Conflict(
        f"This file was imported on {earlier.created_at:%Y-%m-%d at %H:%M} UTC with other options ({options}). To "
        f"take that import back and store this reading instead, import with `replace={earlier.id}`. To keep both, "
        "import with `append`. Nothing was stored.",
        replace=earlier.id,
    )
