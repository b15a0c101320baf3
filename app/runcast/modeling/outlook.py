"""Where the next value of a short series may lie, such as the effect of a job's input on its runtime.

The series is a local level with drift: scatter about a level that may wander, and may grow steadily. Each mix of the
three is weighed by its likelihood.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from runcast.common.arrays import Floats

_LATEST = 60
# Variances over that of the scatter: of the level's wandering in one step, and of the growth.
_WANDERING, _GROWTH = (0, 0.01, 0.1, 1, 100), (0, 0.01, 1, 1e4)
# A value is odd if it is this far from its neighbours' median: in standard deviations, and at least in logarithms.
_NEIGHBOURS, _ODD_DEVIATIONS, _ODD_DISTANCE = 7, 4, 0.2
# Of a normal distribution, in standard deviations.
_MEDIAN_DEVIATION = 0.6745


class Outlook(NamedTuple):
    level: float
    # Of an ordinary value about the level, with the doubt about the level itself.
    variance: float
    # How far each value but the first was from the level expected of it, as if that were known as well as today's.
    misses: Floats
    # Whether some are further than the variance explains, as with a weekly full load.
    has_outliers: bool


def outlook(logs: Floats) -> Outlook:
    """Of two or more logarithms, oldest first."""
    logs = logs[-_LATEST:]
    ordinary = _without_outliers(logs)
    steps, count = np.diff(ordinary), len(logs) - 1
    whitening = _whitening()[:, : count + 1, : count + 1]
    errors, precisions = whitening[:, :-1, :-1] @ steps, whitening.diagonal(axis1=1, axis2=2)
    scatters = np.maximum(np.mean(errors**2, axis=1), 1e-18)
    likelihoods = np.log(precisions[:, :-1]).sum(axis=1) - count / 2 * np.log(scatters)
    weights = np.exp(likelihoods - likelihoods.max())
    weights /= weights.sum()
    levels = ordinary[-1] - (whitening[:, -1, :-1] @ steps) / precisions[:, -1]
    level = weights @ levels
    variance = weights @ (scatters / precisions[:, -1] ** 2 + (levels - level) ** 2)
    misses, odd = weights @ (errors / precisions[:, -1:]), (logs - ordinary)[1:]
    return Outlook(float(level), float(variance), misses + odd, bool(odd.any()))


def _without_outliers(logs: Floats) -> Floats:
    if len(logs) < _NEIGHBOURS:
        return logs
    medians = np.pad(np.median(sliding_window_view(logs, _NEIGHBOURS), axis=1), _NEIGHBOURS // 2, "edge")
    deviation = np.median(np.abs(np.diff(logs))) / _MEDIAN_DEVIATION / np.sqrt(2)
    return np.where(np.abs(logs - medians) > max(_ODD_DEVIATIONS * deviation, _ODD_DISTANCE), medians, logs)


@cache
def _whitening() -> Floats:
    """For each mix, what turns steps into independent one-step errors. A shorter series takes the top left corner."""
    same = np.eye(_LATEST)
    scatter = 2 * same - np.eye(_LATEST, k=1) - np.eye(_LATEST, k=-1)
    covariances = [scatter + wandering * same + growth for wandering, growth in product(_WANDERING, _GROWTH)]
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariances)), np.float64)
