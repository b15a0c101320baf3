"""One pass over a source: sending what is new and finished, in batches."""

import io
import shutil
import time
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, BinaryIO, NamedTuple, cast

from runcast.cli import output
from runcast.cli.importing import describe_left_out, summary
from runcast.cli.watching.source import Log, Source
from runcast.cli.watching.state import State
from runcast.client import Client
from runcast.common.errors import Conflict, Invalid, RuncastError, TooLarge, Unavailable
from runcast.notation import phrases

# A log with no end event is taken to be finished once it has not changed for this long.
QUIET_S = 3600
_BATCH_LOGS, _BATCH_BYTES = 500, 256 * 2**20
# Marks a version that is to be sent once more when it is quiet.
_HELD = "held "


class _Fetched(NamedTuple):
    log: Log
    # Local copies, by path in the source.
    files: Mapping[str, Path]


class Watcher:
    def __init__(self, client: Client, source: Source, state: State, options: Mapping[str, Any]) -> None:
        self._client, self._source, self._state, self._options = client, source, state, options
        self._counts: Counter[str] = Counter()

    def poll(self) -> None:
        """Raises `Unavailable` if anything has to be tried again."""
        self._counts.clear()
        logs, sent, quiet_since = list(self._source.logs()), self._state.versions(), time.time() - QUIET_S
        # A folder that seems empty may just not be mounted.
        if logs and (gone := sent.keys() - {log.name for log in logs}):
            self._state.forget(gone)
        unsent = sorted((log for log in logs if sent.get(log.name) != log.version), key=lambda log: log.changed_at)
        quiet = [log for log in unsent if log.changed_at <= quiet_since]
        young = [log for log in unsent[len(quiet) :] if not log.running and sent.get(log.name) != _HELD + log.version]
        if quiet or young:
            self._check_options()
        for due, ended_only in ((quiet, False), (young, True)):
            for batch in self._fetch(due):
                self._send(batch, ended_only)
        if quiet or young:
            output.say(f"{phrases.count(len(quiet) + len(young), 'new log')}: {summary(self._counts)}.")
        if failed := self._counts["failed"]:
            raise Unavailable(f"{phrases.count(failed, 'log')} could not be sent, and will be tried again.")

    def _check_options(self) -> None:
        """A refusal that any upload would get must not be blamed on each log."""
        try:
            self._client.import_by_job(_zipped([], io.BytesIO()), dry_run=True, **self._options)
        except Invalid as refusal:
            if "left_out" not in refusal.members:
                raise

    def _fetch(self, logs: Sequence[Log]) -> Iterator[list[_Fetched]]:
        """Copied first, a log that cannot be read spoils no upload."""
        waiting = list(reversed(logs))
        while waiting:
            with TemporaryDirectory(prefix="runcast-watch-") as folder:
                batch: list[_Fetched] = []
                size = 0
                while waiting and len(batch) < _BATCH_LOGS and size < _BATCH_BYTES:
                    log = waiting.pop()
                    try:
                        batch.append(_copy(log, Path(folder, str(len(waiting)))))
                        size += sum(path.stat().st_size for path in batch[-1].files.values())
                    except OSError as error:
                        self._fail(log, f"It cannot be read ({error.strerror or error}).")
                if batch:
                    yield batch

    def _send(self, batch: Sequence[_Fetched], ended_only: bool) -> None:
        answer: Mapping[str, Any]
        try:
            with TemporaryFile() as file:
                options = {**self._options, "name": self._source.name, "ended_only": ended_only}
                answer = self._client.import_by_job(_zipped(batch, file), **options)
        except RuncastError as error:
            # Of the service's own failures, only a crash can be due to one log.
            if not (isinstance(error, Invalid | Conflict | TooLarge) or error.members.get("status") == 500):
                raise
            if "left_out" not in error.members:
                return self._find_bad_log(batch, ended_only, error)
            answer = error.members
        self._report(answer)
        is_held = ended_only and bool(answer["left_out"])
        return self._state.remember({log.name: _HELD * is_held + log.version for log, _ in batch})

    def _find_bad_log(self, batch: Sequence[_Fetched], ended_only: bool, error: RuncastError) -> None:
        log = batch[0].log
        if half := len(batch) // 2:
            self._send(batch[:half], ended_only)
            self._send(batch[half:], ended_only)
        elif isinstance(error, Unavailable):
            self._fail(log, error.detail)
        else:
            output.note(f"Skipped {log.name}: {error.detail}")
            self._state.remember({log.name: log.version})

    def _report(self, answer: Mapping[str, Any]) -> None:
        self._counts.update({name: answer.get(name, 0) for name in ("created", "duplicates", "updated")})
        for entry in answer["left_out"]:
            output.note(describe_left_out(entry))
        for warning in answer.get("warnings", ()):
            output.note(f"Warning: {warning}")

    def _fail(self, log: Log, why: str) -> None:
        self._counts["failed"] += 1
        output.note(f"Skipped {log.name} for now: {why}")


def _copy(log: Log, stem: Path) -> _Fetched:
    files = {name: stem.with_suffix(f".{at}") for at, name in enumerate(log.files)}
    for name, open_file in log.files.items():
        with open_file() as file, files[name].open("wb") as copy:
            shutil.copyfileobj(file, copy, 2**22)
    return _Fetched(log, files)


def _zipped(batch: Sequence[_Fetched], file: Any) -> BinaryIO:
    with zipfile.ZipFile(file, "w") as archive:
        for _, files in batch:
            for name, path in files.items():
                archive.write(path, name.encode(errors="replace").decode())
    file.seek(0)
    return cast(BinaryIO, file)
