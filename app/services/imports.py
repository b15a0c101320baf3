"""Storing the runs in a user's file: all of them or none, in one workload or one for each value of a field."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from app.errors import Invalid
from app.formats.options import ImportOptions
from app.formats.reading import LeftOut, Reading, Remarks, naming
from app.formats.selection import Part, check_unmixed, choose, split
from app.modeling.dimensions import Dimensions
from app.services.imported_runs import Outcome, store_readings
from app.store.database import Database
from app.store.workloads import check_name, find_workload

_SHOWN_REASONS = 5


@dataclass(frozen=True)
class Imported(Outcome):
    left_out: list[LeftOut]
    warnings: list[str]


@dataclass(frozen=True)
class Group(Outcome):
    workload: str


@dataclass(frozen=True)
class ImportedGroups:
    created: int
    duplicates: int
    workloads: list[Group]
    left_out: list[LeftOut]
    warnings: list[str]


def import_file(db: Database, name: str, path: Path, options: ImportOptions) -> Imported:
    check_name(name)
    remarks = Remarks()
    outcomes = _import(db, {name: _chosen(path, options, remarks)}, options, remarks, grouped=False)
    return Imported(**vars(outcomes[name]), left_out=list(remarks.left_out.values()), warnings=remarks.warnings)


def import_groups(db: Database, path: Path, field: str, prefix: str, options: ImportOptions) -> ImportedGroups:
    remarks = Remarks()
    workloads: dict[str, list[Part]] = {}
    for value, parts in split(_chosen(path, options, remarks), field, remarks).items():
        workloads.setdefault(workload_name(prefix + value), []).extend(parts)
    # Within a workload the field never varies.
    options = options.model_copy(update={"ignore": [*options.ignore, field]})
    groups = [
        Group(**vars(outcome), workload=name) for name, outcome in _import(db, workloads, options, remarks).items()
    ]
    created, duplicates = sum(group.created for group in groups), sum(group.duplicates for group in groups)
    return ImportedGroups(created, duplicates, groups, list(remarks.left_out.values()), remarks.warnings)


def workload_name(value: str) -> str:
    """Spaces and slashes become hyphens. Where more is lost, a digest keeps different values apart."""
    spaced = re.sub(r"[ /-]{2,}|[ /]", "-", value)
    name = re.sub(r"[^A-Za-z0-9._]+", "-", spaced).lstrip("._-")[:90]
    if name == spaced:
        return name
    digest = hashlib.sha256(value.encode(errors="replace")).hexdigest()[:6]
    return f"{name.rstrip('-')}-{digest}".lstrip("-")


def _chosen(path: Path, options: ImportOptions, remarks: Remarks) -> list[Part]:
    # Loading every reader would slow each start of the service by a twentieth.
    from app.formats.uploads import read_upload

    if not (sources := read_upload(path, options, remarks)):
        raise _nothing_to_store(remarks)
    return choose(sources, options, remarks)


def _import(
    db: Database, workloads: dict[str, list[Part]], options: ImportOptions, remarks: Remarks, grouped: bool = True
) -> dict[str, Outcome]:
    """Everything is read before the write lock is taken. Workloads are locked in order, so imports cannot deadlock."""
    with db.read() as session:
        existing = {name: find_workload(session, name) for name in sorted(workloads)}
    targets = {name: workload.dimensions if workload else None for name, workload in existing.items()}
    readings = {}
    for name, target in targets.items():
        with naming(f"For the workload {name!r}: " if grouped else ""):
            check_unmixed(workloads[name], options, target, grouped, remarks)
            if its_readings := _read(workloads[name], options, target, remarks):
                readings[name] = its_readings
    if not readings:
        raise _nothing_to_store(remarks)
    with db.write() as session:
        outcomes = {name: store_readings(session, name, each, options, remarks) for name, each in readings.items()}
        if options.dry_run:
            session.rollback()
    return outcomes


def _read(parts: Sequence[Part], options: ImportOptions, target: Dimensions | None, remarks: Remarks) -> list[Reading]:
    readings = []
    for source, chosen in parts:
        reading = source.read(chosen, options, target, remarks)
        if reading.runs:
            readings.append(reading)
            target = target or Dimensions.declare(reading.roles, {})
    return readings


def _nothing_to_store(remarks: Remarks) -> Invalid:
    left_out = sorted(remarks.left_out.values(), key=lambda entry: -entry.count)
    reasons = [
        f"{entry.examples[0]}: {entry.reason}"
        if entry.count == len(entry.examples) == 1
        else f"{entry.count:,} left out: {entry.reason}"
        for entry in left_out[:_SHOWN_REASONS]
    ]
    return Invalid(" ".join(["There is no run to store.", *reasons]), left_out=[vars(entry) for entry in left_out])
