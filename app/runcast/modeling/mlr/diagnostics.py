"""The report on a fit: how its terms were chosen, its coefficients and its formula."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit
from statsmodels.regression.linear_model import OLS

from runcast.modeling.dataset import Dataset
from runcast.modeling.mlr.assumptions import correlations, normality, spread
from runcast.modeling.mlr.candidates import varies
from runcast.modeling.mlr.influence import influence
from runcast.modeling.mlr.regression import Regression
from runcast.modeling.mlr.selection import Pass

_LABELS_IN_FORMULA = 12


@np.errstate(all="ignore")
def diagnose(
    dataset: Dataset, passes: Sequence[Pass], regression: Regression, held_out: Mapping[str, float]
) -> dict[str, Any]:
    """JSON. A statistic that these data leave undefined is None."""
    recipe = regression.sample.recipe
    results = OLS(regression.sample.response, regression.design, hasconst=True).fit()
    coefficients = _coefficients(regression, results)
    report = {
        "formula": _formula(regression, coefficients),
        "response": recipe.response,
        "recipe": recipe.name,
        "held_out_errors": dict(held_out),
        "criterion": recipe.options.criterion,
        "runs": len(dataset.runtimes_s),
        "configurations": len(dataset.configs),
        "spread": spread(dataset),
        "passes": [_pass(each) for each in passes],
        "terms": [str(term) for term in passes[-1].terms],
        "dropped": list(dict.fromkeys(name for each in passes for name in each.dropped)),
        "coefficients": coefficients,
        "fit": _fit(regression, results),
        "influence": influence(regression, results),
        "normality": normality(dataset),
        "correlations": correlations(regression),
    }
    return {name: _finite(part) for name, part in report.items()}


def _pass(each: Pass) -> dict[str, Any]:
    return {
        "points": len(each.sample),
        "transforms": [
            {"variable": "*".join(term.factors), "transform": term.transform, "term": str(term), "adjusted_r2": scores}
            for term, scores in each.candidates
            if scores
        ],
        "path": [{"action": action, "term": term and str(term), "score": score} for action, term, score in each.path],
        "terms": [str(term) for term in each.terms],
        "dropped": each.dropped,
    }


def _fit(regression: Regression, results: Any) -> dict[str, Any]:
    explains = bool(varies(regression.sample.response))
    has_terms = explains and results.df_model > 0
    return {
        "points": len(regression.sample),
        "degrees_of_freedom": regression.degrees_of_freedom,
        "residual_standard_error": math.sqrt(results.scale),
        "r2": results.rsquared if explains else None,
        "adjusted_r2": results.rsquared_adj if explains else None,
        "f": results.fvalue if has_terms else None,
        "f_p": results.f_pvalue if has_terms else None,
    }


def _coefficients(regression: Regression, results: Any) -> list[dict[str, Any]]:
    names = ["intercept", *map(str, regression.numeric), *(f"[{name}={label}]" for name, label in regression.labels)]
    readout = regression.readout.copy()
    # The fit's intercept is at the terms' means, and the formula's where they are zero.
    readout[0] -= regression.means @ readout[1 : 1 + len(regression.means)]
    estimates = readout @ results.params
    errors = np.sqrt(np.vecdot(readout @ results.cov_params(), readout))
    margins = stdtrit(regression.degrees_of_freedom, 0.975) * errors
    t = estimates / errors
    p = 2 * stdtr(regression.degrees_of_freedom, -np.abs(t))
    table = np.column_stack([estimates, errors, t, p, estimates - margins, estimates + margins]).tolist()
    fields = ("term", "estimate", "standard_error", "t", "p", "low", "high")
    return [dict(zip(fields, (name, *row), strict=True)) for name, row in zip(names, table, strict=True)]


def _formula(regression: Regression, coefficients: Sequence[Mapping[str, Any]]) -> str:
    intercept, *rows = coefficients[: 1 + len(regression.numeric) + _LABELS_IN_FORMULA]
    parts = [f"{intercept['estimate']:.5g}"]
    for row in rows:
        term = row["term"][1:] if row["term"].startswith("1/") else f"*{row['term']}"
        parts.append(f"{'-' if row['estimate'] < 0 else '+'} {abs(row['estimate']):.5g}{term}")
    if (more := len(regression.labels) - _LABELS_IN_FORMULA) > 0:
        parts.append(f"+ ... ({more} more labels)")
    response = "log(runtime_s)" if regression.sample.recipe.response == "log" else "runtime_s"
    return f"{response} = {' '.join(parts)}"


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    return [_finite(each) for each in value] if isinstance(value, list) else value
