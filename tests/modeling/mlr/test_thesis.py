import pytest

from tests import thesis
from tests.modeling.trained import Version, dataset_of


def trained(workload, **options):
    measured = [(run["config"], run["runtime_s"]) for run in thesis.runs(workload)]
    return Version(dataset_of(thesis.ROLES, measured), **options)


def test_wordcount_as_published():
    version = trained("wordcount", published=True)
    thesis.check_wordcount(version.diagnostics)
    thesis.check_wordcount_predictions(version.predictions(thesis.validation_configs("wordcount")))
    assert version.diagnostics["formula"] == (
        "runtime_s = 3272.2 + 4513.4*exp(1/vms) - 5335.5*exp(1/cpus) + 0.46179*sqrt(input) - 2135.7*sqrt(cpus*vms)"
    )


def test_wordcount_by_bic():
    thesis.check_wordcount_bic(trained("wordcount", published=True, criterion="bic").diagnostics)


def test_the_terms_that_a_search_prints_give_the_same_model():
    terms = trained("wordcount", published=True).diagnostics["terms"]
    thesis.check_wordcount(trained("wordcount", published=True, terms=terms).diagnostics)


def test_wordcount_coefficient_table_is_that_of_listing_5_1():
    rows = {row["term"]: row for row in trained("wordcount", published=True).diagnostics["coefficients"]}
    for term, error_ms, t, p in [("intercept", 9.49e6, 0.34, 0.732), ("exp(1/cpus)", 2.12e6, -2.52, 0.015)]:
        row = rows[term]
        assert row["standard_error"] * 1000 == pytest.approx(error_ms, rel=0.003)
        assert (round(row["t"], 2), round(row["p"], 3)) == (t, p)
        assert row["high"] - row["low"] == pytest.approx(2 * 2.0154 * row["standard_error"], rel=1e-4)


def test_wordcount_points_of_great_influence_are_at_the_largest_input():
    points = trained("wordcount", published=True).diagnostics["influence"]["points"]
    flagged = [point["config"]["input"] for point in points if "above_0.5" in point["flags"]]
    assert flagged == [max(point["config"]["input"] for point in points)] * 2


def test_kmeans_with_the_terms_of_the_thesis():
    version = trained("kmeans", published=True, terms=thesis.KMEANS_TERMS)
    thesis.check_kmeans_with_given_terms(version.diagnostics)
    thesis.check_published_miss("kmeans", version.predictions(thesis.validation_configs("kmeans")))
    correlations = version.diagnostics["correlations"]
    with_runtime = dict(zip(correlations["names"], correlations["matrix"][0], strict=True))
    table_4_8 = {"runtime_s": 1, "vms": -0.169, "cpus*vms": -0.259, "ram*vms": -0.042, "input": 0.712}
    assert with_runtime == pytest.approx(table_4_8, abs=0.001)


def test_kmeans_as_published():
    thesis.check_kmeans(trained("kmeans", published=True).diagnostics)


@pytest.mark.parametrize("workload", ["kmeans", "wordcount"])
def test_the_default_meets_the_validation_runs(workload):
    thesis.check_default_miss(workload, trained(workload).predictions(thesis.validation_configs(workload)))
