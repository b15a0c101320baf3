import pytest

from tests.support.postgres import scratch_database
from tests.support.processes import all_gone, descendants, freeze_next_fit
from tests.support.service import Service, Worker, expect, scaling_runs
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def api(postgres_server_url):
    with scratch_database(postgres_server_url) as url, Service(url, "--no-worker") as service:
        yield service


def running_training(api, path):
    training = expect(api.client.post(f"{path}/trainings", json={"kind": "mlr"}), 202)
    address = f"/v1/trainings/{training['id']}"
    eventually(lambda: expect(api.client.get(address))["status"] != "queued")
    return lambda wait=0: expect(api.client.get(address, params={"wait": wait}))


def versions(api, path):
    return [model["version"] for model in expect(api.client.get(f"{path}/models"))["items"]]


def test_after_kill_9_another_worker_finishes_the_training_as_one_version(database_url):
    quick = {"worker_timeout_s": 2}
    with Worker(database_url, **quick) as doomed, Service(database_url, "--no-worker") as api:
        path, fit = api.declare({"vms": "nodes"}, scaling_runs()), freeze_next_fit(doomed)
        training = running_training(api, path)
        doomed.process.kill()
        fit.resume()
        assert training()["status"] == "running"
        with Worker(database_url, **quick):
            assert training(wait=60)["status"] == "succeeded"
        assert versions(api, path) == [1]
        assert all_gone([fit])


def test_sigterm_lets_the_training_in_flight_finish(api):
    with Worker(api.database_url) as worker:
        path, fit = api.declare({"vms": "nodes"}, scaling_runs()), freeze_next_fit(worker)
        training, children = running_training(api, path), descendants(worker)
        worker.process.terminate()
        assert training(wait=1)["status"] == "running"
        fit.resume()
        assert worker.process.wait(40) == 0
        assert training()["status"] == "succeeded"
        assert all_gone(children)


def test_a_training_that_hangs_fails_and_blocks_no_other(api):
    with Worker(api.database_url, training_timeout_s=10) as worker:
        stuck, other = (api.declare({"vms": "nodes"}, scaling_runs()) for _ in range(2))
        fit = freeze_next_fit(worker)
        training = running_training(api, stuck)
        api.train(other, "mlr")
        assert training()["status"] == "running"
        assert "time limit of 10 s" in training(wait=60)["error"]
        assert all_gone([fit])
        assert api.train(stuck, "mlr") == 1


def test_a_training_that_exhausts_memory_fails_and_leaves_the_live_model(api):
    # The libraries take about two thirds of this.
    with Worker(api.database_url, training_memory_mb=300):
        roles = {"vms": "nodes"} | {f"knob{number}": "parameter" for number in range(30)}
        path = api.declare(roles, defaults={name: 1 for name in roles if name != "vms"}, runs=scaling_runs())
        small = api.declare({"vms": "nodes"}, scaling_runs())
        live = api.train(path, "mlr")
        many = [{"config": {"vms": 1 + number / 1000}, "runtime_s": 100} for number in range(60_000)]
        expect(api.client.post(f"{path}/runs", json=many), 201)
        assert "memory limit of 300 MB" in running_training(api, path)(wait=100)["error"]
        assert expect(api.client.get(f"{path}/predict?vms=2"))["model"]["version"] == live
        assert api.train(small, "mlr") == 1
