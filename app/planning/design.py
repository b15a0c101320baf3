"""Chooses the runs that leave the least doubt over a set of configurations."""

import numpy as np

from app.arrays import Floats, Mask

# Runs are weighed by what they teach over their cost to this power. At 1, only the cheapest corner is ever measured.
COST_AVERSION = 0.25


def most_instructive(
    covariance: Floats, noise: float, open_to: Mask, costs: Floats, count: int, budget: float = np.inf
) -> list[int]:
    """Up to `count` of the configurations `open_to` it, whose `costs` add up to no more than `budget`.

    `covariance` (n, n) is the present doubt about the log runtimes, and `noise` the variance of one run. What a run
    would remove from the summed variance does not depend on its result, so each choice can allow for those before it.
    """
    covariance, open_to = covariance.copy(), open_to.copy()
    weights = np.maximum(costs, max(costs.max(initial=0), 1e-100) * 1e-6) ** -COST_AVERSION
    chosen: list[int] = []
    while len(chosen) < count and (open_to := open_to & (costs <= budget)).any():
        spreads = np.maximum(covariance.diagonal(), 0) + noise
        gains = np.vecdot(covariance, covariance) / spreads
        best = int(np.where(open_to, gains * weights, -1).argmax())
        covariance -= np.outer(covariance[best], covariance[best] / spreads[best])
        open_to[best] = False
        budget -= costs[best]
        chosen.append(best)
    return chosen
