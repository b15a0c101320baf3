"""Runs beside what a model that had not seen them expected."""

from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats, Ints, Mask
from runcast.modeling.forecast import Forecast

_ONE_DEVIATION = 0.6827
# Where a model doubts its own curve more than this share of a run's spread, a miss says more about it than the job.
_MOST_DOUBT = 0.85
_SMALLEST_SPREAD = 0.01


@dataclass(frozen=True)
class Misses:
    """Each (n,), in time order and in natural logarithms."""

    # Measured over predicted.
    log_ratio: Floats
    # One standard deviation of a run, and the share of it that is doubt about the curve, which repeats do not average.
    spread: Floats
    doubt: Floats

    @classmethod
    def of(cls, forecast: Forecast, runtimes_s: Floats) -> "Misses":
        """NaN where the model has no answer."""
        bounds = forecast.bounds(_ONE_DEVIATION)
        typical_s = np.where(bounds.runtime_s > 0, bounds.runtime_s, np.nan)
        spread = np.maximum(np.log(bounds.prediction_high_s / typical_s), _SMALLEST_SPREAD)
        return cls(np.log(runtimes_s / typical_s), spread, np.log(bounds.confidence_high_s / typical_s) / spread)

    def __len__(self) -> int:
        return len(self.log_ratio)

    def __getitem__(self, runs: slice | Ints | Mask) -> "Misses":
        return Misses(self.log_ratio[runs], self.spread[runs], self.doubt[runs])

    @property
    def telling(self) -> Mask:
        """Where the model knew the configuration well enough for a miss to be the job's doing."""
        return self.doubt <= _MOST_DOUBT
