"""Scores the default model on logs of one job at several sizes."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.dataset import Dataset, Profiled, Run
from runcast.modeling.dimensions import Dimensions
from runcast.modeling.forecast import Forecast
from tests.planning.nightly import fitted, plan, read_job

LEVEL, REACH, SLACKS = 0.9, 4, (1.25, 2)
_DIMENSIONS = Dimensions({"executors": "nodes", "cores": "cores"})


@dataclass(frozen=True)
class Size:
    """One logged run, and the runtimes of all runs on its cluster."""

    logged: Profiled
    runtimes_s: Floats
    overflowed: bool = False

    @classmethod
    def of(cls, log: Path, runtimes_s: Sequence[float] = (), overflowed: bool = False) -> "Size":
        job = read_job(log.read_bytes())
        config = {"executors": job.facts["executors"], "cores": round(job.facts["cores"] / job.facts["executors"])}
        logged = Profiled(config, job.profile.model_dump(exclude_none=True), job.runtime_s)
        return cls(logged, np.array(runtimes_s or [job.runtime_s]), overflowed)

    @property
    def slots(self) -> float:
        return float(self.logged.config["executors"]) * float(self.logged.config["cores"])

    @property
    def cost(self) -> float:
        return self.slots * float(np.median(self.runtimes_s))

    def reaches(self, other: "Size") -> bool:
        return 1 / REACH <= other.slots / self.slots <= REACH

    def error(self, predicted_s: float) -> float:
        return float(np.abs(predicted_s / self.runtimes_s - 1).mean())


Job = list[Size]


def public_jobs(folder: Path) -> dict[str, Job]:
    rows: dict[tuple[str, int], list[dict[str, str]]] = defaultdict(list)
    for row in csv.DictReader((folder / "runs.csv").read_text().splitlines()):
        rows[row["job"], int(row["executors"])].append(row)
    jobs: dict[str, Job] = defaultdict(list)
    for (name, _), runs in sorted(rows.items()):
        log = next(folder / run["log"] for run in runs if run["log"])
        jobs[name].append(Size.of(log, [float(run["runtime_s"]) for run in runs], runs[0]["cache_overflow"] == "1"))
    return jobs


def dataset_of(*known: Size) -> Dataset:
    runs = [Run(size.logged.config, size.logged.runtime_s or 0) for size in known]
    return Dataset.of(_DIMENSIONS, runs, profiles=[size.logged for size in known])


def pairs(job: Job) -> Iterator[tuple[Size, list[Size]]]:
    """Each size with those to predict from it. Runs whose cache overflowed are neither."""
    fitting = [size for size in job if not size.overflowed]
    for known in fitting:
        yield known, [size for size in fitting if size is not known and known.reaches(size)]


def _forecast(predictor: Any, sizes: Sequence[Size]) -> Forecast:
    forecast: Forecast = predictor.model.forecast(predictor.domain.encode([size.logged.config for size in sizes]))
    return forecast


def from_one_log(job: Job) -> dict[str, float]:
    seen: dict[str, list[float]] = defaultdict(list)
    for known, targets in pairs(job):
        predictor = fitted(dataset := dataset_of(known))
        bounds = _forecast(predictor, targets).bounds(LEVEL)
        for target, typical_s, low_s, high_s in zip(targets, bounds.runtime_s, *bounds[3:5], strict=True):
            seen["error"].append(target.error(typical_s))
            seen["coverage"].append(np.mean((low_s <= target.runtimes_s) & (target.runtimes_s <= high_s)))
            seen["high/low"].append(high_s / low_s)
        smaller = [size for size in job if known.reaches(size) and size.slots <= known.slots]
        configs = [size.logged.config for size in smaller]
        for deadline_s in (slack * float(np.median(known.runtimes_s)) for slack in SLACKS):
            options = plan(dataset, predictor, candidates=configs, deadline_s=deadline_s).options
            chosen = smaller[configs.index(options[0].config)] if options else known
            in_time = [float(np.mean(size.runtimes_s <= deadline_s)) for size in (chosen, *smaller)]
            safe = [size.cost for size, share in zip(smaller, in_time[1:], strict=True) if share >= LEVEL]
            seen["possible"].append(1 - min([known.cost, *safe]) / known.cost)
            seen["saved"].append((1 - chosen.cost / known.cost) * in_time[0])
            if chosen is not known:
                seen["in time"].append(in_time[0])
                seen["over a cliff"].append(chosen.overflowed)
    return {name: fmean(values) for name, values in seen.items()}


def from_two_logs(job: Job) -> dict[str, float]:
    """The error at each third size within reach of both."""
    fitting = [size for size in job if not size.overflowed]
    alone = [_forecast(fitted(dataset_of(size)), fitting).runtime_s for size in fitting]
    seen: dict[str, list[float]] = defaultdict(list)
    for small, large in combinations(range(len(fitting)), 2):
        both_s = _forecast(fitted(dataset_of(fitting[small], fitting[large])), fitting).runtime_s
        for at, target in enumerate(fitting):
            if at not in (small, large) and fitting[small].reaches(target) and fitting[large].reaches(target):
                for name, each in (("the smaller", alone[small]), ("the larger", alone[large]), ("both", both_s)):
                    seen[name].append(target.error(each[at]))
    return {name: fmean(values) for name, values in seen.items()}


def averaged(score: Callable[[Job], dict[str, float]], jobs: dict[str, Job]) -> dict[str, dict[str, float]]:
    """A row for each job, then their mean."""
    rows = {name: score(job) for name, job in jobs.items()}
    columns = dict.fromkeys(column for row in rows.values() for column in row)
    return rows | {"all": {each: fmean(row[each] for row in rows.values() if each in row) for each in columns}}
