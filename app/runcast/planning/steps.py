"""Doubt about a step in runtime where the data begin to fit in memory.

A fitted model has settled on whether there is one. Runs are better chosen as if there might be one anywhere.
"""

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.domain import Domain
from runcast.modeling.points import Points

# Variance of log runtime per log unit of memory: about a one-in-three chance of a threefold step in a twentyfold range.
_RATE = 0.1
# Far beyond this many log units, the doubt stops growing.
_REACH = 4.0
_NOISE = 0.01
_MOST_MEASURED = 300


def step_covariance(domain: Domain, points: Points, measured: Points) -> Floats:
    """(n, n), given the `measured` points. A step at an unknown place has the covariance of a random walk."""
    if not (domain.dimensions.named("memory") or domain.dimensions.named("machine")):
        return np.zeros((len(points), len(points)))
    measured = measured[:: -(-len(measured) // _MOST_MEASURED)]
    known, across = _walk(domain, measured, measured), _walk(domain, measured, points)
    explained: Floats = across.T.dot(np.linalg.solve(known + _NOISE * np.eye(len(known)), across))
    return _walk(domain, points, points) - explained


def _walk(domain: Domain, left: Points, right: Points) -> Floats:
    """Each category has a step of its own, and a machine type of unknown memory none."""
    distances = np.abs(_headroom(left)[:, None] - _headroom(right))
    covariance: Floats = np.nan_to_num(np.exp(-distances / _REACH)) * _RATE * _REACH / 2
    for column, role in enumerate(domain.dimensions.roles.values()):
        if role == "category":
            covariance *= left.values[:, column, None] == right.values[:, column]
    return covariance


def _headroom(points: Points) -> Floats:
    return np.log(points.nodes * points.memory / points.size)
