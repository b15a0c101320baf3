"""Reading a workload's share of a file, and working out which of its runs are new."""

from collections.abc import Sequence

from runcast.common.errors import Conflict
from runcast.formats.job_source import JobSource
from runcast.formats.options import ImportOptions
from runcast.formats.reading import Reading, Remarks
from runcast.formats.run import NewRun
from runcast.formats.selection import Part
from runcast.modeling.dimensions import Dimensions
from runcast.services.runs.duplicates import DuplicateFinder
from runcast.services.runs.ingest import check_runs, without_duplicates
from runcast.services.runs.logs import Logs
from runcast.services.runs.plan import Plan
from runcast.services.runs.units import check_runtimes, settle_size_unit

# A reading, the positions of its runs that can be stored, and its logs unless it is a table's.
_Read = tuple[Reading, Sequence[int], Logs | None]


def fill_plan(plan: Plan, parts: Sequence[Part], options: ImportOptions, remarks: Remarks, by_job: bool) -> None:
    every = _read(plan, parts, options, remarks, by_job)
    finder = None if options.append else DuplicateFinder(plan, plan.readings)
    taken: dict[str, NewRun] = {}
    for reading, chosen, logs in every:
        with_id = [at for at in chosen if reading.runs[at].id is not None]
        without_id = [at for at in chosen if reading.runs[at].id is None]
        if logs:
            logs.add(reading, with_id, taken)
        elif with_id:
            _add_rows(plan, reading, with_id, taken, options)
        if finder:
            finder.add(reading, without_id)
        else:
            plan.new += map(reading.runs.__getitem__, without_id)
    # Only a table leaves its unit open.
    if not options.confirm and any(logs is None for _, _, logs in every):
        check_runtimes(plan)


def _read(plan: Plan, parts: Sequence[Part], options: ImportOptions, remarks: Remarks, by_job: bool) -> list[_Read]:
    every: list[_Read] = []
    for source, entries in parts:
        logs = Logs(plan, source, entries, options, remarks) if isinstance(source, JobSource) else None
        if logs and len(parts) == 1:
            logs.revise_dimensions()
        target = plan.dimensions if plan.target or every else None
        reading = logs.read(target) if logs else source.read(entries, options, target, remarks)
        if not (reading.runs or logs):
            continue
        plan.dimensions = target or Dimensions.declare(reading.roles, {})
        settle_size_unit(plan, reading, options, is_known=logs is not None and logs.are_known)
        chosen = logs.fill_gaps(reading, is_lenient=by_job) if logs else range(len(reading.runs))
        # An attempt that a stored one followed is no run, but no reason to refuse the file either.
        if chosen or not reading.runs:
            _check(reading, chosen, plan.dimensions)
            every.append((reading, chosen, logs))
            plan.readings.append(reading)
    return every


def _check(reading: Reading, chosen: Sequence[int], dimensions: Dimensions) -> None:
    check_runs([reading.runs[at] for at in chosen], dimensions, lambda at: reading.place(chosen[at]))


def _add_rows(
    plan: Plan, reading: Reading, chosen: Sequence[int], taken: dict[str, NewRun], options: ImportOptions
) -> None:
    """A table's ids are the user's own, so one with other content is a mistake to point out."""
    runs = [reading.runs[at] for at in chosen]
    stored = plan.stored_by_id([str(run.id) for run in runs])
    if options.append:
        for run in runs:
            if run.id in stored or taken.setdefault(str(run.id), run) is not run:
                run.id = None
        plan.new += runs
        return
    try:
        new = without_duplicates(runs, stored, taken, plan.dimensions, lambda at: reading.place(chosen[at]))
    except Conflict as conflict:
        clash = stored.get(str(runs[conflict.members["position"]].id))
        remedy = "To keep both, import with `append`; if a table's ids only count its rows, `ignore` their column."
        if earlier := clash and plan.stored_by(clash):
            remedy += f" To take back the import that stored it, import with `replace={earlier.id}`."
            raise Conflict(f"{conflict.detail} {remedy}", replace=earlier.id) from None
        raise Conflict(f"{conflict.detail} {remedy}") from None
    plan.new += new
    plan.duplicates += len(runs) - len(new)
    plan.held.update(row.sequence for row in stored.values())
