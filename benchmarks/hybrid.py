"""The paper's extrapolation experiments, and interpolation, on its own campaign of Hive queries.

A hidden configuration takes its runs and its profile with it.
"""

from collections.abc import Callable, Iterator
from statistics import fmean

import numpy as np

from benchmarks.mapreduce.hive import campaigns
from benchmarks.support import print_table
from runcast.common.arrays import Floats, Mask
from runcast.modeling.dataset import Dataset
from runcast.modeling.forecast import Forecast
from runcast.modeling.kinds import fit, load_model, options_type
from runcast.simulation.profile import Profile
from runcast.simulation.simulator import simulate

SEEDS = 100
LEVEL = 0.9
SIDES = ("right", "left", "between")

# From the configurations shown, and the cores of all: runtimes at all.
Method = Callable[[Dataset, Floats], Floats]


def splits(count: int, side: str) -> list[Mask]:
    """Which configurations are shown: all but up to half on one side, all but an inner one, or a single one."""
    order, hidden = np.arange(count), range(1, count // 2 + 1)
    return {
        "right": [order < count - number for number in hidden],
        "left": [order >= number for number in hidden],
        "between": [order != inner for inner in order[1:-1]],
        "single": [order == one for one in order],
    }[side]


def forecast(kind: str, shown: Dataset, cores: Floats, seed: int = 0, published: bool = False) -> Forecast:
    # As in the paper, the published hybrid simulates every size that it will be asked about.
    extra = {"simulated_cores": cores.tolist()} if published and kind == "hybrid" else {}
    options = options_type(kind)(**{"published": True} if published else {}, **extra)
    parameters = fit(kind, shown, options, seed).parameters
    return load_model(kind, parameters, shown.domain).forecast(shown.domain.points(cores[:, None]))


def model(kind: str, seed: int = 0, published: bool = False) -> Method:
    """No answer counts as a runtime of zero."""
    return lambda shown, cores: np.nan_to_num(forecast(kind, shown, cores, seed, published).runtime_s)


def simulator_alone(shown: Dataset, cores: Floats) -> Floats:
    estimates = simulate(Profile.model_validate(shown.profiles[-1].profile), [round(count) for count in cores])
    return np.array([estimate.runtime_s for estimate in estimates])


def perfect_scaling(shown: Dataset, cores: Floats) -> Floats:
    return shown.medians_s[-1] * shown.points.total_cores[-1] / cores


def error(method: Method, data: Dataset, shown: Mask, truth_s: Floats) -> float:
    return float(np.abs(method(data.only(shown), data.points.total_cores) / truth_s - 1)[~shown].mean())


def overall(method: Method, every: list[Dataset], side: str) -> float:
    return fmean(fmean(error(method, d, s, d.medians_s) for s in splits(len(d.configs), side)) for d in every)


def coverage(kind: str, every: list[Dataset], side: str) -> float:
    def held(data: Dataset, shown: Mask) -> float:
        bounds = forecast(kind, data.only(shown), data.points.total_cores).bounds(LEVEL)
        low_s, high_s = bounds.prediction_low_s[data.config_of_run], bounds.prediction_high_s[data.config_of_run]
        return ((low_s <= data.runtimes_s) & (data.runtimes_s <= high_s))[~shown[data.config_of_run]].mean()

    return fmean(fmean(held(data, shown) for shown in splits(len(data.configs), side)) for data in every)


def paper_rows(data: Dataset) -> Iterator[tuple[str, ...]]:
    """Against each configuration's mean, as in the paper."""
    for side in SIDES:
        each = splits(len(data.configs), side)
        # Each inner configuration gets its share of the seeds.
        for masks in [each] if side == "between" else [[shown] for shown in each]:
            hidden = ", ".join(f"{cores:g}" for cores in data.points.total_cores[~masks[0]])
            published = (
                fmean(
                    error(model(kind, seed, True), data, masks[seed % len(masks)], data.means_s)
                    for seed in range(SEEDS)
                )
                for kind in ("hybrid", "svr")
            )
            default = (fmean(error(model(kind), data, s, data.means_s) for s in masks) for kind in ("hybrid", "svr"))
            yield side, hidden if len(masks) == 1 else "one inner size", *(f"{e:.1%}" for e in (*published, *default))


def overall_rows(profiled: dict[str, list[Dataset]]) -> Iterator[tuple[str, ...]]:
    def row(name: str, profiles: str, method: Method, sides: tuple[str, ...]) -> tuple[str, ...]:
        every = profiled.get(profiles, profiled["as recorded"])
        return name, profiles, *(f"{overall(method, every, s):.1%}" if s in sides else "" for s in (*SIDES, "single"))

    yield row("`svr`", "", model("svr"), SIDES)
    yield row("`svr`, published", "", model("svr", published=True), SIDES)
    yield row("perfect scaling", "", perfect_scaling, ("single",))
    for profiles in profiled:
        yield row("`hybrid`", profiles, model("hybrid"), (*SIDES, "single"))
        yield row("simulator alone", profiles, simulator_alone, ("single",))
    yield row("`hybrid`, published", "as recorded", model("hybrid", published=True), SIDES)


def own_profile_error(data: Dataset) -> float:
    """Section 4.1: each configuration simulated from its own profile."""
    rows = np.arange(len(data.configs))
    simulated_s = [simulator_alone(data.only(rows == row), data.points.total_cores[[row]])[0] for row in rows]
    return float(np.abs(simulated_s / data.means_s - 1).mean())


def main() -> None:
    recorded = campaigns(with_shuffle=True)
    profiled = {
        "as recorded": [*recorded.values()],
        "without shuffle": [*campaigns(with_shuffle=False).values()],
        "as recorded, last run only": [*campaigns(with_shuffle=True, profiled_runs=slice(-1, None)).values()],
    }
    header = ("model", "profiles", *SIDES, "from one configuration")
    print_table("All five queries and four sizes: error", header, overall_rows(profiled))
    rows = (
        (f"`{kind}`", *(f"{coverage(kind, profiled['as recorded'], side):.0%}" for side in SIDES))
        for kind in ("hybrid", "svr")
    )
    print_table(f"Hidden runs inside the {LEVEL:.0%} prediction interval", ("model", *SIDES), rows)
    header = ("side", "cores hidden", "`hybrid`, published", "`svr`, published", "`hybrid`", "`svr`")
    print_table(f"R1 at 250 GB: error over {SEEDS} seeds", header, paper_rows(recorded["R1", 250]))
    print(
        f"\nThe simulator alone, each configuration from its own profile: {own_profile_error(recorded['R1', 250]):.0%}"
    )


if __name__ == "__main__":
    main()
