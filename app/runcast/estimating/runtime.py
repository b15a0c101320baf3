"""A job's typical runtime and its time limit, from the probabilities of candidate runtimes."""

import numpy as np

from runcast.common.arrays import Floats
from runcast.estimating import records as r
from runcast.estimating.features import Neighbourhood, inputs_of
from runcast.estimating.network import Network

_MARGIN, _MARGIN_S = 1.04, 1
# Like jobs get this many times the limit that cut one off, until so many more of them have ended.
_GROWTH, _GROWTH_LASTS = 2, 3


def runtimes(near: Neighbourhood, network: Network, level: float) -> tuple[Floats, Floats]:
    """In seconds. The limit may be above the request."""
    inputs = inputs_of(near)
    order = inputs.runtimes.argsort(axis=1)
    rows = np.arange(len(order))
    order += rows[:, None] * order.shape[1]
    seconds, probabilities = np.exp(inputs.runtimes.take(order)), network.run(inputs).probabilities.take(order)

    # The candidate with the highest expected min(estimate, truth) / max(estimate, truth).
    shorter = probabilities * seconds
    longer = (probabilities / seconds)[:, ::-1].cumsum(axis=1)[:, ::-1]
    typical = seconds[rows, ((shorter.cumsum(axis=1) - shorter) / seconds + longer * seconds).argmax(axis=1)]

    at_risk = probabilities[:, ::-1].cumsum(axis=1)
    limit = seconds[rows, np.maximum((at_risk > 1 - level).sum(axis=1) - 1, 0)] * _MARGIN + _MARGIN_S
    like = near.same[0] & near.same[1]
    cut_off_at = (near.table[r.CUT_OFF_AT] * (like & (like.cumsum(axis=1) <= _GROWTH_LASTS))).max(axis=1)
    return typical, np.maximum(np.maximum(limit, typical), _GROWTH * cut_off_at)
