"""What an analysis costs beside reading its log, and a prediction from traces beside an empty route."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.load.empty_route import empty_server
from benchmarks.load.installation import installation
from benchmarks.load.wrk import load
from benchmarks.support import best_time_s
from runcast.formats.options import ImportOptions
from runcast.formats.reading import Remarks
from runcast.formats.uploads import read_upload
from runcast.modeling.traces import fitting
from runcast.planning.analysis import AnalysisQuestion
from runcast.services.planning.log_analysis import analyze_log
from tests.formats.spark_logs import Log
from tests.support.service import expect

# Stages, and tasks in each.
SHAPES = ((5, 200), (50, 200), (2000, 10), (20, 5000), (100, 10_000))
_ROUNDS = 15


def _write_log(path: Path, stages: int, tasks: int) -> None:
    log, random = Log(executors=50, cores=4), np.random.default_rng(0)
    with path.open("wb") as file:
        for _ in range(stages):
            file.write(log.run(random.lognormal(2, 0.5, tasks).tolist()).content())
            log.lines.clear()
        file.write(log.end())


def _analyze(path: Path) -> None:
    fitting.remembered_curves.clear()
    analyze_log(path, AnalysisQuestion())


def analysis_rows(shapes: tuple[tuple[int, int], ...] = SHAPES) -> Iterator[tuple[str, ...]]:
    for stages, tasks in shapes:
        with tempfile.TemporaryDirectory() as folder:
            _write_log(path := Path(folder, "log"), stages, tasks)
            repeats = 3 if stages * tasks < 100_000 else 1
            reading_s = best_time_s(partial(read_upload, path, ImportOptions(), Remarks()), repeats)
            whole_s = best_time_s(partial(_analyze, path), repeats)
        yield (
            f"{stages * tasks:,}",
            f"{stages:,}",
            f"{reading_s:.3f} s",
            f"{whole_s:.3f} s",
            f"{whole_s / reading_s:.2f}",
        )


def prediction_row() -> tuple[str, ...]:
    """At a number of executors that no earlier request had."""
    with installation("SQLite") as service, empty_server() as empty, tempfile.TemporaryDirectory() as folder:
        _write_log(log := Path(folder, "log"), 5, 200)
        path = "/v1/workloads/traced"
        expect(service.client.post(f"{path}/imports", content=log.read_bytes()), 201)
        service.train(path)
        headers = {"Authorization": service.client.headers["Authorization"]}
        url = f"{service.url}{path}/predict?cores=4&memory_gb=4&input=1000000&executors="
        rounds = [
            (load(url, service.process.pid, headers, seconds=1), load(*empty, {}, seconds=1)) for _ in range(_ROUNDS)
        ]
    ours_s, empty_s = (median(each.cpu_s for each in side) for side in zip(*rounds, strict=True))
    return f"{ours_s * 1e6:.0f} µs", f"{empty_s * 1e6:.0f} µs", f"{ours_s / empty_s:.2f}"
