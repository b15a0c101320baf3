"""The kernel's terms about the anchors, in the form that is quickest to evaluate."""

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.gp.kernel import Kernel, matern


class Basis:
    """`k` bumps. Anchors that a term cannot tell apart share one, so a term on one dimension has only a few."""

    def __init__(self, kernel: Kernel, anchors: Floats) -> None:
        centers: list[Floats] = []
        sharpness, bumps = [], []
        for term in kernel.sharpness:
            distinct, shared = np.unique(anchors * (term > 0), axis=0, return_inverse=True)
            bumps.append(shared.ravel() + len(centers))
            centers.extend(distinct)
            sharpness.extend([term] * len(distinct))
        # (c, m) the bump that stands for each term at each anchor.
        self.bumps = np.array(bumps)
        self.size = len(centers)
        at, sharp, first = np.array(centers).T, np.array(sharpness).T, kernel.first_label
        self._labels = [(column, at[column], sharp[column].copy()) for column in range(first, len(at))]
        sharp[first:] = 0
        # Squared distances, multiplied out. The constant is raised a hair, or rounding would take some below zero.
        self._by_square, self._by_value = sharp, -2 * sharp * at
        self._constant = (sharp * at**2).sum(axis=0, keepdims=True) * (1 + 1e-13)

    def at(self, located: Floats) -> Floats:
        """(n, k) from (n, f)."""
        squares = np.square(located).dot(self._by_square)
        squares += located.dot(self._by_value)
        squares += self._constant
        for column, codes, sharpness in self._labels:
            squares += (located[:, column, None] != codes) * sharpness
        return matern(squares)
