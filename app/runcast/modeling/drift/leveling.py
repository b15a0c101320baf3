"""Brings the runs from before a shift to the level of those after it.

The old runs still give the curve its shape and the forecast its tail, which the few new ones cannot. Stored runs are
never changed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runcast.modeling.dataset import Dataset
from runcast.modeling.drift.shifts import SMALLEST_FACTOR, Shift

# With this many runs since the last shift, a configuration can show that it moved by a factor of its own.
ENOUGH_RECENT_RUNS = 3


def level(dataset: Dataset, shifts: Sequence[Shift]) -> Dataset:
    if not shifts:
        return dataset
    starts = [shift.position for shift in shifts]
    factors = np.cumprod([1.0, *(shift.factor for shift in reversed(shifts))])[::-1]

    def scaled(runtime_s: float, position: int) -> float:
        return runtime_s * float(factors[np.searchsorted(starts, position, side="right")])

    leveled = replace(
        dataset,
        runtimes_s=dataset.runtimes_s * factors[np.searchsorted(starts, dataset.positions, side="right")],
        timed_out=[run._replace(runtime_s=scaled(run.runtime_s, run.position)) for run in dataset.timed_out],
        profiles=[each for each in dataset.profiles if each.position >= starts[-1]]
        or [replace(p, runtime_s=p.runtime_s and scaled(p.runtime_s, p.position)) for p in dataset.profiles],
    )
    return _without_contradicted(leveled, starts[-1])


def _without_contradicted(dataset: Dataset, start: int) -> Dataset:
    """Drops a configuration's old runs if all of its new ones lie clearly to one side of them, even once scaled."""
    old, kept = dataset.positions < start, np.ones(len(dataset.positions), dtype=bool)
    recent = np.bincount(dataset.config_of_run[~old], minlength=len(dataset.configs))
    for config in np.flatnonzero((recent >= ENOUGH_RECENT_RUNS) & (recent < dataset.counts)).tolist():
        its_own = dataset.config_of_run == config
        ratios = dataset.runtimes_s[its_own & ~old] / np.median(dataset.runtimes_s[its_own & old])
        if ratios.min() > SMALLEST_FACTOR or ratios.max() < 1 / SMALLEST_FACTOR:
            kept &= ~(its_own & old)
    return dataset.only_runs(kept)
