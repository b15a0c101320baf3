"""What has been sent, kept across restarts. Losing it costs only time, since the service stores no log twice."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from runcast.common.errors import Invalid


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "runcast")


class State:
    def __init__(self, folder: Path, identity: object) -> None:
        """Watchers of another `identity` (source, service and options) have another file."""
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"watch-{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]}.db"

    def versions(self) -> dict[str, str]:
        """By the log's name."""
        with self._transaction() as database:
            return {os.fsdecode(name): version for name, version in database.execute("SELECT * FROM sent")}

    def remember(self, versions: Mapping[str, str]) -> None:
        rows = ((os.fsencode(name), version) for name, version in versions.items())
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO sent VALUES (?, ?)", rows)

    def forget(self, names: Iterable[str]) -> None:
        with self._transaction() as database:
            database.executemany("DELETE FROM sent WHERE name = ?", ((os.fsencode(name),) for name in names))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS sent (name BLOB PRIMARY KEY, version TEXT) WITHOUT ROWID")
                yield database
        except sqlite3.Error as error:
            raise Invalid(f"Cannot use {self.path} ({error}). If it is damaged, delete it.") from error
