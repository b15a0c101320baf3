"""Connections and transactions."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from functools import cache
from typing import Any

import orjson
import psycopg
import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.common.errors import Invalid, Unavailable

_OUTAGES = (
    sa.exc.OperationalError,
    sa.exc.InterfaceError,
    sa.exc.TimeoutError,
    psycopg.OperationalError,
    sqlite3.OperationalError,
)

logger = logging.getLogger(__name__)


class Database:
    def __init__(self, url: str) -> None:
        self.url = _checked_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(self.url) if self.is_sqlite else _postgres_engine(self.url)
        self._writing_engine = self.engine.execution_options(writes=True)
        self._away = False

    @property
    def secret_url(self) -> str:
        return self.url.render_as_string(hide_password=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Sent to another process, it becomes that process's one connection pool."""
        return _shared, (self.secret_url,)

    def read(self) -> AbstractContextManager[Session]:
        return self._transaction(self.engine)

    def write(self) -> AbstractContextManager[Session]:
        """Commits at the end of the block, or rolls back if it raises."""
        return self._transaction(self._writing_engine)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _transaction(self, engine: sa.Engine) -> Iterator[Session]:
        try:
            with Session(engine, expire_on_commit=False) as session, session.begin():
                yield session
        except _OUTAGES as error:
            if not self._away:
                logger.warning("the database is away", extra={"cause": cause_of(error)})
            self._away = True
            raise Unavailable("The database is not answering. Try again shortly.") from error
        if self._away:
            self._away = False
            logger.info("the database is back")


def now(session: Session) -> datetime:
    """The database's clock, on which all machines agree. SQLite's is this machine's."""
    if session.get_bind().dialect.name == "sqlite":
        return datetime.now(UTC)
    moment: datetime = session.scalars(sa.select(sa.func.clock_timestamp())).one()
    return moment.astimezone(UTC)


def cause_of(error: BaseException) -> str:
    """The driver's own words, without the statement and its parameters."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def to_json(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


@cache
def _shared(url: str) -> Database:
    return Database(url)


def _checked_url(text: str) -> sa.URL:
    remedy = "Set RUNCAST_DATABASE_URL to postgresql://user:password@host/name or sqlite:///path/to/file."
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise Invalid(f"The database URL cannot be read. {remedy}") from None
    if url.get_backend_name() not in ("postgresql", "postgres", "sqlite") or url.database in (None, "", ":memory:"):
        raise Invalid(f"The database URL names neither a PostgreSQL database nor a SQLite file. {remedy}")
    return url.set(drivername="sqlite" if url.get_backend_name() == "sqlite" else "postgresql+psycopg")


def _postgres_engine(url: sa.URL) -> sa.Engine:
    # Without these, a server that vanishes holds a request for minutes.
    patience = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 10, "keepalives_interval": 5}
    return sa.create_engine(
        url,
        # A prepared statement keeps the plan made while its table was small, and PgBouncer may lose it.
        connect_args={name: value for name, value in patience.items() if name not in url.query}
        | {"prepare_threshold": None},
        pool_pre_ping=True,
        json_serializer=to_json,
        json_deserializer=orjson.loads,
    )


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(
        url,
        connect_args={"timeout": 30, "isolation_level": None},
        json_serializer=to_json,
        json_deserializer=orjson.loads,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A reader that later writes fails at once if another wrote meanwhile; a writer from the start waits its turn.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine
