"""Fits `svr`."""

from functools import partial

import numpy as np

from app.errors import CannotTrain
from app.modeling.dataset import Dataset
from app.modeling.kinds import Fit
from app.modeling.svr.correction import Knowledge, correct
from app.modeling.svr.design import FAR, Curve, amdahl_bend
from app.modeling.svr.diagnostics import diagnose
from app.modeling.svr.features import middle_of, usual_resources
from app.modeling.svr.options import Options
from app.modeling.svr.published.fitting import follow_paper
from app.modeling.svr.published.rounds import Sources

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
