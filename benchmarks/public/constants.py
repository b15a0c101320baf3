"""Scores variants of `gp`: without each of its parts, and with constants chosen on the other sources."""

from collections.abc import Sequence
from contextlib import ExitStack
from unittest import mock

import numpy as np

from benchmarks.public.cases import SOURCES, Case
from benchmarks.public.scores import overall, score
from runcast.common.arrays import Floats
from runcast.modeling.gp import calibration, fitting, inference, kernel, likelihood, mean
from runcast.modeling.kinds import fit, load_model, options_type

# Where each constant is, and the values that it may take. The first is a round guess, kept unless the data object.
CHOICES = [
    (kernel.SLOPES, "size", (0.9, 1.0)),
    (kernel.SLOPE_DEVIATIONS, "nodes", (0.3, 0.2)),
    (kernel.SLOPE_DEVIATIONS, "cores", (0.3, 0.2)),
    (kernel.DEVIATIONS, "joint", (0.1, 0.3)),
    (kernel.DEVIATIONS, "dimension", (0.1, 0.15)),
    (kernel.DEVIATIONS, "headroom", (0.1, 0.07)),
    (kernel.LENGTHS, "joint", (2.0, 4.0)),
    (inference.SPREADS, "term", (1.5, 2.0)),
    (inference.SPREADS, "shared", (1.0, 0.5)),
    (vars(mean), "AMDAHL_CHANCE", (0.5, 0.7)),
    (vars(mean), "FLAT_SHARE", (0.1, 0.35)),
    (vars(mean), "CHANGEPOINT_CHANCE", (0.1, 0.3)),
    (vars(likelihood), "SLOW_SHARE", (0.5, 0.9)),
]
# What switches each part off.
PARTS = {
    "the Amdahl term": (inference, "amdahl_terms", lambda *_: []),
    "changepoints": (inference, "changepoints", lambda *_: []),
    "noise that depends on runtime": (calibration, "_NOISE_SLOPE_DEVIATION", 1e-6),
    "outliers' share of the noise": (calibration, "ROUGH_VARIANCES", 0.0),
    "the robust second curve": (fitting, "_DISPUTABLE", 0),
}


def without(cases: Sequence[Case], part: str) -> Floats:
    with mock.patch.object(*PARTS[part]):
        return scores_with(cases, [1] * len(CHOICES))


def scores_with(cases: Sequence[Case], picks: Sequence[int]) -> Floats:
    """(cases, 4) for `gp` with each constant at the value picked."""
    with ExitStack() as stack:
        for (table, name, values), pick in zip(CHOICES, picks, strict=True):
            stack.enter_context(mock.patch.dict(table, {name: values[pick]}))
        fits = (fit("gp", case.shown, options_type("gp")(), seed=0).parameters for case in cases)
        models = (load_model("gp", each, case.shown.domain) for case, each in zip(cases, fits, strict=True))
        return np.array([score(case, model.forecast(case.asked)) for case, model in zip(cases, models, strict=True)])


def leave_one_source_out(cases: Sequence[Case]) -> tuple[Floats, Floats]:
    """Scores with the guesses, and with every change to them that helps the other five sources when made alone."""
    guessed = scores_with(cases, [0] * len(CHOICES))
    changed = [scores_with(cases, picks)[:, 0] for picks in np.eye(len(CHOICES), dtype=int)]
    scores = np.empty_like(guessed)
    for source in SOURCES:
        others = np.array([case.source != source for case in cases])
        picks = [int(overall(cases, errors, others) < overall(cases, guessed[:, 0], others)) for errors in changed]
        scores[~others] = scores_with([case for case in cases if case.source == source], picks)
    return guessed, scores
