"""Runs the published algorithm, and gives its model the intervals that the paper has none of."""

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.modeling.svr.diagnostics import Learnt
from runcast.modeling.svr.doubt import doubt
from runcast.modeling.svr.model import published_seconds
from runcast.modeling.svr.options import Options
from runcast.modeling.svr.published.rounds import Algorithm, Sources
from runcast.modeling.svr.published.selection import Attempt
from runcast.modeling.svr.published.thresholds import search_thresholds

_SLOPE_PRIOR = 0.5
# A line that gives no runtime for a measured configuration counts as this share of it.
_LEAST_SHARE = 0.05


def follow_paper(sources: Sources, options: Options, seed: int) -> Learnt:
    thresholds = {"iteration": options.iteration_threshold, "stop": options.stop_threshold}
    if options.search_thresholds:
        thresholds = search_thresholds(sources, options, seed)
    algorithm = Algorithm(sources, options, seed)
    outcome = algorithm.run(thresholds["iteration"], thresholds["stop"])
    model, dataset = outcome.model, sources.dataset
    trained_on = model.trained_on - len(sources.simulated_s)
    errors = _held_out_errors(sources, model, np.delete(algorithm.runs, trained_on[trained_on >= 0]))
    log_cores = sources.log_cores if dataset.configs else np.median(sources.simulated_log_cores, keepdims=True)
    parameters = {
        "published": True,
        **model.scaling,
        "usual": sources.usual,
        "log_cores": float(log_cores.mean()),
        "function": model.function.stored,
        "doubt": doubt(dataset, log_cores[:, None] - log_cores.mean(), np.array([_SLOPE_PRIOR]), 1, errors),
    }
    notes = []
    if len(np.unique(sources.log_cores.round(9))) < len(dataset.configs):
        notes.append("The published model sees total cores alone, so configurations that differ otherwise look alike.")
    return Learnt(parameters, ["1 / total cores"], outcome.rounds, outcome.stopped, thresholds, notes)


def _held_out_errors(sources: Sources, model: Attempt, runs: Ints) -> Floats:
    """For each configuration with some of `runs`, their mean log error."""
    configs, runtimes_s = sources.dataset.config_of_run[runs], sources.dataset.runtimes_s[runs]
    predicted_s = published_seconds(model.scaling, model.function, sources.log_cores)[configs]
    errors = np.log(np.maximum(predicted_s / runtimes_s, _LEAST_SHARE))
    counts = np.bincount(configs)
    means: Floats = np.bincount(configs, errors)[counts > 0] / counts[counts > 0]
    return means
