"""The default `hybrid`: the simulator's curve is the first guess, and its points join the knowledge base."""

from dataclasses import dataclass, replace

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.modeling.dataset import Dataset
from runcast.modeling.hybrid.simulated import SHORTEST_S, Simulated
from runcast.modeling.points import Points
from runcast.modeling.svr.correction import Knowledge
from runcast.modeling.svr.design import FAR, Bend, Curve, amdahl_bend
from runcast.modeling.svr.features import middle_of

DEFAULT_RUN_WEIGHT = 5
# Task times change with the cluster, which tilts the curve; stragglers and start-up are off by more than work is.
_SLOPE_PRIOR, _SHARE_PRIOR, _SHAPE_PRIOR = 0.25, 0.7, 0.2
_FEW_CONFIGURATIONS = 6
# A configuration whose runs are this far, in log runtime, from what its own profile explains counts half.
_TOLERANCE = 0.2
# The newest profiles are simulated, within both limits.
_MOST_PROFILES, _MOST_EFFORT = 12, 300_000


@dataclass(frozen=True)
class OwnSimulations:
    """Measured configurations, by row, each simulated from its own profile."""

    rows: Ints
    log_runtimes: Floats
    # The median of log(measured / simulated).
    bias: float

    @classmethod
    def of(cls, dataset: Dataset, usual: list[float]) -> "OwnSimulations":
        row_of = {tuple(config.values()): row for row, config in enumerate(dataset.configs)}
        seconds: dict[int, float] = {}
        effort = 0
        for profiled in reversed(dataset.profiles[-_MOST_PROFILES:]):
            simulated = Simulated(profiled, dataset.domain, usual)
            effort += simulated.effort
            if seconds and effort > _MOST_EFFORT:
                break
            if (row := row_of.get(tuple(profiled.config.values()))) is not None:
                seconds.setdefault(row, simulated.own_runtime_s)
        rows = np.array(sorted(seconds), dtype=np.intp)
        logs = np.log([seconds[row] for row in rows.tolist()])
        return cls(rows, logs, float(np.median(np.log(dataset.medians_s[rows]) - logs)) if seconds else 0.0)


def simulated_curve(simulated: Simulated, points: Points, usual: list[float], bias: float = 0) -> Curve:
    """The last two bends can undo a curve of the wrong shape, and the more `points` are measured the freer they are."""
    shape_prior = min(_SHAPE_PRIOR * max(1, len(points) / _FEW_CONFIGURATIONS), 1)
    scaling = simulated.scaling()
    log_slots = np.log(scaling.slots)
    # Between simulated sizes the runtime is linear in 1 / slots, which a table over log slots needs more rows for.
    between = np.arange(-8, log_slots[-1] + 6, 0.2)
    log_slots = np.unique(np.concatenate(([-2 * FAR], between, log_slots, [2 * FAR])).round(9))
    work_s, runtimes_s = scaling.work_s / np.exp(log_slots), scaling.runtime_s(np.exp(log_slots))
    # Runs that end sooner than their own tasks allow were profiled with waiting counted as task time. That inflates
    # the longest tasks most, so the part of the runtime that is not evenly divided work takes the bias twice.
    runtimes_s = np.maximum(work_s + np.exp(min(bias, 0)) * np.maximum(runtimes_s - work_s, 0), SHORTEST_S)
    at, guess = log_slots + simulated.at_one_slot, np.log(runtimes_s)
    bends = [
        Bend("share of the runtime that is work", work_s / runtimes_s, _SHARE_PRIOR),
        Bend("log simulated runtime", guess, shape_prior),
        amdahl_bend(at - middle_of(points, usual), shape_prior),
    ]
    return Curve(at, guess, bends, _SLOPE_PRIOR)


def simulated_only(simulated: Simulated) -> Knowledge:
    log_runtime = np.log(simulated.curve_s(simulated.logs[None]))
    return Knowledge(simulated.point, np.zeros(1, dtype=np.intp), log_runtime, np.ones(1))


def merged(dataset: Dataset, own: OwnSimulations, run_weight: int) -> Knowledge:
    """The measured points, and for each profiled configuration a simulated one, scaled by the simulator's usual bias.

    Task times tell a slow job from a slow cluster: where runs are far slower than their own tasks explain, something
    else held them up, and they say less about other configurations.
    """
    measured = Knowledge.measured(dataset)
    if not len(own.rows):
        return measured
    surprises = np.abs(measured.log_runtimes[own.rows] - own.log_runtimes - own.bias)
    weights = measured.weights.copy()
    weights[own.rows] /= 1 + (surprises / max(_TOLERANCE, np.median(surprises))) ** 2
    return replace(
        measured,
        rows=np.concatenate((measured.rows, own.rows)),
        log_runtimes=np.concatenate((measured.log_runtimes, own.log_runtimes + own.bias)),
        weights=np.concatenate((weights, np.full(len(own.rows), 1 / run_weight))),
    )
