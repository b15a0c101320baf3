"""A recurring job's typical run today, and how far the next one may be from it.

The latest run is no measure of a month, nor of a deadline: its input may have been a Sunday's.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri, stdtrit

from runcast.common.arrays import Floats
from runcast.modeling.dimensions import Config
from runcast.modeling.forecast import Tail
from runcast.modeling.predictor import Predictor
from runcast.modeling.recent import RecentRun, Widened, allow_for_assuming
from runcast.planning.questions import DEFAULT_CONFIDENCE
from runcast.planning.scope import RESOURCES

_WINDOW = 7
# Of a normal distribution, in standard deviations.
_MEDIAN_DEVIATION = 0.6745


def typical_run(predictor: Predictor, runs: Sequence[RecentRun]) -> tuple[Config, Predictor]:
    """The latest cluster with a recent run's input and parameters, and a predictor that allows for how those vary.

    Today's level is the median of the last runs, brought forward by the job's growth. How far each earlier run was
    from the level before it shows how far the next may be.
    """
    model, domain, latest = predictor.model, predictor.domain, runs[-1].config
    own = [name for name, role in domain.dimensions.roles.items() if role not in RESOURCES]
    if len(runs) < 2 * _WINDOW:
        return latest, replace(predictor, model=allow_for_assuming(model, domain, runs, own))
    on_todays_cluster = [latest | {name: run.config[name] for name in own} for run in runs]
    forecast = model.forecast(domain.encode([*on_todays_cluster, *(run.config for run in runs)], pool_unseen=True))
    logs, as_run = np.log(np.maximum(forecast.runtime_s, 1e-6)).reshape(2, -1)
    if np.ptp(logs) < 1e-9:
        return latest, predictor
    levels = _levels(logs)
    nearest = len(runs) - 1 - int(np.abs(logs[: -_WINDOW - 1 : -1] - levels[-1]).argmin())
    moves = logs[_WINDOW:] - levels[:-1]
    # The model's heavy tails are those of its own noise, so the spread is matched where deadlines are usually set.
    lighter = ndtri(DEFAULT_CONFIDENCE) / stdtrit(forecast.degrees_of_freedom, DEFAULT_CONFIDENCE)
    widened = Widened(model, variance=float(lighter * np.median(np.abs(moves)) / _MEDIAN_DEVIATION) ** 2)
    # A weekly full load is a second mode, which only the record shows.
    luck = np.where([run.before_last_shift for run in runs], 0, np.log([run.runtime_s for run in runs]) - as_run)
    today = widened.forecast(domain.encode([on_todays_cluster[nearest]] * len(moves), pool_unseen=True))
    record = Tail.of(today, np.exp(levels[-1] + moves + luck[_WINDOW:]))
    return on_todays_cluster[nearest], replace(predictor, model=replace(widened, tail=record))


def _levels(logs: Floats) -> Floats:
    """At each run that ends a whole window."""
    half = len(logs) // 2
    growth = np.median(logs[half:] - logs[:-half]) / half
    levels: Floats = np.median(sliding_window_view(logs, _WINDOW) + growth * np.arange(_WINDOW)[::-1], axis=1)
    return levels
