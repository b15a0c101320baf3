"""The default fit of both kinds: learns how the knowledge base differs from a first guess."""

from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.modeling.dataset import Dataset
from runcast.modeling.evaluation import folds
from runcast.modeling.points import Points
from runcast.modeling.svr.design import Curve, Design, design
from runcast.modeling.svr.diagnostics import Learnt, Round
from runcast.modeling.svr.doubt import doubt
from runcast.modeling.svr.features import Features
from runcast.modeling.svr.function import Function
from runcast.modeling.svr.learner import learn, pool
from runcast.modeling.svr.options import Options

# On log runtime: errors under 1% are ignored, and the penalty is that of errors of about 10%.
_C, _EPSILON = 10.0, 0.01


@dataclass(frozen=True)
class Knowledge:
    """Log runtimes, measured or simulated, each with its weight and its row of `points`."""

    points: Points
    rows: Ints
    log_runtimes: Floats
    weights: Floats

    @classmethod
    def measured(cls, dataset: Dataset) -> "Knowledge":
        """Each configuration's median. A single run counts half as much as many."""
        counts = dataset.counts
        return cls(dataset.points, np.arange(len(counts)), np.log(dataset.medians_s), counts / (counts + 1))


def correct(
    dataset: Dataset, knowledge: Knowledge, curve: Curve, usual: list[float], options: Options, seed: int
) -> Learnt:
    chosen = design(dataset.domain, knowledge.points, usual, curve)
    read = Features(chosen.stored, dataset.domain)
    guesses, features = read(knowledge.points)
    means = features.mean(axis=0)
    features -= means
    scaled, targets = features * chosen.priors, knowledge.log_runtimes - guesses[knowledge.rows]
    c, epsilon = options.c or _C, _EPSILON if options.epsilon is None else options.epsilon

    def learn_without(hidden: Ints) -> Function:
        shown = ~np.isin(knowledge.rows, hidden)
        return learn(
            *pool(scaled[knowledge.rows[shown]], targets[shown], knowledge.weights[shown]), options, c, epsilon
        )

    def errors_of(function: Function, rows: Ints) -> Floats:
        errors: Floats = guesses[rows] + function(scaled[rows]) - np.log(dataset.medians_s[rows])
        return errors

    function = learn_without(np.empty(0, dtype=np.intp))
    held_out = np.concatenate([[], *(errors_of(learn_without(f), f) for f in folds(len(dataset.configs), seed))])
    parameters = {
        "published": False,
        "features": chosen.stored,
        "means": means.tolist(),
        "scales": chosen.priors.tolist(),
        "function": function.stored,
        "doubt": doubt(dataset, features, _with_label_spread(chosen, function), read.numeric, held_out),
    }
    names = [name for name, column in zip(chosen.names, scaled.T, strict=True) if np.ptp(column) > 0]
    if not dataset.configs:
        return Learnt(parameters, names, [], "There were no runs to learn from.")
    fitted = errors_of(function, np.arange(len(dataset.configs)))
    only_round = Round(
        1, len(dataset.runtimes_s), 1, _mean_error(fitted), _mean_error(held_out) if len(held_out) else None
    )
    return Learnt(parameters, names, [only_round], "Every run was used, in one round.")


def _with_label_spread(chosen: Design, function: Function) -> Floats:
    """A label never run may differ from the measured ones as much as they do from each other."""
    priors = chosen.priors.copy()
    for own in chosen.label_columns:
        spread = function(np.diag(chosen.priors)[own]).std()
        priors[own.stop : own.stop + 2] = np.hypot(priors[own.stop : own.stop + 2], spread)
    return priors


def _mean_error(log_errors: Floats) -> float:
    return float(np.abs(np.expm1(np.minimum(log_errors, 100))).mean())
