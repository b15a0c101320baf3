"""Fits `gp`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from runcast.common.arrays import Floats, Mask
from runcast.common.errors import CannotTrain
from runcast.modeling.dataset import Dataset
from runcast.modeling.gp.coordinates import Coordinates
from runcast.modeling.gp.crowds import crowds
from runcast.modeling.gp.diagnostics import diagnose
from runcast.modeling.gp.layout import lay_out
from runcast.modeling.gp.learning import learn
from runcast.modeling.gp.loners import loners
from runcast.modeling.gp.model import label_codes
from runcast.modeling.gp.parameters import parameters
from runcast.modeling.gp.posterior import choose_anchors, posterior
from runcast.modeling.gp.prior import Prior, prior
from runcast.modeling.gp.readings import Readings, read, with_timeouts
from runcast.modeling.gp.solution import Solution
from runcast.modeling.gp.tables import look_up
from runcast.modeling.kinds import Fit, KindOptions

# Beyond this many configurations a sample of them gives the same curve, and bounds the memory needed.
MAX_CONFIGURATIONS = 20_000
# Up to this many, it may be open to dispute which reading is the wild one.
_DISPUTABLE = 12


def fit(dataset: Dataset, options: KindOptions, seed: int) -> Fit:
    if not dataset.configs:
        stopped = ", since a timed-out run gives only a lower bound" if dataset.timed_out else ""
        raise CannotTrain(f"gp needs one successful run{stopped}. Measure one.")
    solution = _solve(dataset, np.random.default_rng(seed))
    written = parameters(solution)
    return Fit(written, partial(diagnose, solution, written))


def _solve(dataset: Dataset, random: np.random.Generator) -> Solution:
    runs, stopped = with_timeouts(dataset)
    coordinates, located = _locate(dataset, runs, stopped)
    believed = prior(coordinates, all_sized=not np.isnan(dataset.points.resources).any())
    readings = read(runs, stopped)
    levels = crowds(coordinates, located, readings, [len(each) for each in dataset.domain.measured_labels.values()])
    anchors = choose_anchors(believed.kernel, located, readings, random)
    used = np.union1d(anchors, random.permutation(len(located))[:MAX_CONFIGURATIONS])
    located, readings, anchors = located[used], readings[used], np.searchsorted(used, anchors)

    def solve(levels: list[dict[str, Any]]) -> Solution:
        leveled = replace(readings, logs=readings.logs - look_up(levels, located))
        learnt = learn(coordinates, believed, located[anchors], leveled[anchors])
        found = posterior(learnt, located, leveled, anchors)
        other = _second_opinion(coordinates, believed, located, leveled) if len(used) <= _DISPUTABLE else None
        return Solution(
            dataset, runs, stopped, coordinates, levels, used, located, leveled, anchors, learnt, found, other
        )

    solution = solve(levels)
    apart = loners(coordinates, located, solution.readings, solution.posterior)
    return solve(levels + apart) if apart else solution


def _locate(dataset: Dataset, runs: Dataset, stopped: Mask) -> tuple[Coordinates, Floats]:
    """A label that only timed-out runs have is not in the domain, yet it gets a code."""
    domain = dataset.domain
    points = domain.encode(runs.configs, pool_unseen=True) if stopped.any() else dataset.points
    coordinates = lay_out(domain, points)
    located = coordinates.of(points)
    for column, (name, known) in enumerate(domain.labels.items(), len(coordinates.numeric)):
        located[:, column] = label_codes([str(config[name]) for config in runs.configs], known)
    return coordinates, located


def _second_opinion(coordinates: Coordinates, believed: Prior, located: Floats, readings: Readings) -> Floats:
    """(m,) the curve of a fit that doubts readings before it doubts the prior."""
    learnt = learn(coordinates, believed, located, readings, sceptical=True)
    weights = posterior(learnt, located, readings, np.arange(len(located))).weights
    return np.asarray(learnt.trend(located) + learnt.kernel.between(located, located).dot(weights))
