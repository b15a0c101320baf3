"""What a training costs: against C3O's way of choosing a model, and as the data grow."""

import json
import resource
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from benchmarks.public.cases import workloads
from benchmarks.support import best_time_s, print_table
from runcast.modeling.dataset import Dataset, Run
from runcast.modeling.dimensions import Dimensions
from runcast.modeling.kinds import AUTO, fit, import_fitting, load_model, options_type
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
    print_table("`gp` on a nightly job", ("nights", "CPU ms", "ratio", "stored, KB", "in memory, KB"), _nightly())


def _nightly() -> Iterator[tuple[str, ...]]:
    """Each night has an input of its own, half a percent larger than the last."""
    random, options, first_s = np.random.default_rng(0), options_type("gp")(), 0.0
    for nights in (30, 365):
        inputs = 100 * 1.005 ** np.arange(nights) * random.lognormal(0, 0.03, nights)
        configs = [{"vms": 8.0, "cpus": 4.0, "ram": 16.0, "input": size} for size in inputs.tolist()]
        runs = [Run(config, 20 * config["input"] * random.lognormal(0, 0.05)) for config in configs]
        dataset = Dataset.of(_DIMENSIONS, runs)
        seconds = best_time_s(partial(fit, "gp", dataset, options, 0))
        first_s, parameters = first_s or seconds, fit("gp", dataset, options, 0).parameters
        tracemalloc.start()
        model = load_model("gp", parameters, dataset.domain)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        del model
        stored = len(json.dumps(parameters))
        yield (
            str(nights),
            f"{1000 * seconds:.0f}",
            f"{seconds / first_s:.1f}",
            f"{stored / 1000:.0f}",
            f"{held / 1000:.0f}",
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
