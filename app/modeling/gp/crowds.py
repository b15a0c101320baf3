"""A level for each label of a dimension that has more of them than the anchors could carry."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints
from app.modeling.gp.coordinates import Coordinates
from app.modeling.gp.posterior import MAX_ANCHORS
from app.modeling.gp.readings import Readings

_ROUNDS = 30


@dataclass(frozen=True)
class Crowd:
    column: int
    # By label code, then one for any other label: what is added to log runtime, and to its variance.
    offsets: Floats
    variances: Floats


def crowds(coordinates: Coordinates, located: Floats, readings: Readings, measured: list[int]) -> list[Crowd]:
    """Random effects beside a quadratic trend, fitted in turns. `measured` counts each dimension's labels."""
    first = len(coordinates.numeric)
    counts = {column: count for column, count in enumerate(measured, first) if count > MAX_ANCHORS // 4}
    if len(located) <= MAX_ANCHORS or not counts:
        return []
    located, left = located[~readings.bounded], readings.logs[~readings.bounded]
    basis = np.hstack([located[:, :first], located[:, :first] ** 2])
    solver = np.linalg.solve(basis.T.dot(basis) + np.eye(2 * first), basis.T)
    spread = float(left.var()) / 2 + 1e-6
    found = {column: Crowd(column, np.zeros(count + 1), np.full(count + 1, spread)) for column, count in counts.items()}
    noises = dict.fromkeys(counts, spread)
    left = left - left.mean()
    for _ in range(_ROUNDS):
        left -= basis.dot(solver.dot(left))
        for column, crowd in found.items():
            codes = np.minimum(located[:, column].astype(np.intp), counts[column])
            left += crowd.offsets[codes]
            found[column] = crowd = _refit(crowd, codes, left, noises[column])
            left -= crowd.offsets[codes]
            noises[column] = float(np.mean(left**2 + crowd.variances[codes])) + 1e-6
    return list(found.values())


def offsets(found: list[Crowd], located: Floats) -> Floats:
    """(n,) summed over the dimensions."""
    parts = (crowd.offsets.take(located[:, crowd.column].astype(np.intp), mode="clip") for crowd in found)
    return sum(parts, np.zeros(len(located)))


def _refit(crowd: Crowd, codes: Ints, residuals: Floats, noise: float) -> Crowd:
    """A step of expectation-maximisation."""
    size = len(crowd.offsets)
    spread = np.mean(crowd.offsets[:-1] ** 2 + crowd.variances[:-1])
    variances = 1 / (1 / spread + np.bincount(codes, minlength=size) / noise)
    return Crowd(crowd.column, variances * np.bincount(codes, residuals, size) / noise, variances)
