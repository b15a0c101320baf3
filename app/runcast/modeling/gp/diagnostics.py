"""The report on a fit: what each dimension does, and which runs the curve does not follow."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from runcast.common.arrays import Mask
from runcast.modeling.dataset import Dataset
from runcast.modeling.dimensions import plain_config
from runcast.modeling.gp.effects import Effects
from runcast.modeling.gp.model import GaussianProcess, load
from runcast.modeling.gp.solution import Solution

_MOST_POINTS, _MOST_IDS, _MOST_TIMEOUTS = 1000, 50, 200


def diagnose(solution: Solution, parameters: Mapping[str, Any]) -> dict[str, Any]:
    dataset, found = solution.dataset, solution.posterior
    model = load(parameters, dataset.domain)
    effects = Effects(model, dataset.domain, dataset.points.values)
    flagged = found.doubted & ~solution.readings.bounded
    points = _points(solution, flagged)
    noise = math.sqrt(solution.learnt.run_variance)
    return {
        "runs": len(dataset.runtimes_s),
        "configurations": len(dataset.configs),
        "noise": noise,
        "summary": _summary(solution, noise, int(flagged.sum())),
        "effects": [effects.of(name) for name in dataset.domain.names],
        "points": points,
        "omitted": len(dataset.configs) - len(points),
        "timed_out": _timed_out(dataset, model),
        "timed_out_runs": len(dataset.timed_out),
    }


def _summary(solution: Solution, noise: float, flagged: int) -> list[str]:
    sentences = [
        f"Runs of one configuration differ from its typical runtime by about {noise:.1%}."
        if solution.readings.repeats
        else f"No configuration ran twice, so the scatter between runs, {noise:.1%}, is an estimate."
    ]
    if flagged:
        sentences.append(f"Configurations that lie far from the others' curve, and so count for less: {flagged}.")
    if stopped := len(solution.dataset.timed_out):
        sentences.append(f"Timed-out runs, which count as lower bounds: {stopped}.")
    if len(solution.used) < len(solution.runs.configs):
        sentences.append(f"The curve is fitted on a sample of {len(solution.used):,} configurations.")
    return sentences


def _points(solution: Solution, flagged: Mask) -> list[dict[str, Any]]:
    """The flagged configurations, worst first, then a sample of the others; listed in order."""
    dataset, found, credence = solution.dataset, solution.posterior, solution.posterior.credence
    residuals = (solution.readings.logs - found.expected) / np.sqrt(found.variances)
    measured = np.random.default_rng(0).permutation(np.flatnonzero(solution.used < len(dataset.configs)))
    rows = np.sort(measured[np.argsort(-np.abs(residuals * flagged)[measured], kind="stable")[:_MOST_POINTS]])
    predicted_s = np.exp(np.minimum(found.expected + solution.label_offsets, 600))
    runs_of = np.split(np.argsort(dataset.config_of_run, kind="stable"), np.cumsum(dataset.counts))
    return [
        {
            "config": plain_config(dataset.configs[config]),
            "runs": len(runs_of[config]),
            "run_ids": [dataset.run_ids[run] for run in runs_of[config][-_MOST_IDS:].tolist()],
            "measured_s": float(dataset.medians_s[config]),
            "predicted_s": float(predicted_s[row]),
            "standardised_residual": float(residuals[row]),
            "weight": float(credence[row]),
            "flags": ["down_weighted"] if flagged[row] else [],
        }
        for row, config in zip(rows.tolist(), solution.used[rows].tolist(), strict=True)
    ]


def _timed_out(dataset: Dataset, model: GaussianProcess) -> list[dict[str, Any]]:
    newest = dataset.timed_out[-_MOST_TIMEOUTS:]
    predicted = model.forecast(dataset.domain.encode([run.config for run in newest], pool_unseen=True)).runtime_s
    return [
        {"id": run.id, "config": plain_config(run.config), "at_least_s": run.runtime_s, "predicted_s": runtime_s}
        for run, runtime_s in zip(newest, predicted.tolist(), strict=True)
    ]
