"""What becomes of the readings that the curve does not follow."""

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.gp.kernel import LOCAL
from runcast.modeling.gp.solution import Solution

# The share of the way to a doubted reading that is added to the deviation on that side: enough for a 90% interval.
DISSENT = 0.65
# Keeps the corrections at two anchors that all but coincide from swinging.
_RIDGE = 0.01


def anomalies(solution: Solution) -> dict[str, Floats]:
    """Weights on the anchors, for `dissent` from the curve and for `local` corrections to it and to that dissent.

    A doubted reading may yet be right, so intervals near it stretch towards it. One that is confirmed is right:
    the curve passes through it, and is back on course a little way off.
    """
    rows, kernel = solution.anchors, solution.learnt.kernel
    anchors, readings = solution.located[rows], solution.readings[rows]
    logs, doubts = (part[rows] for part in solution.posterior.trust)
    noise, covariance = solution.learnt.noise(readings), kernel.between(anchors, anchors)
    curve = solution.learnt.trend(anchors) + covariance.dot(solution.posterior.weights)
    # A bound is also doubted where the curve is above it anyway, which is no anomaly.
    doubted = doubts / (doubts + noise) * (~readings.bounded | (readings.logs > curve))
    ignored = claims = doubted * (logs - curve)
    if solution.second_opinion is not None:
        disputed = (solution.second_opinion - curve) * ~readings.confirmed
        claims = np.where(np.abs(disputed) > np.abs(ignored), disputed, ignored)
    # Noise small enough for the dissenting curve to follow a claim, but not to swing between close ones.
    tight = np.minimum(noise, kernel.variances.sum() / 10)
    dissent = DISSENT * np.linalg.solve(covariance + np.diag(tight), claims)
    lift = np.where(readings.bounded, np.maximum(readings.logs + np.sqrt(noise) - curve, 0), ignored)
    wanted = readings.confirmed[:, None] * np.column_stack([lift, -doubted * covariance.dot(dissent)])
    nearness = kernel.correlations(anchors, anchors)[LOCAL].reshape(covariance.shape)
    local, local_dissent = np.linalg.solve(nearness + _RIDGE * np.eye(len(rows)), (1 + _RIDGE) * wanted).T
    return {"dissent": dissent, "local": local, "local_dissent": local_dissent}
