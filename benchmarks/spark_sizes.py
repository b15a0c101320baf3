"""From one Spark log to other cluster sizes: on public logs, made-up nightly jobs and a real Spark, and its speed."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.hybrid import model, overall
from benchmarks.mapreduce.hive import campaigns
from benchmarks.spark import effects, scores, sleeping, speed
from benchmarks.support import NoData, data_folder, print_table
from tests.planning.nightly import KINDS, advise

SEEDS = 25


def _print_scores(title: str, table: dict[str, dict[str, float]], columns: tuple[str, ...] = ()) -> None:
    columns = columns or tuple(table["all"])
    rows = (
        (name, *(format(row[each], ".2f" if each == "high/low" else ".1%") if each in row else "" for each in columns))
        for name, row in table.items()
    )
    print_table(title, ("job", *columns), rows)


def public_logs() -> None:
    jobs = scores.public_jobs(data_folder("spark_scaling"))
    _print_scores("From one log", scores.averaged(scores.from_one_log, jobs))
    _print_scores("From two logs: error", scores.averaged(scores.from_two_logs, jobs))
    print_table("The replay's effects", ("replay", "error"), effects.rows(jobs))


def hive() -> None:
    profiled = {"as recorded": campaigns(with_shuffle=True), "without shuffle": campaigns(with_shuffle=False)}
    rows = (
        (name, *(f"{overall(model(kind), [*each.values()], 'single'):.1%}" for kind in ("gp", "hybrid")))
        for name, each in profiled.items()
    )
    print_table("Hive, from one configuration: error", ("profiles", "`gp`", "`hybrid`"), rows)


def nightly_rows(seeds: int = SEEDS) -> Iterator[tuple[str, ...]]:
    results = {kind: np.array([advise(kind, seed) for seed in range(seeds)]) for kind in KINDS}
    for kind, each in (results | {"all": np.vstack(list(results.values()))}).items():
        yield kind, *(f"{mean:.1%}" for mean in each.mean(axis=0))


def real_spark(folder: Path) -> None:
    """From the logs that `sleeping.run_all` left."""
    jobs = {job.name: [scores.Size.of(log) for log in job.glob("*/[!.]*")] for job in sorted(folder.iterdir())}
    table = scores.averaged(scores.from_one_log, jobs)
    _print_scores("Sleeping tasks on a real Spark", table, ("error", "coverage", "high/low"))


def main() -> None:
    for part in (public_logs, hive):
        with suppress(NoData):
            part()
    print_table("Made-up nightly jobs", ("job", "saved", "possible", "in time"), nightly_rows())
    if find_spec("pyspark"):
        with tempfile.TemporaryDirectory() as folder:
            sleeping.run_all(Path(folder))
            real_spark(Path(folder))
    print_table("An analysis", ("tasks", "stages", "reading", "reading and analysis", "ratio"), speed.analysis_rows())


if __name__ == "__main__":
    main()
