"""The Hive campaign at CINECA as data sets: one for each query and input size, with job profiles."""

import csv
from collections import defaultdict
from statistics import fmean

from benchmarks.support import data_folder
from runcast.modeling.dataset import Dataset, Profiled, Run
from runcast.modeling.dimensions import Dimensions

QUERIES = ("R1", "R2", "R3", "R4", "R5")
_DIMENSIONS = Dimensions({"cores": "cores"})


def campaigns(with_shuffle: bool, profiled_runs: slice = slice(None)) -> dict[tuple[str, int], Dataset]:
    """By query and gigabytes. The recorded shuffle time includes a reducer's wait for the maps."""
    found = {}
    for query in QUERIES:
        by_size = defaultdict(list)
        with (data_folder("cineca_hive") / "profiles" / f"{query}_profile.csv").open() as file:
            for row in csv.DictReader(file):
                by_size[int(row["data_size_gb"])].append({name: float(value) for name, value in row.items()})
        found |= {(query, size): _dataset(rows, with_shuffle, profiled_runs) for size, rows in by_size.items()}
    return found


def _dataset(rows: list[dict[str, float]], with_shuffle: bool, profiled_runs: slice) -> Dataset:
    runs = [Run({"cores": row["cores"]}, row["runtime_s"]) for row in rows]
    profiles = [
        Profiled(
            {"cores": cores}, _profile([row for row in rows if row["cores"] == cores][profiled_runs], with_shuffle)
        )
        for cores in sorted({row["cores"] for row in rows})
    ]
    return Dataset.of(_DIMENSIONS, runs, profiles=profiles)


def _profile(rows: list[dict[str, float]], with_shuffle: bool) -> dict:
    """Averaged over a configuration's runs, as in the paper."""

    def mean(*columns: str) -> float:
        return sum(fmean(row[column] for row in rows) for column in columns)

    def stage(name: str, *phases: str) -> dict:
        mean_s, max_s = (mean(*(f"{phase}_{measure}_s" for phase in phases)) for measure in ("avg", "max"))
        return {"name": name, "tasks": round(mean(f"n_{name}")), "mean_s": mean_s, "max_s": max_s}

    reduce = stage("reduce", "reduce", "shuffle") if with_shuffle else stage("reduce", "reduce")
    return {"slots": mean("cores"), "stages": [stage("map", "map"), {**reduce, "after": ["map"]}]}
