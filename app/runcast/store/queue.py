"""The training queue. Nothing else knows that it is DBOS."""

from collections.abc import Callable
from functools import lru_cache

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer
from sqlalchemy.orm import Session

from runcast.store.database import Database

_APPLICATION = "runcast"
_QUEUE = "trainings"
_WORKFLOW = "train"
# DBOS would derive this from the code, and so strand the jobs of the release before.
_APPLICATION_VERSION = "1"
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


def create_queue_tables(db: Database) -> None:
    DBOS.migrate(db.secret_url)


def enqueue(db: Database, session: Session, training_id: str, workload_id: int) -> None:
    """The job exists if and only if the session commits. A workload's trainings run one at a time."""
    _client(db.engine).enqueue_in_transaction(
        session,
        {
            "workflow_name": _WORKFLOW,
            "queue_name": _QUEUE,
            "workflow_id": training_id,
            "queue_partition_key": str(workload_id),
            "app_version": _APPLICATION_VERSION,
        },
        training_id,
    )


def start_consuming(db: Database, worker_id: str, handle: Callable[[str], None], concurrency: int) -> None:
    """Calls `handle` with each training's id, at least once, from a thread."""
    DBOS(
        config={
            "name": _APPLICATION,
            "system_database_url": db.secret_url,
            "application_version": _APPLICATION_VERSION,
            "executor_id": worker_id,
            "serializer": DBOSPortableJSONSerializer(),
            "run_migrations": False,
            "sys_db_pool_size": 5,
            "log_level": "WARNING",
        }
    )

    @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=5)
    def train(training_id: str) -> None:
        handle(training_id)

    DBOS.launch()
    DBOS.register_queue(
        _QUEUE,
        worker_concurrency=concurrency,
        partition_concurrency=1,
        polling_interval_sec=0.1,
        on_conflict="always_update",
    )


def stop_consuming(patience_s: int) -> None:
    DBOS.destroy(workflow_completion_timeout_sec=patience_s)


def requeue_jobs_of(worker_ids: list[str]) -> None:
    DBOS.recover_workflows(worker_ids)


def ended_jobs() -> list[str]:
    jobs = DBOS.list_workflows(status=_ENDED, name=_WORKFLOW, limit=500, load_input=False, load_output=False)
    return [job.workflow_id for job in jobs]


def forget_jobs(training_ids: list[str]) -> None:
    DBOS.delete_workflows(training_ids)


@lru_cache(maxsize=4)
def _client(engine: sa.Engine) -> DBOSClient:
    return DBOSClient(
        system_database_engine=engine,
        serializer=DBOSPortableJSONSerializer(),
        application_name=_APPLICATION,
        lazy=True,
        retry_connection_errors=False,
    )
