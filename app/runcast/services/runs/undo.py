"""Listing imports, and taking one back."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.errors import NotFound, quote
from runcast.modeling.dimensions import Dimensions
from runcast.services.paging import Page, Paging, page
from runcast.services.training.jobs import retrain
from runcast.services.training.registry import choose
from runcast.services.training.schedule import note_change
from runcast.services.workloads import remove_workload
from runcast.store.database import Database
from runcast.store.removal import is_many, remove_ahead
from runcast.store.revision import announce_change
from runcast.store.runs import last_sequence, rewrite_runs
from runcast.store.spans import Spans, from_spans, sequences_between, to_spans
from runcast.store.tables import Check, Import, ImportPart, ModelVersion, Run, Workload
from runcast.store.workloads import get_workload, lock_workloads, set_dimensions


@dataclass(frozen=True)
class ImportInfo:
    id: str
    source: str | None
    created_at: datetime
    # Those that were given.
    options: dict[str, Any]
    created: int
    duplicates: int
    updated: int
    workloads: list[str]


@dataclass
class Undone:
    removed: int = 0
    # Runs that it had stored, and that stay because another import holds them too.
    kept: int = 0
    # Runs that it had updated, and that are as they were again.
    restored: int = 0
    deleted_workloads: list[str] = field(default_factory=list)


def list_imports(db: Database, paging: Paging, workload: str | None = None) -> Page[ImportInfo]:
    """Newest first. One whose workloads have all been deleted is not listed."""
    with db.read() as session:
        has_part = sa.exists().where(ImportPart.import_id == Import.id)
        if workload is not None:
            has_part = has_part.where(ImportPart.workload_id == get_workload(session, workload).id)
        found = page(session, sa.select(Import).where(has_part), Import.id, paging, lambda each: each, descending=True)
        counts = (ImportPart.created, ImportPart.duplicates, ImportPart.updated)
        query = sa.select(ImportPart.import_id, Workload.name, *counts).join(Workload).order_by(Workload.name)
        ids, parts = [each.id for each in found.items], defaultdict(list)
        for import_id, *part in session.execute(query.where(ImportPart.import_id.in_(ids))):
            parts[import_id].append(part)
        return Page([_describe(each, parts[each.id]) for each in found.items], found.next)


def _describe(record: Import, parts: list[list[Any]]) -> ImportInfo:
    names, *counts = zip(*parts, strict=True) if parts else ((),) * 4
    created, duplicates, updated = map(sum, counts)
    return ImportInfo(
        record.id, record.source, record.created_at, record.options, created, duplicates, updated, list(names)
    )


def undo_import(db: Database, import_id: str) -> Undone:
    """If that stops halfway, the import is still listed, and can be taken back again."""
    with db.read() as session:
        touched = workloads_of(session, [import_id])
        touched = touched if is_many(db, sum(each.run_count for each in touched)) else ()
        doomed = {each: sorted(Withdrawal(session, each, [import_id]).removed) for each in touched}
    removed_ahead = remove_ahead(db, doomed)
    with db.write() as session:
        workloads = lock_workloads(session, [each.name for each in workloads_of(session, [import_id])]).values()
        get_import(session, import_id)
        undone = take_back(db, session, [import_id], workloads)
        undone.removed += removed_ahead
        announce_change(session)
        return undone


def get_import(session: Session, import_id: str) -> Import:
    found = session.get(Import, import_id) if import_id.isalnum() else None
    if found is None:
        raise NotFound(f"There is no import {quote(import_id)}; it may have been taken back. See `GET /v1/imports`.")
    return found


def workloads_of(session: Session, import_ids: Sequence[str]) -> Sequence[Workload]:
    touched = sa.select(ImportPart.workload_id).where(ImportPart.import_id.in_([*filter(str.isalnum, import_ids)]))
    return session.scalars(sa.select(Workload).where(Workload.id.in_(touched))).all()


class Withdrawal:
    """What taking some imports back would do to a workload's runs."""

    def __init__(self, session: Session, workload: Workload, import_ids: Collection[str]) -> None:
        query = sa.select(ImportPart).where(ImportPart.workload_id == workload.id).order_by(ImportPart.import_id)
        parts = session.scalars(query).all()
        self.parts = [part for part in parts if part.import_id in import_ids]
        self.others = [part for part in parts if part.import_id not in import_ids]
        owned = [span for part in self.parts for span in part.owned]
        self._ordered = sequences_between(session, workload.id, [end for span in owned for end in span])
        self.removed = from_spans(self._ordered, owned)
        # A run that another import holds too will go with that one.
        self.heirs: list[tuple[ImportPart, set[int]]] = []
        for other in self.others:
            if inherited := self.removed & from_spans(self._ordered, other.held):
                self.heirs.append((other, inherited))
                self.removed -= inherited

    def spans(self, sequences: set[int]) -> Spans:
        return to_spans(self._ordered, sequences)


