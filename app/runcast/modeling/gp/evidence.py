"""The posterior of a kernel's sizes, as a function of their logarithms."""

from dataclasses import replace

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.gp.kernel import JOINT, Kernel, matern
from runcast.modeling.gp.prior import Prior
from runcast.modeling.gp.readings import Readings

# One run's deviation in log runtime, until repeats say otherwise.
NOISE = 0.05
# Prior deviations of the logarithms. `shared` moves all bends together.
SPREADS = {"term": 2.0, "slope": 1.4, "noise": 1.6, "sharpness": 1.5, "shared": 0.5}
# No reading is taken as more exact than a tenth of a percent, which also keeps the matrices invertible.
LEAST_VARIANCE = 1e-6


class Evidence:
    """`sizes` holds the logs of the terms' variances, the slopes', the noise's and the joint term's sharpnesses."""

    def __init__(self, prior: Prior, anchors: Floats, readings: Readings) -> None:
        self._kernel = kernel = prior.kernel
        self._sloped, self._heeded = np.flatnonzero(kernel.slope_variances), np.flatnonzero(kernel.sharpness[JOINT])
        self._planes, self._shares = anchors[:, self._sloped], readings.shares
        gaps = kernel.gaps(anchors, anchors)
        self._terms, self._gaps = matern(kernel.sharpness.dot(gaps)), gaps[self._heeded]
        self._repeats, self._scatter = readings.repeats, readings.scatter.sum() + readings.repeats * LEAST_VARIANCE
        parts = (
            kernel.variances,
            kernel.slope_variances[self._sloped],
            [NOISE**2],
            kernel.sharpness[JOINT, self._heeded],
        )
        lengths = [len(part) for part in parts]
        self._cuts, self._expected = np.cumsum(lengths[:-1]), np.log(np.concatenate(parts))
        self._noise = self._cuts[1]
        own = np.repeat([SPREADS[name] for name in ("term", "slope", "noise", "sharpness")], lengths)
        shared = SPREADS["shared"] * np.concatenate([prior.bends, np.zeros(len(own) - len(prior.bends))])
        shared[self._noise] = 0 if self._repeats else SPREADS["shared"]
        self._prior_precision = np.linalg.inv(np.diag(own**2) + np.outer(shared, shared))

    def start(self) -> Floats:
        sizes: Floats = self._expected.copy()
        if self._repeats:
            sizes[self._noise] = np.log(self._scatter / self._repeats)
        return sizes

    def covariance(self, sizes: Floats) -> Floats:
        """(m, m) of the readings, with ordinary noise. `step` works from the last one made."""
        variances, slopes, noise, sharpness = self._split(sizes)
        distances = np.sqrt(sharpness.dot(self._gaps))
        self._decay = np.exp(-distances)
        self._terms[JOINT] = (1 + distances) * self._decay
        covariance: Floats = (self._planes * slopes).dot(self._planes.T)
        covariance += variances.dot(self._terms).reshape(covariance.shape)
        covariance.flat[:: len(covariance) + 1] += noise * self._shares + LEAST_VARIANCE
        return covariance

    def step(self, sizes: Floats, precision: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """A Newton step uphill, and the curvature used: the average information, which needs no product of matrices.

        `precision` is the inverse of the readings' covariance, and `weights` its product with their residuals.
        """
        count, values = len(weights), np.exp(sizes)
        bent = self._gaps * (self._decay * (-values[JOINT] / 2))
        # The covariance's derivative by each size: times the weights, and its trace against the precision.
        pulls = np.concatenate(
            [
                self._terms.reshape(-1, count).dot(weights).reshape(-1, count),
                (self._planes * weights.dot(self._planes)).T,
                [self._shares * weights],
                bent.reshape(-1, count).dot(weights).reshape(-1, count),
            ]
        )
        traces = np.concatenate(
            [
                self._terms.dot(precision.ravel()),
                (precision.dot(self._planes) * self._planes).sum(axis=0),
                [self._shares.dot(precision.diagonal())],
                bent.dot(precision.ravel()),
            ]
        )
        pulls *= values[:, None]
        gradient = (pulls.dot(weights) - values * traces) / 2 - self._prior_precision.dot(sizes - self._expected)
        curvature = pulls.dot(precision).dot(pulls.T) / 2 + self._prior_precision
        # Where the data ask for less of a term they pull on it little, and that curvature alone would overshoot.
        damping = np.diag(np.maximum(values * traces - pulls.dot(weights), 0) / 2)
        gradient[self._noise] += (self._scatter / values[self._noise] - self._repeats) / 2
        curvature[self._noise, self._noise] += max(self._scatter / values[self._noise], self._repeats) / 2
        return np.clip(np.linalg.solve(curvature + damping, gradient), -1, 1), curvature

    def kernel(self, sizes: Floats, doubts: Floats) -> tuple[Kernel, float]:
        """With one run's variance. Variances are raised by `doubts`, since their means lie above their modes."""
        variances, slopes, noise, _ = self._split(sizes + doubts)
        slope_variances, sharpness = np.zeros(len(self._kernel.slope_variances)), self._kernel.sharpness.copy()
        slope_variances[self._sloped], sharpness[JOINT, self._heeded] = slopes, self._split(sizes)[-1]
        kernel = replace(self._kernel, slope_variances=slope_variances, sharpness=sharpness, variances=variances)
        return kernel, float(noise[0])

    def _split(self, sizes: Floats) -> list[Floats]:
        values, (first, second, third) = np.exp(sizes), self._cuts
        return [values[:first], values[first:second], values[second:third], values[third:]]
