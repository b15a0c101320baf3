"""Predicts from a fitted Gaussian process."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from app.arrays import Floats
from app.modeling.domain import Domain
from app.modeling.forecast import Forecast
from app.modeling.gp.coordinates import Coordinates
from app.modeling.gp.kernel import Kernel
from app.modeling.points import Points

_BLOCK_CELLS = 60_000


class GaussianProcess:
    def __init__(self, parameters: Mapping[str, Any], domain: Domain) -> None:
        self._coordinates = Coordinates(parameters["coordinates"], domain)
        arrays = {name: np.array(values) for name, values in parameters["kernel"].items()}
        self._kernel = kernel = Kernel(self._coordinates.first_label, **arrays)
        self._anchors = anchors = np.array(parameters["anchors"])
        self.run_variance: float = parameters["run_variance"]
        self._degrees_of_freedom: float = parameters["degrees_of_freedom"]
        self._weights, self._slopes = np.array(parameters["weights"]), np.array(parameters["slopes"])
        self._whiten = np.linalg.inv(
            np.linalg.cholesky(kernel.between(anchors, anchors) + np.diag(parameters["noise"]))
        ).T
        self._lowest, self._highest = np.array(parameters["reach"])

    def forecast(self, points: Points) -> Forecast:
        size = max(1, _BLOCK_CELLS // (len(self._anchors) * len(self._kernel.variances)))
        blocks = [self._moments(points[start : start + size]) for start in range(0, len(points) or 1, size)]
        center, variance, stretch = np.concatenate(blocks, axis=1)
        scales = np.sqrt(variance), np.sqrt(variance + self.run_variance)
        return Forecast(np.maximum(center, -600), *scales, self._degrees_of_freedom, True, stretch)

    def covariance(self, left: Points, right: Points) -> Floats:
        """(len(left), len(right)) of the typical log runtimes, given the runs. One run adds `run_variance`."""
        a, b = self._coordinates.of(left), self._coordinates.of(right)
        explained = [self._kernel.between(each, self._anchors).dot(self._whiten) for each in (a, b)]
        covariance: Floats = self._kernel.between(a, b) - explained[0].dot(explained[1].T)
        return covariance

    def _moments(self, points: Points) -> tuple[Floats, Floats, Floats]:
        located, kernel = self._coordinates.of(points), self._kernel
        similarity = kernel.between(located, self._anchors)
        explained = similarity.dot(self._whiten)
        variance = kernel.variances.sum() + (located**2).dot(kernel.slope_variances) - np.vecdot(explained, explained)
        numeric = located[:, : len(self._lowest)]
        beyond = np.maximum(np.maximum(numeric - self._highest, self._lowest - numeric), 0).max(axis=1, initial=0)
        center = similarity.dot(self._weights) + located.dot(self._slopes)
        return center, np.maximum(variance, 1e-8) + (0.12 * beyond) ** 2, 1 + 0.5 * np.minimum(beyond, 2)


def load(parameters: Mapping[str, Any], domain: Domain) -> GaussianProcess:
    return GaussianProcess(parameters, domain)
