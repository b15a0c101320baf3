"""Shapes that runtime often takes and a smooth kernel learns badly. Each is an average over candidate curves."""

from typing import Any, Protocol

import numpy as np

from runcast.common.arrays import Floats


class Shape(Protocol):
    # (k, m) at the anchors, (h,) what they may be multiplied by, and (h, k) the prior. The rest of it is for no curve.
    curves: Floats
    heights: Floats
    chances: Floats

    def average(self, chances: Floats) -> tuple[Floats | float, list[dict[str, Any]]]:
        """The candidates' mean under these chances: a change to the plane's slopes, and `Table` documents."""


class Shapes:
    def __init__(self, shapes: list[Shape]) -> None:
        self._shapes = shapes
        self._chances = [np.zeros_like(shape.chances) for shape in shapes]

    def explain(self, residuals: Floats, precision: Floats) -> Floats:
        """Weighs each shape's candidates again, given the others' averages. Returns what they leave of `residuals`."""
        left = residuals - sum(self._curve(index) for index in range(len(self._shapes)))
        for index, shape in enumerate(self._shapes):
            left += self._curve(index)
            self._chances[index] = _weigh(shape, left, precision)
            left -= self._curve(index)
        return left

    def average(self) -> tuple[Floats | float, list[dict[str, Any]]]:
        averages = [shape.average(chances) for shape, chances in zip(self._shapes, self._chances, strict=True)]
        return sum(tilt for tilt, _ in averages), [table for _, tables in averages for table in tables]

    def _curve(self, index: int) -> Floats:
        shape = self._shapes[index]
        return np.asarray(shape.heights.dot(self._chances[index]).dot(shape.curves))


def _weigh(shape: Shape, residuals: Floats, precision: Floats) -> Floats:
    """(h, k) posterior chances, from what all else leaves unexplained (m,) and the inverse of its covariance."""
    whitened, heights = shape.curves.dot(precision), shape.heights[:, None]
    scores = heights * whitened.dot(residuals) - heights**2 * np.vecdot(whitened, shape.curves) / 2
    best = max(scores.max(), 0.0)
    chances: Floats = shape.chances * np.exp(scores - best)
    chances /= chances.sum() + (1 - shape.chances.sum()) * np.exp(-best)
    return chances
