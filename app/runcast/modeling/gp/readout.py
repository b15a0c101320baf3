"""Everything linear in a prediction, folded into one matrix: a scheduler waits on each array operation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.gp.basis import Basis
from runcast.modeling.gp.kernel import LOCAL, Kernel

# Added to every variance, so that rounding cannot take one below zero.
_MARGIN = 1e-7


class Readout:
    """Maps a point's bumps and coordinates to its centre and to some deviations, each a column of `_forms`.

    Their weighted squares add up to the variance below and above the centre. Some count only where positive.
    """

    def __init__(self, parameters: Mapping[str, Any], kernel: Kernel, anchors: Floats) -> None:
        self.basis = basis = Basis(kernel, anchors)
        covariance = kernel.between(anchors, anchors) + np.diag(parameters["anchors"]["noise"])
        # (m, m) a point's covariances with the anchors times this, squared and summed, is the variance they explain.
        self.whitening: Floats = np.linalg.inv(np.linalg.cholesky(covariance)).T
        located, nearness, similar = _inputs(kernel, anchors, basis)
        weights, one = parameters["weights"], located[:, kernel.first_label - 1]
        center = similar.dot(weights["curve"]) + nearness.dot(weights["local"]) + located.dot(parameters["slopes"])
        dissent = similar.dot(weights["dissent"]) + nearness.dot(weights["local_dissent"])
        sloped = np.flatnonzero(kernel.slope_variances)
        signed = np.column_stack([center, one, located[:, sloped], similar.dot(self.whitening)])
        variances = [0, kernel.variances.sum() + _MARGIN, *kernel.slope_variances[sloped], *-np.ones(len(anchors))]
        edges = parameters["reach"]
        beyond = [edge["direction"] * located[:, edge["column"]] - edge["at"] * one for edge in edges]
        self._forms = np.column_stack([signed, -dissent, dissent, *beyond])
        self._least = np.repeat([[-np.inf, 0.0]], [len(variances), 2 + len(edges)], axis=1)
        below_and_above = [np.outer(variances, np.square(parameters["widths"])), np.eye(2)]
        self._weights = np.vstack([*below_and_above, *(edge["variances"] for edge in edges)]).T.copy()

    def read(self, located: Floats) -> tuple[Floats, Floats]:
        """From (n, f), the centres (n,) and the variances (2, n)."""
        deviations = np.concatenate((self.basis.at(located), located), axis=1).dot(self._forms)
        np.maximum(deviations, self._least, out=deviations)
        return deviations[:, 0], self._weights.dot(np.square(deviations).T)


def _inputs(kernel: Kernel, anchors: Floats, basis: Basis) -> tuple[Floats, Floats, Floats]:
    """As linear forms in the bumps and coordinates: the coordinates, the local term and the covariance by anchor."""
    count, width = anchors.shape
    located = np.eye(basis.size + width, width, -basis.size)
    nearness, similar = np.zeros((len(located), count)), located.dot((anchors * kernel.slope_variances).T)
    nearness[basis.bumps[LOCAL], np.arange(count)] = 1
    similar[basis.bumps, np.arange(count)] = kernel.variances[:, None]
    return located, nearness, similar
