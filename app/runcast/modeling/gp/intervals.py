"""What the intervals allow for besides the process's own doubt: noise, distance from the data, and misfit."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from runcast.common.arrays import Floats, Ints
from runcast.modeling.gp.coordinates import LEVEL, UNSIZED, Coordinates
from runcast.modeling.gp.posterior import Posterior
from runcast.modeling.gp.readings import Readings
from runcast.modeling.gp.trust import ROUGH_VARIANCES

DEGREES_OF_FREEDOM = 5.0
# Outside what was measured, deviations grow with the log distance. Surprises there are mostly slowdowns.
DRIFT = {"faster": 0.08, "slower": 0.15}
# With more input or fewer resources any step may meet a cliff, as when data outgrow the memory. So the variance above
# grows in proportion to the distance, after a short ramp.
CLIFF_VARIANCE, _RAMP = 0.35, 0.1
# More than a doubling away, the curve may have turned round altogether.
TURN, _TURN_DISTANCE = 0.45, 0.7
# The workload's leave-one-out errors count for half in the width once there are this many configurations.
CALIBRATION_PRIOR = 20.0
# Those errors flatter a fit, which has seen them. These factors allow for that, and are halved by this many.
WIDTHS, _UNFLATTERED = {"below": 1.1, "above": 1.25}, 400
_LEVEL = 0.9
# The share of the squared 90% Student quantile that the normal one lacks, and the repeats that take half of it off.
_TAIL_SHARE, _KNOWN_REPEATS = 1 / 3, 10
# Of log noise on log runtime.
_NOISE_SLOPE_DEVIATION = 0.4


def reach(coordinates: Coordinates, located: Floats) -> list[dict[str, Any]]:
    """Edges of the measured range: the variances added below and above, per squared distance beyond each."""
    edges = []
    for column, name in enumerate(coordinates.numeric):
        for direction in (-1, 1):
            at = float((direction * located[:, column]).max())
            edges += [
                {"column": column, "direction": direction, "at": at + further, "variances": [below, above]}
                for further, below, above in _openings(name, direction, "headroom" in coordinates.numeric)
            ]
    return edges


def _openings(name: str, direction: int, knows_memory: bool) -> list[tuple[float, float, float]]:
    """How far past the edge each starts, and its variances."""
    if name in (LEVEL, UNSIZED) or name.startswith("strain:"):
        return []
    below, above = (0.0, 0.0) if name == "headroom" else (DRIFT["faster"] ** 2, DRIFT["slower"] ** 2)
    strains = {"size": 1, "headroom": -1} if knows_memory else {"size": 1, "nodes": -1, "cores": -1}
    if strains.get(name) == direction:
        cliff = CLIFF_VARIANCE / (2 * _RAMP) / (2 if knows_memory else 1)
        return [(0, below, above + cliff), (_RAMP, 0, -cliff)]
    turns = name.partition(":")[0] in ("parameter", "size") or (name in ("nodes", "cores") and direction > 0)
    return [(0, below, above), *([(_TURN_DISTANCE, 0, TURN**2)] if turns else [])] if above else []


def noise_by_runtime(readings: Readings, found: Posterior, run_variance: float) -> tuple[Floats, Floats]:
    """Some log runtimes, and the square of what one run adds to the scale at each."""
    knots, variances = _scatter_by_runtime(readings, run_variance)
    # Heavy tails stand for doubt about the noise. Repeats remove it, and the same noise then takes a smaller scale.
    known = readings.repeats / (readings.repeats + _KNOWN_REPEATS)
    # The fit sets odd runs aside, but the next run is as likely as any to be one.
    odd = np.mean(np.minimum(found.trust.doubts, ROUGH_VARIANCES * found.variances) * ~readings.confirmed)
    return knots, variances * (1 - known * _TAIL_SHARE) + odd


def _scatter_by_runtime(readings: Readings, run_variance: float) -> tuple[Floats, Floats]:
    """Short runs often scatter more, for their length, than long ones."""
    repeated = readings[np.flatnonzero(readings.runs > 1)]
    if len(repeated.logs) < 2 or not repeated.scatter.any():
        return np.zeros(1), np.array([run_variance])
    own = repeated.scatter / (repeated.runs - 1)
    middle = repeated.logs.mean()
    # Configurations differ in noise for other reasons too, so many repeats of one say little more than a few.
    weights, offsets = 1 / (2 / (repeated.runs - 1) + 1), repeated.logs - middle
    relative = np.log(own / own.mean() + 0.02)
    slope = (weights * offsets).dot(relative - relative.mean()) / (weights.dot(offsets**2) + _NOISE_SLOPE_DEVIATION**-2)
    knots = np.linspace(repeated.logs.min(), repeated.logs.max() + 1e-9, 8)
    return knots, run_variance * np.exp(slope * (knots - middle)) / np.exp(slope * offsets).mean()


def calibration(errors: Floats, config_of_run: Ints) -> list[float]:
    """What to multiply the scales below and above by, given each run's leave-one-out error over its scale."""
    counts = np.bincount(config_of_run)
    reached = np.quantile(np.abs(errors), _LEVEL, weights=1 / counts[config_of_run], method="inverted_cdf")
    needed = np.clip(reached / stdtrit(DEGREES_OF_FREEDOM, (1 + _LEVEL) / 2), 0.5, 3.0)
    configurations = np.count_nonzero(counts)
    heard = configurations / (configurations + CALIBRATION_PRIOR)
    flattered = _UNFLATTERED / (_UNFLATTERED + configurations)
    return [float(width**flattered * needed**heard) for width in WIDTHS.values()]
