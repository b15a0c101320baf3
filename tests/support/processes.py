"""Looking at, and interfering with, the processes that a test started."""

from contextlib import suppress

import psutil

from tests.support.waiting import eventually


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
