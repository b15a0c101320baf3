"""The covariance of log runtimes, and the prior on it: how a data job scales, and where its curve may bend."""

from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats, Mask
from runcast.modeling.gp.features import CLUSTER, LEVEL, TRACE_ERROR, TRACE_MEAN, UNSIZED, Coordinates
from runcast.modeling.points import RESOURCE_ROLES

# The first two terms: what sets one configuration apart from all others, and what all dimensions do together.
LOCAL, JOINT = 0, 1


# Of log runtime on each coordinate.
SLOPES = {"nodes": -0.7, "cores": -0.55, "size": 1.0}
SLOPE_DEVIATIONS = {
    "nodes": 0.2,
    "cores": 0.2,
    "memory": 0.15,
    "size": 0.2,
    "total_cores": 0.15,
    "cores_per_size": 0.05,
    "headroom": 0.05,
    "parameter": 0.5,
    UNSIZED: 0.25,
    LEVEL: 3.0,
    TRACE_ERROR: 1.0,
}
# One run's deviation in log runtime until repeats say otherwise, and the prior deviation of the log of its square.
NOISE = (0.05, 1.6)
# With task traces, the same; and the share that is left of the cluster's slopes and of all bends.
TRACED_NOISE, TRACED_SHARE = (0.048, 1.0), 0.2
# A run that its own trace explains is no outlier, as a lone one might seem under a level that could be anything.
TRACED_LEVEL = 0.1
# Of log runtime, by term.
DEVIATIONS = {
    "local": 0.03,
    "joint": 0.3,
    "dimension": 0.15,
    "total_cores": 0.05,
    "headroom": 0.07,
    "label": 0.35,
    "sized_machine": 0.09,
}
# How far one goes along a coordinate before a term has changed its mind. Different labels are 1 apart.
LENGTHS = {"local": 0.05, "joint": 4.0, "joint_label": 3.0, "dimension": 2.5, "headroom": 0.7, "other_label": 0.1}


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


@dataclass(frozen=True)
class Prior:
    # (f,) the plane expected.
    slopes: Floats
    kernel: Kernel
    # (c,) whether a term is a bend, rather than an offset for each label. Jobs that bend one way tend to in others.
    bends: Floats
    noise: tuple[float, float]
    # (f,) the slopes whose variances are given, and not learnt.
    fixed: Mask


def prior(coordinates: Coordinates, all_sized: bool) -> Prior:
    """`all_sized` says whether the catalogue describes each machine type measured."""
    names, machine = coordinates.names, coordinates.machine
    slopes = SLOPES if "nodes" in names else SLOPES | {"cores": SLOPES["nodes"]}
    bends, deviations, noise = _bends(coordinates), SLOPE_DEVIATIONS, NOISE
    if coordinates.traces:
        slopes, noise = {TRACE_MEAN: 1.0}, TRACED_NOISE
        deviations = deviations | {name: TRACED_SHARE * deviations[name] for name in CLUSTER} | {LEVEL: TRACED_LEVEL}
        bends = [(TRACED_SHARE * deviation, lengths) for deviation, lengths in bends]
    offsets = [
        (DEVIATIONS["sized_machine" if name == machine and all_sized else "label"], {name: LENGTHS["other_label"]})
        for name in coordinates.labels
    ]
    kernel = Kernel(
        len(coordinates.numeric),
        np.square([deviations.get(name.partition(":")[0], 0.0) for name in names]),
        np.array([[3 / lengths.get(name, np.inf) ** 2 for name in names] for _, lengths in bends + offsets]),
        np.square([deviation for deviation, _ in bends + offsets]),
    )
    expected = np.array([slopes.get(name, 0.0) for name in names])
    fixed = np.array([name.startswith(TRACE_ERROR) for name in names])
    return Prior(expected, kernel, np.repeat([1.0, 0.0], [len(bends), len(offsets)]), noise, fixed)


def _bends(coordinates: Coordinates) -> list[tuple[float, dict[str, float]]]:
    """Each term's deviation, and its length scale in each coordinate that it heeds."""
    numeric, labels = coordinates.numeric, coordinates.labels
    parameters = [name for name in numeric if name.startswith("parameter:")]
    dimensions = [name for name in numeric if name in RESOURCE_ROLES] + parameters
    # On the strains, what is special about the hardest configuration measured carries on to those harder still.
    local = [name for name in numeric if name.startswith("strain:")] + parameters + labels
    joint = dict.fromkeys(dimensions, LENGTHS["joint"]) | dict.fromkeys(labels, LENGTHS["joint_label"])
    terms = [(DEVIATIONS["local"], dict.fromkeys(local, LENGTHS["local"])), (DEVIATIONS["joint"], joint)]
    terms += [(DEVIATIONS["dimension"], {name: LENGTHS["dimension"]}) for name in dimensions]
    if "total_cores" in numeric:
        terms.append((DEVIATIONS["total_cores"], {"total_cores": LENGTHS["dimension"]}))
    if "headroom" in numeric:
        # A job slows sharply once its data no longer fit in memory, and each category of job at its own point.
        categories = {name: 3 * LENGTHS["other_label"] for name in labels if name != coordinates.machine}
        terms.append((DEVIATIONS["headroom"], {"headroom": LENGTHS["headroom"]} | categories))
    return terms
