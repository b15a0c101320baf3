"""A level for each label of a dimension that has more of them than the anchors could carry."""

from typing import Any, NamedTuple

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.modeling.gp.coordinates import Coordinates
from runcast.modeling.gp.posterior import MAX_ANCHORS
from runcast.modeling.gp.readings import Readings

_ROUNDS = 30


class Levels(NamedTuple):
    """By label code, and last for any other label: what is added to log runtime, and to its variance."""

    offsets: Floats
    variances: Floats

    def table(self, column: int) -> dict[str, Any]:
        codes = np.arange(-1, len(self.offsets))
        values, variances = (part[codes].round(8).tolist() for part in self)
        return {"column": column, "knots": codes.tolist(), "values": values, "variances": variances}


def crowds(coordinates: Coordinates, located: Floats, readings: Readings, measured: list[int]) -> list[dict[str, Any]]:
    """`Table` documents of random effects, fitted in turns with a quadratic. `measured` has the counts of labels."""
    first = len(coordinates.numeric)
    counts = {column: count for column, count in enumerate(measured, first) if count > MAX_ANCHORS // 4}
    if len(located) <= MAX_ANCHORS or not counts or readings.bounded.all():
        return []
    located, logs = located[~readings.bounded], readings.logs[~readings.bounded]
    basis = np.hstack([located[:, :first], located[:, :first] ** 2])
    solver = np.linalg.solve(basis.T.dot(basis) + np.eye(2 * first), basis.T)
    left, noise = logs - logs.mean(), float(logs.var()) / 2 + 1e-6
    found = {column: Levels(np.zeros(count + 1), np.full(count + 1, noise)) for column, count in counts.items()}
    for _ in range(_ROUNDS):
        left -= basis.dot(solver.dot(left))
        for column, count in counts.items():
            codes = np.minimum(located[:, column].astype(np.intp), count)
            left += found[column].offsets[codes]
            found[column] = levels = _refit(found[column], codes, left, noise)
            left -= levels.offsets[codes]
            noise = float(np.mean(left**2 + levels.variances[codes])) + 1e-6
    return [levels.table(column) for column, levels in found.items()]


def _refit(levels: Levels, codes: Ints, residuals: Floats, noise: float) -> Levels:
    """A step of expectation-maximisation."""
    size = len(levels.offsets)
    spread = np.mean(levels.offsets[:-1] ** 2 + levels.variances[:-1])
    variances = 1 / (1 / spread + np.bincount(codes, minlength=size) / noise)
    return Levels(variances * np.bincount(codes, residuals, size) / noise, variances)
