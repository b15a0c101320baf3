"""PostgreSQL stopped by SIGSTOP: its connections stay open, and nothing answers."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import pytest
import sqlalchemy as sa

from runcast.common.errors import Unavailable
from runcast.store.database import Database
from tests.support.metrics import scrape
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import PostgresServer
from tests.support.processes import all_gone, descendants
from tests.support.service import Service, expect, refusal, scaling_runs
from tests.support.waiting import eventually

# The service gives up after 4 s. The rest is for a busy machine.
PATIENCE_S = 10


@pytest.fixture(scope="module")
def postgres(postgres_binaries):
    with PostgresServer(postgres_binaries) as server:
        yield server


@pytest.fixture(params=["directly", "through PgBouncer"])
def db(request, postgres, tmp_path):
    way = nullcontext(postgres.url) if request.param == "directly" else pgbouncer(postgres.url, tmp_path)
    with way as url, closing(Database(url)) as opened:
        yield opened


def scalar(db, statement):
    with db.read() as session:
        return session.scalar(sa.text(statement))


def test_a_long_statement_and_a_long_wait_for_a_lock_are_left_alone(db):
    with ThreadPoolExecutor(1) as pool:
        with db.write() as session:
            session.execute(sa.text("SELECT pg_advisory_xact_lock(1)"))
            waiting = pool.submit(scalar, db, "SELECT 2 FROM pg_advisory_xact_lock(1)")
            assert session.scalar(sa.text("SELECT 1 FROM pg_sleep(6)")) == 1
        assert waiting.result() == 2


def test_a_transaction_under_way_is_given_up_and_the_next_does_not_wait(postgres, db):
    with db.read() as session:
        session.execute(sa.text("SELECT 1"))
        with postgres.hung():
            started = time.monotonic()
            with pytest.raises(sa.exc.OperationalError, match="answered nothing"):
                session.execute(sa.text("SELECT 1"))
            assert time.monotonic() - started < PATIENCE_S
            assert db.is_hung
            with pytest.raises(Unavailable, match="not answering"):
                scalar(db, "SELECT 1")
            session.rollback()
    eventually(lambda: not db.is_hung)
    assert scalar(db, "SELECT 1") == 1


def test_the_service_refuses_what_needs_it_serves_the_rest_recovers_and_stops(postgres):
    with Service(postgres.url) as service, ThreadPoolExecutor(70) as pool:
        client = service.client
        path = service.declare({"vms": "nodes"}, scaling_runs() * 20)
        service.train(path, "mlr")
        expect(client.put("/v1/sites/hpc"))

        def without_database():
            return [
                expect(client.get("/healthz")),
                expect(client.get(f"{path}/predict?vms=5")),
                expect(client.post(f"{path}/predict", json={"configs": [{"vms": 5}]})),
                expect(client.get("/v1/sites/hpc/estimate?user=ada&requested_s=600")),
                expect(client.post("/v1/sites/hpc/estimate", json={"jobs": [{"user": "ada", "requested_s": 600}]})),
            ]

        answers, large_batch = without_database(), {"configs": [{"vms": 5}] * 10_000}
        with postgres.hung():
            # More than there are threads or connections.
            waiting = [pool.submit(client.post, f"{path}/runs", json=scaling_runs()) for _ in range(60)]
            waiting += [pool.submit(client.get, address) for address in ("/readyz", path, "/v1/sites/hpc/jobs")]
            waiting.append(pool.submit(client.post, f"{path}/runs", json=scaling_runs() * 20))
            time.sleep(0.5)
            assert without_database() == answers
            assert not all(each.done() for each in waiting)
            for each in waiting:
                assert "not answering" in refusal(each.result(), 503)
            slowest_s = max(each.result().elapsed.total_seconds() for each in waiting)
            print(f"The slowest 503 took {slowest_s:.1f} s.")
            assert slowest_s < PATIENCE_S
            assert without_database() == answers
            assert len(expect(client.post(f"{path}/predict", json=large_batch))["predictions"]) == 10_000
            assert scrape(service)("runcast_database_up") == 0

        eventually(lambda: client.get("/readyz").is_success)
        for runs in (scaling_runs(), scaling_runs() * 20):
            expect(client.post(f"{path}/runs", json=runs), 201)
        assert expect(client.get(path))["runs"] == 24 * 41
        assert service.train(path, "mlr") == 2
        assert service.log.count("worker ready") == 1

        children = descendants(service)
        with postgres.hung():
            started = time.monotonic()
            service.process.terminate()
            assert service.process.wait(35) == 0
            print(f"Stopping took {time.monotonic() - started:.1f} s.")
            all_gone(children)
