"""Fits `mlr`: picks a recipe, then runs the method's steps with it."""

from functools import partial

import numpy as np

from runcast.common.errors import CannotTrain
from runcast.modeling.dataset import Dataset
from runcast.modeling.evaluation import HeldOut, hold_out
from runcast.modeling.kinds import Fit, Model
from runcast.modeling.mlr.diagnostics import diagnose
from runcast.modeling.mlr.model import load
from runcast.modeling.mlr.options import Options
from runcast.modeling.mlr.parameters import parameters
from runcast.modeling.mlr.recipe import Recipe, recipes
from runcast.modeling.mlr.regression import Regression
from runcast.modeling.mlr.sample import Sample
from runcast.modeling.mlr.selection import Pass, choose_terms

# A slope, an intercept, and one more to estimate the error from.
MIN_POINTS = 3
# A recipe replaces a safer one if it wins by _MARGIN standard errors on enough configurations. On fewer, luck
# wins too often, and its error must be under this share of the other's.
_MARGIN, _ENOUGH_TO_COMPARE, _ROUT = 2.0, 20, 0.2


def fit(dataset: Dataset, options: Options, seed: int) -> Fit:
    allowed = recipes(options)
    trials = _try_each(dataset, allowed, seed) if len(allowed) > 1 else {}
    passes, regression = _regress(dataset, _best(allowed, trials))
    errors = {name: trial.error for name, trial in trials.items()}
    return Fit(parameters(regression, dataset.points), partial(diagnose, dataset, passes, regression, errors))


def _regress(dataset: Dataset, recipe: Recipe) -> tuple[list[Pass], Regression]:
    if not dataset.configs or len(sample := Sample.of(dataset, recipe)) < MIN_POINTS:
        raise CannotTrain(_what_to_measure(dataset))
    passes = choose_terms(sample)
    return passes, Regression.fit(passes[-1].sample, passes[-1].terms)


def _model(dataset: Dataset, recipe: Recipe) -> Model:
    return load(parameters(_regress(dataset, recipe)[1], dataset.points), dataset.domain)


def _try_each(dataset: Dataset, allowed: list[Recipe], seed: int) -> dict[str, HeldOut]:
    """Held-out results by recipe, or none unless all were scored on the same configurations."""
    results = {recipe.name: hold_out(dataset, partial(_model, recipe=recipe), seed) for recipe in allowed}
    trials = {name: result for name, result in results.items() if result}
    scored = {result.configurations.tobytes() for result in trials.values()}
    return trials if len(trials) == len(allowed) and len(scored) == 1 else {}


def _best(allowed: list[Recipe], trials: dict[str, HeldOut]) -> Recipe:
    best = allowed[0]
    for rival in allowed[1:] if trials else ():
        if _clearly_beats(trials[rival.name], trials[best.name]):
            best = rival
    return best


def _clearly_beats(rival: HeldOut, safer: HeldOut) -> bool:
    gains = safer.errors - rival.errors
    if rival.error < _ROUT * safer.error - 1e-9:
        return True
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return len(gains) >= _ENOUGH_TO_COMPARE and bool(gains.mean() > _MARGIN * standard_error + 1e-9)


def _what_to_measure(dataset: Dataset) -> str:
    names, configs = list(dataset.dimensions.roles), dataset.configs
    if not names:
        runs = len(dataset.runtimes_s)
        return f"mlr needs {MIN_POINTS} successful runs and has {runs}. Measure {MIN_POINTS - runs} more."
    fixed = [name for name in names if len({config[name] for config in configs}) < 2]
    return (
        f"mlr needs successful runs at {MIN_POINTS} or more distinct configurations and has {len(configs)}. "
        f"Measure at least {MIN_POINTS - len(configs)} more, at other values of {', '.join(fixed or names)}; "
        f"about {2 * len(names) + 2} configurations make a useful model."
    )
