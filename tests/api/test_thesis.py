"""The thesis's figures, through HTTP and a worker."""

import pytest

from tests import thesis
from tests.support.service import expect


@pytest.fixture(scope="module")
def paths(service):
    return {name: service.load_example(name) for name in ("kmeans", "wordcount")}


@pytest.fixture
def train(service, paths):
    def diagnostics_and_predictions(name, **options):
        path = paths[name]
        version = service.train(path, "mlr", **options)
        question = {"configs": thesis.validation_configs(name), "version": version}
        predictions = expect(service.client.post(f"{path}/predict", json=question))["predictions"]
        return expect(service.client.get(f"{path}/models/{version}/diagnostics")), predictions

    return diagnostics_and_predictions


def test_wordcount_as_published(train):
    diagnostics, predictions = train("wordcount", published=True)
    thesis.check_wordcount(diagnostics)
    thesis.check_wordcount_predictions(predictions)


def test_wordcount_by_bic(service, paths):
    version = service.train(paths["wordcount"], "mlr", published=True, criterion="bic")
    thesis.check_wordcount_bic(expect(service.client.get(f"{paths['wordcount']}/models/{version}/diagnostics")))


def test_kmeans_with_the_printed_terms(train):
    diagnostics, predictions = train("kmeans", published=True, terms=thesis.KMEANS_TERMS)
    thesis.check_kmeans_with_given_terms(diagnostics)
    thesis.check_published_miss("kmeans", predictions)


def test_kmeans_as_published(train):
    thesis.check_kmeans(train("kmeans", published=True)[0])


@pytest.mark.parametrize("name", ["kmeans", "wordcount"])
def test_default_regression_misses_the_validation_runs_by_a_fifth_at_most(train, name):
    thesis.check_default_miss(name, train(name)[1])


def test_auto_meets_the_validation_runs(service, paths):
    misses, held = [], 0
    for name, path in paths.items():
        question = {"configs": thesis.validation_configs(name), "version": service.train(path, "auto")}
        predictions = expect(service.client.post(f"{path}/predict", json=question))["predictions"]
        misses.append(thesis.validation_miss(name, predictions))
        held += thesis.validation_runs_held(name, predictions)
    assert sum(misses) / 2 <= 0.12
    assert held >= 17
