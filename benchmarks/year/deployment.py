"""Two replicas and two workers on a throwaway PostgreSQL, and the killing of them."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import psutil
import sqlalchemy as sa

from benchmarks.load.installation import is_idle
from benchmarks.load.meters import family, lifetime_cpu_s, memory_mb
from runcast.services.auth import create_key
from runcast.store.database import Database
from runcast.store.migrate import open_database
from runcast.store.tables import UNFINISHED, Training
from tests.support.postgres import PostgresServer, find_binaries
from tests.support.service import Process, Service, Worker
from tests.support.waiting import eventually

VICTIMS = ("replica", "worker", "PostgreSQL")

_A_DAY_EARLIER = sa.text("""
    UPDATE workloads
    SET first_change_at = first_change_at - interval '1 day', last_change_at = last_change_at - interval '1 day'
    WHERE first_change_at IS NOT NULL
""")


class Deployment:
    """The first replica and the first worker are never killed, since a restart would hide a leak."""

    def __init__(self, postgres: PostgresServer, stack: ExitStack) -> None:
        self._postgres, self._stack = postgres, stack
        with closing(Database(postgres.url)) as db, db.write() as session:
            # A parallel query's processes end with it, so their CPU time would be missed.
            session.execute(sa.text("ALTER ROLE CURRENT_USER SET max_parallel_workers_per_gather = 0"))
        self.db = stack.enter_context(closing(open_database(postgres.url)))
        self.key = create_key(self.db, "soak", "admin")
        self.kills: Counter[str] = Counter()
        self._cpu_of_dead_s: Counter[str] = Counter()
        self._started: list[Process] = []
        self.workers = [self._worker(), self._worker()]
        self.replicas = [self._replica(), self._replica()]
        for worker in self.workers:
            worker.wait_ready()

    def kill(self, victim: str) -> None:
        """With no chance to finish anything. Returns once another is ready in its place."""
        self.kills[victim] += 1
        self._cpu_of_dead_s[victim] += lifetime_cpu_s(family(self._pids()[victim][-1]))
        if victim == "PostgreSQL":
            self._postgres.stop()
            self._postgres.start()
            return
        process = (self.replicas if victim == "replica" else self.workers)[1].process
        process.kill()
        process.wait()
        if victim == "replica":
            self.replicas[1] = self._replica(self.replicas[1].port)
        else:
            self.workers[1] = self._worker().wait_ready()

    def pass_a_day(self) -> None:
        """Whatever would start by itself within a day of the latest runs is now due."""
        with self.db.write() as session:
            session.execute(_A_DAY_EARLIER)

    def wait_for_training(self, timeout_s: float) -> None:
        """Until the worker that gets killed is fitting a model, or none is left to fit."""
        children = family(self.workers[1].process.pid)[1:]

        def is_time() -> bool:
            is_fitting = any(child.status() == psutil.STATUS_RUNNING for child in children)
            return is_fitting or not self._count(Training.status.in_(UNFINISHED))

        eventually(is_time, timeout_s)

    def trainings(self) -> dict[str, int]:
        return {
            "automatic": self._count(Training.automatic),
            "asked for": self._count(~Training.automatic),
            "taken over": self._count(Training.attempts > 1),
        }

    def training_errors(self) -> list[str]:
        with self.db.read() as session:
            errors = session.scalars(sa.select(Training.error).where(Training.status == "failed"))
            return [f"A training failed: {error}" for error in errors]

    def wait_for_workers(self, timeout_s: float) -> None:
        eventually(lambda: is_idle(self.db), timeout_s, interval_s=0.1)

    def cpu_s(self) -> dict[str, float]:
        alive = {role: sum(lifetime_cpu_s(family(pid)) for pid in pids) for role, pids in self._pids().items()}
        return {role: alive[role] + self._cpu_of_dead_s[role] for role in alive} | {"the soak": time.process_time()}

    def memory_mb(self) -> dict[str, float]:
        sizes = {}
        for role in ("replica", "worker"):
            head, *children = family(self._pids()[role][0])
            sizes |= {role: memory_mb(head), f"{role}'s largest child": max(map(memory_mb, children), default=0)}
        return sizes

    def serving(self) -> list[psutil.Process]:
        """The processes that answer a request to the first replica."""
        pids = self._pids()
        return family(pids["replica"][0]) + family(pids["PostgreSQL"][0])

    def logged_errors(self) -> list[str]:
        return [line for process in self._started for line in process.log.splitlines() if '"ERROR"' in line.upper()]

    def _count(self, trainings: sa.ColumnElement[bool]) -> int:
        with self.db.read() as session:
            return session.scalar(sa.select(sa.func.count()).where(trainings))

    def _pids(self) -> dict[str, list[int]]:
        return {
            "replica": [each.process.pid for each in self.replicas],
            "worker": [each.process.pid for each in self.workers],
            "PostgreSQL": [int((self._postgres.folder / "data" / "postmaster.pid").read_text().split()[0])],
        }

    def _replica(self, port: int | None = None) -> Service:
        self._started.append(replica := Service(self._postgres.url, "--no-worker", port=port))
        return self._stack.enter_context(replica)

    def _worker(self) -> Worker:
        self._started.append(worker := Worker(self._postgres.url))
        return self._stack.enter_context(worker)


@contextmanager
def deployed() -> Iterator[Deployment]:
    with PostgresServer(find_binaries()) as postgres, ExitStack() as stack:
        yield Deployment(postgres, stack)
