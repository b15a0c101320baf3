"""What an import will do to one workload. It is worked out without a lock, and carried out if nothing has changed."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import asdict
from datetime import datetime
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.formats.reading import Reading
from runcast.formats.run import NewRun
from runcast.modeling.dimensions import Dimensions
from runcast.services.runs.ingest import make_up_ids, note_new_runs
from runcast.services.runs.undated import place_undated
from runcast.services.runs.undo import is_blank, note_rewritten
from runcast.store.database import Database
from runcast.store.runs import StoredRun, last_sequence, rewrite_runs, runs_with_ids
from runcast.store.spans import Spans, covers, sequences_between, to_spans
from runcast.store.staging import Batch, StagedRuns
from runcast.store.tables import Import, ImportPart, Run, Workload
from runcast.store.workloads import find_workload, set_dimensions


class Outdated(Exception):
    """Another request changed the workload while the plan was being made."""


class Plan:
    def __init__(self, session: Session, name: str, removed: Set[int]) -> None:
        """`removed` has the runs that go with the import being replaced, and so count as not stored."""
        self.session, self.name, self.removed = session, name, removed
        self.workload = workload = find_workload(session, name)
        self._through = last_sequence(session, workload.id) if workload else 0
        self.stored_count = workload.run_count - len(removed) if workload else 0
        # What the file must fit, if anything. `dimensions` is what the workload will have.
        self.target = None if workload is None or is_blank(workload, len(removed)) else workload.dimensions
        self.dimensions = self.target or Dimensions({})
        self.readings: list[Reading] = []
        self.new: list[NewRun] = []
        self._ids: set[str | None] = set()
        self._placed: dict[str, datetime] = {}
        self.duplicates = self.updated = 0
        # The stored runs that the file has too.
        self.held: set[int] = set()
        self._held_spans: Spans = []
        # New and old values of stored runs' fields, by sequence.
        self.rewrites: dict[int, dict[str, Any]] = {}
        self._previous: dict[int, dict[str, Any]] = {}
        # Whether logs that were stored with other options would be read differently with these.
        self.reads_otherwise = False

    @property
    def batch(self) -> Batch:
        return Batch(self.new, self._placed)

    def stored(self, query: sa.Select[*tuple[Any, ...]]) -> Iterator[StoredRun]:
        """The workload's runs, by a query whose first column is the sequence."""
        if self.workload and self.stored_count:
            rows = self.session.connection().execute(query.where(Run.workload_id == self.workload.id))
            yield from (row for row in rows if row[0] not in self.removed) if self.removed else rows

    def stored_by_id(self, ids: Sequence[str]) -> dict[str, StoredRun]:
        rows = runs_with_ids(self.session, self.workload.id, ids) if self.workload and self.stored_count else ()
        return {row.id: row for row in rows if row.sequence not in self.removed}

    def stored_by(self, run: StoredRun) -> Import | None:
        """None if the run was posted, or imported before imports were recorded."""
        return next((record for record, owned in self._imports if covers(owned, run.sequence)), None)

    def count_duplicate(self, sequence: int | None) -> None:
        """Without a sequence, the run is twice in the upload."""
        self.duplicates += 1
        if sequence is not None:
            self.held.add(sequence)

    def rewrite(self, run: StoredRun, fields: Mapping[str, Any]) -> bool:
        """Whether that changes anything."""
        changed = {name: value for name, value in fields.items() if getattr(run, name) != value}
        if changed:
            self.rewrites.setdefault(run.sequence, {}).update(changed)
            self._previous.setdefault(run.sequence, {}).update({name: getattr(run, name) for name in changed})
        return bool(changed)

    def finish(self) -> None:
        self._ids = {run.id for run in self.new}
        make_up_ids(self.new)
        if placed := {id(run): moment for reading in self.readings for run, moment in place_undated(reading)}:
            self._placed = {str(run.id): placed[id(run)] for run in self.new if id(run) in placed}
        if self.workload and self.removed:
            self._keep_exclusions(self.workload)
        if self.workload:
            self._held_spans = to_spans(sequences_between(self.session, self.workload.id, self.held), self.held)

    def check(self, session: Session, workload: Workload) -> None:
        """That the stored workload, now locked, is as the plan found it. Runs posted since seldom matter."""
        if self.workload is None or _state(workload) != _state(self.workload):
            raise Outdated
        if workload.run_count != self.workload.run_count:
            since = sa.select(Run.id).where(Run.workload_id == workload.id, Run.sequence > self._through)
            if self.dimensions.roles != workload.roles or self._ids.intersection(session.scalars(since)):
                raise Outdated

    def carry_out(self, db: Database, session: Session, workload: Workload, staged: StagedRuns, record: Import) -> None:
        before, owned = workload.dimensions, []
        set_dimensions(workload, self.dimensions)
        rewrite_runs(session, self.rewrites)
        if self.new and (owned := staged.insert(workload, self.batch, record)):
            note_new_runs(session, workload, len(self.new))
        previous: dict[str, Any] = {"runs": {str(sequence): old for sequence, old in self._previous.items()}}
        if is_changed := self.target is not None and before != self.dimensions:
            through = last_sequence(session, workload.id)
            previous["dimensions"] = {"before": asdict(before), "after": asdict(self.dimensions), "through": through}
        if is_changed or self.rewrites:
            note_rewritten(db, session, workload)
        workload.from_import |= self.workload is None
        workload.import_revision += 1
        part = ImportPart(import_id=record.id, workload_id=workload.id, owned=owned, held=self._held_spans)
        part.created, part.duplicates, part.updated = len(self.new), self.duplicates, self.updated
        part.previous = previous if is_changed or self.rewrites else None
        session.add(part)

    def _keep_exclusions(self, workload: Workload) -> None:
        """A run that the user had excluded stays so in its replacement."""
        query = sa.select(Run.id, Run.exclusion_reason).where(Run.workload_id == workload.id, Run.excluded)
        reasons = dict(self.session.execute(query).all())
        for run in self.new if reasons else ():
            if run.id in reasons and not is_automatic(reasons[run.id]):
                run.excluded, run.exclusion_reason = True, reasons[run.id]

    @cached_property
    def _imports(self) -> list[tuple[Import, Spans]]:
        query = sa.select(Import, ImportPart.owned).join(ImportPart).join(Workload).where(Workload.name == self.name)
        return list(self.session.execute(query))


LACKS = "Its log gives no"


def is_automatic(reason: str | None) -> bool:
    """Whether the run was excluded for lack of a dimension, and so is let in once it has that."""
    return reason is not None and reason.startswith(LACKS)


def _state(workload: Workload) -> object:
    return workload.id, workload.import_revision, workload.dimensions, workload.from_import, workload.described
