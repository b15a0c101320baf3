"""Storing what was read for one workload."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median

import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session

from app.errors import Conflict, Invalid
from app.formats.jobs import SUPERSEDED
from app.formats.options import ImportOptions
from app.formats.reading import Reading, Remarks
from app.formats.run import NewRun, RunStatus
from app.modeling.dimensions import Dimensions, plain_config
from app.services.intake import Stored, store_runs
from app.services.matching import Matcher, free_taken_ids
from app.services.runs import mark_excluded
from app.store.runs import CONFIG_TEXT, runs_with_ids
from app.store.tables import Run, Workload
from app.store.workloads import create_workload, find_workload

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
class Outcome(Stored):
    columns: list[ColumnRead]
    # The first few runs, as they were read.
    preview: list[RunRead]


def store_readings(
    session: Session, name: str, readings: Sequence[Reading], options: ImportOptions, remarks: Remarks
) -> Outcome:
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
    return Outcome(created, duplicates, workload.roles, existing is None, described, preview)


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
