"""Memory cliffs: runtime that drops by a step once a job's data fit in the cluster's memory."""

from typing import Any

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.gp.coordinates import Coordinates

# The prior chance of a cliff within the measured range, and its possible heights in log runtime.
CHANCE = 0.3
HEIGHTS = (0.4, 0.7, 1.0, 1.4, 1.8)
# Between two measurements a cliff may be anywhere. It is tabulated at these shares of the way.
_WAY = np.array([0, 0.25, 0.75])
_MOST_GROUPS = 8
# A cliff less likely than this is not worth the time that it takes to serve.
_NEGLIGIBLE = 0.03


class Cliff:
    """A `Shape`: a step down in each gap between measured headrooms, for all points or those of one label."""

    def __init__(self, column: int, located: Floats, group: tuple[int, int] | None) -> None:
        self._column, self._group = column, group
        members = np.ones(len(located), dtype=bool) if group is None else located[:, group[0]] == group[1]
        headrooms = located[:, column].round(9)
        self._levels = np.unique(headrooms[members])
        steps = headrooms <= self._levels[:-1, None]
        self._means = steps[:, members].mean(axis=1)
        self.curves: Floats = (steps - self._means[:, None]) * members
        self.heights: Floats = np.array(HEIGHTS)
        gaps = np.diff(self._levels)
        self.chances: Floats = np.tile(CHANCE * gaps / (gaps.sum() * len(HEIGHTS)), (len(HEIGHTS), 1))

    def average(self, chances: Floats) -> tuple[float, list[dict[str, Any]]]:
        if chances.sum() < _NEGLIGIBLE:
            return 0.0, []
        drops, squares = self.heights.dot(chances), np.square(self.heights).dot(chances)
        before = np.cumsum(drops[::-1])[::-1] - drops.dot(self._means)
        knots = self._levels[:-1, None] + np.outer(np.diff(self._levels), _WAY)
        values = before[:, None] - np.outer(drops, _WAY)
        table = {
            "column": self._column,
            "group": self._group,
            "knots": np.append(knots, self._levels[-1]).tolist(),
            "values": np.append(values, before[-1] - drops[-1]).tolist(),
            "variances": np.append(np.outer(squares, _WAY * (1 - _WAY)), 0.0).tolist(),
        }
        return 0.0, [table]


def cliffs(coordinates: Coordinates, located: Floats) -> list[Cliff]:
    """A category often stands for an input, so each label of the first with only a few gets a cliff of its own."""
    if "headroom" not in coordinates.numeric:
        return []
    columns = [coordinates.names.index(name) for name in coordinates.labels if name != coordinates.machine]
    labels = ([(column, int(code)) for code in np.unique(located[:, column])] for column in columns)
    groups = next((each for each in labels if 1 < len(each) <= _MOST_GROUPS), [])
    headroom = coordinates.numeric.index("headroom")
    found = [Cliff(headroom, located, group) for group in groups] or [Cliff(headroom, located, None)]
    return [cliff for cliff in found if len(cliff.curves)]
