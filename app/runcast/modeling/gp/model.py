"""Predicts from a fitted Gaussian process."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.domain import Domain
from runcast.modeling.forecast import Forecast
from runcast.modeling.gp.coordinates import Coordinates
from runcast.modeling.gp.kernel import Kernel, block_size
from runcast.modeling.gp.readout import Readout
from runcast.modeling.gp.tables import Table
from runcast.modeling.points import Points, in_blocks

# No runtime is served as less than e to this power, so that it stays above zero however absurd the question.
_SHORTEST_LOG = -300.0


class GaussianProcess:
    """The document holds the anchors and their weights. What is quadratic in them is worked out again on loading."""

    def __init__(self, parameters: Mapping[str, Any], domain: Domain) -> None:
        self._coordinates = Coordinates(parameters["coordinates"], domain)
        arrays = {name: np.array(values) for name, values in parameters["kernel"].items()}
        self._kernel = Kernel(len(self._coordinates.numeric), **arrays)
        self._anchors = _anchors(parameters, domain)
        self._readout = Readout(parameters, self._kernel, self._anchors)
        self._tables, self._levels = ([Table(each) for each in parameters[name]] for name in ("tables", "levels"))
        self._block = block_size(self._readout.basis.size)
        self._widening = np.square(parameters["widths"])[:, None]
        self._noise_knots, self._noise = np.array(parameters["noise_by_runtime"])
        self._degrees_of_freedom: float = parameters["degrees_of_freedom"]
        # What one run adds, on average, to the variance of the typical log runtime.
        self.run_variance: float = parameters["run_variance"]

    def forecast(self, points: Points) -> Forecast:
        center, variances, noise = in_blocks(self._moments, points, self._block)
        scales = np.sqrt(variances + self._widening * noise)
        below = scales[0]
        return Forecast(center, np.sqrt(variances[0]), below, self._degrees_of_freedom, True, scales[1] / below)

    def covariance(self, left: Points, right: Points) -> Floats:
        """(len(left), len(right)) of the typical log runtimes, given the runs. One run adds `run_variance`."""
        first, second = self._coordinates.of(left), self._coordinates.of(right)
        explained = [self._kernel.between(each, self._anchors).dot(self._readout.whitening) for each in (first, second)]
        covariance: Floats = self._kernel.between(first, second) - explained[0].dot(explained[1].T)
        return covariance

    def _moments(self, points: Points) -> tuple[Floats, Floats, Floats]:
        """The typical log runtime (n,), its variance below and above (2, n), and what a run adds to that (n,)."""
        located = self._coordinates.of(points)
        center, variances = self._readout.read(located)
        for table in self._tables:
            table.add(located, center, variances)
        noise = np.interp(center, self._noise_knots, self._noise)
        for table in self._levels:
            table.add(located, center, variances)
        return np.maximum(center, _SHORTEST_LOG), variances, noise


def _anchors(parameters: Mapping[str, Any], domain: Domain) -> Floats:
    """Labels are stored as text: the codes of machine types that never finished a run move with the catalogue."""
    columns = list(parameters["anchors"]["numeric"])
    for name, labels in domain.labels.items():
        columns.append(label_codes(parameters["anchors"]["labels"][name], labels))
    return np.array(columns, dtype=np.float64).T


def label_codes(labels: list[str], known: list[str]) -> list[int]:
    """Positions in `known`. Any other label gets a code of its own, which no query has."""
    codes = {label: code for code, label in enumerate(known)}
    return [codes.setdefault(label, len(codes)) for label in labels]


def load(parameters: Mapping[str, Any], domain: Domain) -> GaussianProcess:
    return GaussianProcess(parameters, domain)
