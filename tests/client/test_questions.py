import json
import pickle
from typing import get_args, get_type_hints

import numpy as np
import pytest

import runcast
from runcast.client.feature import Answer
from runcast.client.predictions import Prediction
from tests.support.service import scaling_runs


def check_fields(answer):
    """Each field that the client declares is one that the service sends, but for those that it sends only if set."""
    declared = get_type_hints(type(answer))
    assert declared.keys() - answer.keys() <= {"uncalibrated", "widened", "deadline_probability"}
    for name, annotation in declared.items():
        value = getattr(answer, name)
        assert value is not None or type(None) in get_args(annotation)
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, Answer):
                check_fields(inner)
    return answer


def test_keywords_a_mapping_and_a_batch_agree(client, trained):
    prediction = check_fields(client.predict(trained, vms=4))
    assert prediction.prediction_interval.low_s < prediction.runtime_s == pytest.approx(900, rel=0.05)
    assert (prediction.deadline_probability, prediction.model.kind) == (None, "mlr")
    assert client.predict(trained, {"vms": np.float64(4)}) == prediction
    batch = client.predict_many(trained, [{"vms": 4}, {"vms": 1}], _deadline_s=1800)
    assert batch[0].runtime_s == pytest.approx(prediction.runtime_s)
    assert [round(each.deadline_probability) for each in batch] == [1, 0]


def test_a_dimension_may_be_named_like_an_option_or_an_argument(client, name):
    labels = dict.fromkeys(("level", "version", "kind", "workload", "config", "self", "space"), "a")
    client.declare(name, {"vms": "nodes", **dict.fromkeys(labels, "category")}, auto_train=False)
    client.record_many(name, [{**run, "config": run["config"] | labels} for run in scaling_runs()])
    client.train(name, "mlr")
    assert client.predict(name, vms=4, **labels, _level=0.5).level == 0.5
    assert client.recommend(name, vms=4, **labels).options[0].config == {"vms": 4, **labels}


def test_plans_take_ranges_arrays_and_candidates(client, trained):
    for space in ({"vms": range(1, 17)}, {"vms": np.arange(1, 17)}, {"_candidates": [{"vms": 3}, {"vms": 4}]}):
        answer = check_fields(client.recommend(trained, **space, _deadline_s=1100, _objective="resources", _limit=1))
        assert [option.config for option in answer.options] == [{"vms": 4}]
    curve = check_fields(client.curve(trained, "vms", vms=range(2, 8, 2)))
    assert [point.config["vms"] for point in curve.points] == [2, 4, 6]
    assert len(check_fields(client.suggest(trained, vms=range(1, 33), _count=2)).configs) == 2


def test_versions_are_trained_and_pinned(client, name):
    client.declare(name, {"vms": "nodes"}, auto_train=False)
    check_fields(client.record_many(name, scaling_runs()))
    check_fields(next(client.runs(name)))
    assert [check_fields(client.train(name, "mlr")).version for _ in range(2)] == [1, 2]
    client.pin(name, 1)
    assert [check_fields(model).live for model in client.models(name) if model.version == 1] == [True]
    client.unpin(name)
    assert not check_fields(client.workload(name)).live.pinned


def test_errors_are_the_service_s_own(client, trained, name):
    with pytest.raises(runcast.NotFound, match=name):
        client.predict(name, vms=4)
    client.declare(name, {"vms": "nodes"})
    with pytest.raises(runcast.NoModel):
        client.predict(name, vms=4)
    with pytest.raises(runcast.Invalid, match="Unknown dimension 'vm'") as raised:
        client.predict_many(trained, [{"vms": 4}, {"vm": 4}])
    assert raised.value.members["position"] == 1
    with pytest.raises(runcast.Invalid, match="limt"):
        client.recommend(trained, _limt=1)


def test_an_answer_keeps_what_a_later_service_adds():
    document = {"runtime_s": 9.0, "queue_s": 2.0, "model": {"version": 1, "kind": "new", "age_s": 3}}
    prediction = Prediction(document)
    assert (prediction.model.kind, prediction.model["age_s"], prediction.queue_s) == ("new", 3, 2.0)
    assert json.loads(json.dumps(prediction)) == pickle.loads(pickle.dumps(prediction)) == document
    with pytest.raises(AttributeError, match="runtime_s"):
        _ = prediction.runtime
