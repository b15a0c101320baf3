"""Step 6: which points bend the fit. They are flagged, never removed."""

from typing import Any

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.modeling.dimensions import plain
from runcast.modeling.mlr.regression import Regression

COOKS_LIMIT = 0.5
MAX_POINTS = 1_000
MAX_RUN_IDS = 50_000


def influence(regression: Regression, results: Any) -> dict[str, Any]:
    """`results` are statsmodels' for the same design."""
    leverage, residuals, distances = _measures(regression, results)
    defined = distances[~np.isnan(distances)]
    relative_limit = 4 * float(defined.mean()) if len(defined) else np.nan
    flags = {"above_0.5": distances > COOKS_LIMIT, "above_4_means": distances > relative_limit}
    fitted = np.exp(regression.fitted) if regression.sample.recipe.response == "log" else regression.fitted
    columns = {
        "runs": regression.sample.groups.counts,
        "measured_s": regression.sample.runtimes_s,
        "fitted_s": fitted,
        "leverage": leverage,
        "standardised_residual": residuals,
        "cooks_distance": distances,
    }
    shown = _shown(distances)
    points = [
        {
            **identity,
            **{name: column[point].item() for name, column in columns.items()},
            "flags": [name for name, flagged in flags.items() if flagged[point]],
        }
        for point, identity in zip(shown.tolist(), _identities(regression, shown), strict=True)
    ]
    return {
        "limits": {"above_0.5": COOKS_LIMIT, "above_4_means": relative_limit},
        "flagged": {name: int(flagged.sum()) for name, flagged in flags.items()},
        "points": points,
        "omitted": len(distances) - len(points),
    }


def _measures(regression: Regression, results: Any) -> tuple[Floats, Floats, Floats]:
    measures = results.get_influence()
    leverage = measures.hat_matrix_diag
    # Where the fit is exact, or must pass through the point, the residual is rounding error.
    is_exact = np.sqrt(results.scale) <= 1e-10 * max(np.abs(regression.sample.response).max(), 1.0)
    undefined = is_exact | (leverage > 1 - 1e-9)
    residuals = np.where(undefined, np.nan, measures.resid_studentized_internal)
    return leverage, residuals, np.where(undefined, np.nan, measures.cooks_distance[0])


def _shown(distances: Floats) -> Ints:
    """All points or, of too many, the most influential and an even share of the rest."""
    if len(distances) <= MAX_POINTS:
        return np.arange(len(distances))
    worst, rest = np.split(np.argsort(-distances, kind="stable"), [MAX_POINTS // 2])
    return np.sort(np.concatenate([worst, rest[np.linspace(0, len(rest) - 1, MAX_POINTS // 2).astype(np.intp)]]))


def _identities(regression: Regression, shown: Ints) -> list[dict[str, Any]]:
    groups, names = regression.sample.groups, regression.sample.dimensions
    runs = np.argsort(groups.config_of_run, kind="stable")
    ends = np.cumsum(groups.counts)
    listed = groups.counts
    if listed[shown].sum() > MAX_RUN_IDS:
        listed = np.minimum(listed, MAX_RUN_IDS // len(shown))
    return [
        {
            "config": {name: plain(groups.configs[point][name]) for name in names},
            "run_ids": [groups.run_ids[run] for run in runs[ends[point] - listed[point] : ends[point]].tolist()],
        }
        for point in shown.tolist()
    ]
