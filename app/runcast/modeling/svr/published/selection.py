"""Lines 10 to 13: shuffle the knowledge base, split it, choose C and ε, and measure the errors."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.modeling.svr.function import Function
from runcast.modeling.svr.learner import learn
from runcast.modeling.svr.model import published_seconds
from runcast.modeling.svr.options import Options

# Three to train on, one to validate and one to test.
MIN_POINTS = 5
GRID = np.linspace(0.1, 5, 20)
# Standardised data keep a fitted slope well inside these.
_SLOPES = np.linspace(-2, 2, 201)


@dataclass(frozen=True)
class Attempt:
    """A model, with the means and deviations of 1 / cores and of seconds, and the points it was trained on."""

    scaling: dict[str, Any]
    function: Function
    trained_on: Ints
    training_error: float
    test_error: float

    @property
    def error(self) -> float:
        """Both errors are under a threshold when this is."""
        return max(self.training_error, self.test_error)


def attempt(
    log_cores: Floats, runtimes_s: Floats, weights: Ints, options: Options, random: np.random.Generator
) -> Attempt:
    order, fifth = random.permutation(len(runtimes_s)), max(1, round(len(runtimes_s) / 5))
    test, validation, training = order[:fifth], order[fifth : 2 * fifth], order[2 * fifth :]
    table = np.column_stack((np.exp(-log_cores), runtimes_s))
    means, deviations = table[training].mean(axis=0), table[training].std(axis=0)
    deviations = np.where(deviations > 1e-9 * means, deviations, means)
    scaling = {"means": means.tolist(), "deviations": deviations.tolist()}
    x, y = ((table - means) / deviations).T

    def fit(c: float, epsilon: float) -> Function:
        return learn(x[training, None], y[training], weights[training].astype(np.float64), options, c, epsilon)

    def error(function: Function, rows: Ints) -> float:
        return float(np.abs(published_seconds(scaling, function, log_cores[rows]) / runtimes_s[rows] - 1).mean())

    cs, epsilons = _candidates(options.c, options), _candidates(options.epsilon, options)
    if options.kernel == "linear":
        repeated = training.repeat(weights[training])
        slopes, intercepts = solve_lines(x[repeated], y[repeated], cs, epsilons)
        misses = slopes[..., None] * x[validation] + intercepts[..., None] - y[validation]
        best_c, best_epsilon = divmod(int(np.abs(misses).dot(1 / runtimes_s[validation]).argmin()), len(epsilons))
        function = fit(float(cs[best_c]), float(epsilons[best_epsilon]))
    else:
        fits = (fit(*pair) for pair in product(cs.tolist(), epsilons.tolist()))
        function = min(fits, key=lambda each: error(each, validation))
    return Attempt(scaling, function, training, error(function, training), error(function, test))


def solve_lines(x: Floats, y: Floats, cs: Floats, epsilons: Floats) -> tuple[Floats, Floats]:
    """Slopes and intercepts (C, ε) of the linear SVRs of a whole grid, in the time that two take the solver.

    For a given slope, pair the i-th lowest residual with the i-th highest. The best intercept lies between the two
    of every pair, and there a pair costs what its gap exceeds 2ε by. That leaves a search over the slope alone.
    """
    residuals = np.sort(y - _SLOPES[:, None] * x)
    half = (len(x) + 1) // 2
    lows, highs = residuals[:, :half], residuals[:, ::-1][:, :half]
    losses = np.maximum(highs - lows - 2 * epsilons[:, None, None], 0).sum(axis=2)
    best = (cs[:, None, None] * losses + _SLOPES**2 / 2).argmin(axis=2)
    one, other = lows[best] + epsilons[:, None], highs[best] - epsilons[:, None]
    return _SLOPES[best], (np.minimum(one, other).max(axis=2) + np.maximum(one, other).min(axis=2)) / 2


def _candidates(fixed: float | None, options: Options) -> Floats:
    """Other kernels are fitted one by one, so they try five of the twenty values."""
    if fixed is not None:
        return np.array([fixed])
    return GRID if options.kernel == "linear" else GRID[[0, 1, 3, 8, 19]]
