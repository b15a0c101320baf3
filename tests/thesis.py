"""The figures of Höb's thesis, and checks of them on plain JSON, as the modelling layer or the HTTP API gives it.

`diagnostics` is a version's diagnostics. `predictions` are answers at the 95% level to `validation_configs`, in order.
"""

import csv
from pathlib import Path

import pytest

ROLES = {"vms": "nodes", "cpus": "cores", "ram": "memory", "input": "size"}
KMEANS_TERMS = ["1/vms", "sqrt(input)", "exp(1/(cpus*vms))", "exp(-ram*vms)"]

# In milliseconds, as printed.
WORDCOUNT_COEFFICIENTS = {
    "intercept": "3.2722e+06",
    "exp(1/vms)": "4.5134e+06",
    "exp(1/cpus)": "-5.3355e+06",
    "sqrt(input)": "4.6179e+02",
    "sqrt(cpus*vms)": "-2.1357e+06",
}
KMEANS_COEFFICIENTS = {
    "intercept": "-2.785e+07",
    "1/vms": "3.378e+07",
    "sqrt(input)": "7.862e+02",
    "exp(1/(cpus*vms))": "7.148e+06",
    "exp(-ram*vms)": "-1.246e+09",
}
PUBLISHED_MISS = {"kmeans": 1.74, "wordcount": 0.42}

_TESTS = Path(__file__).parent


def runs(workload):
    """The measurements of `kmeans` or `wordcount`, as the API takes them."""
    rows = _rows(_TESTS.parent / "app" / "runcast" / "examples" / f"{workload}.csv")
    return [
        {"id": f"run-{number}", "config": _config(row), "runtime_s": row["runtime_ms"] / 1000}
        for number, row in enumerate(rows)
    ]


def validation_configs(workload):
    return [_config(row) for row in _validation(workload)]


def validation_miss(workload, predictions):
    """The mean absolute error over the ten validation runs, as a fraction."""
    pairs = list(zip(predictions, _validation(workload), strict=True))
    return sum(abs(answer["runtime_s"] / 60 / row["measured_min"] - 1) for answer, row in pairs) / len(pairs)


def validation_runs_held(workload, predictions):
    pairs = zip((answer["prediction_interval"] for answer in predictions), _validation(workload), strict=True)
    return sum(interval["low_s"] <= 60 * row["measured_min"] <= interval["high_s"] for interval, row in pairs)


def check_wordcount(diagnostics):
    """{"published": true}"""
    assert diagnostics["dropped"] == ["ram"]
    assert [each["points"] for each in diagnostics["passes"]] == [84, 49]
    _check_coefficients(diagnostics, WORDCOUNT_COEFFICIENTS)
    assert round(diagnostics["fit"]["adjusted_r2"], 4) == 0.7408
    assert round(diagnostics["fit"]["f"], 2) == 35.29


def check_wordcount_bic(diagnostics):
    """{"published": true, "criterion": "bic"}"""
    assert diagnostics["passes"][0]["dropped"] == ["ram"]
    assert diagnostics["passes"][1]["terms"] == ["exp(1/vms)", "sqrt(input)"]


def check_wordcount_predictions(predictions):
    """{"published": true}: each printed runtime and bound to 0.1 min, with 0 for a negative bound."""
    for answer, row in zip(predictions, _validation("wordcount"), strict=True):
        confidence, prediction = answer["confidence_interval"], answer["prediction_interval"]
        served = [answer["runtime_s"], *(each[end] for each in (confidence, prediction) for end in ("low_s", "high_s"))]
        printed = [max(row[name], 0) for name in ("predicted_min", "ci_low", "ci_high", "pi_low", "pi_high")]
        assert [seconds / 60 for seconds in served] == pytest.approx(printed, abs=0.1)
    check_published_miss("wordcount", predictions)


def check_kmeans_with_given_terms(diagnostics):
    """{"published": true, "terms": KMEANS_TERMS}"""
    _check_coefficients(diagnostics, KMEANS_COEFFICIENTS)
    assert round(diagnostics["fit"]["adjusted_r2"], 4) == 0.7769
    assert round(diagnostics["fit"]["f"], 2) == 74.14


def check_kmeans(diagnostics):
    """{"published": true}"""
    assert diagnostics["dropped"] == []
    assert set(diagnostics["terms"]) == {"1/vms", "sqrt(input)", "1/(cpus*vms)", "exp(-ram*vms)"}
    assert round(diagnostics["fit"]["adjusted_r2"], 4) == 0.7784
    config = {"vms": 4, "cpus": 1, "ram": 4, "input": 5e7}
    (test,) = [row for row in diagnostics["normality"]["configurations"] if row["config"] == config]
    assert (round(test["w"], 5), round(test["p"], 4)) == (0.96367, 0.7827)


def check_published_miss(workload, predictions):
    """{"published": true}, for K-Means with KMEANS_TERMS."""
    assert validation_miss(workload, predictions) == pytest.approx(PUBLISHED_MISS[workload], abs=0.01)


def check_default_miss(workload, predictions):
    """No options."""
    assert validation_miss(workload, predictions) <= 0.2


def _check_coefficients(diagnostics, printed):
    decimals = printed["intercept"].lstrip("-").index("e") - 2
    assert {row["term"]: f"{row['estimate'] * 1000:.{decimals}e}" for row in diagnostics["coefficients"]} == printed


def _validation(workload):
    return _rows(_TESTS / "data" / f"{workload}_validation.csv")


def _config(row):
    # Wordcount's validation runs give no RAM.
    return {name: row.get(name, 8.0) for name in ROLES}


def _rows(path):
    with path.open(newline="") as file:
        return [{name: float(text) for name, text in row.items()} for row in csv.DictReader(file)]
