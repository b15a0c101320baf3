from contextlib import closing

from runcast.services.auth import create_key
from runcast.store.database import Database
from tests.support.metrics import scrape
from tests.support.postgres import PostgresServer
from tests.support.service import Service, expect, refusal, scaling_runs
from tests.support.waiting import eventually


def test_predictions_outlast_postgresql_and_everything_returns_with_it(postgres_binaries):
    with PostgresServer(postgres_binaries) as postgres, Service(postgres.url) as service:
        client = service.client
        with closing(Database(postgres.url)) as db:
            client.headers["Authorization"] = f"Bearer {create_key(db, 'scheduler', 'write')}"
        path = service.declare({"vms": "nodes"}, scaling_runs())
        service.train(path, "mlr")
        prediction = expect(client.get(f"{path}/predict?vms=5"))

        postgres.stop()
        assert expect(client.get(f"{path}/predict?vms=5")) == prediction
        assert expect(client.post(f"{path}/predict", json={"configs": [{"vms": 5}]}))["predictions"] == [prediction]
        for runs in (scaling_runs(), scaling_runs() * 100):
            refused = client.post(f"{path}/runs", json=runs)
            assert "database" in refusal(refused, 503)
            assert int(refused.headers["Retry-After"]) > 0
        refusal(client.get("/readyz"), 503)
        expect(client.get("/healthz"))
        assert scrape(service)("runcast_database_up") == 0
        # Both the API and the worker have met the outage.
        eventually(lambda: service.log.count("the database is away") >= 2)

        postgres.start()
        eventually(lambda: client.get("/readyz").is_success)
        assert expect(client.post(f"{path}/runs", json=scaling_runs() * 100), 201)["created"] == 2400
        assert expect(client.get(path))["runs"] == 2424
        assert service.train(path, "mlr") == 2
        assert expect(client.get(f"{path}/predict?vms=5"))["model"]["version"] == 2
        assert service.log.count("worker ready") == 1
