"""How far each reading is believed, given what all the others say of it.

Wild readings and lower bounds are not Gaussian. Each is replaced by the Gaussian reading that pulls the curve as far.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from app.arrays import Floats, Mask

# A reading is ordinary, rough (its surprise has several times the usual variance) or wild (whatever the noise).
ROUGH_CHANCE, ROUGH_VARIANCES = 0.08, 6.0
WILD_CHANCE, WILD_DEVIATION = 0.03, 0.8
# Stragglers, retries and spills make a run slower. Little makes one faster.
SLOW_SHARE = 0.9


class Trust(NamedTuple):
    """(m,) the readings to use, and the variance to add to their noise."""

    logs: Floats
    doubts: Floats

    def toward(self, other: "Trust") -> "Trust":
        """Half way, since readings judged all at once overshoot."""
        return Trust((self.logs + other.logs) / 2, (self.doubts + other.doubts) / 2)


def judge(logs: Floats, bounded: Mask, expected: Floats, variances: Floats) -> Trust:
    """`expected` and `variances` are each reading's leave-one-out distribution, with ordinary noise."""
    surprises = logs - expected
    spreads = np.array([variances, (1 + ROUGH_VARIANCES) * variances, variances + WILD_DEVIATION**2])
    chances = np.outer([1 - ROUGH_CHANCE - WILD_CHANCE, ROUGH_CHANCE, WILD_CHANCE], np.ones(len(logs)))
    chances[1:] *= 2 * np.where(surprises > 0, SLOW_SHARE, 1 - SLOW_SHARE)
    scores = -(np.log(spreads) + surprises**2 / spreads) / 2
    pulls, precisions = surprises / spreads, 1 / spreads
    if bounded.any():
        scores[:, bounded], pulls[:, bounded], precisions[:, bounded] = _above(surprises[bounded], spreads[:, bounded])
    chances *= np.exp(scores - scores.max(axis=0))
    chances /= chances.sum(axis=0)
    precision = (chances * precisions).sum(axis=0)
    # A bound far below the curve says nothing. Its doubt is capped so that it can be heard again in the next round.
    precision = np.where(bounded, np.maximum(precision, 1e-3 / variances), precision)
    return Trust(expected + (chances * pulls).sum(axis=0) / precision, np.maximum(1 / precision - variances, 0))


def _above(surprises: Floats, spreads: Floats) -> tuple[Floats, Floats, Floats]:
    """The log chance of exceeding a bound, with its slope and curvature in the expected value."""
    standard = np.minimum(surprises / np.sqrt(spreads), 1e3)
    scores = log_ndtr(-standard)
    hazards = np.exp(-(standard**2 + np.log(2 * np.pi)) / 2 - scores)
    return scores, hazards / np.sqrt(spreads), np.clip(hazards * (hazards - standard), 0, 1) / spreads
