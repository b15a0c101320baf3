"""Logs against what is stored: each job is one run, however often and by whichever reader its log is read."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from runcast.common.errors import quote
from runcast.formats.job_dimensions import MOST_LACKING
from runcast.formats.job_source import JobSource
from runcast.formats.jobs import SUPERSEDED, LoggedJob
from runcast.formats.options import ImportOptions
from runcast.formats.reading import Reading, Remarks
from runcast.formats.run import NewRun
from runcast.modeling.dimensions import Dimensions, plain
from runcast.services.runs.plan import LACKS, Plan, is_automatic
from runcast.services.runs.same_job import has_its_runtime, has_its_start, spare_ids
from runcast.store.runs import HAPPENED_AT, StoredRun
from runcast.store.tables import Import, Run

_MAX_ATTEMPTS = 16
_CONTENT = ("runtime_s", "status", "failure_reason")
_SHAPING_OPTIONS = {"set", "map", "ignore", "timezone"}


class Logs:
    """One format's logs for one workload."""

    def __init__(
        self, plan: Plan, source: JobSource, chosen: Sequence[int], options: ImportOptions, remarks: Remarks
    ) -> None:
        self._plan, self._source, self._options, self._remarks = plan, source, options, remarks
        self._chosen = self._last_attempts(chosen) if plan.stored_count else chosen
        self._jobs = jobs = [source.jobs[at] for at in self._chosen]
        self._stored = plan.stored_by_id([each for job in jobs if job.id for each in (job.id, *job.former_ids)])
        self._stored |= plan.stored_by_id([each for job in jobs if job.id in self._stored for each in self._spare(job)])
        # Each job's stored run, by its position.
        self._matches = {} if options.append else self._match()
        self._given = options.model_dump(include=_SHAPING_OPTIONS, exclude_defaults=True)

    @property
    def are_known(self) -> bool:
        """Whether the workload has some of these logs, and so counts sizes as they do."""
        return any(stored.imported for stored in self._matches.values())

    def read(self, target: Dimensions | None) -> Reading:
        return self._source.read(self._chosen, self._options, target, self._remarks)

    def revise_dimensions(self) -> None:
        """Dimensions that were guessed from an earlier reading of these logs follow the present one."""
        plan, workload, current = self._plan, self._plan.workload, self._plan.dimensions
        if not (plan.target and workload and workload.from_import) or workload.described or current.defaults:
            return
        if not (self._jobs and current.roles.keys() <= {*self._source.facts, *self._options.supplied}):
            return
        fresh = self._source.read(self._chosen, self._options, None, Remarks())
        if fresh.roles == current.roles:
            return
        reread = {at: run for at, run in self._matches.items() if self._is_read_again(at, run, fresh.runs[at])}
        roles = dict(current.roles)
        if (size := current.named("size")) and size not in fresh.roles and self._no_longer_give(size, reread):
            del roles[size]
        # The other runs have no value for a new dimension.
        succeeded = plan.stored(sa.select(Run.sequence).where(Run.status != "failed"))
        sequences = {run.sequence for run in reread.values()}
        if all(row.sequence in sequences for row in succeeded):
            roles |= {name: role for name, role in fresh.roles.items() if role not in current.roles.values()}
        if roles != current.roles:
            self._change_roles(Dimensions.declare(roles, {}).roles, fresh)

    def fill_gaps(self, reading: Reading, is_lenient: bool) -> list[int]:
        """Completes the configurations, and returns the positions of the runs that are now whole.

        A failed run is taken to have been like its neighbour. So is another if `is_lenient`, but it is then excluded.
        """
        names, runs = self._plan.dimensions.roles.keys(), reading.runs
        gaps = [at for at, run in enumerate(runs) if not names <= run.config.keys()]
        if not gaps:
            return list(range(len(runs)))
        whole = sorted((run for run in runs if names <= run.config.keys() and run.status != "failed"), key=_moment)
        latest, left_out = {} if whole else self._latest_config(), set()
        for at in gaps:
            run, stored = runs[at], self._matches.get(at)
            lacking = quote(next(name for name in names if name not in run.config))
            neighbour = whole[max(bisect(whole, _moment(run), key=_moment) - 1, 0)].config if whole else latest
            if stored and not is_automatic(stored.exclusion_reason):
                run.config = neighbour | self._config_of(stored) | run.config
            elif neighbour and (stored or is_lenient or run.status == "failed"):
                run.config = neighbour | (self._config_of(stored) if stored else {}) | run.config
                if run.status != "failed":
                    run.excluded, run.exclusion_reason = True, f"{LACKS} {lacking}; this value is a neighbouring run's."
                    if not stored:
                        self._remarks.warn(f"Runs whose logs lack their job's {lacking} are stored as excluded.")
            if not names <= run.config.keys():
                remedy = "Supply it with `set` or `map`, or give the workload a default."
                why = f"The log gives no {lacking}, which the workload has. {remedy}"
                self._remarks.leave_out(why, reading.place(at))
                left_out.add(at)
        return [at for at in range(len(runs)) if at not in left_out]

    def add(self, reading: Reading, chosen: Sequence[int], taken: dict[str, NewRun]) -> None:
        """Puts runs that have ids in the plan. `taken` has the upload's new runs so far, by id."""
        for at in chosen:
            job, run = self._jobs[at], reading.runs[at]
            if stored := self._matches.get(at):
                self._read_again(at, stored, run)
                self._absorb(job, stored)
            elif job.id and job.id not in taken and job.id not in self._stored:
                taken[job.id] = run
                self._plan.new.append(run)
            else:
                self._add_under_a_spare_id(job, run, taken)

    def _add_under_a_spare_id(self, job: LoggedJob, run: NewRun, taken: dict[str, NewRun]) -> None:
        ids = [str(job.id), *spare_ids(job)]
        if self._options.append:
            run.id = None
        elif any(each in taken and has_its_runtime(job, taken[each]) for each in ids):
            return self._plan.count_duplicate(None)
        elif free := next((each for each in ids if each not in taken and each not in self._stored), None):
            self._remarks.warn(f"{job.place}: Another job has the id {job.id}, so this one's id gains its runtime.")
            run.id, taken[free] = free, run
        else:
            return self._plan.count_duplicate(None)
        return self._plan.new.append(run)

    def _spare(self, job: LoggedJob) -> list[str]:
        return [] if has_its_runtime(job, self._stored[str(job.id)]) else spare_ids(job)

    def _match(self) -> dict[int, StoredRun]:
        matches: dict[int, StoredRun] = {}
        for is_same in (has_its_runtime, has_its_start) if self._stored else ():
            claimed = {run.sequence for run in matches.values()}
            for at, job in enumerate(self._jobs):
                if job.id and at not in matches:
                    ids = (job.id, *job.former_ids, *(self._spare(job) if job.id in self._stored else ()))
                    for run in filter(None, map(self._stored.get, ids)):
                        if run.sequence not in claimed and is_same(job, run):
                            matches[at] = run
                            break
        return matches

    def _read_again(self, at: int, stored: StoredRun, run: NewRun) -> None:
        plan = self._plan
        fields: dict[str, Any] = {name: getattr(run, name) for name in _CONTENT}
        fields |= {"finished_at": run.finished_at or stored.finished_at}
        if not stored.profile_dropped:
            fields["profile"] = run.profile_document
        if run.config != plan.dimensions.defaults | stored.config:
            fields["config"] = run.config
        if run.settings:
            fields["settings"] = (stored.settings or {}) | run.settings
        if is_automatic(stored.exclusion_reason) or (run.excluded and not stored.excluded):
            fields |= {"excluded": run.excluded, "exclusion_reason": run.exclusion_reason}
        differs = stored.sequence not in plan.held and any(getattr(stored, name) != fields[name] for name in fields)
        if differs and self._is_read_again(at, stored, run):
            plan.rewrite(stored, fields)
            plan.held.add(stored.sequence)
            plan.updated += 1
            return
        if differs and (earlier := self._read_otherwise_by(stored)):
            plan.reads_otherwise = True
            self._remarks.warn(
                f"Some logs were imported with other options, and stay as they are. To read them with these, "
                f"import with `replace={earlier.id}`."
            )
        elif differs and at in self._overridden:
            self._remarks.warn(
                "Some logs were imported with values that they do not give, as by `set` or `map`, and stay as they "
                "are. To read them without those, import them into a new workload."
            )
        plan.count_duplicate(stored.sequence)

    def _is_read_again(self, at: int, stored: StoredRun, run: NewRun) -> bool:
        """What a user posted or gave as options stands, and so does a fuller copy of the log."""
        job = self._jobs[at]
        is_shorter = not job.ended and job.runtime_s < (stored.runtime_s or 0)
        is_thinner = (stored.profile or stored.profile_dropped) and not run.profile and run.status == stored.status
        is_the_users = not stored.imported or self._read_otherwise_by(stored) or at in self._overridden
        return not (is_shorter or is_thinner or is_the_users)

    @cached_property
    def _overridden(self) -> set[int]:
        """The jobs whose runs were stored with no record of the options, and have a value that no reader gives."""
        plan = self._plan
        unrecorded = [
            at
            for at, run in self._matches.items()
            if run.imported and not (self._jobs[at].was_read_in_parts or plan.stored_by(run))
        ]
        if not (unrecorded and plan.target):
            return set()
        possible = self._source.possible_configs([self._chosen[at] for at in unrecorded], self._options, plan.target)
        return {
            at
            for at, configs in zip(unrecorded, possible, strict=True)
            for name, value in self._matches[at].config.items()
            if str(plain(value)) not in (str(plain(each[name])) for each in configs if name in each)
        }

    def _read_otherwise_by(self, stored: StoredRun) -> Import | None:
        record = self._plan.stored_by(stored)
        given = record and {name: value for name, value in record.options.items() if name in _SHAPING_OPTIONS}
        return record if record and given != self._given else None

    def _absorb(self, job: LoggedJob, match: StoredRun) -> None:
        for other in filter(None, map(self._stored.get, job.former_ids)):
            is_its = other.id.startswith(f"{match.id}.") or has_its_start(job, other) or has_its_runtime(job, other)
            if other.sequence != match.sequence and is_its:
                exclude(self._plan, other, f"It is a part of the job {match.id}.", self._remarks)

    def _last_attempts(self, chosen: Sequence[int]) -> list[int]:
        """Leaves out attempts that a stored one followed, and excludes stored attempts that one of these followed."""
        others = {
            f"{attempt[0]}_{other}": (at, other > attempt[1])
            for at in chosen
            if (attempt := self._source.jobs[at].attempt)
            for other in range(1, _MAX_ATTEMPTS + 1)
            if other != attempt[1]
        }
        superseded = set()
        for stored in self._plan.stored_by_id(list(others)).values():
            at, is_later = others[stored.id]
            if is_later:
                superseded.add(at)
                self._remarks.leave_out(SUPERSEDED, f"Job {self._source.jobs[at].id}")
            else:
                exclude(self._plan, stored, SUPERSEDED, self._remarks)
        return [at for at in chosen if at not in superseded]

    def _no_longer_give(self, name: str, reread: Mapping[int, StoredRun]) -> bool:
        gave = [at for at, run in reread.items() if run.status != "failed" and not is_automatic(run.exclusion_reason)]
        return sum(name not in self._jobs[at].facts for at in gave) > MOST_LACKING * len(gave)

    def _change_roles(self, roles: Mapping[str, Any], fresh: Reading) -> None:
        plan, before = self._plan, self._plan.dimensions
        example = next((run.config for run in fresh.runs if roles.keys() - before.roles <= run.config.keys()), None)
        if example is None:
            return
        for stored in plan.stored(sa.select(Run.sequence, Run.config)):
            plan.rewrite(stored, {"config": {name: stored.config.get(name, example.get(name)) for name in roles}})
        units = {name: unit for name, unit in before.units.items() if name in roles}
        plan.dimensions = replace(before, roles=roles, units=units)
        self._remarks.warn(
            f"As its logs are read now, the workload {plan.name!r} has the dimensions {', '.join(roles) or 'none'}. "
            f"It had {', '.join(before.roles) or 'none'}."
        )

    def _config_of(self, stored: StoredRun) -> dict[str, Any]:
        return {name: value for name, value in stored.config.items() if name in self._plan.dimensions.roles}

    def _latest_config(self) -> dict[str, Any]:
        query = sa.select(Run.sequence, Run.config).order_by((Run.status == "failed"), HAPPENED_AT.desc()).limit(1)
        return next(map(self._config_of, self._plan.stored(query)), {})


def exclude(plan: Plan, stored: StoredRun, reason: str, remarks: Remarks) -> bool:
    """Whether it was not yet excluded."""
    if stored.excluded:
        return False
    remarks.warn(f"The stored run {stored.id} is now excluded. {reason}")
    return plan.rewrite(stored, {"excluded": True, "exclusion_reason": reason})


def _moment(run: NewRun) -> float:
    return run.finished_at.timestamp() if run.finished_at else 0
