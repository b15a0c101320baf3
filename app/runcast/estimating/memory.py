"""A job's memory limit, from the peaks of like jobs. Amounts are logarithms until the end."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from runcast.common.arrays import Floats, Ints, Mask
from runcast.estimating import records as r
from runcast.estimating.features import Neighbourhood

# A neighbour counts less by a factor of e for each such step by which it is further than the nearest.
_BANDWIDTH = 0.4
# How memory grows with input until like jobs show otherwise: 0 is flat and 1 proportional.
_SLOPE, _SLOPE_WEIGHT = 0.7, 0.01
# At the level 0.95: always; divided by the number of like jobs; for their scatter; and for the nearest one's distance.
_MARGIN, _FEW_MARGIN, _SCATTER_MARGIN, _DISTANCE_MARGIN = 0.02, 0.15, 0.5, 0.07
_MARGIN_GB = 0.05
# Like jobs get this many times the limit at which one ran out, until so many more of them have ended.
_GROWTH, _GROWTH_LASTS = 2, 3


def memory_limits(near: Neighbourhood, requests: Floats, level: float) -> Floats:
    """In GB. Infinity stands for no request, and for no limit."""
    table, same = near.table, near.same
    if not np.count_nonzero(table[r.PEAK : r.RAN_OUT_AT + 1]):
        return requests
    # Many users share a name such as `bash`, and many jobs have none, so the name alone is not enough.
    like = same[1] & (same[5] | (same[0] & (near.trait(r.NAME)[:, None] > 0)))
    # One that failed or was cancelled may not have reached its peak.
    measured = (table[r.PEAK] > 0) & (table[r.FAILED] + table[r.CANCELLED] == 0)
    known = (like & measured).sum(axis=1)
    limits = _from_like_jobs(near, like & measured, known, level)
    if np.count_nonzero(known) < len(known):
        limits = np.where(known, limits, _from_other_names(near, same[5] & measured, requests, level))

    if not np.count_nonzero(table[r.RAN_OUT_AT]):
        return np.minimum(limits, requests)
    ran_out_at = np.expm1(table[r.RAN_OUT_AT] * like) / r.KB_PER_GB
    recent = like.cumsum(axis=1) <= _GROWTH_LASTS
    # What ran out stays a lower bound for as long as it is remembered.
    least = (ran_out_at * np.where(recent, _GROWTH, 1.2) * table[r.FAILED]).max(axis=1)
    limits = np.maximum(limits, least)
    limits = np.where(np.isfinite(limits) | (least == 0), limits, least)
    return np.where(ran_out_at.max(axis=1) > 0.999 * requests, limits, np.minimum(limits, requests))


def _from_like_jobs(near: Neighbourhood, like: Mask, count: Ints, level: float) -> Floats:
    """A high quantile of their peaks, each moved to the new job's input along a locally fitted slope."""
    gap = near.gaps[2]
    # Whoever asks for more than before probably needs more.
    peak = near.table[r.PEAK] + np.maximum(near.gaps[1], 0)
    distance = np.where(like, np.abs(near.gaps[1:]).sum(axis=0) + ~near.same[0], 1e3)
    nearest = distance.min(axis=1)
    weight = np.exp((nearest[:, None] - distance) / _BANDWIDTH)
    total = weight.sum(axis=1)
    share = weight / total[:, None]

    centred = gap - np.vecdot(share, gap)[:, None]
    leverage = weight * centred
    slope = (_SLOPE_WEIGHT * _SLOPE - np.vecdot(leverage, peak)) / (_SLOPE_WEIGHT + np.vecdot(leverage, centred))
    moved = peak + np.minimum(np.maximum(slope, 0), 1)[:, None] * gap
    scatter = np.sqrt(np.vecdot(share, (moved - np.vecdot(share, moved)[:, None]) ** 2) / total)

    rows = np.arange(len(moved))
    order = moved.argsort(axis=1) + rows[:, None] * moved.shape[1]
    high = moved.take(order[rows, (share.take(order).cumsum(axis=1) >= level).argmax(axis=1)])
    margin = _FEW_MARGIN / np.maximum(count, 1) + _SCATTER_MARGIN * scatter + _DISTANCE_MARGIN * nearest
    limits: Floats = np.exp(high + (_MARGIN + margin) * _caution(level)) / r.KB_PER_GB + _MARGIN_GB
    return limits


def _from_other_names(near: Neighbourhood, sharing: Mask, requests: Floats, level: float) -> Floats:
    """A request that many names share and none comes near is a default. It is then cut, by half at the very most."""
    names = np.sort(near.table[r.NAME] * sharing, axis=1)
    count = (names[:, 0] > 0) + (names[:, 1:] > names[:, :-1]).sum(axis=1)
    highest = np.exp((near.table[r.PEAK] * sharing).max(axis=1)) / r.KB_PER_GB
    limits: Floats = np.maximum(2 * highest, requests * (1 - 0.5 * count / (count + 0.15 / (1 - level))))
    return limits


@lru_cache(maxsize=64)
def _caution(level: float) -> float:
    return max(0, NormalDist().inv_cdf(level) / NormalDist().inv_cdf(0.95))
