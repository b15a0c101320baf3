"""Telling a sustained shift from noise, wild runs and a curve that is a little off."""

from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.drift.comparison import Misses

MIN_RUNS = 8
SMALLEST_FACTOR = 1.1
# In standard errors. High, since the question is asked again after every run.
THRESHOLD = 4.0
_LATEST_RUNS = 5
# No single run counts for more than this many deviations.
_CLIP = 3.0
_MEDIAN_INEFFICIENCY = np.pi / 2


@dataclass(frozen=True)
class Shift:
    # Position of the first shifted run.
    start: int
    # How many times longer runs take from there on.
    factor: float


def sustained_shift(misses: Misses) -> Shift | None:
    """The stretch of runs, up to the newest, that together lie to one side of what was predicted."""
    if len(misses) < MIN_RUNS:
        return None
    scores = np.clip(misses.log_ratio / misses.spread, -_CLIP, _CLIP)
    lengths = np.arange(len(scores), 0, -1)
    start = int(np.argmax(np.cumsum(scores[::-1])[::-1] ** 2 / lengths))
    factor = common_factor(misses[start:])
    return None if factor is None else Shift(start, factor)


def common_factor(misses: Misses) -> float | None:
    """What these runs are off by, if that is beyond chance, large enough to matter, and true of most, to the end."""
    if len(misses) < MIN_RUNS:
        return None
    scores = misses.log_ratio / misses.spread
    score, size, doubt = np.median(scores), np.median(misses.log_ratio), misses.doubt.mean()
    standard_error = np.sqrt(doubt**2 + _MEDIAN_INEFFICIENCY * (1 - doubt**2) / len(misses))
    if abs(score) < max(THRESHOLD * standard_error, 1) or abs(size) < np.log(SMALLEST_FACTOR):
        return None
    shifted = scores / score > 0.5
    return float(np.exp(size)) if shifted.mean() >= 0.75 and shifted[-_LATEST_RUNS:].mean() > 0.5 else None


def likeliest_step(residuals: Floats) -> int | None:
    """Where the level of residuals in time order changes most, if it seems to change at all."""
    count = len(residuals)
    if count < 2 * MIN_RUNS:
        return None
    # From neighbours' differences, which a step hardly touches.
    noise = max(float(np.median(np.abs(np.diff(residuals)))), 0.01)
    scores = np.clip((residuals - np.median(residuals)) / noise, -_CLIP, _CLIP)
    before = np.arange(1, count)
    strength = np.abs(np.cumsum(scores - scores.mean())[:-1]) / np.sqrt(before * (count - before) / count)
    start = int(np.argmax(strength)) + 1
    return start if strength[start - 1] > THRESHOLD and MIN_RUNS <= start <= count - MIN_RUNS else None
