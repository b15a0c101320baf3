"""Runs one command, never through a shell, and says how it ended."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from tempfile import TemporaryFile
from typing import IO

from runcast.cli.measuring.readings import Reading
from runcast.common.errors import Invalid, quote
from runcast.planning.history import names_lack_of_memory

NO_RUNTIME = "it printed no runtime"

_GRACE_S = 5
_TAIL_BYTES = 16_384


@dataclass(frozen=True)
class CommandResult:
    status: str
    runtime_s: float
    wall_s: float
    failure_reason: str | None = None
    # For the terminal alone: a command's output may hold secrets.
    last_words: str = ""


def run_command(command: Sequence[str], timeout_s: float | None, reading: Reading | None) -> CommandResult:
    with TemporaryFile() as out, TemporaryFile() as err:
        # Output that nobody reads is dropped: it may be the gigabytes that a compressor makes.
        status, wall_s = _execute(command, out if reading else None, err, timeout_s)
        if status is None:
            return CommandResult("timed_out", wall_s, wall_s)
        if status == 0 and (runtime_s := _read(reading, out, err) if reading else wall_s):
            return CommandResult("succeeded", runtime_s, wall_s)
        tail = _tail(out) + _tail(err)
    return CommandResult("failed", wall_s, wall_s, _reason(status, tail), "".join(tail.strip().splitlines()[-1:])[:300])


def _execute(
    command: Sequence[str], out: IO[bytes] | None, err: IO[bytes], timeout_s: float | None
) -> tuple[int | None, float]:
    """The exit status, or None at the timeout, and the seconds until then."""
    environment = {name: value for name, value in os.environ.items() if name != "RUNCAST_API_KEY"}
    started = time.perf_counter()
    try:
        # In a session of its own, so that all that it starts can be stopped together.
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=out or subprocess.DEVNULL,
            stderr=err,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        raise Invalid(f"Cannot run {quote(command[0])}: {error.strerror}. Check its name and PATH.") from None
    ended = threading.Event()
    try:
        # `process.wait(timeout)` polls, which would add up to 50 ms to a runtime.
        threading.Thread(target=_watch, args=(process, ended), daemon=True).start()
        in_time = ended.wait(timeout_s and min(timeout_s, threading.TIMEOUT_MAX))
        return process.returncode if in_time else None, time.perf_counter() - started
    finally:
        if not ended.is_set():
            _stop(process.pid, ended)


def _watch(process: subprocess.Popen[bytes], ended: threading.Event) -> None:
    process.wait()
    ended.set()


def _stop(group: int, ended: threading.Event) -> None:
    """Asks first, so that a job's client can cancel it on the cluster."""
    with suppress(ProcessLookupError):
        try:
            os.killpg(group, signal.SIGTERM)
            ended.wait(_GRACE_S)
        finally:
            os.killpg(group, signal.SIGKILL)


def _read(reading: Reading, *files: IO[bytes]) -> float | None:
    with ExitStack() as stack:
        written = [file for file in files if file.seek(0, os.SEEK_END)]
        return reading([stack.enter_context(mmap(file.fileno(), 0, access=ACCESS_READ)) for file in written])


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return file.read().decode(errors="replace") + "\n"


def _reason(status: int, tail: str) -> str:
    if status == 0:
        return NO_RUNTIME
    ending = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
    return f"{ending}, out of memory" if names_lack_of_memory(tail) else ending
