from contextlib import ExitStack, closing
from http.client import HTTPConnection

import orjson
import pytest

from tests.support.service import expect, refusal, scaling_runs


@pytest.fixture(scope="module")
def path(service):
    runs = [
        {"config": run["config"] | {"codec": codec}, "runtime_s": run["runtime_s"] * factor}
        for codec, factor in {"zstd": 1, "a b&c": 2}.items()
        for run in scaling_runs()
    ]
    path = service.declare({"vms": "nodes", "codec": "category"}, runs, defaults={"codec": "zstd"})
    service.train(path, "mlr")
    return path


@pytest.fixture
def ask(service, path):
    return lambda **query: service.client.get(f"{path}/predict", params=query)


def test_a_prediction_lies_within_its_nested_intervals(ask):
    answer = expect(ask(vms=5, codec="a b&c"))
    confidence, prediction = answer["confidence_interval"], answer["prediction_interval"]
    assert answer["runtime_s"] == pytest.approx(1440, rel=0.02)
    assert prediction["low_s"] < confidence["low_s"] < answer["runtime_s"] < confidence["high_s"] < prediction["high_s"]
    assert answer["runtime_s"] < answer["time_limit_s"] < prediction["high_s"]
    assert (answer["level"], answer["extrapolated"], answer["model"]) == (0.95, [], {"version": 1, "kind": "mlr"})


def test_a_run_ends_within_the_time_limit_with_the_probability_asked(ask):
    limit = expect(ask(vms=5, _level=0.8))["time_limit_s"]
    assert expect(ask(vms=5, _deadline_s=limit))["deadline_probability"] == pytest.approx(0.8)


def test_a_batch_answers_as_single_requests_do(service, path, ask):
    configs = [{"vms": 1 + number % 40} for number in range(8000)]
    answers = expect(service.client.post(f"{path}/predict", json={"configs": configs, "level": 0.9}))["predictions"]
    assert len(answers) == len(configs)
    for at, choice in ((2, {}), (39, {"_version": 1}), (7999, {"_kind": "mlr"})):
        single = expect(ask(**configs[at], _level=0.9, **choice))
        assert answers[at]["prediction_interval"] == pytest.approx(single["prediction_interval"])
        assert answers[at]["extrapolated"] == single["extrapolated"] == (["vms"] if at > 16 else [])


def test_requests_that_arrive_at_once_get_the_answers_that_they_get_alone(service, path):
    queries = ["vms=2", "vms=30&codec=zstd", "vms=0", "vms=2&_level=0.5", "vms=4&codec=lz4", "vms=7", "vms=9"] * 6
    url, key = service.client.base_url, service.client.headers.get("Authorization")
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(HTTPConnection(url.host, url.port))) for _ in queries]
        for connection, query in zip(connections, queries, strict=True):
            connection.request("GET", f"{path}/predict?{query}", headers={"Authorization": key} if key else {})
        answers = [orjson.loads(connection.getresponse().read()) for connection in connections]
    for query, answer in zip(queries, answers, strict=True):
        alone = service.client.get(f"{path}/predict?{query}").json()
        assert answer.get("time_limit_s", 0) == pytest.approx(alone.get("time_limit_s", 0), rel=1e-9)
        assert all(answer.get(field) == alone.get(field) for field in ("assumed", "extrapolated", "level", "detail"))


def test_an_unseen_label_is_refused_unless_pooled_and_then_wider(ask):
    assert "codec" in refusal(ask(vms=4, codec="lz4"))
    pooled, seen = expect(ask(vms=4, codec="lz4", _unseen="pool")), expect(ask(vms=4))
    widths = [each["prediction_interval"]["high_s"] / each["prediction_interval"]["low_s"] for each in (pooled, seen)]
    assert widths[0] > widths[1]
    assert pooled["extrapolated"] == ["codec"]


@pytest.mark.parametrize(
    ("query", "named"),
    [
        *((f"vms={bad}", "vms") for bad in ("nan", "inf", "0", "-1", "", "x", "%ff", "1&vms=2")),
        ("_assume=false", "vms"),
        ("vms=1&gpus=1", "gpus"),
        *((f"vms=1&_level={bad}", "_level") for bad in ("0", "1", "nan")),
        ("vms=1&_levle=0.9", "_levle"),
        ("vms=1&_kind=oracle", "kind"),
    ],
)
def test_a_bad_query_names_the_field(service, path, query, named):
    assert named in refusal(service.client.get(f"{path}/predict?{query}"))


def test_a_bad_configuration_in_a_batch_is_named_by_position(service, path):
    body = {"configs": [{"vms": 1}, {"vms": 0}]}
    assert refusal(service.client.post(f"{path}/predict", json=body)).startswith("configs[1]: 'vms'")


def test_unknown_workloads_and_versions_are_not_found(service, ask):
    refusal(service.client.get("/v1/workloads/nothing/predict?vms=1"), 404)
    refusal(ask(vms=1, _version=99), 404)


def test_a_workload_made_again_does_not_serve_its_old_model(service):
    path = service.declare({"vms": "nodes"}, scaling_runs())
    service.train(path, "mlr")
    expect(service.client.get(f"{path}/predict?vms=1&_version=1"))
    expect(service.client.delete(path), 204)
    expect(service.client.put(path, json={"dimensions": {"vms": "nodes"}}))
    refusal(service.client.get(f"{path}/predict?vms=1"), 409)
    refusal(service.client.get(f"{path}/predict?vms=1&_version=1"), 404)


def test_a_model_with_no_positive_runtime_refuses(service):
    runs = [{"config": {"vms": vms}, "runtime_s": 1000 - 100 * vms + vms % 2} for vms in range(1, 9)]
    path = service.declare({"vms": "nodes"}, runs)
    service.train(path, "mlr", published=True, terms=["vms"])
    assert "no runtime above zero" in refusal(service.client.get(f"{path}/predict?vms=20"))
