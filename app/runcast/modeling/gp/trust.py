"""How far each reading is believed, given what all the others say of it.

Wild readings and lower bounds are not Gaussian. Each is replaced by the Gaussian reading that pulls the curve as far.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from runcast.common.arrays import Floats, Mask

# A reading is ordinary; rough, with several times the usual variance; or wild or absurd, whatever the noise.
CHANCES = {"rough": 0.08, "wild": 0.03, "absurd": 0.003}
ROUGH_VARIANCES, WILD_DEVIATION, ABSURD_DEVIATION = 6.0, 0.8, 3.0
# Stragglers, retries and spills make a run slower. Little makes one faster.
SLOW_SHARE = 0.9
# These chances count as much as this many readings of the workload's own.
PRIOR_READINGS = 50.0


class Trust(NamedTuple):
    """(m,) the readings to use, and the variance to add to their noise."""

    logs: Floats
    doubts: Floats

    @classmethod
    def at_first(cls, logs: Floats, bounded: Mask) -> "Trust":
        return cls(logs, np.where(bounded, ABSURD_DEVIATION**2, 0.0))

    def toward(self, other: "Trust") -> "Trust":
        """Half way, since readings judged all at once overshoot."""
        return Trust((self.logs + other.logs) / 2, (self.doubts + other.doubts) / 2)


def judge(logs: Floats, bounded: Mask, expected: Floats, variances: Floats) -> Trust:
    """`expected` and `variances` are each reading's leave-one-out distribution, with ordinary noise."""
    surprises = logs - expected
    rough = np.minimum(ROUGH_VARIANCES * variances, WILD_DEVIATION**2)
    spreads = np.array([variances, variances + rough, variances + WILD_DEVIATION**2, variances + ABSURD_DEVIATION**2])
    scores = -(np.log(spreads) + surprises**2 / spreads) / 2
    pulls, precisions = surprises / spreads, 1 / spreads
    if bounded.any():
        scores[:, bounded], pulls[:, bounded], precisions[:, bounded] = _above(surprises[bounded], spreads[:, bounded])
    chances = _classify(np.exp(scores - scores.max(axis=0)), surprises > 0)
    precision = (chances * precisions).sum(axis=0)
    # A bound far below the curve says nothing. Its doubt is capped so that it can be heard again in the next round.
    precision = np.where(bounded, np.maximum(precision, 1 / (variances + ABSURD_DEVIATION**2)), precision)
    return Trust(expected + (chances * pulls).sum(axis=0) / precision, np.maximum(1 / precision - variances, 0))


def _classify(likelihoods: Floats, slow: Mask) -> Floats:
    """(4, m) each reading's chance of being of each sort. How common the odd sorts are is learnt, for either side."""
    sides = np.array([~slow, slow], dtype=np.float64)
    believed = np.outer(list(CHANCES.values()), [1 - SLOW_SHARE, SLOW_SHARE])
    shares = believed
    for _ in range(5):
        chances: Floats = likelihoods * np.vstack([np.full(len(slow), 1 - shares.sum()), 2 * shares.dot(sides)])
        chances /= chances.sum(axis=0)
        shares = (PRIOR_READINGS * believed + chances[1:].dot(sides.T)) / (PRIOR_READINGS + len(slow))
    return chances


def _above(surprises: Floats, spreads: Floats) -> tuple[Floats, Floats, Floats]:
    """The log chance of exceeding a bound, with its slope and curvature in the expected value."""
    standard = np.minimum(surprises / np.sqrt(spreads), 1e3)
    scores = log_ndtr(-standard)
    hazards = np.exp(-(standard**2 + np.log(2 * np.pi)) / 2 - scores)
    return scores, hazards / np.sqrt(spreads), np.clip(hazards * (hazards - standard), 0, 1) / spreads
