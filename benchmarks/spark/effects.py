"""What each of the replay's effects is worth, and its error with constants chosen on other applications."""

from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cache
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.spark.scores import Job, pairs
from runcast.modeling.traces.curve import TraceCurve
from runcast.simulation.profile import Profile
from runcast.simulation.replay import PLAIN, Effects

_CHOICES: dict[str, tuple[Any, ...]] = {
    "warm_up_per_deserialize": (1, 3, 5),
    "cold_share": (0, 0.6),
    "warm_up_growth": (0, 0.3, 0.5),
    "shuffle_contention": (0, 0.1, 0.2),
    "spill_contention": (0.1, 0.3),
    "partitions_follow": (False, True),
}


def _error(job: Job, effects: Effects) -> float:
    errors = []
    for known, targets in pairs(job):
        curve = TraceCurve.of(Profile.model_validate(known.logged.profile), None, effects)
        predicted_s = curve.at(np.log([target.slots / known.slots for target in targets]))
        errors += [target.error(each) for target, each in zip(targets, predicted_s, strict=True)]
    return fmean(errors)


def rows(jobs: dict[str, Job]) -> Iterator[tuple[str, str]]:
    @cache
    def error(effects: Effects, names: tuple[str, ...] = tuple(jobs)) -> float:
        return _error(jobs[names[0]], effects) if len(names) == 1 else fmean(error(effects, (n,)) for n in names)

    yield "as served", f"{error(Effects()):.1%}"
    for each in fields(Effects):
        yield f"without `{each.name}`", f"{error(replace(Effects(), **{each.name: getattr(PLAIN, each.name)})):.1%}"
    yield "without any", f"{error(PLAIN):.1%}"
    grid = [Effects(**dict(zip(_CHOICES, values, strict=True))) for values in product(*_CHOICES.values())]
    following = [effects for effects in grid if effects.partitions_follow]
    for label, settings in (("", grid), (", with partitions that follow", following)):
        held_out = []
        for name in jobs:
            # An application's jobs differ only in their input.
            others = tuple(other for other in jobs if other.partition("-")[0] != name.partition("-")[0])
            errors = [error(effects, others) for effects in settings]
            held_out.append(error(settings[int(np.argmin(errors))], (name,)))
        yield f"the best of {len(settings)} settings on the other applications{label}", f"{fmean(held_out):.1%}"
