import uuid

import pytest

from tests.support.service import expect, refusal, scaling_runs


def test_a_workload_is_declared_listed_and_deleted_with_its_runs(service):
    path = service.declare({"vms": "nodes", "ram": "memory"}, scaling_runs(), defaults={"ram": 8})
    workload = expect(service.client.get(path))
    assert list(workload["dimensions"]) == ["vms", "ram"]
    assert (workload["defaults"], workload["runs"], workload["live"]) == ({"ram": 8}, 24, None)
    assert workload in expect(service.client.get("/v1/workloads?limit=10000"))["items"]

    expect(service.client.delete(path), 204)
    assert "no workload" in refusal(service.client.get(path), 404)
    expect(service.client.put(path, json={"dimensions": {}}))
    assert expect(service.client.get(f"{path}/runs"))["items"] == []


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"dimensions": {"_vms": "nodes"}}, "_vms"),
        ({"dimensions": {"<b>": "nodes"}}, "<b>"),
        ({"dimensions": {"status": "category"}}, "status"),
        ({"dimensions": {"a": "nodes", "b": "nodes"}}, "'b'"),
        ({"dimensions": {"a": "speed"}}, "dimensions.a"),
        ({"dimensions": {"a": "nodes"}, "defaults": {"a": 0}}, "'a'"),
        ({"dimensions": {"a": "nodes"}, "defaults": {"b": 1}}, "'b'"),
        ({"dimensions": {}, "autotrain": True}, "autotrain"),
    ],
)
def test_a_bad_declaration_names_the_field(local_service, body, named):
    assert named in refusal(local_service.client.put("/v1/workloads/bad-declaration", json=body))


@pytest.mark.parametrize("name", ["a b", "%3Cscript%3E", "a%00", "a%0A", "é", "x" * 101, "-x"])
def test_a_name_with_odd_characters_is_refused(service, name):
    assert refusal(service.client.put(f"/v1/workloads/{name}", json={"dimensions": {}})).startswith("name:")
    assert refusal(service.client.post(f"/v1/workloads/{name}/runs", json=scaling_runs())).startswith("name:")


def test_a_dimension_is_added_with_a_default_for_the_stored_runs(service):
    path = service.declare({"vms": "nodes"}, scaling_runs())
    wider = {"dimensions": {"vms": "nodes", "ram": "memory"}, "auto_train": False}
    assert "'ram'" in refusal(service.client.put(path, json=wider), 409)
    expect(service.client.put(path, json=wider | {"defaults": {"ram": 8}}))
    assert expect(service.client.get(f"{path}/runs"))["items"][0]["config"] == {"vms": 1, "ram": 8}


def test_a_run_keeps_the_default_it_was_posted_under(service):
    path = service.declare({"vms": "nodes", "ram": "memory"}, scaling_runs(), defaults={"ram": 8})
    expect(service.client.put(path, json={"dimensions": {"vms": "nodes", "ram": "memory"}, "defaults": {"ram": 16}}))
    assert expect(service.client.get(f"{path}/runs"))["items"][0]["config"]["ram"] == 8


@pytest.mark.parametrize("dimensions", [{}, {"codec": "size"}])
def test_a_change_that_stored_runs_do_not_fit_is_a_conflict(service, dimensions):
    path = service.declare({"codec": "category"}, [{"config": {"codec": "zstd"}, "runtime_s": 5}])
    assert "codec" in refusal(service.client.put(path, json={"dimensions": dimensions}), 409)
    assert expect(service.client.get(path))["dimensions"] == {"codec": "category"}


def test_posting_to_an_unknown_workload_guesses_its_roles(service):
    config = {"num_executors": 4, "executorCores": "2", "memory_gb": 8, "input_bytes": 1e9, "batch_size": 64}
    config |= {"instance_type": "m5.large", "spark": "3.10"}
    run = {"config": config, "runtime_s": 60}
    answer = expect(service.client.post(f"/v1/workloads/{uuid.uuid4().hex}/runs", json=run), 201)
    assert answer["guessed"]
    assert list(answer["dimensions"].values()) == [
        "nodes",
        "cores",
        "memory",
        "size",
        "parameter",
        "machine",
        "category",
    ]


