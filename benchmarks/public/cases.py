"""Reads the measurements and hides part of them. A configuration's runs are never on both sides."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.support import data_folder
from runcast.common.arrays import Mask
from runcast.modeling.dataset import Dataset, Run
from runcast.modeling.dimensions import Dimensions
from runcast.modeling.domain import MachineSize
from runcast.modeling.points import UNSEEN, Points

SOURCES = ("bell", "cineca_hive", "extrap_relearn", "flink_lrz", "ibm_multicloud", "scout")
SCENARIOS = ("few", "many", "scale", "size")


@dataclass(frozen=True)
class Case:
    source: str
    workload: str
    scenario: str
    shown: Dataset
    hidden: Dataset

    @property
    def asked(self) -> Points:
        return self.shown.domain.encode(self.hidden.configs)


def rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def workloads(source: str) -> dict[str, Dataset]:
    folder = data_folder(source)
    catalogue = rows(folder / "machines.csv") if (folder / "machines.csv").exists() else []
    machines = {
        row["name"]: MachineSize(float(row["cores"]), float(row["memory_gb"])) for row in catalogue if "cores" in row
    }
    datasets = {}
    for name, roles in json.loads((folder / "workloads.json").read_text()).items():
        dimensions = Dimensions.declare(roles, {})
        runs = [
            Run(dimensions.check({each: row[each] for each in roles}), _seconds(row))
            for row in rows(folder / f"{name}.csv")
        ]
        datasets[name] = Dataset.of(dimensions, runs, machines)
    return datasets


def cases() -> Iterator[Case]:
    random = np.random.default_rng(0)
    for source in SOURCES:
        for name, dataset in workloads(source).items():
            for scenario, kept in _splits(dataset, random):
                shown = _one_run_each(dataset.only(kept), random) if scenario == "few" else dataset.only(kept)
                if (hidden := ~kept & _answerable(shown, dataset)).any():
                    yield Case(source, name, scenario, shown, dataset.only(hidden))


def _seconds(row: dict[str, str]) -> float:
    return float(row["runtime_s"]) if "runtime_s" in row else float(row["runtime_ms"]) / 1000


def _splits(dataset: Dataset, random: np.random.Generator) -> Iterator[tuple[str, Mask]]:
    count, points = len(dataset.configs), dataset.points
    for scenario, kept, draws in (("few", 2 * len(dataset.domain.names) + 2, 3), ("many", round(0.75 * count), 2)):
        yield from ((scenario, random.permutation(count) < kept) for _ in range(draws))
    clusters = points.nodes if dataset.dimensions.named("nodes") else points.cores
    if len(sizes := np.unique(clusters)) >= 3:
        yield "scale", clusters <= np.quantile(sizes, 0.6, method="inverted_cdf")
    if len(np.unique(points.size)) >= 3:
        yield "size", points.size < points.size.max()


def _one_run_each(dataset: Dataset, random: np.random.Generator) -> Dataset:
    drawn = [random.choice(dataset.runtimes_s[dataset.config_of_run == row]) for row in range(len(dataset.configs))]
    return Dataset.of(dataset.dimensions, list(map(Run, dataset.configs, drawn)), dataset.machines)


def _answerable(shown: Dataset, dataset: Dataset) -> Mask:
    """The service refuses a label that it never saw, unless that is a machine type of known size."""
    domain = shown.domain
    codes = domain.encode(dataset.configs, pool_unseen=True).values[
        :, [domain.names.index(name) for name in domain.labels]
    ]
    return (codes != UNSEEN).all(axis=1)
