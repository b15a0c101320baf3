import csv
import uuid

import pytest

from tests.support.service import expect, refusal, scaling_runs

SPACE = {"vms": {"min": 1, "max": 16}}
RUNS = [run | {"runtime_s": run["runtime_s"] + 100} for run in scaling_runs()]


def trained(service, runs=RUNS, dimensions=None):
    path = service.declare(dimensions or {"vms": "nodes"}, runs)
    service.train(path, "mlr")
    return path


@pytest.fixture(scope="module")
def path(local_service):
    return trained(local_service)


@pytest.fixture
def post(local_service, path):
    return lambda **question: local_service.client.post(f"{path}/recommend", json={"space": SPACE, **question})


def test_the_cheapest_cluster_that_meets_the_deadline_comes_first(post):
    answer = expect(post(deadline_s=920, prices={"node_hour": 2}))
    best = answer["options"][0]
    assert (answer["cost_unit"], answer["model"], best["config"]) == (
        "price",
        {"version": 1, "kind": "mlr"},
        {"vms": 5},
    )
    assert best["cost"] == pytest.approx(best["runtime_s"] / 3600 * 10)


def test_closest_may_miss_the_deadline(post):
    assert expect(post(objective="closest", deadline_s=960))["options"][0]["config"] == {"vms": 4}


def test_an_impossible_deadline_has_a_nearest(post):
    answer = expect(post(deadline_s=10))
    assert (answer["feasible"], answer["options"], answer["nearest"]["config"]) == (False, [], {"vms": 16})


def test_a_large_search_answers_as_a_small_one_does(post):
    small, large = (expect(post(space={"vms": {"min": 1, "max": most}}, deadline_s=920)) for most in (16, 5000))
    assert large["searched"] == 5000
    assert [each["config"] for each in large["options"]] == [each["config"] for each in small["options"]]


@pytest.mark.parametrize(
    ("question", "status", "cause"),
    [
        ({"space": {"vms": {"min": 1, "max": 1_000_001}}}, 413, "1,000,000"),
        ({"candidates": [{"vms": 1}]}, 422, "not both"),
        ({"space": None, "candidates": [{"vms": 1}, {"vms": 0}]}, 422, "candidates[1]"),
        ({"objective": "closest"}, 422, "deadline_s"),
        ({"objective": "size", "deadline_s": 5}, 422, "role 'size'"),
        ({"objective": "resources", "weights": {"disks": 1}}, 422, "disks"),
        ({"weights": {"vms": 1}}, 422, "objective 'resources'"),
        ({"prices": {"gb_hour": 1}}, 422, "no memory"),
        ({"prices": {"node_hour": -1}}, 422, "node_hour"),
        ({"version": 9}, 404, "version 9"),
    ],
)
def test_a_bad_question_names_its_fault(post, question, status, cause):
    assert cause in refusal(post(**question), status)


def test_without_a_model_there_is_no_recommendation(local_service):
    path = local_service.declare({"vms": "nodes"})
    assert "no model" in refusal(local_service.client.post(f"{path}/recommend", json={"space": SPACE}), 409)


def test_flat_rows_are_the_options(local_service, path, post):
    answer = expect(post(deadline_s=920, prices={"node_hour": 2}, limit=3))
    url = f"{path}/recommend?vms=1..16&_deadline_s=920&_node_hour=2&_limit=3"
    rows = expect(local_service.client.get(url))
    assert [(row["vms"], row["cost"], row["prediction_high_s"]) for row in rows] == [
        (each["config"]["vms"], each["cost"], each["prediction_interval"]["high_s"]) for each in answer["options"]
    ]
    table = csv.DictReader(local_service.client.get(f"{url}&_format=csv").text.splitlines())
    assert list(table) == [{name: str(cell) for name, cell in row.items()} for row in rows]
    frontier = expect(local_service.client.get(f"{url}&_frontier=true"))
    assert [row["vms"] for row in frontier] == [each["config"]["vms"] for each in answer["frontier"]]


def test_no_rows_still_have_a_header(local_service, path):
    (header,) = local_service.client.get(f"{path}/recommend?_deadline_s=1&_format=csv").text.splitlines()
    assert header.startswith("vms,runtime_s,")


def test_failures_count_at_once_and_until_they_are_excluded_or_overcome(service):
    path = trained(service)

    def cheapest():
        response = service.client.get(f"{path}/recommend?vms=1..16&_deadline_s=920")
        return expect(response)[0]["vms"], int(response.headers["runcast-left-out-failed"])

    assert cheapest() == (5, 0)
    failures = [
        {"id": "crash", "config": {"vms": 5}, "status": "failed"},
        {"config": {"vms": 6}, "status": "failed", "failure_reason": "a fluke among successes"},
        {"config": {"vms": 7}, "status": "timed_out", "runtime_s": 900},
    ]
    expect(service.client.post(f"{path}/runs", json=failures), 201)
    assert cheapest() == (6, 2)
    expect(service.client.patch(f"{path}/runs/crash", json={"excluded": True}))
    assert cheapest() == (5, 1)
    expect(service.client.post(f"{path}/runs", json={"config": {"vms": 7}, "runtime_s": 610}), 201)
    assert cheapest() == (5, 0)


def test_prices_are_today_s(local_service):
    machine = f"m-{uuid.uuid4().hex[:8]}"
    runs = [run | {"config": run["config"] | {"type": machine}} for run in RUNS]
    path = trained(local_service, runs, {"vms": "nodes", "type": "machine"})
    for price in (1, 3):
        expect(local_service.client.put(f"/v1/machines/{machine}", json={"price_per_hour": price}))
        (row,) = expect(local_service.client.get(f"{path}/recommend?vms=2"))
        assert row["cost"] == pytest.approx(row["runtime_s"] / 3600 * 2 * price)


def test_an_older_version_is_asked_in_its_own_dimensions(local_service):
    path = trained(local_service)
    wider = {"dimensions": {"vms": "nodes", "ram": "memory"}, "defaults": {"ram": 8}, "auto_train": False}
    expect(local_service.client.put(path, json=wider))
    expect(local_service.client.post(f"{path}/runs", json={"config": {"vms": 1, "ram": 4}, "runtime_s": 9}), 201)
    answer = expect(local_service.client.post(f"{path}/recommend", json={"version": 1}))
    assert (answer["searched"], list(answer["options"][0]["config"])) == (8, ["vms"])


def test_among_many_input_sizes_a_failure_counts_up_to_the_next_success(local_service):
    runs = [
        {"config": {"vms": 2, "input": size}, "runtime_s": size * (1 + size % 7 / 99)} for size in range(10, 999, 10)
    ]
    failures = [{"config": {"vms": 2, "input": size}, "status": "failed"} for size in (5, 300, 503, 506, 995)]
    path = trained(local_service, runs + failures, {"vms": "nodes", "input": "size"})
    rows = expect(local_service.client.get(f"{path}/curve?_over=input&vms=2&input=4..999"))
    assert [row["input"] for row in rows if row["risks"]] == [*range(5, 10), *range(503, 510), *range(995, 1000)]
    rows = expect(local_service.client.get(f"{path}/curve?_over=input&vms=2"))
    assert (rows[0]["input"], rows[-1]["input"]) == (10, 990)
