"""Whether limits and deadline probabilities hold for a recurring job with slow runs, over many seeded histories."""

import sys
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.support import print_table
from runcast.common.arrays import Floats
from runcast.modeling.dataset import Dataset, Run
from runcast.modeling.dimensions import Dimensions
from runcast.modeling.kinds import fit_model, options_type

DIMENSIONS = Dimensions.declare({"executors": "nodes", "input": "size"}, {})
# Of night numbers, the executors and the input.
JOBS: dict[str, Callable[[Floats, np.random.Generator], tuple[Floats, Floats]]] = {
    "constant input": lambda nights, random: (0 * nights + 8, 0 * nights + 100),
    "varying input": lambda nights, random: (0 * nights + 8, 100 * random.lognormal(0, 0.3, len(nights))),
    "growing input": lambda nights, random: (
        0 * nights + 8,
        100 * 1.005**nights * random.lognormal(0, 0.03, len(nights)),
    ),
    "varying cluster too": lambda nights, random: (
        random.integers(2, 33, len(nights)).astype(float),
        100 * random.lognormal(0, 0.5, len(nights)),
    ),
}
DEADLINES = np.array([0.95, 1.0, 1.05, 1.15, 1.5, 2.5, 3.5])
_ASKED, _DRAWS = 5, 4000


class History(NamedTuple):
    job: str
    runs: int = 100
    slow_share: float = 0.0
    # Slow runs take from the first to the second of these times as long.
    factors: tuple[float, float] = (2.0, 4.0)
    noise: float = 0.05
    # Runs are stopped at this many times the typical runtime.
    killed_at: float = np.inf


class Held(NamedTuple):
    over_95: float
    over_99: float
    # The stated chance less the true one, at the worst of the `DEADLINES`.
    deadline_gap: float
    median_error: float
    # The 99% limit over the true one.
    limit_ratio: float


def study(history: History, seeds: int, kind: str = "gp") -> Held:
    """Means over the seeds, for the nights that follow each history."""
    rows = np.array([_one(history, np.random.default_rng(seed), kind) for seed in range(seeds)]).mean(axis=0)
    gaps = rows[4:]
    return Held(rows[0], rows[1], gaps[np.abs(gaps).argmax()], rows[2], rows[3])


def _scatter(history: History, count: int, random: np.random.Generator) -> Floats:
    slow = random.random(count) < history.slow_share
    return random.lognormal(0, history.noise, count) * np.where(slow, random.uniform(*history.factors, count), 1)


def _one(history: History, random: np.random.Generator, kind: str) -> list[float]:
    executors, inputs = JOBS[history.job](np.arange(history.runs + _ASKED, dtype=float), random)
    configs = [
        {"executors": each, "input": size} for each, size in zip(executors.tolist(), inputs.tolist(), strict=True)
    ]
    typical_s = 200 + 150 * inputs / executors
    ended: list[Run] = []
    stopped: list[Run] = []
    for config, seconds, factor in zip(configs, typical_s, _scatter(history, history.runs, random), strict=False):
        (ended if factor < history.killed_at else stopped).append(Run(config, seconds * min(factor, history.killed_at)))
    dataset = Dataset.of(DIMENSIONS, ended, timed_out=stopped)
    forecast = fit_model(kind, dataset, options_type(kind)(), 0).forecast(dataset.domain.encode(configs[-_ASKED:]))
    typical_s, truth = typical_s[-_ASKED:], np.sort(_scatter(history, _DRAWS, random))
    limits = np.array([forecast.bounds(level).time_limit_s / typical_s for level in (0.95, 0.99)])
    stated = [forecast.probability_within(deadline * typical_s).mean() for deadline in DEADLINES]
    return [
        *(1 - np.searchsorted(truth, limits) / _DRAWS).mean(axis=1),
        np.abs(forecast.runtime_s / typical_s / np.median(truth) - 1).mean(),
        limits[1].mean() / np.quantile(truth, 0.99),
        *(stated - np.searchsorted(truth, DEADLINES) / _DRAWS),
    ]


def main(seeds: int = 100) -> None:
    histories = [History(job, 100, share) for job, share in product(JOBS, (0, 0.05, 0.15, 0.3))]
    histories += [History(job, 365, share) for job, share in product(list(JOBS)[:3], (0, 0.15))]
    histories += [History(job, 100, 0.15, killed_at=1.5) for job in list(JOBS)[:3]]
    print_table(
        f"Slow runs, {seeds} histories a row",
        (
            "job",
            "runs",
            "slow",
            "over the 95% limit",
            "over the 99% limit",
            "deadline gap",
            "median's error",
            "99% limit / true",
        ),
        (_row(history, study(history, seeds)) for history in histories),
    )


def _row(history: History, held: Held) -> list[str]:
    slow = f"{history.slow_share:.0%}" + (", killed" if history.killed_at < np.inf else "")
    shares = [
        f"{held.over_95:.1%}",
        f"{held.over_99:.2%}",
        f"{100 * held.deadline_gap:+.1f}",
        f"{held.median_error:.1%}",
    ]
    return [history.job, str(history.runs), slow, *shares, f"{held.limit_ratio:.2f}"]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
