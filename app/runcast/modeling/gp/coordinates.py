"""The space that the process lives in. It is fixed at training, and no query changes it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.domain import Domain
from runcast.modeling.points import RESOURCE_ROLES, Points

# A constant 1, which carries the level of runtime.
LEVEL = "level"
# 1 for a machine type whose cores the catalogue does not give, and 1 more if it does not give its memory.
UNSIZED = "unsized"


class Coordinates:
    """A numeric coordinate is a weighted sum of log resources and log-like parameters, shifted and perhaps capped.

    The numeric ones come first, ending in `LEVEL`, then one code for each label dimension.
    """

    def __init__(self, stored: Mapping[str, Any], domain: Domain) -> None:
        self.stored = stored
        numeric, units = stored["numeric"], stored["units"]
        self.numeric: list[str] = [each["name"] for each in numeric]
        self.labels = [f"label:{name}" for name in domain.labels]
        self.machine = f"label:{domain.dimensions.named('machine')}"
        self.names = self.numeric + self.labels
        sources = [*RESOURCE_ROLES, *[UNSIZED] * len(RESOURCE_ROLES), *(f"parameter:{name}" for name, _ in units)]
        mixing = np.zeros((len(sources), len(self.names)))
        mixing[:, : len(numeric)] = [[each["weights"].get(source, 0) for each in numeric] for source in sources]
        self._of_resources, self._of_unknowns, self._of_parameters = np.split(mixing, [4, 8])
        self._shifts = np.array([[each["shift"] for each in numeric] + [0.0] * len(self.labels)])
        self._caps = np.array([[each.get("cap", np.inf) for each in numeric] + [np.inf] * len(self.labels)])
        self._parameters = np.array([domain.names.index(name) for name, _ in units], dtype=np.intp)
        self._units = np.array([unit for _, unit in units])
        self._label_columns = np.array([domain.names.index(name) for name in domain.labels], dtype=np.intp)
        self._usual = np.array(stored["usual"]) if domain.dimensions.named("machine") else None

    def of(self, points: Points) -> Floats:
        """(n, len(names))"""
        logs = np.log(points.resources)
        if self._usual is None:
            located: Floats = logs.dot(self._of_resources)
        else:
            unknown = np.isnan(logs)
            located = np.where(unknown, self._usual, logs).dot(self._of_resources) + unknown.dot(self._of_unknowns)
        if len(self._units):
            located += np.arcsinh(points.values.take(self._parameters, axis=1) / self._units).dot(self._of_parameters)
        if self.labels:
            located[:, len(self.numeric) :] = points.values.take(self._label_columns, axis=1)
        located += self._shifts
        np.minimum(located, self._caps, out=located)
        return located
