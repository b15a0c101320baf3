"""What becomes of the readings that the curve does not follow."""

import numpy as np

from app.arrays import Floats
from app.modeling.gp.kernel import LOCAL
from app.modeling.gp.learning import Learnt
from app.modeling.gp.readings import Readings
from app.modeling.gp.trust import Trust

# The share of the way to the curve that believes every reading which is added to the deviation on that side.
DISSENT = 1.0


def anomalies(learnt: Learnt, anchors: Floats, readings: Readings, trust: Trust, weights: Floats) -> dict[str, Floats]:
    """Weights on the anchors, for `dissent` from the curve and for `local` corrections to it and to that dissent.

    A doubted reading may yet be right, so intervals near it stretch towards it. One that is confirmed is right:
    the curve passes through it, and is back on course a few percent away.
    """
    kernel, noise = learnt.kernel, learnt.noise(readings)
    covariance = kernel.between(anchors, anchors)
    residuals = trust.logs - learnt.trend(anchors) - covariance.dot(weights)
    # A bound is doubted either because the curve is above it anyway, or because it is far above the curve.
    doubted = trust.doubts / (trust.doubts + noise) * (~readings.bounded | (residuals > trust.logs - readings.logs))
    # Noise small enough for the dissenting curve to follow a doubted reading, but not to swing between close ones.
    tight = np.minimum(noise, kernel.variances.sum() / 10)
    dissent = DISSENT * np.linalg.solve(covariance + np.diag(tight), doubted * residuals)
    short = readings.logs + np.sqrt(noise) - (trust.logs - residuals)
    lift = np.where(readings.bounded, np.maximum(short, 0), doubted * residuals)
    wanted = readings.confirmed[:, None] * np.column_stack([lift, -doubted * covariance.dot(dissent)])
    nearness = kernel.correlations(anchors, anchors)[LOCAL].reshape(covariance.shape)
    local, local_dissent = np.linalg.solve(nearness + 1e-2 * np.eye(len(anchors)), 1.01 * wanted).T
    return {"dissent": dissent, "local": local, "local_dissent": local_dissent}
