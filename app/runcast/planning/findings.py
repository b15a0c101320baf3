"""Where one run's time went, from its profile alone, and what to try about it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import median
from typing import Literal

from runcast.modeling.traces.footprint import USABLE_FOR_CACHE, cache_fill
from runcast.notation.durations import format_duration
from runcast.notation.phrases import amount, count, percent
from runcast.simulation.profile import Profile, Stage
from runcast.simulation.replay import profiled_slots

Kind = Literal["driver", "few_tasks", "skew", "spill", "gc", "idle_executors", "cache_overflow"]

# Less than these shares is not worth a finding.
_LEAST_SHARE: dict[Kind, float] = {"driver": 0.1, "few_tasks": 0.1, "skew": 0.05, "gc": 0.1, "idle_executors": 0.5}
# A stage is skewed if its longest task takes this many typical ones.
_SKEWED = 3


@dataclass(frozen=True)
class StageTimes:
    """Its name is the same in each run of an unchanged job. Without a log's own times, these are estimated."""

    name: str
    start_s: float
    end_s: float
    tasks: int
    work_s: float
    typical_s: float
    longest_s: float
    spilled_bytes: float

    @property
    def is_skewed(self) -> bool:
        return self.longest_s >= _SKEWED * self.typical_s > 0


@dataclass(frozen=True)
class Finding:
    kind: Kind
    # Of the runtime for `driver` and `skew`, of task time for `gc` and `spill`, of the cached data for
    # `cache_overflow`, and otherwise of the slot time that was paid for. Findings overlap.
    share: float
    detail: str
    advice: str

    @property
    def title(self) -> str:
        return {"few_tasks": "Too few tasks", "gc": "Garbage collection"}.get(
            self.kind, self.kind.replace("_", " ").capitalize()
        )


@dataclass(frozen=True)
class Breakdown:
    runtime_s: float
    slots: float
    # Task time over the slot time that was paid for.
    utilization: float
    # The largest share first.
    findings: list[Finding]
    stages: list[StageTimes]


def break_down(profile: Profile, runtime_s: float | None = None) -> Breakdown:
    """`runtime_s` is that of the profile's run, for a profile that does not have it."""
    run = _Run(profile, runtime_s)
    found = (finding for look in _LOOKS for finding in look(run) if finding.share >= _LEAST_SHARE.get(finding.kind, 0))
    findings = sorted(found, key=lambda finding: (finding.kind == "idle_executors", -finding.share))
    return Breakdown(run.runtime_s, run.slots, run.utilization, findings, run.stages)


class _Run:
    def __init__(self, profile: Profile, runtime_s: float | None) -> None:
        self.profile, self.slots = profile, profiled_slots(profile)
        self.stages = _timeline(profile, self.slots)
        self.runtime_s = max(profile.runtime_s or runtime_s or max(stage.end_s for stage in self.stages), 1e-6)
        self.work_s = max(sum(stage.work_s for stage in self.stages), 1e-6)
        executors = profile.executors
        is_dynamic = executors is not None and executors.dynamic and executors.held_s > 0
        self.paid_s = (
            executors.held_s * executors.slots_each if executors and is_dynamic else self.slots * self.runtime_s
        )
        self.utilization = min(self.work_s / self.paid_s, 1)
        # Slots that one stage leaves free may be another's, so no cause is given more than went unused.
        self.unused_s = max(self.slots * (self.runtime_s - profile.overhead_s) - self.work_s, 0)


def _timeline(profile: Profile, slots: float) -> list[StageTimes]:
    by_name, times = {stage.name: stage for stage in profile.stages}, dict[str, StageTimes]()
    is_observed = all(stage.observed for stage in profile.stages)
    order = by_name if is_observed else TopologicalSorter({s.name: s.after for s in profile.stages}).static_order()
    for name in order:
        stage = by_name[name]
        work_s, longest_s = stage.work_s, stage.longest_s
        if is_observed and (observed := stage.observed):
            start_s, end_s, spilled_bytes = observed.start_s, observed.end_s, observed.spilled_bytes
        else:
            start_s = max((times[parent].end_s for parent in stage.after), default=profile.overhead_s)
            end_s, spilled_bytes = start_s + max(work_s / slots, longest_s), 0
        typical_s = _typical_s(stage, slots)
        times[name] = StageTimes(name, start_s, end_s, stage.tasks, work_s, typical_s, longest_s, spilled_bytes)
    return sorted(times.values(), key=lambda stage: stage.start_s)


def _typical_s(stage: Stage, slots: float) -> float:
    """A first wave that is all slow is warming up, not skewed."""
    if not stage.durations_s:
        return stage.mean_s or 0
    return max(median(stage.durations_s), median(stage.durations_s[: max(round(slots), 3)]))


