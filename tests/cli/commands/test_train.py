def test_versions_are_trained_listed_pinned_and_unpinned(runcast, new_measured_workload):
    name = new_measured_workload()

    def live():
        return next(workload["live"] for workload in runcast("workloads --json").json() if workload["name"] == name)

    assert "No model yet" in runcast(f"models {name}").out
    assert runcast(f"train {name} --kind mlr --json").json()["version"] == 1
    assert f"runcast pin {name} 2" in runcast(f"train {name} --kind mlr --option published=true").out
    versions = {model["version"]: model for model in runcast(f"models {name} --json").json()}
    assert versions[2]["options"]["published"] is True
    assert f"{versions[1]['scores']['error']:.1%}" in runcast(f"models {name}").out

    assert runcast(f"pin {name} 2").status == 0
    assert live() == {"version": 2, "kind": "mlr", "pinned": True}
    assert "version 2 (mlr), pinned" in next(row for row in runcast("workloads").out.splitlines() if name in row)
    assert runcast(f"unpin {name}").status == 0
    assert live()["pinned"] is False


def test_training_says_what_each_dimension_does(runcast, new_workload):
    name = new_workload(
        {"vms": "nodes"}, [{"config": {"vms": vms}, "runtime_s": 800 / vms} for vms in (1, 2, 4, 8, 16)]
    )
    assert "Doubling vms cuts runtime by 50%." in runcast(f"train {name}").out


def test_a_training_that_fails_fails_the_command(runcast, new_workload):
    name = new_workload({"vms": "nodes"}, [{"config": {"vms": 1}, "runtime_s": 5}])
    assert "measure" in runcast(f"train {name} --kind mlr").failure().lower()


def test_no_wait_returns_the_training_to_follow(runcast, local_service, new_measured_workload):
    training = runcast(f"train {new_measured_workload()} --kind mlr --no-wait --json").json()
    assert local_service.client.get(f"/v1/trainings/{training['id']}?wait=60").json()["status"] == "succeeded"
