"""Learns the kernel, the shapes and which readings to doubt, each in the light of the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from runcast.common.arrays import Floats
from runcast.modeling.gp.cliffs import cliffs
from runcast.modeling.gp.coordinates import LEVEL, Coordinates
from runcast.modeling.gp.evidence import LEAST_VARIANCE, Evidence
from runcast.modeling.gp.floors import floors
from runcast.modeling.gp.kernel import Kernel
from runcast.modeling.gp.prior import Prior
from runcast.modeling.gp.readings import Readings
from runcast.modeling.gp.shapes import Shapes
from runcast.modeling.gp.tables import look_up
from runcast.modeling.gp.trust import Trust, judge

_ROUNDS, _HEAD_START = 20, 2
# How far each variance goes from its posterior mode to its mean.
CAUTION = 0.5


@dataclass(frozen=True)
class Learnt:
    kernel: Kernel
    run_variance: float
    # The curve expected before the kernel bends it: a plane (f,) and the shapes' tables.
    slopes: Floats
    tables: list[dict[str, Any]]
    trust: Trust

    def trend(self, located: Floats) -> Floats:
        trend: Floats = located.dot(self.slopes) + look_up(self.tables, located)
        return trend

    def noise(self, readings: Readings) -> Floats:
        return self.run_variance * readings.shares + LEAST_VARIANCE


def learn(
    coordinates: Coordinates, prior: Prior, anchors: Floats, readings: Readings, sceptical: bool = False
) -> Learnt:
    """The kernel has a head start at explaining the readings, unless `sceptical` gives one to doubting them."""
    evidence = Evidence(prior, anchors, readings)
    shapes = Shapes([*floors(coordinates, anchors, prior.slopes), *cliffs(coordinates, anchors)])
    slopes = prior.slopes.copy()
    slopes[coordinates.names.index(LEVEL)] = np.median(readings.logs - anchors.dot(slopes))
    plane, sizes = anchors.dot(slopes), evidence.start()
    trust = Trust.at_first(readings.logs, readings.bounded)
    for done in range(_ROUNDS):
        precision = invert(evidence.covariance(sizes) + np.diag(trust.doubts))
        weights = precision.dot(shapes.explain(trust.logs - plane, precision))
        step, curvature = evidence.step(sizes, precision, weights)
        if not sceptical or done >= 2 * _HEAD_START:
            sizes += step
        if sceptical or done >= _HEAD_START:
            trust = trust.toward(judge(readings.logs, readings.bounded, *leave_one_out(trust, precision, weights)))
    kernel, run_variance = evidence.kernel(sizes, CAUTION * np.linalg.inv(curvature).diagonal() / 2)
    tilt, tables = shapes.average()
    return Learnt(kernel, run_variance, slopes + tilt, tables, trust)


def leave_one_out(trust: Trust, precision: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """What the others expect of each reading, and the variance of that, with the reading's ordinary noise."""
    variances = 1 / precision.diagonal()
    return trust.logs - weights * variances, np.maximum(variances - trust.doubts, LEAST_VARIANCE)


def invert(covariance: Floats) -> Floats:
    """By Cholesky's factor, in a third of the time of a general inverse."""
    root, _ = lapack.dtrtri(np.linalg.cholesky(covariance), lower=True)
    precision: Floats = root.T.dot(root)
    return precision
