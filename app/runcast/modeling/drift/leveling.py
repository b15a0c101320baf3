"""Brings the runs from before a shift to the level of those after it.

The old runs still give the curve its shape, which the few new ones cannot. Stored runs are never changed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from runcast.common.arrays import Mask
from runcast.modeling.dataset import Dataset
from runcast.modeling.drift.comparison import Misses
from runcast.modeling.drift.shifts import MIN_RUNS, Shift, common_factor, likeliest_step
from runcast.modeling.kinds import Model

# A configuration with this many runs since the last shift has no need of older ones.
ENOUGH_RECENT_RUNS = 3
_MAX_UNFLAGGED_SHIFTS = 3

Fitter = Callable[[Dataset], Model]


@dataclass(frozen=True)
class Leveled:
    dataset: Dataset
    # Positions are those of the data set given.
    shifts: list[Shift]


def level(dataset: Dataset, posted: Mask, flagged: Sequence[int], fit: Fitter) -> Leveled:
    """Only `posted` runs are evidence of a shift. `flagged` are positions at which one was reported as it happened."""
    shifts = []
    for start, end in pairwise([*sorted(set(flagged)), len(posted)]):
        if shift := _confirm(dataset, posted, start, end, fit):
            dataset = _rescale(dataset, shift)
            shifts.append(shift)
    for _ in range(_MAX_UNFLAGGED_SHIFTS):
        if not (shift := _search(dataset, posted, fit)):
            break
        dataset = _rescale(dataset, shift)
        shifts.append(shift)
    if not shifts:
        return Leveled(dataset, [])
    return Leveled(_without_superseded(dataset, max(shift.start for shift in shifts)), shifts)


def _search(dataset: Dataset, posted: Mask, fit: Fitter) -> Shift | None:
    if posted.sum() < MIN_RUNS or len(posted) < 2 * MIN_RUNS:
        return None
    predicted_s = fit(dataset).forecast(dataset.points).runtime_s
    start = likeliest_step(np.log(dataset.runtimes_s / predicted_s[dataset.config_of_run]))
    return None if start is None else _confirm(dataset, posted, start, len(posted), fit)


def _confirm(dataset: Dataset, posted: Mask, start: int, end: int, fit: Fitter) -> Shift | None:
    """Asks a model of the earlier runs alone about the later ones, as the live model would have been asked."""
    later = start + np.flatnonzero(posted[start:end])
    if start == 0 or len(later) < MIN_RUNS:
        return None
    earlier = dataset.only_runs(np.arange(len(posted)) < start)
    points = earlier.domain.encode(dataset.configs, pool_unseen=True)[dataset.config_of_run[later]]
    misses = Misses.of(fit(earlier).forecast(points), dataset.runtimes_s[later])
    factor = common_factor(misses[misses.telling & ~earlier.domain.outside(points).any(axis=1)])
    return None if factor is None else Shift(start, factor)


def _rescale(dataset: Dataset, shift: Shift) -> Dataset:
    runtimes_s = dataset.runtimes_s.copy()
    runtimes_s[: shift.start] *= shift.factor
    # Whichever side of the shift it fell on, a lower bound that is only ever lowered stays true.
    timed_out = [run._replace(runtime_s=run.runtime_s * min(shift.factor, 1)) for run in dataset.timed_out]
    return replace(dataset, runtimes_s=runtimes_s, timed_out=timed_out)


def _without_superseded(dataset: Dataset, start: int) -> Dataset:
    recent = np.bincount(dataset.config_of_run[start:], minlength=len(dataset.configs))
    kept = recent[dataset.config_of_run] < ENOUGH_RECENT_RUNS
    kept[start:] = True
    return dataset.only_runs(kept)
