"""An application's stages as a job profile."""

from collections.abc import Mapping

from app.arrays import Floats
from app.formats.spark.application import Application, StageKey
from app.formats.timelines import in_launch_order_s
from app.simulation.profile import MAX_LINKS, MAX_STAGES, MAX_TASKS, Profile, Stage


def why_incomplete(application: Application, tasks: Mapping[StageKey, Floats]) -> str | None:
    jobs = application.results
    if None in jobs.values() or len(jobs) <= max(jobs):
        return "The log lacks the events of some jobs, as a compacted one does"
    if any(len(tasks[key]) < stage.planned_tasks for key, stage in application.stages.items() if not stage.failed):
        return "The log lacks the events of some tasks, as when Spark drops events"
    return None


def build_profile(
    application: Application, tasks: Mapping[StageKey, Floats], slots: float, overhead_s: float
) -> Profile | None:
    """None if it would be past the simulator's limits."""
    stages, links = [], 0
    # A stage without a successful task is left out, and passes on what it came after.
    standing_for: dict[StageKey, set[StageKey]] = {}
    for key, stage in application.stages.items():
        after = {kept for parent in stage.after for kept in standing_for[parent]}
        standing_for[key] = {key} if len(tasks[key]) else after
        links += len(after)
        if len(tasks[key]):
            durations_s = in_launch_order_s(tasks[key][:, 0], tasks[key][:, 1])
            names = [_name(parent) for parent in sorted(after)]
            stages.append(Stage(name=_name(key), tasks=len(durations_s), after=names, durations_s=durations_s))
        if links > MAX_LINKS or len(stages) > MAX_STAGES:
            return None
    if sum(stage.tasks for stage in stages) > MAX_TASKS:
        return None
    return Profile(slots=slots, overhead_s=overhead_s, stages=stages)


def _name(key: StageKey) -> str:
    # Spark's own names for stages hold users' paths and queries.
    return f"stage {key[0]}" + (f", retry {key[1]}" if key[1] else "")
