"""Looking at, and interfering with, the processes that a test started."""

import shutil
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.waiting import eventually, listens


def descendants(started):
    return psutil.Process(started.process.pid).children(recursive=True)


def all_gone(processes):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return eventually(lambda: all(map(is_gone, processes)), timeout_s=20)


def freeze_next_fit(worker):
    """Stops the child that waits for the worker's next training, which then hangs until the child is resumed."""
    [child] = descendants(worker.wait_ready())
    child.suspend()
    return child


def installed(program):
    return shutil.which(program) or shutil.which(f"/usr/sbin/{program}") or pytest.skip(f"{program} is not installed")


@contextmanager
def listening(command, port, **options):
    """Runs a server for the length of a `with` block."""
    with subprocess.Popen(command, **options) as process:
        try:
            eventually(lambda: process.poll() is not None or listens(port))
            assert process.poll() is None
            yield process
        finally:
            process.terminate()
