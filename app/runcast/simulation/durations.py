"""Where a stage's task durations come from."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from runcast.common.arrays import Floats
from runcast.simulation.profile import Stage

_NEWTON_STEPS = 60


@dataclass(frozen=True, slots=True)
class Durations:
    tasks: int
    values_s: Floats
    use: Literal["replay", "shuffle", "sample"]

    @classmethod
    def of(cls, stage: Stage) -> "Durations":
        if stage.durations_s is not None:
            trace = np.array(stage.durations_s)
            if len(trace) == stage.tasks:
                return cls(stage.tasks, trace, "replay")
            return cls(stage.tasks, trace, "sample") if np.ptp(trace) else cls(stage.tasks, trace[:1], "replay")
        mean_s = stage.mean_s or 0.0
        if stage.tasks == 1 or not stage.max_s or not 0 < mean_s < stage.max_s:
            return cls(stage.tasks, np.array([mean_s]), "replay")
        return cls(stage.tasks, mean_s * spread(stage.tasks, stage.max_s / mean_s), "shuffle")

    @property
    def work_s(self) -> float:
        return float(self.values_s.sum()) * self.tasks / len(self.values_s)

    def fill(self, out: Floats, random: np.random.Generator) -> None:
        """Draws into `out`, whose last axis is this stage's tasks."""
        if self.use == "sample":
            out[...] = random.choice(self.values_s, out.shape)
        else:
            out[...] = self.values_s
            if self.use == "shuffle":
                random.permuted(out, axis=-1, out=out)


def spread(tasks: int, longest: float) -> Floats:
    """Evenly spaced quantiles of a lognormal, with a mean of exactly 1 and a maximum of `longest`.

    No task can take longer than all together, so the maximum is at most `tasks`.
    """
    below_top = ndtri((np.arange(tasks) + 0.5) / tasks)
    below_top -= below_top[-1]
    wanted, sigma = np.log(tasks / min(longest, tasks)), 0.0
    # The log of the sum is convex in sigma, so Newton's steps from zero never overshoot.
    for _ in range(_NEWTON_STEPS):
        values: Floats = np.exp(sigma * below_top)
        total = values.sum()
        if (excess := np.log(total) - wanted) < 1e-12:
            break
        sigma -= excess * total / values.dot(below_top)
    values *= tasks / total
    return values
