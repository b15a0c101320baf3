import pytest

from tests.support.service import expect, scaling_runs


@pytest.fixture(scope="module")
def recommend(service):
    runs = [run | {"runtime_s": run["runtime_s"] + 100} for run in scaling_runs()]
    path = service.declare({"vms": "nodes"}, runs)
    service.train(path, "mlr")
    space = {"vms": {"min": 1, "max": 16}}
    return lambda **question: expect(service.client.post(f"{path}/recommend", json={"space": space, **question}))


def test_the_cheapest_cluster_that_meets_the_deadline_comes_first(recommend):
    best = recommend(deadline_s=920, prices={"node_hour": 2})["options"][0]
    assert best["config"] == {"vms": 5}
    assert best["cost"] == pytest.approx(best["runtime_s"] / 3600 * 10)


def test_closest_may_miss_the_deadline(recommend):
    assert recommend(objective="closest", deadline_s=960)["options"][0]["config"] == {"vms": 4}


def test_an_impossible_deadline_is_not_feasible(recommend):
    answer = recommend(deadline_s=10)
    assert (answer["feasible"], answer["options"]) == (False, [])