def take_back(
    db: Database,
    session: Session,
    import_ids: Sequence[str],
    workloads: Iterable[Workload],
    refilled: Mapping[str, Collection[int]] | None = None,
) -> Undone:
    """`workloads` are locked. `refilled` has those that a replacement goes into, with the runs that it holds."""
    undone = Undone()
    for workload in workloads:
        held = (refilled or {}).get(workload.name)
        withdrawal = Withdrawal(session, workload, import_ids)
        for heir, inherited in withdrawal.heirs:
            heir.owned = heir.owned + withdrawal.spans(inherited)
            undone.kept += len(inherited)
        _remove_runs(session, workload, withdrawal.spans(withdrawal.removed), len(withdrawal.removed))
        restored = sum(_restore(session, workload, part, withdrawal.others, held) for part in withdrawal.parts[::-1])
        undone.removed, undone.restored = undone.removed + len(withdrawal.removed), undone.restored + restored
        workload.import_revision += 1
        if held is None and is_blank(workload) and not (workload.tags or workload.deadline_s):
            undone.deleted_workloads.append(workload.name)
            remove_workload(session, workload)
        elif withdrawal.removed or restored:
            note_rewritten(db, session, workload)
    session.flush()
    session.execute(sa.delete(Import).where(Import.id.in_(import_ids)))
    return undone


def is_blank(workload: Workload, removed: int = 0) -> bool:
    """Whether nothing holds it to its dimensions."""
    return workload.from_import and workload.run_count == removed and not workload.described


def note_rewritten(db: Database, session: Session, workload: Workload) -> None:
    note_change(session, workload)
    if workload.run_count or workload.described:
        retrain(db, session, workload)


def _remove_runs(session: Session, workload: Workload, spans: Spans, count: int) -> None:
    if not spans:
        return
    live_before = session.scalar(sa.select(Run.live_version).where(Run.sequence == spans[0][0]))
    for first, last in spans:
        for table, sequence in ((Run, Run.sequence), (Check, Check.run_sequence)):
            rows = sa.delete(table).where(table.workload_id == workload.id, sequence.between(first, last))
            session.execute(rows, execution_options={"synchronize_session": False})
    workload.run_count -= count
    newest = last_sequence(session, workload.id)
    # SQLite gives the numbers of its last rows out again.
    workload.checked_through = min(workload.checked_through, newest)
    if not workload.run_count:
        workload.chosen_version, workload.drifts, workload.recent_accuracy = None, [], None
    is_as_before = newest < spans[0][0] and live_before and live_before != workload.chosen_version
    if live_before and is_as_before and session.get(ModelVersion, (workload.id, live_before)):
        choose(session, workload, live_before, "an import was taken back")


def _restore(
    session: Session, workload: Workload, part: ImportPart, others: Sequence[ImportPart], held: Collection[int] | None
) -> int:
    """Puts back what the import overwrote, but for what a later one has read the same way."""
    if not part.previous:
        return 0
    previous = {int(sequence): fields for sequence, fields in part.previous["runs"].items()}
    later = [other for other in others if other.import_id > part.import_id]
    ordered = sequences_between(session, workload.id, previous)
    spared = from_spans(ordered, [span for other in later for span in other.held]).union(held or ())
    restored = {at: previous[at] for at in ordered if at in previous and at not in spared}
    if dimensions := part.previous.get("dimensions"):
        is_unused = held is None and not later and last_sequence(session, workload.id) <= dimensions["through"]
        if is_unused and workload.dimensions == Dimensions(**dimensions["after"]):
            set_dimensions(workload, Dimensions(**dimensions["before"]))
        elif dimensions["before"]["roles"] != dimensions["after"]["roles"]:
            return 0
    roles = workload.roles.keys()
    restored = {at: fields for at, fields in restored.items() if fields.get("config", {}).keys() <= roles}
    for at, fields in restored.items():
        if moment := fields.get("finished_at"):
            restored[at] = fields | {"finished_at": datetime.fromisoformat(moment)}
    rewrite_runs(session, restored)
    return len(restored)
