"""How alike two configurations' log runtimes are expected to be."""

from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats

# The first two terms: what sets one configuration apart from all others, and what all dimensions do together.
LOCAL, JOINT = 0, 1


@dataclass(frozen=True)
class Kernel:
    """A plane with uncertain slopes, plus `c` Matérn 3/2 terms that bend it, over `f` coordinates."""

    first_label: int
    # (f,)
    slope_variances: Floats
    # (c, f) what each term makes of a squared gap in each coordinate: 3 over its squared length scale.
    sharpness: Floats
    # (c,)
    variances: Floats

    def gaps(self, left: Floats, right: Floats) -> Floats:
        """(f, n * m) squared differences between (n, f) and (m, f). Two labels are the same, or one apart."""
        squares: Floats = np.subtract(left.T[:, :, None], right.T[:, None], order="C").reshape(left.shape[1], -1)
        squares *= squares
        if self.first_label < len(squares):
            np.minimum(squares[self.first_label :], 1.0, out=squares[self.first_label :])
        return squares

    def correlations(self, left: Floats, right: Floats) -> Floats:
        """(c, n * m) by each Matérn term."""
        return matern(self.sharpness.dot(self.gaps(left, right)))

    def between(self, left: Floats, right: Floats) -> Floats:
        """(n, m) covariances."""
        covariance: Floats = (left * self.slope_variances).dot(right.T)
        size = block_size(len(right) * len(self.variances))
        for rows in (slice(start, start + size) for start in range(0, len(left), size)):
            covariance[rows] += self.variances.dot(self.correlations(left[rows], right)).reshape(covariance[rows].shape)
        return covariance

    def variance(self, located: Floats) -> Floats:
        """(n,) the diagonal of `between(located, located)`."""
        variance: Floats = self.variances.sum() + np.square(located).dot(self.slope_variances)
        return variance


def matern(squares: Floats) -> Floats:
    """From squared scaled distances, which it overwrites."""
    distances = np.sqrt(squares, out=squares)
    decay = np.negative(distances)
    distances += 1.0
    distances *= np.exp(decay, out=decay)
    return distances


def block_size(cells_per_row: int) -> int:
    """The rows whose working arrays fit in the processor's cache."""
    return max(1, 50_000 // max(1, cells_per_row))
