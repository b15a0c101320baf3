"""Checks of what the regression assumes: repeatable runs, normal noise, independent terms."""

from typing import Any

import numpy as np
from scipy.stats import shapiro

from runcast.modeling.dataset import Dataset
from runcast.modeling.dimensions import plain_config
from runcast.modeling.mlr.candidates import standardised, varies
from runcast.modeling.mlr.regression import Regression

MAX_CONFIGURATIONS = 200
# Shapiro-Wilk's p is accurate for these numbers of runs.
_FEWEST_RUNS, _MOST_RUNS = 3, 5_000


def spread(dataset: Dataset) -> dict[str, Any] | None:
    """Of each repeated configuration's standard deviation over its mean."""
    repeated = np.flatnonzero(dataset.counts > 1)
    if not len(repeated):
        return None
    relative = dataset.runtimes_s / dataset.means_s[dataset.config_of_run] - 1
    spreads = np.sqrt(np.bincount(dataset.config_of_run, relative**2)[repeated] / (dataset.counts[repeated] - 1))
    mean, deviation = float(spreads.mean()), float(spreads.std(ddof=1)) if len(spreads) > 1 else 0.0
    widest = np.argsort(-spreads, kind="stable")[:MAX_CONFIGURATIONS]
    return {
        "mean": mean,
        "deviation": deviation,
        "upper": mean + 2 * deviation,
        "configurations": [{**_named(dataset, repeated[row]), "spread": float(spreads[row])} for row in widest],
        "omitted": len(repeated) - len(widest),
    }


def normality(dataset: Dataset) -> dict[str, Any]:
    """Shapiro-Wilk on the runtimes of the most measured configurations."""
    testable = np.flatnonzero(dataset.counts >= _FEWEST_RUNS)
    tested = np.sort(testable[np.argsort(-dataset.counts[testable], kind="stable")[:MAX_CONFIGURATIONS]])
    rows = []
    for config in tested:
        runtimes = dataset.runtimes_s[dataset.config_of_run == config][-_MOST_RUNS:]
        w, p = shapiro(runtimes / runtimes.max()) if varies(runtimes) else (np.nan, np.nan)
        rows.append({**_named(dataset, config), "w": float(w), "p": float(p)})
    return {"configurations": rows, "omitted": len(testable) - len(tested)}


def correlations(regression: Regression) -> dict[str, Any]:
    """Pearson's, between runtime and what the numeric terms are transforms of."""
    sample = regression.sample
    arguments = list(dict.fromkeys(term._replace(transform="x") for term in regression.numeric))
    rows = np.array([sample.runtimes_s, *map(sample.values, arguments)])
    scaled = np.where(varies(rows)[:, None], standardised(rows), np.nan)
    return {"names": ["runtime_s", *map(str, arguments)], "matrix": np.clip(scaled @ scaled.T, -1, 1).tolist()}


def _named(dataset: Dataset, config: int) -> dict[str, Any]:
    return {"config": plain_config(dataset.configs[config]), "runs": int(dataset.counts[config])}
