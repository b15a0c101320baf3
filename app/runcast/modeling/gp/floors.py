"""Diminishing returns: runtime that falls in step with the cores, until it meets a floor."""

from typing import Any

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.gp.coordinates import Coordinates

# The prior chance of a floor, and where its knee may be: in log cores past the middle of the data.
CHANCE, KNEE, KNEE_SPREAD = 0.7, 1.0, 2.0
# The share of floors that lie so far back that cores do nothing at all, as under weak scaling.
FLAT_SHARE = 0.35
# 1 is Amdahl's law. More is a sharper knee, as when a job runs out of tasks.
_SHARPNESS = (1.0, 3.0)
_KNEES = np.append(-1000.0, np.arange(-4.0, 4.1, 0.25))
# Where the average curve is tabulated. It is straight beyond the knees, so two distant knots cover any query.
_KNOTS = np.concatenate([[-200.0, -12.0, -9.0], np.arange(-70, 71) / 10, [9.0, 12.0, 200.0]])
# Averages of these are not worth the time that they take to serve.
_NEGLIGIBLE = 1e-3


class Floor:
    """A `Shape` whose curves stand in for part of the prior's plane.

    A serial share of the work puts the knee at some total of cores, and a fixed overhead at some cores per input.
    """

    def __init__(self, names: list[str], axes: list[str], located: Floats, slopes: Floats) -> None:
        self._columns = [names.index(name) for name in axes]
        # (axes, f) the slopes that a curve along each axis replaces.
        self._replaced = np.zeros((len(axes), len(slopes)))
        resources = [names.index(name) for name in ("nodes", "cores") if name in names]
        self._replaced[:, resources] = slopes[resources[0]]
        if "cores_per_size" in axes:
            self._replaced[-1, names.index("size")] = slopes[names.index("size")]
        planes = zip(located.T[self._columns], self._replaced.dot(located.T), strict=True)
        self.curves: Floats = np.vstack([_curves(cores) - plane for cores, plane in planes])
        self.heights: Floats = np.ones(1)
        near = np.exp(-0.5 * ((_KNEES[1:] - KNEE) / KNEE_SPREAD) ** 2)
        copies = len(_SHARPNESS) * len(axes)
        self.chances: Floats = (
            CHANCE / copies * np.tile([FLAT_SHARE, *(1 - FLAT_SHARE) * near / near.sum()], (1, copies))
        )

    def average(self, chances: Floats) -> tuple[Floats, list[dict[str, Any]]]:
        shares = chances.reshape(len(self._columns), -1)
        shares = shares * (shares.sum(axis=1, keepdims=True) > _NEGLIGIBLE)
        tables = [
            {"column": column, "knots": _KNOTS.tolist(), "values": values.tolist()}
            for column, values in zip(self._columns, shares.dot(_curves(_KNOTS)), strict=True)
            if values.any()
        ]
        return -shares.sum(axis=1).dot(self._replaced), tables


def floors(coordinates: Coordinates, located: Floats, slopes: Floats) -> list[Floor]:
    """One, unless the workload has neither nodes nor cores."""
    names = coordinates.numeric
    cores = [name for name in ("total_cores", "nodes", "cores") if name in names][:1]
    axes = [name for name in (*cores, "cores_per_size") if name in names]
    return [Floor(names, axes, located, slopes)] if axes else []


def _curves(cores: Floats) -> Floats:
    """(knees * sharpnesses, n), each zero at zero and with a slope that goes from -1 to 0."""
    short = _KNEES[:, None] - np.append(cores, 0.0)
    curves = np.vstack([np.logaddexp(0, sharpness * short) / sharpness for sharpness in _SHARPNESS])
    return np.asarray(curves[:, :-1] - curves[:, -1:])
