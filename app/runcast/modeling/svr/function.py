"""A fitted support vector regression, evaluated without scikit-learn."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runcast.common.arrays import Floats


class Function:
    """`stored` has the kernel, the intercept, and either `weights` or support `vectors` with their `coefficients`."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self.stored = stored
        self._kernel: str = stored["kernel"]
        self._intercept: float = stored["intercept"]
        self._weights = np.array(stored["weights" if self._kernel == "linear" else "coefficients"])
        self._vectors = np.array(stored.get("vectors", [[]]))

    def __call__(self, features: Floats) -> Floats:
        values: Floats = self._basis(features).dot(self._weights) + self._intercept
        return values

    def _basis(self, features: Floats) -> Floats:
        if self._kernel == "linear":
            return features
        vectors = self._vectors.reshape(len(self._weights), features.shape[1])
        products: Floats = features.dot(vectors.T)
        if self._kernel == "polynomial":
            return np.power(products + 1, int(self.stored["degree"]))
        closeness: Floats = np.exp(2 * products - np.vecdot(features, features)[:, None] - np.vecdot(vectors, vectors))
        return closeness
