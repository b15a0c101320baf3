"""Fits `gp`."""

import numpy as np

from app.errors import CannotTrain
from app.modeling.dataset import Dataset
from app.modeling.gp.kernel import gaps, matern
from app.modeling.gp.prior import lay_out, prior
from app.modeling.kinds import Fit, KindOptions

MAX_ANCHORS = 300


def fit(dataset: Dataset, options: KindOptions, seed: int) -> Fit:
    if not dataset.configs:
        raise CannotTrain("gp needs one successful run and has none. Measure one.")
    coordinates = lay_out(dataset.domain, dataset.points)
    belief = prior(coordinates)
    located = coordinates.of(dataset.points)
    kept = np.sort(np.random.default_rng(seed).permutation(len(located))[:MAX_ANCHORS])
    anchors, count = located[kept], len(kept)
    logs = np.log(dataset.medians_s)
    slopes = belief.slopes.copy()
    slopes[coordinates.first_label - 1] = np.median(logs - located @ slopes)
    targets = logs[kept] - anchors @ slopes
    repeats = len(dataset.runtimes_s) - len(located)
    scatter = np.minimum((np.log(dataset.runtimes_s) - logs[dataset.config_of_run]) ** 2, 0.25).sum()
    linear = np.flatnonzero(belief.slope_deviations)
    bends = matern(belief.sharpness @ gaps(anchors, anchors, coordinates.first_label)).reshape(-1, count, count)
    planes = [np.outer(column, column) for column in anchors.T[linear]]
    stack = np.concatenate([bends, planes, [np.diag(1 / dataset.counts[kept])]])
    expected = 2 * np.log([*belief.deviations, *belief.slope_deviations[linear], 0.05])
    theta, precision = expected.copy(), np.eye(len(expected)) / 1.6**2
    for _ in range(15):
        variances = np.exp(theta)
        inverse = np.linalg.inv(np.tensordot(variances, stack, 1))
        pulls = variances[:, None] * (stack @ (weights := inverse @ targets))
        gradient = (pulls @ weights - variances * np.tensordot(stack, inverse, 2)) / 2 - precision @ (theta - expected)
        information = pulls @ inverse @ pulls.T / 2 + precision
        gradient[-1] += (scatter / variances[-1] - repeats) / 2
        information[-1, -1] += max(repeats, scatter / variances[-1]) / 2
        theta += np.clip(0.8 * np.linalg.solve(information, gradient), -1, 1)
    variances = np.exp(theta + np.diag(np.linalg.inv(information)) / 4) + 1e-6
    slope_variances = np.zeros(len(slopes))
    slope_variances[linear] = variances[len(bends) : -1]
    parameters = {
        "coordinates": coordinates.stored,
        "kernel": {
            "slope_variances": slope_variances.tolist(),
            "sharpness": belief.sharpness.tolist(),
            "variances": variances[: len(bends)].tolist(),
        },
        "anchors": anchors.tolist(),
        "noise": (variances[-1] / dataset.counts[kept]).tolist(),
        "weights": np.linalg.solve(np.tensordot(variances, stack, 1), targets).tolist(),
        "slopes": slopes.tolist(),
        "run_variance": float(variances[-1]),
        "degrees_of_freedom": 5.0,
        "reach": [located.min(axis=0)[: linear[-1]].tolist(), located.max(axis=0)[: linear[-1]].tolist()],
    }
    return Fit(parameters, lambda: {"runs": len(dataset.runtimes_s), "configurations": len(located)})
