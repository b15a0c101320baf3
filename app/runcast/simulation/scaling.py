"""A job's runtime over every number of slots, from a few dozen simulations."""

from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats
from runcast.simulation.job import SimulatedJob
from runcast.simulation.profile import Profile
from runcast.simulation.simulator import MAX_SLOTS, effort, replicate

_MOST_REPLICATIONS, _EFFORT = 8, 20_000
_STEPS_PER_DOUBLING, _STEPS_IF_LARGE = 6, 2
# On fewer slots than give this many waves the job is all work, and slow to simulate.
_MOST_WAVES = 4000
_LEVEL_OFF = 0.995


@dataclass(frozen=True)
class Scaling:
    """Runtimes from one slot up to where more no longer help."""

    slots: Floats
    runtimes_s: Floats
    work_s: float

    def runtime_s(self, slots: Floats) -> Floats:
        """Any number above zero. Between simulated sizes, the runtime is linear in 1 / slots."""
        runtimes_s = np.interp(-1 / slots, -1 / self.slots, self.runtimes_s)
        return runtimes_s + self.work_s * np.maximum(1 / slots - 1, 0)


def scaling(profile: Profile, seed: int = 0) -> Scaling:
    job = SimulatedJob.of(profile)
    replications = min(_MOST_REPLICATIONS, _EFFORT // effort(profile, 1)) if job.is_random else 1
    steps = _STEPS_PER_DOUBLING if effort(profile, 1) < _EFFORT else _STEPS_IF_LARGE
    most = min(job.tasks, MAX_SLOTS)
    runtimes_s = {1: job.work_s + job.overhead_s}
    low, high = max(2, job.tasks // _MOST_WAVES), 2 * int(job.task_counts.max())
    while low <= most:
        high = min(max(high, 2 * low), most)
        ladder = np.geomspace(low, high, 1 + int(np.ceil(steps * np.log2(high / low))))
        profiled = [profile.slots] if low <= profile.slots <= high else []
        slots = sorted({round(count) for count in (*ladder, *profiled)})
        # The same durations at every size keep the curve smooth.
        simulated = replicate(job, slots, max(1, replications), np.random.default_rng(seed)).mean(axis=1)
        runtimes_s.update(zip(slots, simulated.tolist(), strict=True))
        at_half = next(runtimes_s[count] for count in reversed(runtimes_s) if count <= high / 2)
        if runtimes_s[high] >= _LEVEL_OFF * at_half:
            break
        low, high = high + 1, 4 * high
    return Scaling(np.array([*runtimes_s], dtype=np.float64), np.array([*runtimes_s.values()]), job.work_s)