def _driver(run: _Run) -> Iterator[Finding]:
    idle_s = min(run.profile.overhead_s, run.runtime_s)
    first_s = run.stages[0].start_s if run.profile.runtime_s else 0
    is_start_up = first_s > idle_s / 2
    yield Finding(
        "driver",
        idle_s / run.runtime_s,
        f"No task ran for {format_duration(idle_s)} of {format_duration(run.runtime_s)}"
        + (f", {format_duration(first_s)} of it before the first." if is_start_up else "."),
        "More executors cannot shorten this. Look at "
        + ("start-up, file listing and planning." if is_start_up else "collects, file listing, commits and waits."),
    )


def _few_tasks(run: _Run) -> Iterator[Finding]:
    def unused_s(stage: StageTimes) -> float:
        return (run.slots - stage.tasks) * min(stage.end_s - stage.start_s, stage.longest_s)

    if narrow := [stage for stage in run.stages if stage.tasks < run.slots]:
        worst, widest = max(narrow, key=unused_s), max(stage.tasks for stage in run.stages)
        slots = count(round(run.slots), "slot")
        yield Finding(
            "few_tasks",
            min(sum(map(unused_s, narrow)), run.unused_s) / (run.slots * run.runtime_s),
            f"No stage has more than {count(widest, 'task')}, on {slots}."
            if widest < run.slots
            else f"{count(len(narrow), 'stage')} had too few tasks for {slots}. "
            f"{_named(worst)} ran {worst.tasks:,} for {_span(worst)}.",
            "Use fewer executors, or more partitions: repartition, or lower spark.sql.files.maxPartitionBytes.",
        )


def _skew(run: _Run) -> Iterator[Finding]:
    def lost_s(stage: StageTimes) -> float:
        return max(min(stage.end_s - stage.start_s - stage.work_s / run.slots, stage.longest_s - stage.typical_s), 0)

    if skewed := [stage for stage in run.stages if stage.is_skewed]:
        worst, total_s = max(skewed, key=lost_s), min(sum(map(lost_s, skewed)), run.unused_s / run.slots)
        yield Finding(
            "skew",
            total_s / run.runtime_s,
            f"Waiting for long tasks took {format_duration(total_s)}. {_named(worst)} has one of "
            f"{format_duration(worst.longest_s)}, where {format_duration(worst.typical_s)} is typical.",
            "Salt or filter the heavy keys, or set spark.sql.adaptive.skewJoin.enabled.",
        )


def _spill(run: _Run) -> Iterator[Finding]:
    if spilling := [stage for stage in run.stages if stage.spilled_bytes]:
        worst = max(spilling, key=lambda stage: stage.spilled_bytes)
        yield Finding(
            "spill",
            sum(stage.work_s for stage in spilling) / run.work_s,
            f"Tasks spilled {_size(sum(stage.spilled_bytes for stage in spilling))} to disk, most in {worst.name}.",
            "Use more shuffle partitions, or give each task more memory: more of it, or fewer cores, an executor.",
        )


def _gc(run: _Run) -> Iterator[Finding]:
    share = min(sum(stage.observed.gc_s for stage in run.profile.stages if stage.observed) / run.work_s, 1)
    yield Finding(
        "gc",
        share,
        f"Garbage collection took {percent(share)} of task time.",
        "Raise spark.executor.memory, cache less or in serialized form, or use smaller partitions.",
    )


def _cache_overflow(run: _Run) -> Iterator[Finding]:
    if (fill := cache_fill(run.profile)) > 1 and (cached_bytes := run.profile.cached_bytes):
        yield Finding(
            "cache_overflow",
            1 - 1 / fill,
            f"The job caches {_size(cached_bytes)}, and its executors have room for {_size(cached_bytes / fill)}.",
            f"Give it {fill / USABLE_FOR_CACHE:.1f} times the memory, or cache less. It may then be far quicker "
            "than predicted.",
        )


def _idle_executors(run: _Run) -> Iterator[Finding]:
    is_dynamic = run.profile.executors is not None and run.profile.executors.dynamic
    yield Finding(
        "idle_executors",
        1 - run.utilization,
        f"Of {amount(run.paid_s / 3600)} slot-hours, {amount((1 - run.utilization) * run.paid_s / 3600)} ran no task.",
        "Lower spark.dynamicAllocation.maxExecutors or executorIdleTimeout."
        if is_dynamic
        else "Use fewer executors, or set spark.dynamicAllocation.enabled.",
    )


_LOOKS: tuple[Callable[[_Run], Iterator[Finding]], ...] = (
    _driver,
    _few_tasks,
    _skew,
    _spill,
    _gc,
    _cache_overflow,
    _idle_executors,
)


def _named(stage: StageTimes) -> str:
    return stage.name[0].upper() + stage.name[1:]


def _span(stage: StageTimes) -> str:
    return format_duration(stage.end_s - stage.start_s)


def _size(size_bytes: float) -> str:
    unit, scale = next(
        (each for each in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)) if size_bytes >= each[1]), ("kB", 1e3)
    )
    return f"{size_bytes / scale:.1f} {unit}"
