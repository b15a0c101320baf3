"""What a training costs: against C3O's way of choosing a model, and as the data grow."""

import resource
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from benchmarks.public.cases import workloads
from benchmarks.support import best_time_s, print_table
from runcast.modeling.dataset import Dataset, Run
from runcast.modeling.dimensions import Dimensions
from runcast.modeling.kinds import AUTO, import_fitting
from runcast.modeling.training import train

_DIMENSIONS = Dimensions({"vms": "nodes", "cpus": "cores", "ram": "memory", "input": "size"})


def main() -> None:
    kmeans = workloads("flink_lrz")["kmeans"]
    import_fitting()
    ours = best_time_s(lambda: train(kmeans, AUTO, {}, seed=0))
    # One point for each configuration, which favours the peer: on single runs it would fit five times as often.
    boosting = GradientBoostingRegressor(n_estimators=1000)
    theirs = best_time_s(
        lambda: cross_val_predict(boosting, kmeans.points.values, kmeans.medians_s, cv=LeaveOneOut()), 1
    )
    print_table(
        "Choosing a model for the K-Means runs",
        ("method", "CPU seconds", "ratio"),
        [
            ("`auto`", f"{ours:.2f}", f"{ours / theirs:.3f}"),
            ("leave-one-out over 1,000 boosted trees", f"{theirs:.1f}", 1),
        ],
    )
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        costs = {inputs: pool.submit(_cost, inputs).result() for inputs in (10, 100)}
    print_table(
        "`auto` as the data grow",
        ("runs", "configurations", "CPU seconds", "ratio", "peak memory, MB"),
        (
            (
                f"{1000 * inputs:,}",
                f"{100 * inputs:,}",
                f"{seconds:.1f}",
                f"{seconds / costs[10][0]:.1f}",
                f"{peak:.0f}",
            )
            for inputs, (seconds, peak) in costs.items()
        ),
    )


def _cost(inputs: int) -> tuple[float, float]:
    """Seconds and the whole process's peak megabytes, for ten runs each of 100 clusters and this many inputs."""
    random, runs = np.random.default_rng(0), []
    for values in product(
        [1.0, 2.0, 4.0, 8.0, 16.0], [1.0, 2.0, 4.0, 8.0], [4.0, 8.0, 16.0, 32.0, 64.0], np.geomspace(1, 1000, inputs)
    ):
        vms, cpus, _, size = values
        config = dict(zip(_DIMENSIONS.roles, map(float, values), strict=True))
        runs += [Run(config, (30 + 100 * size / vms / cpus**0.6) * noise) for noise in random.lognormal(0, 0.1, 10)]
    import_fitting()
    seconds = best_time_s(lambda: train(Dataset.of(_DIMENSIONS, runs), AUTO, {}, seed=0), 1)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    main()
