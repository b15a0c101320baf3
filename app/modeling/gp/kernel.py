"""How alike two configurations' log runtimes are expected to be."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats


@dataclass(frozen=True)
class Kernel:
    """A plane with uncertain slopes, plus `c` Matérn 3/2 terms that bend it, over `f` coordinates."""

    first_label: int
    # (f,) of each slope, and of the level.
    slope_variances: Floats
    # (c, f) what each term makes of a squared gap in each coordinate: 3 over its squared length scale.
    sharpness: Floats
    # (c,)
    variances: Floats

    def bends(self, left: Floats, right: Floats) -> Floats:
        """(n, m) the Matérn terms' covariance between (n, f) and (m, f) coordinates."""
        summed: Floats = self.variances.dot(matern(self.sharpness.dot(gaps(left, right, self.first_label))))
        return summed.reshape(len(left), len(right))

    def between(self, left: Floats, right: Floats) -> Floats:
        covariance: Floats = self.bends(left, right) + (left * self.slope_variances).dot(right.T)
        return covariance


def gaps(left: Floats, right: Floats, first_label: int) -> Floats:
    """(f, n * m) squared differences. Two labels are the same, or one apart."""
    squares: Floats = np.subtract(left.T[:, :, None], right.T[:, None, :], order="C").reshape(left.shape[1], -1)
    squares *= squares
    if first_label < len(squares):
        np.minimum(squares[first_label:], 1.0, out=squares[first_label:])
    return squares


def matern(squares: Floats) -> Floats:
    """Overwrites its argument."""
    distances = np.sqrt(squares, out=squares)
    decay = np.exp(np.negative(distances))
    distances += 1.0
    distances *= decay
    return distances
