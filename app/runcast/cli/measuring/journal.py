"""A campaign's finished runs, on disk until the campaign is over and the service has them all."""

import fcntl
import hashlib
import json
import os
from pathlib import Path
from typing import Any, Self, TypedDict

from platformdirs import user_state_path

from runcast.common.errors import Conflict, Invalid


class Entry(TypedDict):
    run: dict[str, Any]
    wall_s: float
    cost: float


def default_path(identity: object) -> Path:
    digest = hashlib.sha256(json.dumps([os.getcwd(), identity]).encode()).hexdigest()[:16]
    return user_state_path("runcast") / "measure" / f"{digest}.jsonl"


class Journal:
    """A first line that says which campaign this is, then a line for each run."""

    def __init__(self, path: Path, identity: object) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "r+b")
        # A digest, since a command line may hold a password.
        self._heading = {"campaign": hashlib.sha256(json.dumps(identity).encode()).hexdigest()}
        try:
            self._lock()
            self.entries = self._read()
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.entries:
            self.discard()
        self._file.close()

    def add(self, entry: Entry) -> None:
        self._write(entry)
        self.entries.append(entry)

    def discard(self) -> None:
        if self.path.is_file():
            self.path.unlink()

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(f"Another `runcast measure` is using {self.path}. Wait for it, or give --journal.") from None

    def _read(self) -> list[Entry]:
        content = self._file.read()
        if not content:
            self._write(self._heading)
            return []
        heading, *lines = content.split(b"\n")
        if heading != json.dumps(self._heading).encode() or not lines:
            raise Invalid(f"{self.path} is not the journal of this command. Give --journal another path.")
        # What follows the last line break was cut short by a crash.
        self._file.truncate(len(content) - len(lines.pop()))
        try:
            return [json.loads(line) for line in lines]
        except ValueError:
            raise Invalid(f"{self.path} has a damaged line. Remove that line, or the file.") from None

    def _write(self, line: object) -> None:
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())
