"""A finished fit, from which both the model's document and its diagnostics are written."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from runcast.common.arrays import Floats, Ints, Mask
from runcast.modeling.dataset import Dataset
from runcast.modeling.gp.coordinates import Coordinates
from runcast.modeling.gp.learning import Learnt
from runcast.modeling.gp.posterior import Posterior
from runcast.modeling.gp.readings import Readings
from runcast.modeling.gp.tables import look_up


@dataclass(frozen=True)
class Solution:
    dataset: Dataset
    # The same with its timed-out runs, which are the `stopped` ones.
    runs: Dataset
    stopped: Mask
    coordinates: Coordinates
    # Tables of labels' levels, which have been taken out of the readings.
    levels: list[dict[str, Any]]
    # (m,) the configurations of `runs` that were fitted, in order. What follows has a row for each.
    used: Ints
    located: Floats
    readings: Readings
    # The rows that carry the curve.
    anchors: Ints
    learnt: Learnt
    posterior: Posterior
    # (m,) the curve under another view of which readings are wild, where there are few.
    second_opinion: Floats | None

    @property
    def label_offsets(self) -> Floats:
        """(m,) what to add to a reading to have its log runtime again."""
        return look_up(self.levels, self.located)

    def run_errors(self, knots: Floats, noise: Floats) -> tuple[Floats, Ints]:
        """Each successful run's leave-one-out error over its scale, and its row. `noise` is by log runtime."""
        counted = np.isin(self.runs.config_of_run, self.used) & ~self.stopped
        rows = np.searchsorted(self.used, self.runs.config_of_run[counted])
        expected = self.posterior.expected
        typical = np.maximum(self.posterior.variances - self.learnt.noise(self.readings), 0)
        scales = np.sqrt(typical + np.interp(expected, knots, noise))
        return (np.log(self.runs.runtimes_s[counted]) - (expected + self.label_offsets)[rows]) / scales[rows], rows
