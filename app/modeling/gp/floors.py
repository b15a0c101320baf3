"""Diminishing returns: runtime that falls in step with the cores, until it meets a floor."""

from typing import Any

import numpy as np

from app.arrays import Floats
from app.modeling.gp.coordinates import Coordinates

# The prior chance of a floor, and how far from the middle of the data its knee may be, in log cores.
CHANCE, KNEE_SPREAD = 0.7, 2.0
# 1 is Amdahl's law. More is a sharper knee, as when a job runs out of tasks.
SHARPNESS = (1.0, 3.0)
# The share of floors that lie so far back that cores do nothing at all, as under weak scaling.
FLAT_SHARE = 0.35
_KNEES = np.append(-1000.0, np.arange(-4.0, 4.1, 0.25))
# Where the average curve is tabulated. It is straight beyond the knees, so two distant knots cover any query.
_KNOTS = np.concatenate([[-200.0, -12.0, -9.0], np.arange(-70, 71) / 10, [9.0, 12.0, 200.0]])


class Floors:
    """Candidate curves to add to the prior's plane, of which the first adds nothing.

    A serial share of the work puts the knee at some total of cores, and a fixed overhead at some cores per input.
    """

    def __init__(self, coordinates: Coordinates, located: Floats, slopes: Floats) -> None:
        names = coordinates.numeric
        cores = [name for name in ("total_cores", "nodes", "cores") if name in names][:1]
        self._columns = [names.index(name) for name in (*cores, "cores_per_size") if name in names]
        # (axes, f) the part of the plane that a curve along each axis stands in for.
        self._replaced = np.zeros((len(self._columns), len(slopes)))
        resources = [names.index(name) for name in ("nodes", "cores") if name in names]
        self._replaced[:, resources] = slopes[resources[:1]]
        if "cores_per_size" in names:
            self._replaced[-1, names.index("size")] = slopes[names.index("size")]
        near = np.exp(-0.5 * (_KNEES[1:] / KNEE_SPREAD) ** 2)
        chances = np.tile([FLAT_SHARE, *(1 - FLAT_SHARE) * near / near.sum()], len(SHARPNESS) * len(self._columns))
        self._log_chances = np.log([1 - CHANCE, *(CHANCE * chances / chances.sum())])
        axes = zip(located.T[self._columns], self._replaced.dot(located.T), strict=True)
        # (candidates, m)
        self.curves = np.vstack([np.zeros(len(located)), *(_curves(cores) - plane for cores, plane in axes)])

    def weigh(self, residuals: Floats, precision: Floats) -> Floats:
        """Each candidate's posterior chance, from what the plane leaves (m,) and the inverse of its covariance."""
        left = residuals - self.curves
        scores = self._log_chances - np.vecdot(left.dot(precision), left) / 2
        chances: Floats = np.exp(scores - scores.max())
        chances /= chances.sum()
        return chances

    def average(self, chances: Floats) -> tuple[Floats, list[dict[str, Any]]]:
        """The candidates' mean, as a change to the plane's slopes and a table along each axis."""
        shares = chances[1:].reshape(len(self._columns), len(_KNEES) * len(SHARPNESS))
        tables = [
            {"column": column, "knots": _KNOTS.tolist(), "values": values.tolist()}
            for column, values in zip(self._columns, shares.dot(_curves(_KNOTS)), strict=True)
        ]
        return -shares.sum(axis=1).dot(self._replaced), tables


def _curves(cores: Floats) -> Floats:
    """(knees * sharpnesses, n), each zero at zero and with a slope that goes from -1 to 0."""
    short = _KNEES[:, None] - np.append(cores, 0.0)
    curves = np.vstack([np.logaddexp(0, sharpness * short) / sharpness for sharpness in SHARPNESS])
    return np.asarray(curves[:, :-1] - curves[:, -1:])
