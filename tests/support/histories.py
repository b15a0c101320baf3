"""A nightly job's history, made up, with its truth known."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from runcast.modeling.dataset import Dataset, Run
from runcast.modeling.dimensions import Dimensions

ROLES = {"executors": "nodes", "input": "size"}
FIRST_NIGHT = datetime(2026, 1, 1, 3, tzinfo=UTC)


def typical_s(size, executors=8):
    return 200 + 1800 * size / 100 * 8 / executors


@dataclass(frozen=True)
class Nightly:
    nights: int
    # From the night `step_at` on, runs take `factor` times as long.
    step_at: int = 0
    factor: float = 1.0
    # Of the input, each night; and how much the input varies around that.
    growth: float = 0.0
    jitter: float = 0.03
    noise: float = 0.05
    slow_share: float = 0.0
    slow_by: tuple[float, float] = (2.0, 4.0)
    executors: tuple[int, ...] = (8,)

    def runs(self, seed=0):
        random, nights = np.random.default_rng(seed), np.arange(self.nights)
        sizes = 100 * (1 + self.growth) ** nights * random.lognormal(0, self.jitter, self.nights)
        executors = random.choice(self.executors, self.nights).astype(float)
        slow = np.where(random.random(self.nights) < self.slow_share, random.uniform(*self.slow_by, self.nights), 1)
        luck = random.lognormal(0, self.noise, self.nights) * slow
        runtimes_s = typical_s(sizes, executors) * np.where(nights >= self.step_at, self.factor, 1) * luck
        columns = zip(executors.tolist(), sizes.tolist(), runtimes_s.tolist(), strict=True)
        return [Run({"executors": e, "input": s}, t, f"night-{n}", n) for n, (e, s, t) in enumerate(columns)]

    def dataset(self, seed=0):
        return Dataset.of(Dimensions(ROLES), self.runs(seed))

    def posts(self, seed=0):
        return [
            {"id": run.id, "config": run.config, "runtime_s": run.runtime_s, "finished_at": night(run.position)}
            for run in self.runs(seed)
        ]


def night(number):
    return (FIRST_NIGHT + timedelta(days=number)).isoformat()
