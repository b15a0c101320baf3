"""Fits `svr`."""

from functools import partial

import numpy as np

from runcast.common.errors import CannotTrain
from runcast.modeling.dataset import Dataset
from runcast.modeling.kinds import Fit
from runcast.modeling.svr.correction import Knowledge, correct
from runcast.modeling.svr.design import FAR, Curve, amdahl_bend
from runcast.modeling.svr.diagnostics import diagnose
from runcast.modeling.svr.features import middle_of, usual_resources
from runcast.modeling.svr.options import Options
from runcast.modeling.svr.published.fitting import follow_paper
from runcast.modeling.svr.published.rounds import Sources

MIN_CONFIGURATIONS = 2
# The slope on log cores per size that the runs then correct, and how far it and its bend may well be off.
_USUAL_SLOPE, _WIDE = -0.8, 0.5


def fit(dataset: Dataset, options: Options, seed: int) -> Fit:
    if len(dataset.configs) < MIN_CONFIGURATIONS:
        raise CannotTrain(
            f"svr needs successful runs at {MIN_CONFIGURATIONS} or more distinct configurations and has "
            f"{len(dataset.configs)}. Measure more, or supply a job profile and train hybrid."
        )
    usual = usual_resources(dataset.points)
    if options.published:
        learnt = follow_paper(Sources.of(dataset, usual), options, seed)
    else:
        learnt = correct(
            dataset, Knowledge.measured(dataset), _power_law(middle_of(dataset.points, usual)), usual, options, seed
        )
    return Fit(learnt.parameters, partial(diagnose, dataset, learnt))


def _power_law(middle: float) -> Curve:
    """It bends as Amdahl's law does, with the knee amid the measurements."""
    distances = np.concatenate(([-2 * FAR], np.linspace(-6, 6, 61), [2 * FAR]))
    return Curve(middle + distances, _USUAL_SLOPE * distances, [amdahl_bend(distances, _WIDE)], _WIDE)
