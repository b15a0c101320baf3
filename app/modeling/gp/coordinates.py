"""The space that the process lives in. It is fixed at training, and no query changes it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from app.arrays import Floats
from app.modeling.domain import Domain
from app.modeling.points import RESOURCE_ROLES, Points


class Coordinates:
    """Each numeric coordinate is a weighted sum of log resources and of parameters on a log-like scale.

    The numeric ones come first, then a constant 1, then one code for each label dimension.
    """

    def __init__(self, stored: Mapping[str, Any], domain: Domain) -> None:
        self.stored = stored
        self.numeric: list[str] = list(stored["numeric"])
        self.labels: list[str] = list(domain.labels)
        self.names = [*self.numeric, "", *self.labels]
        self.first_label = len(self.numeric) + 1
        sources = [*RESOURCE_ROLES, *(f"parameter:{name}" for name in stored["units"])]
        mixing = np.zeros((len(sources), len(self.names)))
        self._offsets = np.zeros(len(self.names))
        self._offsets[len(self.numeric)] = 1
        for column, each in enumerate(stored["numeric"].values()):
            mixing[:, column] = [each["weights"].get(source, 0.0) for source in sources]
            self._offsets[column] = -each["center"]
        self._of_resources, self._of_parameters = np.split(mixing, [len(RESOURCE_ROLES)])
        self._parameters = np.array([domain.names.index(name) for name in stored["units"]], dtype=np.intp)
        self._units = np.array(list(stored["units"].values()))
        self._label_columns = np.array([domain.names.index(name) for name in self.labels], dtype=np.intp)
        self._usual = np.array(stored["usual"]) if domain.dimensions.named("machine") else None

    def of(self, points: Points) -> Floats:
        """(n, len(names))"""
        logs = np.log(points.resources)
        if self._usual is not None:
            np.copyto(logs, self._usual, where=np.isnan(logs))
        located: Floats = logs.dot(self._of_resources) + self._offsets
        if len(self._units):
            located += np.arcsinh(points.values.take(self._parameters, axis=1) / self._units).dot(self._of_parameters)
        if self.labels:
            located[:, self.first_label :] = points.values.take(self._label_columns, axis=1)
        return located
