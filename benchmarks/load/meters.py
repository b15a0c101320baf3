"""The CPU time and memory of a process with its descendants."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil


def family(pid: int) -> list[psutil.Process]:
    head = psutil.Process(pid)
    return [head, *head.children(recursive=True)]


def cpu_s(processes: Iterable[psutil.Process]) -> float:
    """Of those that are alive, to the nanosecond. psutil counts in ticks of 10 ms, which is longer than a request."""
    total = 0.0
    for process in processes:
        with suppress(OSError):
            # Linux's clock_getcpuclockid(3), which Python does not wrap.
            total += time.clock_gettime(~process.pid << 3 | 2)
    return total


def lifetime_cpu_s(processes: Iterable[psutil.Process]) -> float:
    """With that of their children that have ended."""
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def memory_mb(process: psutil.Process) -> float:
    with suppress(psutil.NoSuchProcess):
        return process.memory_info().rss / 1e6
    return 0
