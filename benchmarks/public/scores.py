"""Error, coverage and width: by case, and over many."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.stats import gmean

from benchmarks.public.cases import Case
from runcast.common.arrays import Floats
from runcast.modeling.forecast import Forecast


def error(case: Case, runtimes_s: Floats) -> float:
    return float(np.abs(runtimes_s / case.hidden.medians_s - 1).mean())


def score(case: Case, forecast: Forecast) -> tuple[float, float, float, float]:
    """The error; the share of hidden runs in the 90% interval, and its width; and the share over the 99% limit."""
    bounds, hidden = forecast.bounds(0.9), case.hidden
    low_s, high_s = bounds.prediction_low_s, bounds.prediction_high_s
    held = (low_s[hidden.config_of_run] <= hidden.runtimes_s) & (hidden.runtimes_s <= high_s[hidden.config_of_run])
    over = hidden.runtimes_s > forecast.quantile(0.99)[hidden.config_of_run]
    coverage, killed = (np.mean(np.bincount(hidden.config_of_run, each) / hidden.counts) for each in (held, over))
    return error(case, bounds.runtime_s), float(coverage), float(np.median(high_s / low_s)), float(killed)


def overall(cases: Sequence[Case], values: Floats, among: Sequence[bool], geometric: bool = True) -> float:
    """Draws are averaged first, so that each workload counts once in each scenario."""
    draws = defaultdict(list)
    for case, value, counted in zip(cases, values, among, strict=True):
        if counted:
            draws[case.source, case.workload, case.scenario].append(value)
    return float((gmean if geometric else np.mean)([np.mean(each) for each in draws.values()]))


def summary(cases: Sequence[Case], scores: Floats, among: Sequence[bool]) -> list[str]:
    """From (cases, 4)."""
    errors, coverages, widths, overruns = scores.T
    coverage, killed = (overall(cases, each, among, geometric=False) for each in (coverages, overruns))
    return [
        f"{overall(cases, errors, among):.1%}",
        f"{coverage:.1%}",
        f"{overall(cases, widths, among):.2f}x",
        f"{killed:.1%}",
    ]
