"""Step 8: a regression as the JSON that `model.load` reads, with all that its intervals need."""

from typing import Any

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.mlr.regression import Regression
from runcast.modeling.mlr.sample import Sample
from runcast.modeling.mlr.variables import variable_roles
from runcast.modeling.points import RESOURCE_ROLES, Points

# Relative standard deviations. Even an exact fit is not promised to better than this:
_LEAST_ERROR = 1e-3
# Of the offset of a label never run, until several labels show how much they differ.
_LABEL_PRIOR = 0.5
# Per unit of log distance outside the measured range, for a resource that is in the formula and one that is not.
_FITTED_RATE, _UNFITTED_RATE = 0.15, 0.5


def parameters(regression: Regression, measured: Points) -> dict[str, Any]:
    sample = regression.sample
    published = sample.recipe.options.published
    least = _LEAST_ERROR * (1.0 if sample.recipe.response == "log" else float(sample.runtimes_s.min()))
    variance = max(regression.residual_variance, least**2)
    errors = regression.readout @ regression.root * np.sqrt(variance)
    intercept, *weights = np.column_stack([regression.coefficients, errors]).tolist()
    terms = zip(regression.numeric, regression.means.tolist(), weights, strict=False)
    offsets = dict(zip(regression.labels, weights[len(regression.numeric) :], strict=True))
    return {
        "response": sample.recipe.response,
        "degrees_of_freedom": regression.degrees_of_freedom,
        "run_variance": variance if published else variance + _variance_averaged_away(sample),
        "intercept": intercept,
        "terms": [{"term": str(term), "mean": mean, "weights": row} for term, mean, row in terms],
        "labels": {name: _labels(regression, name, offsets) for name in sample.domain.measured_labels},
        "usual_size": None if sample.usual_size is None else sample.usual_size.tolist(),
        "reach": None if published else _reach(regression, measured),
    }


def _variance_averaged_away(sample: Sample) -> float:
    """How much more single runs scatter than the averages that were fitted."""
    groups = sample.groups
    runs = sample.as_response(groups.runtimes_s)
    means = np.bincount(groups.config_of_run, runs) / groups.counts
    squares = np.bincount(groups.config_of_run, np.square(runs - means[groups.config_of_run]))
    return float(np.mean(squares / groups.counts))


def _labels(regression: Regression, name: str, offsets: dict[tuple[str, str], list[float]]) -> dict[str, Any]:
    sample = regression.sample
    weights = {label: row for (dimension, label), row in offsets.items() if dimension == name}
    spread = _relative_variance(sample, np.array([row[0] for row in weights.values()]))
    is_machine = name == sample.domain.dimensions.named("machine")
    return {
        "weights": weights,
        "pooled_doubt": spread,
        "unseen_doubt": spread + _LABEL_PRIOR**2 / len(sample.domain.measured_labels[name]),
        "unsized_doubt": _relative_variance(sample, _effect_of_size(regression, name)) if is_machine else 0.0,
    }


def _effect_of_size(regression: Regression, machine: str) -> Floats:
    """(n,) the part of each fitted value that comes of terms with the machine's cores or memory."""
    effect = np.zeros(len(regression.design))
    for column, term in enumerate(regression.numeric, start=1):
        if machine in term.dimensions:
            effect += regression.design[:, column] * regression.solution[column]
    return effect


def _relative_variance(sample: Sample, effects: Floats) -> float:
    if len(effects) < 2:
        return 0.0
    unit = 1.0 if sample.recipe.response == "log" else sample.runtimes_s.mean()
    return float(np.var(effects / unit, ddof=1))


def _reach(regression: Regression, measured: Points) -> dict[str, list[float]]:
    domain = regression.sample.domain
    roles = variable_roles(domain.dimensions)
    fitted = {roles[name] for term in regression.numeric for name in term.factors}
    lowest, highest = np.fmin.reduce(measured.resources), np.fmax.reduce(measured.resources)
    known = ~np.isnan(lowest)
    rates = [_FITTED_RATE if role in fitted else _UNFITTED_RATE for role in RESOURCE_ROLES]
    return {
        "lowest": np.where(known, lowest, 1.0).tolist(),
        "highest": np.where(known, highest, 1.0).tolist(),
        "rates": np.where(known, rates, 0.0).tolist(),
    }
