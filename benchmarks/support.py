"""What the benchmarks share: a clock, a table, and the folder of public measurements."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path


class NoData(Exception):
    """A benchmark's public data set is not on this machine."""


def run(name: str) -> None:
    print(f"\n## {name}", flush=True)
    try:
        import_module(f"benchmarks.{name}").main()
    except NoData as missing:
        print(f"\nSkipped. {missing}", flush=True)


def data_folder(name: str) -> Path:
    """docs/benchmarks/accuracy.md says where each set comes from."""
    root = os.environ.get("BENCHMARK_DATA")
    if root is None or not (folder := Path(root) / name).is_dir():
        raise NoData(f"Set BENCHMARK_DATA to a folder that holds {name}/.")
    return folder


def best_time_s(work: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.process_time) -> float:
    """The least of several tries, since whatever else the machine does can only add."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
