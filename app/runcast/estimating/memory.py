"""A job's memory limit: the highest peak among like jobs, moved to its input's size, with a margin."""

import numpy as np

from runcast.common.arrays import Floats
from runcast.estimating import records as r
from runcast.estimating.features import Neighbourhood


def memory_limits(near: Neighbourhood, level: float) -> tuple[Floats, Floats]:
    """In GB, or 0 where there is nothing to go on: what like jobs' peaks suggest, and the least after one ran out."""
    like = near.same[1] & (near.table[r.PEAK] > 0)
    peaks = (near.table[r.PEAK] + 0.5 * np.maximum(near.gaps[2], 0)) * like
    ran_out = (near.table[r.RAN_OUT_AT] * near.same[1]).max(axis=1)
    return 1.2 * np.expm1(peaks.max(axis=1)) / r.KB_PER_GB, 2 * np.expm1(ran_out) / r.KB_PER_GB
