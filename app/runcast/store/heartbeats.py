"""Which workers are alive, by the database's clock."""

from datetime import timedelta

import sqlalchemy as sa

from runcast.store.database import Database, now
from runcast.store.inserts import insert
from runcast.store.tables import Heartbeat


def beat(db: Database, worker_id: str) -> None:
    with db.write() as session:
        moment = now(session)
        statement = insert(session, Heartbeat).values(worker_id=worker_id, beat_at=moment)
        session.execute(statement.on_conflict_do_update(index_elements=["worker_id"], set_={"beat_at": moment}))


def silent_workers(db: Database, timeout_s: float) -> list[str]:
    with db.read() as session:
        silent = Heartbeat.beat_at < now(session) - timedelta(seconds=timeout_s)
        return list(session.scalars(sa.select(Heartbeat.worker_id).where(silent)))


def forget_workers(db: Database, worker_ids: list[str]) -> None:
    with db.write() as session:
        session.execute(sa.delete(Heartbeat).where(Heartbeat.worker_id.in_(worker_ids)))
