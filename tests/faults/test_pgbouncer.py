from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg

from runcast.store.migrate import open_database
from tests.support.pgbouncer import pgbouncer
from tests.support.service import Service, expect, scaling_runs
from tests.support.waiting import eventually


def advisory_locks(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        return connection.execute(f"SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND {here}").fetchone()[0]


def test_many_starts_at_once_migrate_and_leave_no_lock(postgres_url, tmp_path):
    with pgbouncer(postgres_url, tmp_path) as url, ThreadPoolExecutor(6) as pool:
        for _ in range(2):
            for db in list(pool.map(open_database, [url] * 6, timeout=120)):
                db.close()
            assert advisory_locks(postgres_url) == 0


def test_replicas_store_and_train_through_it(postgres_url, tmp_path):
    with pgbouncer(postgres_url, tmp_path) as url, ExitStack() as stack:
        services = [Service(url), Service(url, "--no-worker")]
        for service in services:
            stack.push(service)
        first, second = (service.wait_ready() for service in services)
        path = first.declare({"vms": "nodes"})

        def post(number):
            runs = scaling_runs() * 20 if number % 40 == 0 else scaling_runs()[number % 24 :][:1]
            return expect(services[number % 2].client.post(f"{path}/runs", json=runs), 201)["created"]

        with ThreadPoolExecutor(8) as pool:
            assert sum(pool.map(post, range(80))) == expect(second.client.get(path))["runs"] == 2 * 480 + 78
        # More often than psycopg needs to see a statement before it prepares it.
        assert [second.train(path, "mlr") for _ in range(7)] == list(range(1, 8))
        eventually(lambda: expect(first.client.get(f"{path}/predict?vms=5"))["model"]["version"] == 7)
        for service in services:
            assert '"level":"ERROR"' not in service.log
            assert "prepared statement" not in service.log
        # A running worker has one, which ends with its transaction.
        stack.close()
        eventually(lambda: advisory_locks(postgres_url) == 0)
