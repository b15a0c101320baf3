"""Predicts from a fitted `svr` or `hybrid`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.domain import Domain
from runcast.modeling.forecast import Forecast
from runcast.modeling.points import Points, in_blocks
from runcast.modeling.svr.features import TOTAL_CORES, Features, resource_logs
from runcast.modeling.svr.function import Function

# A polynomial kernel can run away. This keeps its answer above zero.
_SMALLEST_LOG = -600.0

# Gives log runtimes (n,), and the features (n, p) on which the doubt about them depends.
Regression = Callable[[Points], tuple[Floats, Floats]]


class SupportVectorModel:
    def __init__(self, regression: Regression, doubt: Mapping[str, Any]) -> None:
        self._regression = regression
        self._root, self._rates = np.array(doubt["root"]), np.square(doubt["rates"])
        lowest, highest = np.array(doubt["lowest"]), np.array(doubt["highest"])
        self._middle, self._radius = (highest + lowest) / 2, (highest - lowest) / 2
        self._typical_variance: float = doubt["typical_variance"]
        self._run_variance: float = doubt["run_variance"]
        self._degrees_of_freedom: float = doubt["degrees_of_freedom"]

    def forecast(self, points: Points) -> Forecast:
        center, variance = in_blocks(self._moments, points)
        typical, run = np.sqrt(variance + self._typical_variance), np.sqrt(variance + self._run_variance)
        return Forecast(center, typical, run, self._degrees_of_freedom)

    def _moments(self, points: Points) -> tuple[Floats, Floats]:
        center, features = self._regression(points)
        errors = features.dot(self._root)
        beyond = np.maximum(np.abs(features - self._middle) - self._radius, 0.0)
        return center, np.vecdot(errors, errors) + (beyond * beyond).dot(self._rates)


class CorrectedCurve:
    """The default: a first guess at log runtime, plus what the learner made of the measurements' distance from it."""

    def __init__(self, parameters: Mapping[str, Any], domain: Domain) -> None:
        self._features, self._function = Features(parameters["features"], domain), Function(parameters["function"])
        self._means, self._scales = np.array(parameters["means"]), np.array(parameters["scales"])

    def __call__(self, points: Points) -> tuple[Floats, Floats]:
        guess, features = self._features(points)
        features -= self._means
        return np.maximum(guess + self._function(features * self._scales), _SMALLEST_LOG), features


def published_seconds(line: Mapping[str, Any], function: Function, log_cores: Floats) -> Floats:
    """The paper's model: seconds from 1 / cores, both standardised."""
    (mean, mean_s), (deviation, deviation_s) = line["means"], line["deviations"]
    seconds: Floats = mean_s + deviation_s * function((np.exp(-log_cores)[:, None] - mean) / deviation)
    return seconds


@np.errstate(all="ignore")
def _published(parameters: Mapping[str, Any], function: Function, points: Points) -> tuple[Floats, Floats]:
    """Where the line is not above zero there is no answer."""
    log_cores = resource_logs(points, parameters["usual"])[:, TOTAL_CORES]
    return np.log(published_seconds(parameters, function, log_cores)), log_cores[:, None] - parameters["log_cores"]


def load(parameters: Mapping[str, Any], domain: Domain) -> SupportVectorModel:
    if parameters["published"]:
        regression = partial(_published, parameters, Function(parameters["function"]))
        return SupportVectorModel(regression, parameters["doubt"])
    return SupportVectorModel(CorrectedCurve(parameters, domain), parameters["doubt"])
