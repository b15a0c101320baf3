"""Chooses the runs that leave the least doubt over a set of configurations."""

from collections.abc import Sequence

import numpy as np

from runcast.common.arrays import Floats, Mask

# A run is weighed by what it teaches over its cost to this power. At 1 it pays to know the cheap corner ever better
# and the rest hardly at all.
COST_AVERSION = 0.1
_REVISIONS = 2


class Doubt:
    """The covariance (n, n) of the typical log runtimes, as it will be once some runs are in.

    What a run removes from it does not depend on the run's result, so runs can be planned several ahead.
    """

    def __init__(self, covariance: Floats, run_variance: float) -> None:
        self._covariance, self._run_variance = covariance, run_variance

    def gains(self, targets: Mask) -> Floats:
        """How much of the targets' summed variance a run of each configuration would remove."""
        gains: Floats = np.square(self._covariance).dot(targets) / self._spreads()
        return gains

    def after(self, runs: Sequence[int]) -> "Doubt":
        rows = self._covariance[runs, :]
        among = rows[:, runs] + self._run_variance * np.eye(len(runs))
        return Doubt(self._covariance - rows.T.dot(np.linalg.solve(among, rows)), self._run_variance)

    def _spreads(self) -> Floats:
        spreads: Floats = np.maximum(self._covariance.diagonal(), 0) + self._run_variance
        return spreads


def most_instructive(doubt: Doubt, targets: Mask, open_to: Mask, costs: Floats, count: int, budget: float) -> list[int]:
    """Up to `count` of the configurations `open_to` it, whose `costs` add up to no more than `budget`."""
    weights = np.maximum(costs, max(costs.max(), 1e-100) * 1e-6) ** -COST_AVERSION

    def best_beside(others: list[int]) -> list[int]:
        allowed = open_to & (costs <= budget - costs[others].sum())
        allowed[others] = False
        worth = np.where(allowed, doubt.after(others).gains(targets) * weights, -1)
        return [int(worth.argmax())] if allowed.any() else []

    chosen: list[int] = []
    while len(chosen) < count and (addition := best_beside(chosen)):
        chosen += addition
    # The early choices were made as if nothing would follow. Each is made again, knowing the others.
    for at in [*range(len(chosen))] * _REVISIONS if len(chosen) > 1 else ():
        chosen[at : at + 1] = best_beside(chosen[:at] + chosen[at + 1 :]) or chosen[at : at + 1]
    return chosen


def opening(places: Floats, open_to: Mask, failed: Mask) -> int:
    """The very first run: in the middle of `places` (n, d), or as far as can be from what has failed."""
    scaled = (places - places.mean(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    if failed.any():
        merit = np.square(scaled[:, None] - scaled[failed]).sum(axis=2).min(axis=1)
    else:
        merit = -np.square(scaled).sum(axis=1)
    return int(np.where(open_to, merit, -np.inf).argmax())
