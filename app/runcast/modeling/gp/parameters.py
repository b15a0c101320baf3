"""Writes the document that `model` serves from."""

from typing import Any

from runcast.modeling.gp import intervals
from runcast.modeling.gp.anomalies import anomalies
from runcast.modeling.gp.solution import Solution


def parameters(solution: Solution) -> dict[str, Any]:
    learnt, kernel = solution.learnt, solution.learnt.kernel
    weights = {"curve": solution.posterior.weights, **anomalies(solution)}
    noise = intervals.noise_by_runtime(solution.readings, solution.posterior, learnt.run_variance)
    succeeded = solution.located[solution.used < len(solution.dataset.configs)]
    return {
        "coordinates": solution.coordinates.stored,
        "kernel": {name: getattr(kernel, name).tolist() for name in ("slope_variances", "sharpness", "variances")},
        "anchors": _anchors(solution),
        "slopes": learnt.slopes.tolist(),
        "tables": learnt.tables,
        "levels": solution.levels,
        "weights": {name: values.tolist() for name, values in weights.items()},
        "run_variance": learnt.run_variance,
        "noise_by_runtime": [part.tolist() for part in noise],
        "widths": intervals.calibration(*solution.run_errors(*noise)),
        "degrees_of_freedom": intervals.DEGREES_OF_FREEDOM,
        "reach": intervals.reach(solution.coordinates, succeeded),
    }


def _anchors(solution: Solution) -> dict[str, Any]:
    rows, learnt = solution.anchors, solution.learnt
    readings = solution.readings[rows]
    configs = [solution.runs.configs[row] for row in solution.used[rows].tolist()]
    # The curve is made to pass through a confirmed reading, so doubt about it leaves no doubt about the curve there.
    doubts = solution.posterior.trust.doubts[rows] * (readings.bounded | ~readings.confirmed)
    return {
        "numeric": solution.located[rows].T[: learnt.kernel.first_label].tolist(),
        "labels": {name: [config[name] for config in configs] for name in solution.dataset.domain.labels},
        "noise": (learnt.noise(readings) + doubts).tolist(),
    }