def test_the_catalogue_keeps_machine_types(service):
    path = f"/v1/machines/m-{uuid.uuid4().hex[:8]}"
    expect(service.client.put(path, json={"cores": 4, "price_per_hour": 0.2}))
    expect(service.client.put(path, json={"cores": 8}))
    machine = expect(service.client.get(path))
    assert (machine["cores"], machine["price_per_hour"]) == (8, None)
    assert "cores" in refusal(service.client.put(path, json={"cores": 0}))
    expect(service.client.delete(path), 204)
    refusal(service.client.get(path), 404)


def test_a_rename_keeps_runs_and_models_and_other_fields_change_alone(local_service):
    client, name = local_service.client, uuid.uuid4().hex
    runs = [{"config": {"vms": vms}, "runtime_s": 60 / vms + noise} for vms in (1, 2, 3, 4) for noise in (0, 0.2)]
    path = local_service.declare({"vms": "nodes"}, runs)
    version = local_service.train(path, "mlr")
    expect(client.patch(path, json={"deadline_s": 90, "tags": ["etl", "team a", "etl"]}))
    renamed = expect(client.patch(path, json={"name": name}))
    assert (renamed["runs"], renamed["deadline_s"], renamed["tags"]) == (8, 90, ["etl", "team a"])
    refusal(client.get(f"{path}/predict?vms=2"), 404)
    path = f"/v1/workloads/{name}"
    assert expect(client.get(f"{path}/predict?vms=2"))["model"]["version"] == version
    assert expect(client.patch(path, json={"deadline_s": None})) == renamed | {"deadline_s": None}
    for bad in ({"name": "a/b"}, {"name": ""}, {"name": None}, {"deadline_s": 0}, {"tags": [""]}, {"tag": "x"}):
        refusal(client.patch(path, json=bad))


def test_a_changed_default_does_not_rewrite_old_runs(service):
    path = service.declare({"vms": "nodes"}, [{"config": {"vms": 1}, "runtime_s": 9}])
    for defaults in ({"spark": "3.4"}, {"spark": "3.5"}, {}):
        expect(
            service.client.put(path, json={"dimensions": {"vms": "nodes", "spark": "category"}, "defaults": defaults})
        )
        assert expect(service.client.get(f"{path}/runs"))["items"][0]["config"] == {"vms": 1, "spark": "3.4"}


def test_sizes_take_units_once_the_workloads_is_known(local_service):
    client, roles = local_service.client, {"input": "size", "ram": "memory"}
    path = local_service.declare(roles)
    runs = [
        {"config": {"input": f"{gb}GB", "ram": "512M"}, "runtime_s": gb + noise}
        for gb in (1, 2, 4)
        for noise in (0, 0.1)
    ]
    assert "`units`" in refusal(client.post(f"{path}/runs", json=runs))
    expect(client.put(path, json={"dimensions": roles, "units": {"input": "MB"}, "auto_train": False}))
    assert expect(client.put(path, json={"dimensions": roles, "auto_train": False}))["units"] == {"input": "mb"}
    expect(client.post(f"{path}/runs", json=runs), 201)
    expect(client.post(f"{path}/imports", content="input,ram,runtime_s\n3 GB,0.5,3\n"), 201)
    configs = [run["config"] for run in expect(client.get(f"{path}/runs"))["items"]]
    assert (configs[0], configs[-1]) == ({"input": 1000, "ram": 0.5}, {"input": 3000, "ram": 0.5})
    local_service.train(path, "mlr")
    for route in ("predict", "recommend"):
        typed, bare = (
            expect(client.get(f"{path}/{route}?{query}")) for query in ("input=2.5GB&ram=512M", "input=2500&ram=0.5")
        )
        assert typed == bare
    typed, bare = (
        expect(client.post(f"{path}/recommend", json={"space": {"input": [size]}})) for size in ("2.5GB", 2500)
    )
    assert typed == bare
