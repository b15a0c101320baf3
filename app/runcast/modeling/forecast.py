"""A model's answer: a distribution of runtimes for each configuration asked about."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from runcast.common.arrays import Floats, Mask

# Keeps an upper bound far outside the data finite, as JSON needs.
_LARGEST_LOG = 600.0


class Bounds(NamedTuple):
    """Seconds, each (n,), never below zero. Where `runtime_s` is not above zero the model has no answer."""

    runtime_s: Floats
    confidence_low_s: Floats
    confidence_high_s: Floats
    prediction_low_s: Floats
    prediction_high_s: Floats
    time_limit_s: Floats

    @property
    def answered(self) -> Mask:
        # NaN fails the comparison too.
        return np.minimum(self.runtime_s, self.prediction_high_s) > 0


@dataclass(slots=True)
class Forecast:
    """Student-t distributions over log seconds, or over seconds if not `log`. Arrays are (n,).

    `typical_scale` is the doubt about the median, and `run_scale` that about one run, which includes it.
    Above the median, both are multiplied by `upper_stretch`.
    """

    center: Floats
    typical_scale: Floats
    run_scale: Floats
    degrees_of_freedom: float = np.inf
    log: bool = True
    upper_stretch: Floats | None = None

    @property
    def runtime_s(self) -> Floats:
        return self._seconds(self.center)

    def bounds(self, level: float) -> Bounds:
        """Central intervals that hold with probability `level`, and the one-sided limit that does."""
        scales = np.array((self.typical_scale, self.run_scale))
        offsets = _multipliers(self.degrees_of_freedom, level).dot(scales)
        if self.upper_stretch is not None:
            np.multiply(offsets, self.upper_stretch, out=offsets, where=offsets > 0)
        return Bounds(*self._seconds(offsets + self.center))

    def probability_within(self, seconds: float | Floats) -> Floats:
        """The chance that one run ends within `seconds`."""
        distance = (np.log(seconds) if self.log else seconds) - self.center
        if self.upper_stretch is not None:
            distance = np.where(distance > 0, distance / self.upper_stretch, distance)
        probability: Floats = stdtr(self.degrees_of_freedom, distance / np.maximum(self.run_scale, 1e-12))
        return probability

    def _seconds(self, values: Floats) -> Floats:
        return np.exp(np.minimum(values, _LARGEST_LOG)) if self.log else np.maximum(values, 0.0)


@lru_cache(maxsize=1024)
def _multipliers(degrees_of_freedom: float, level: float) -> Floats:
    """(6, 2): how many of each scale lie between the median and each field of `Bounds`."""
    central, one_sided = stdtrit(degrees_of_freedom, [(1 + level) / 2, level])
    return np.array([(0, 0), (-central, 0), (central, 0), (0, -central), (0, central), (0, one_sided)])
