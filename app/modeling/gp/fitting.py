"""Fits `gp`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from app.errors import CannotTrain
from app.modeling.dataset import Dataset
from app.modeling.gp import intervals
from app.modeling.gp.anomalies import anomalies
from app.modeling.gp.crowds import crowds, offsets
from app.modeling.gp.diagnostics import diagnose
from app.modeling.gp.layout import lay_out
from app.modeling.gp.learning import learn
from app.modeling.gp.model import label_codes
from app.modeling.gp.posterior import choose_anchors, posterior
from app.modeling.gp.prior import prior
from app.modeling.gp.readings import read, with_timeouts
from app.modeling.gp.solution import Solution
from app.modeling.gp.trust import Trust
from app.modeling.kinds import Fit, KindOptions

# Beyond this many configurations a sample of them gives the same curve, and bounds the memory needed.
MAX_CONFIGURATIONS = 20_000


def fit(dataset: Dataset, options: KindOptions, seed: int) -> Fit:
    if not dataset.configs:
        stopped = ", since a timed-out run gives only a lower bound" if dataset.timed_out else ""
        raise CannotTrain(f"gp needs one successful run{stopped}. Measure one.")
    solution = _solve(dataset, np.random.default_rng(seed))
    parameters = _parameters(solution)
    return Fit(parameters, partial(diagnose, solution, parameters))


def _solve(dataset: Dataset, random: np.random.Generator) -> Solution:
    domain = dataset.domain
    runs, stopped = with_timeouts(dataset)
    points = domain.encode(runs.configs, pool_unseen=True) if stopped.any() else dataset.points
    coordinates = lay_out(domain, points)
    located = coordinates.of(points)
    for column, (name, known) in enumerate(domain.labels.items(), len(coordinates.numeric)):
        located[:, column] = label_codes([str(config[name]) for config in runs.configs], known)
    believed = prior(coordinates, domain.dimensions.named("machine"), not np.isnan(dataset.points.resources).any())
    readings = read(runs, stopped)
    crowded = crowds(coordinates, located, readings, [len(each) for each in domain.measured_labels.values()])
    readings = replace(readings, logs=readings.logs - offsets(crowded, located))
    anchors = choose_anchors(believed.kernel, located, readings, random)
    used = np.union1d(anchors, random.permutation(len(located))[:MAX_CONFIGURATIONS])
    learnt = learn(coordinates, believed, located[anchors], readings[anchors])
    anchors = np.searchsorted(used, anchors)
    found = posterior(learnt, located[used], readings[used], anchors)
    return Solution(
        dataset, runs, stopped, coordinates, crowded, used, located[used], readings[used], anchors, learnt, found
    )


def _parameters(solution: Solution) -> dict[str, Any]:
    learnt, found, rows = solution.learnt, solution.posterior, solution.anchors
    anchors, readings = solution.located[rows], solution.readings[rows]
    trust = Trust(found.trust.logs[rows], found.trust.doubts[rows])
    weights = {"curve": found.weights, **anomalies(learnt, anchors, readings, trust, found.weights)}
    noise = intervals.noise_by_runtime(solution.readings, learnt.run_variance)
    configs = [solution.runs.configs[row] for row in solution.used[rows].tolist()]
    measured = solution.located[solution.used < len(solution.dataset.configs)]
    return {
        "coordinates": solution.coordinates.stored,
        "kernel": {
            name: getattr(learnt.kernel, name).tolist() for name in ("slope_variances", "sharpness", "variances")
        },
        "anchors": {
            "numeric": anchors.T[: learnt.kernel.first_label].tolist(),
            "labels": {name: [config[name] for config in configs] for name in solution.dataset.domain.labels},
            "noise": (learnt.noise(readings) + trust.doubts * (readings.bounded | ~readings.confirmed)).tolist(),
        },
        "slopes": learnt.slopes.tolist(),
        "floors": learnt.floors,
        "crowds": [
            {"column": crowd.column, "offsets": crowd.offsets.tolist(), "variances": crowd.variances.tolist()}
            for crowd in solution.crowds
        ],
        "weights": {name: values.tolist() for name, values in weights.items()},
        "run_variance": learnt.run_variance,
        "noise_by_runtime": [part.tolist() for part in noise],
        "widths": intervals.calibration(*solution.run_errors(*noise)),
        "degrees_of_freedom": intervals.DEGREES_OF_FREEDOM,
        "reach": intervals.reach(solution.coordinates, measured),
    }
