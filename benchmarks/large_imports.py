"""How long an import keeps other writers of SQLite waiting, and what a pass of `watch` over old logs costs."""

import os
import random
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from benchmarks.support import best_time_s, print_table
from runcast.cli.watching.folders import Folder
from runcast.cli.watching.state import State
from runcast.cli.watching.watcher import Watcher
from runcast.client import Client
from runcast.formats.options import ImportOptions
from runcast.services.runs.imports import import_groups
from runcast.store.database import Database
from runcast.store.migrate import open_database

ROWS, LOGS = 500_000, 50_000


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        header = ("import", "CPU s", "longest hold on the lock, CPU s")
        print_table(f"{ROWS:,} rows into SQLite", header, _holds(Path(name)))
        print_table(f"A pass over {LOGS:,} old logs", ("CPU s", "× listing them"), [_old_logs(Path(name))])


class LockClock:
    def __init__(self, db: Database) -> None:
        self.longest_s, self._taken_at = 0.0, 0.0
        sa.event.listen(db.engine, "before_cursor_execute", self._executing)
        sa.event.listen(Session, "after_commit", self._committed)

    def _executing(self, _connection: Any, _cursor: Any, statement: str, *_: Any) -> None:
        if statement in ("BEGIN IMMEDIATE", "DELETE FROM runs WHERE 0"):
            self._taken_at = time.process_time()

    def _committed(self, _: Session) -> None:
        if self._taken_at:
            self.longest_s, self._taken_at = max(self.longest_s, time.process_time() - self._taken_at), 0.0


def _holds(folder: Path) -> Iterator[tuple[str, str, str]]:
    for what, jobs, has_ids in (("one job", 1, False), ("1,000 jobs", 1000, False), ("random ids, dates", 1, True)):
        with closing(open_database(f"sqlite:///{folder}/{uuid.uuid4().hex}.db")) as db:
            clock = LockClock(db)
            for seed, when in enumerate(("new", "stored")):
                _write_table(folder / "table", jobs, has_ids, random.Random(seed))
                clock.longest_s, start = 0, time.process_time()
                import_groups(db, folder / "table", "job", "", ImportOptions())
                yield f"{what}; {when} workloads", f"{time.process_time() - start:.1f}", f"{clock.longest_s:.2f}"


def _write_table(path: Path, jobs: int, has_ids: bool, draw: random.Random) -> None:
    with path.open("w") as file:
        file.write("id,finished_at," * has_ids + "job,vms,input,runtime_s\n")
        for row in range(ROWS):
            identity = f"{draw.getrandbits(128):x},2026-01-01T00:00:00," * has_ids
            file.write(f"{identity}job{row % jobs},{draw.randint(1, 32)},5e8,{draw.uniform(60, 9e3):.3f}\n")


def _old_logs(folder: Path) -> tuple[str, str]:
    (logs := folder / "logs").mkdir()
    for number in range(LOGS):
        (logs / f"application_1700000000000_{number}").write_text("{}")
    source, state = Folder(logs), State(folder, "benchmark")
    state.remember({log.name: log.version for log in source.logs()})
    with Client() as client:
        pass_s = best_time_s(Watcher(client, source, state, {}).poll)
    listing_s = best_time_s(lambda: [entry.stat() for entry in os.scandir(logs)])
    return f"{pass_s:.2f}", f"{pass_s / listing_s:.1f}"
