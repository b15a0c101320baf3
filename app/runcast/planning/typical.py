"""A recurring job's typical run today, and how far the next one may be from it.

The latest run is no measure of a month, nor of a deadline: its input may have been a Sunday's.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from runcast.modeling.dimensions import Config
from runcast.modeling.predictor import Predictor
from runcast.modeling.recent import RecentRun, Variation, Widened
from runcast.planning.questions import DEFAULT_CONFIDENCE
from runcast.planning.scope import RESOURCES


def typical_run(predictor: Predictor, runs: Sequence[RecentRun]) -> tuple[Config, Predictor]:
    """The latest cluster with the input and parameters of the run most like the next, and a predictor for the next."""
    own = [name for name, role in predictor.domain.dimensions.roles.items() if role not in RESOURCES]
    if (varying := Variation.of(predictor.model, predictor.domain, runs, own)) is None:
        return runs[-1].config, predictor
    ahead = varying.outlook
    nearest = len(runs) - 1 - int(np.abs(varying.logs[::-1] - ahead.level).argmin())
    # The model's heavy tails are those of its own noise, so the spread is matched where deadlines are usually set.
    lighter = float(ndtri(DEFAULT_CONFIDENCE) / stdtrit(varying.degrees_of_freedom, DEFAULT_CONFIDENCE))
    widened = Widened(predictor.model, variance=lighter**2 * ahead.variance)
    model = varying.with_record(widened, nearest) if ahead.has_outliers else widened
    return varying.configs[nearest], replace(predictor, model=model)
