"""Storing the runs in a user's file: all of them or none, in one workload or one for each job or value of a field."""

import hashlib
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.errors import Conflict, Invalid, Unavailable
from runcast.formats.job_source import JobSource
from runcast.formats.options import ImportOptions
from runcast.formats.reading import Remarks, naming
from runcast.formats.selection import Part, check_ignored, check_unmixed, choose, count_entries
from runcast.services.runs.answers import (
    Group,
    Imported,
    ImportedGroups,
    describe_group,
    nothing_to_store,
)
from runcast.services.runs.arrivals import admit_arrivals
from runcast.services.runs.filling import fill_plan
from runcast.services.runs.logs import exclude
from runcast.services.runs.plan import Outdated, Plan
from runcast.services.runs.rivals import is_read_otherwise, offer_to_replace, with_repeats, workload_names
from runcast.services.runs.routing import Destination, Router
from runcast.services.runs.undo import Withdrawal, get_import, take_back, workloads_of
from runcast.store.database import Database, now
from runcast.store.removal import set_aside
from runcast.store.revision import announce_change
from runcast.store.staging import has_arrivals, staging
from runcast.store.tables import Arrival, Import, Workload
from runcast.store.workloads import check_name, create_workloads, lock_workloads

_MAX_PLANS = 20
# These say what to do with a file's runs. The others say how to read it, or which part.
_INSTRUCTIONS = {"dry_run", "replace", "confirm", "source", "ended_only"}


def import_file(db: Database, name: str, path: Path, options: ImportOptions) -> Imported:
    check_name(name)
    answer = _Upload(path, Destination(workload=name), options).store(db)
    outcome = {field: value for field, value in vars(answer.workloads[0]).items() if field != "workload"}
    return Imported(**outcome, import_id=answer.import_id, left_out=answer.left_out, warnings=answer.warnings)


def import_groups(db: Database, path: Path, field: str | None, prefix: str, options: ImportOptions) -> ImportedGroups:
    """Without a field, there is a workload for each job."""
    return _Upload(path, Destination(field=field, prefix=prefix), options).store(db)


@dataclass(frozen=True)
class _Draft:
    plans: list[Plan]
    groups: list[Group]
    remarks: Remarks
    # The imports to take back, and what that does to each of their workloads.
    replaced: list[str]
    withdrawals: dict[Workload, Withdrawal]


