"""The parts of a prediction that are looked up."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runcast.common.arrays import Floats


class Table:
    """What is added to log runtime, and perhaps to its variance, along one coordinate; constant beyond the knots.

    With a `group`, a column and a label's code, it is added only where a point has that label.
    """

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self._column: int = stored["column"]
        self._group: tuple[int, int] | None = stored.get("group")
        self._knots, self._values = np.array(stored["knots"]), np.array(stored["values"])
        self._variances = np.array(stored["variances"]) if "variances" in stored else None

    def add(self, located: Floats, centers: Floats, variances: Floats | None = None) -> None:
        at = located[:, self._column]
        self._add(centers, np.interp(at, self._knots, self._values), located)
        if variances is not None and self._variances is not None:
            self._add(variances, np.interp(at, self._knots, self._variances), located)

    def _add(self, sums: Floats, values: Floats, located: Floats) -> None:
        sums += values if self._group is None else values * (located[:, self._group[0]] == self._group[1])


def look_up(tables: list[dict[str, Any]], located: Floats) -> Floats:
    """(n,) what some tables' documents add to log runtime."""
    centers = np.zeros(len(located))
    for stored in tables:
        Table(stored).add(located, centers)
    return centers
