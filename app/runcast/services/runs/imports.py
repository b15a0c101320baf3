"""Storing the runs in a user's file: all of them or none, in one workload or one for each value of a field."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from statistics import median

import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.errors import Conflict, Invalid
from runcast.formats.jobs import SUPERSEDED
from runcast.formats.options import ImportOptions
from runcast.formats.reading import LeftOut, Reading, Remarks, naming
from runcast.formats.run import NewRun, RunStatus
from runcast.formats.selection import Part, check_unmixed, choose, split
from runcast.modeling.dimensions import Dimensions, plain_config
from runcast.services.runs.duplicates import Matcher, free_taken_ids
from runcast.services.runs.ingest import Stored, store_runs
from runcast.services.runs.queries import mark_excluded
from runcast.store.database import Database
from runcast.store.runs import CONFIG_TEXT, runs_with_ids
from runcast.store.tables import Run, Workload
from runcast.store.workloads import check_name, create_workload, find_workload

_SHOWN_REASONS = 5
_PREVIEWED_RUNS = 5
# Sizes this far from the stored ones are more likely in another unit than so different.
_UNIT_GAP = 200
_MAX_ATTEMPTS = 16


@dataclass(frozen=True)
class ColumnRead:
    column: str
    read_as: str


@dataclass(frozen=True)
class RunRead:
    config: dict[str, int | float | str]
    runtime_s: float | None
    status: RunStatus
    finished_at: datetime | None


@dataclass(frozen=True)
class WorkloadImport(Stored):
    columns: list[ColumnRead]
    # The first few runs, as they were read.
    preview: list[RunRead]


@dataclass(frozen=True)
class Imported(WorkloadImport):
    left_out: list[LeftOut]
    warnings: list[str]


@dataclass(frozen=True)
class Group(WorkloadImport):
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
    from runcast.formats.uploads import read_upload

    if not (sources := read_upload(path, options, remarks)):
        raise _nothing_to_store(remarks)
    return choose(sources, options, remarks)


def _import(
    db: Database, workloads: dict[str, list[Part]], options: ImportOptions, remarks: Remarks, grouped: bool = True
) -> dict[str, WorkloadImport]:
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
        outcomes = {name: _store_readings(session, name, each, options, remarks) for name, each in readings.items()}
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


def _store_readings(
    session: Session, name: str, readings: Sequence[Reading], options: ImportOptions, remarks: Remarks
) -> WorkloadImport:
    existing = find_workload(session, name, lock=True)
    workload = existing or create_workload(session, name, Dimensions.declare(readings[0].roles, {}))
    matcher = None if options.append else Matcher(session, workload, readings)
    created = duplicates = 0
    for reading in readings:
        _check_size_unit(session, workload, reading)
        kept = _last_attempts(session, workload, reading, remarks)
        if options.append:
            free_taken_ids(session, workload, reading.runs)
        new = matcher.unmatched(reading, kept) if matcher else kept
        stored = _store(session, name, reading, new)
        created, duplicates = created + stored.created, duplicates + stored.duplicates + len(kept) - len(new)
    columns = {column: how for reading in readings for column, how in reading.columns.items()}
    preview = [_preview(run, workload) for run in readings[0].runs[:_PREVIEWED_RUNS]]
    described = [ColumnRead(*column) for column in columns.items()]
    return WorkloadImport(created, duplicates, workload.roles, existing is None, described, preview)


def _store(session: Session, name: str, reading: Reading, chosen: Sequence[int]) -> Stored:
    runs = [reading.runs[at] for at in chosen]
    try:
        return store_runs(session, name, runs, lambda at: reading.place(chosen[at]), imported=True)
    except Conflict as conflict:
        remedy = "To keep both, import with `append`; if a table's ids only count its rows, `ignore` their column."
        raise Conflict(f"{conflict.detail} {remedy}") from None


def _preview(run: NewRun, workload: Workload) -> RunRead:
    return RunRead(plain_config(workload.dimensions.check(run.config)), run.runtime_s, run.status, run.finished_at)


def _check_size_unit(session: Session, workload: Workload, reading: Reading) -> None:
    """A size is in the user's own unit, which only the stored runs can show."""
    name = workload.dimensions.named("size")
    if not (reading.size_unit and name and workload.run_count):
        return
    latest = sa.select(CONFIG_TEXT).where(Run.workload_id == workload.id).order_by(Run.sequence.desc()).limit(1000)
    stored = [float(workload.dimensions.check(orjson.loads(text))[name]) for text in set(session.scalars(latest))]
    sizes = [size for run in reading.runs if isinstance(size := run.config.get(name), float)]
    if sizes and not 1 / _UNIT_GAP < median(sizes) / median(stored) < _UNIT_GAP:
        raise Invalid(
            f"{reading.place(0)}: {name!r} is {sizes[0]:g} in {reading.size_unit}, but the stored runs have "
            f"{min(stored):g} to {max(stored):g}, which looks like another unit. Give the size in theirs or, "
            "if the units do agree, say so by naming the column with `map`."
        )


def _last_attempts(session: Session, workload: Workload, reading: Reading, remarks: Remarks) -> Sequence[int]:
    """Leaves out attempts that a stored one followed, and excludes stored attempts that one of these followed."""
    if not (reading.attempts and workload.run_count):
        return range(len(reading.runs))
    others = {
        f"{application}_{other}": (run_id, other > attempt)
        for run_id, (application, attempt) in reading.attempts.items()
        for other in range(1, _MAX_ATTEMPTS + 1)
        if other != attempt
    }
    superseded = set()
    for stored in list(runs_with_ids(session, workload.id, list(others))):
        run_id, is_later = others[stored.id]
        if is_later:
            superseded.add(run_id)
            remarks.leave_out(SUPERSEDED, f"Job {run_id}")
        elif _exclude(session, workload, stored.id):
            remarks.warn(f"The stored run {stored.id} is now excluded. {SUPERSEDED}")
    return [at for at, run in enumerate(reading.runs) if run.id not in superseded]


def _exclude(session: Session, workload: Workload, run_id: str) -> bool:
    run = session.scalars(sa.select(Run).where(Run.workload_id == workload.id, Run.id == run_id)).one()
    if run.excluded:
        return False
    mark_excluded(session, workload, run, excluded=True, reason=SUPERSEDED)
    return True