class _Upload:
    def __init__(self, path: Path, destination: Destination, options: ImportOptions) -> None:
        # Loading every reader would slow each start of the service by a twentieth.
        from runcast.formats.uploads import read_upload

        self._destination, self._options, self._remarks = destination, options, Remarks()
        self._parts = []
        if sources := read_upload(path, options, self._remarks):
            check_ignored(sources, options)
            self._parts = choose(sources, options, self._remarks)
        with path.open("rb") as file:
            self._digest = hashlib.file_digest(file, "sha256").hexdigest()
        self._given = options.model_dump(include=set(ImportOptions.model_fields) - _INSTRUCTIONS, exclude_defaults=True)

    def store(self, db: Database) -> ImportedGroups:
        """All the work but the writing is done without a lock, and again if another request has come between."""
        for _ in range(_MAX_PLANS):
            # A plan that could not see another import's runs would store them again.
            admit_arrivals(db)
            with db.read() as session:
                draft = self._draft_unless_repeated(session)
            try:
                import_id = None if self._options.dry_run else self._write(db, draft)
            except Outdated:
                continue
            finally:
                # The import's runs or, if it failed, those set aside. A worker does this if it cannot be done here.
                with suppress(Unavailable):
                    admit_arrivals(db)
            counts = (
                sum(getattr(each, name) for each in draft.groups) for name in ("created", "duplicates", "updated")
            )
            created, duplicates, updated = counts
            left_out, warnings = list(draft.remarks.left_out.values()), draft.remarks.warnings
            return ImportedGroups(import_id, created, duplicates, updated, draft.groups, left_out, warnings)
        raise Unavailable("Other requests kept changing these workloads, so nothing was stored. Import it again.")

    def _draft_unless_repeated(self, session: Session) -> _Draft:
        """Refuses a file that is already stored under other options, which would otherwise be stored twice."""
        options = self._options
        replaced = with_repeats(session, get_import(session, options.replace)) if options.replace else []
        same_file = sa.select(Import).where(Import.digest == self._digest, Import.id.not_in(replaced))
        found = [] if options.append else session.scalars(same_file.order_by(Import.id.desc())).all()
        rivals = {each: workload_names(session, each) for each in found if is_read_otherwise(each.options, self._given)}
        try:
            draft = self._draft(session, replaced)
        except (Invalid, Conflict):
            # It may be the earlier reading that the file does not fit. If not, this raises the file's own fault.
            for rival, names in rivals.items():
                if any(plan.name in names for plan in self._draft(session, with_repeats(session, rival)).plans):
                    raise offer_to_replace(rival) from None
            raise
        # Logs that are sent with no word on how to read them are simply known.
        is_asked = bool(self._given) or self._destination.workload is not None
        changed = {plan.name for plan in draft.plans if plan.new or (plan.reads_otherwise and is_asked)}
        for rival, names in rivals.items():
            if changed & names or (names and options.job_pattern not in (None, rival.options.get("job_pattern"))):
                raise offer_to_replace(rival)
        return draft

    def _draft(self, session: Session, replaced: list[str]) -> _Draft:
        destination, read = self._destination, self._remarks
        remarks = Remarks(deepcopy(read.left_out), list(read.warnings), read.disowned)
        touched = workloads_of(session, replaced) if replaced else []
        withdrawals = {workload: Withdrawal(session, workload, replaced) for workload in touched}
        removed = {workload.name: each.removed for workload, each in withdrawals.items()}
        router = Router(session, destination, self._options, removed, remarks)
        routes, disowned = router.route(self._parts), router.disowned()
        plans, groups = [], []
        for name in sorted({*routes, *(disowned if destination.is_by_job and not destination.prefix else ())}):
            parts, blank = routes.get(name, []), partial(Plan, session, name, removed.get(name, set()))
            plan = self._filled(blank, parts, remarks, is_named=name in router.named) if parts else blank()
            if plan is None:
                continue
            for run in plan.stored_by_id(list(disowned.get(name, ()))).values():
                plan.updated += exclude(plan, run, disowned[name][run.id], remarks)
            if plan.readings or plan.rewrites:
                plan.finish()
                plans.append(plan)
                groups.append(describe_group(plan, parts))
        if not plans:
            raise nothing_to_store(remarks)
        return _Draft(plans, groups, remarks, replaced, withdrawals)

    def _filled(
        self, blank: Callable[[], Plan], parts: Sequence[Part], remarks: Remarks, is_named: bool
    ) -> Plan | None:
        """Neither a stray table nor a job whose logs do not fit its workload may keep the other logs out."""
        plan, options, destination = blank(), self._options, self._destination
        if destination.field:
            # Within a workload the field never varies.
            options = options.model_copy(update={"ignore": [*options.ignore, destination.field]})
        try:
            with naming("" if destination.workload else f"For the workload {plan.name!r}: "):
                if is_named or destination.field:
                    check_unmixed(parts, options, plan.target, not is_named, remarks)
                fill_plan(plan, parts, options, remarks, destination.is_by_job)
        except Invalid as error:
            logs, all_logs = _logs(parts), _logs(self._parts)
            has_tables, is_mix = len(logs) < len(parts), "names" in error.members
            if has_tables and all_logs and not (is_mix and logs):
                lost, kept = count_entries(parts) - count_entries(logs), logs
            elif not has_tables and destination.is_by_job and count_entries(logs) < count_entries(self._parts):
                lost, kept = count_entries(logs), []
            else:
                raise
            remarks.leave_out(error.detail.removesuffix(" Nothing was stored."), count=lost)
            return self._filled(blank, kept, remarks, is_named) if kept else None
        return plan

    def _write(self, db: Database, draft: _Draft) -> str:
        plans = {plan.name: plan for plan in draft.plans}
        new = {name: plan for name, plan in plans.items() if plan.workload is None}
        into_stored = {name: plan.batch for name, plan in plans.items() if name not in new}
        doomed = {workload: sorted(each.removed) for workload, each in draft.withdrawals.items()}
        owners = {workload: each.parts[0].import_id for workload, each in draft.withdrawals.items()}
        with (
            set_aside(db, doomed, owners),
            staging(db, {name: plan.batch for name, plan in new.items()}, into_stored) as (session, staged),
        ):
            expected = {each.name: each.import_revision for each in doomed}
            created = create_workloads(session, {name: new[name].dimensions for name in new}, staged.reserved_ids)
            workloads = lock_workloads(session, {*plans, *expected})
            revisions = {name: each.import_revision for name, each in workloads.items() if name in expected}
            _check_none_arriving(session, [each.id for each in workloads.values()], draft.replaced)
            if created != new.keys() or not plans.keys() <= workloads.keys() or revisions != expected:
                raise Outdated
            for name in into_stored:
                plans[name].check(session, workloads[name])
            if draft.replaced:
                held = {name: plan.held for name, plan in plans.items()}
                take_back(db, session, draft.replaced, [workloads[name] for name in revisions], held)
            record = self._record(session)
            for name, plan in plans.items():
                plan.carry_out(db, session, workloads[name], staged, record)
            if draft.replaced:
                announce_change(session)
            return record.id

    def _record(self, session: Session) -> Import:
        moment = now(session)
        # Ids sort by time, which is the order they are listed in.
        import_id = f"{int(moment.timestamp() * 1e6):x}{uuid.uuid4().hex[:3]}"
        source = self._options.source
        record = Import(id=import_id, source=source, digest=self._digest, options=self._given, created_at=moment)
        session.add(record)
        session.flush()
        return record


def _check_none_arriving(session: Session, workload_ids: Sequence[int], replaced: Sequence[str]) -> None:
    """Runs that are due are let in before the next plan. Those set aside may be away for minutes."""
    of_others = Arrival.import_id.not_in(replaced)
    if not has_arrivals(session, workload_ids, of_others):
        return
    if has_arrivals(session, workload_ids, of_others, Arrival.aside_until > now(session)):
        raise Unavailable("A large import into this workload is being replaced. Try again shortly.")
    raise Outdated


def _logs(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if isinstance(part[0], JobSource)]
