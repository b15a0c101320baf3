from contextlib import closing

from runcast.services.auth import create_key
from runcast.store.database import Database
from runcast.store.migrate import open_database
from tests.support.service import Service, expect, scaling_runs


def everything(service, path):
    routes = ("", "/runs", "/models", "/promotions", "/accuracy", "/predict?vms=5", "/models/1/diagnostics")
    return [expect(service.client.get(path + route)) for route in routes]


def test_prune_needs_a_database_and_counts_what_it_drops(offline, monkeypatch, sqlite_url):
    monkeypatch.setenv("RUNCAST_DATABASE_URL", sqlite_url)
    assert "There is no database" in offline("db prune").failure()
    open_database(sqlite_url).close()
    assert offline("db prune --json").json() == {"versions": 0, "trainings": 0, "promotions": 0, "traces": 0}
    assert "to drop" in offline("db prune --dry-run").out.lower()


def test_an_installation_moves_from_sqlite_to_postgresql(offline, monkeypatch, sqlite_url, postgres_url):
    monkeypatch.setenv("RUNCAST_DATABASE_URL", sqlite_url)
    monkeypatch.setenv("RUNCAST_WORKER_TIMEOUT_S", "2")
    assert "There is no database" in offline("db copy", postgres_url).failure()
    with Service(sqlite_url, worker_timeout_s=2) as old:
        path = old.declare({"vms": "nodes"}, scaling_runs())
        old.train(path, "mlr")
        assert "Stop it" in offline("db copy", postgres_url).failure()
    with Service(sqlite_url, "--no-worker") as old, closing(Database(sqlite_url)) as db:
        waiting = expect(old.client.post(f"{path}/trainings", json={"kind": "gp"}), 202)
        before, key = everything(old, path), create_key(db, "harness", "write")

    assert offline("db copy --json", postgres_url).json()["runs"] == 24
    assert "already holds" in offline("db copy", postgres_url).failure()

    with Service(postgres_url) as new:
        expect(new.client.get(path), 401)
        new.client.headers["Authorization"] = f"Bearer {key}"
        assert expect(new.client.get(f"/v1/trainings/{waiting['id']}?wait=60"))["version"] == 2
        after = everything(new, path)
        assert after[2]["items"].pop()["kind"] == "gp"
        assert after == before
        expect(new.client.post(f"{path}/runs", json=scaling_runs()), 201)
        new.train(new.declare({"vms": "nodes"}, scaling_runs()), "mlr")
