"""The default `hybrid`: the simulator's curve is the first guess, and its points join the knowledge base."""

from dataclasses import replace

import numpy as np

from app.arrays import Floats
from app.modeling.dataset import Dataset
from app.modeling.hybrid.simulated import SHORTEST_S, Simulated
from app.modeling.points import Points
from app.modeling.svr.correction import Knowledge
from app.modeling.svr.design import FAR, Bend, Curve, amdahl_bend
from app.modeling.svr.features import CORES_PER_SIZE, middle_of

DEFAULT_RUN_WEIGHT = 5
# Task times change with the cluster, which tilts the curve; stragglers and start-up are off by more than work is.
_SLOPE_PRIOR, _SHARE_PRIOR, _SHAPE_PRIOR = 0.25, 0.7, 0.2
_FEW_CONFIGURATIONS = 6
# A configuration whose runs are this far, in log runtime, from what its own profile explains counts half.
_TOLERANCE = 0.2
# The newest profiles are simulated, within both limits.
_MOST_PROFILES, _MOST_EFFORT = 12, 300_000


def simulated_curve(simulated: Simulated, points: Points, usual: list[float]) -> Curve:
    """The last two bends can undo a curve of the wrong shape, and the more `points` are measured the freer they are."""
    shape_prior = min(_SHAPE_PRIOR * max(1, len(points) / _FEW_CONFIGURATIONS), 1)
    scaling = simulated.scaling()
    log_slots = np.log(scaling.slots)
    # Between simulated sizes the runtime is linear in 1 / slots, which a table over log slots needs more rows for.
    between = np.arange(-8, log_slots[-1] + 6, 0.2)
    log_slots = np.unique(np.concatenate(([-2 * FAR], between, log_slots, [2 * FAR])).round(9))
    runtimes_s = np.maximum(scaling.runtime_s(np.exp(log_slots)), SHORTEST_S)
    at, guess = log_slots + simulated.at_one_slot, np.log(runtimes_s)
    bends = [
        Bend("share of the runtime that is work", scaling.work_s / np.exp(log_slots) / runtimes_s, _SHARE_PRIOR),
        Bend("log simulated runtime", guess, shape_prior),
        amdahl_bend(at - middle_of(points, usual), shape_prior),
    ]
    return Curve(at, guess, bends, _SLOPE_PRIOR)


def curve_s(curve: Curve, logs: Floats) -> Floats:
    runtimes_s: Floats = np.exp(np.interp(logs[:, CORES_PER_SIZE], curve.at, curve.guess))
    return runtimes_s


def simulated_only(simulated: Simulated, curve: Curve) -> Knowledge:
    return Knowledge(
        simulated.point, np.zeros(1, dtype=np.intp), np.log(curve_s(curve, simulated.logs[None])), np.ones(1)
    )


def merged(dataset: Dataset, usual: list[float], run_weight: int) -> Knowledge:
    """The measured points, and for each profiled configuration a simulated one, scaled by the simulator's usual bias.

    Task times tell a slow job from a slow cluster: where runs are far slower than their own tasks explain, something
    else held them up, and they say less about other configurations.
    """
    measured = Knowledge.measured(dataset)
    own = _own_simulations(dataset, usual)
    if not own:
        return measured
    rows, simulated = np.array([*own]), np.log([*own.values()])
    biases = measured.log_runtimes[rows] - simulated
    surprises = np.abs(biases - (bias := np.median(biases)))
    weights = measured.weights.copy()
    weights[rows] /= 1 + (surprises / max(_TOLERANCE, np.median(surprises))) ** 2
    return replace(
        measured,
        rows=np.concatenate((measured.rows, rows)),
        log_runtimes=np.concatenate((measured.log_runtimes, simulated + bias)),
        weights=np.concatenate((weights, np.full(len(rows), 1 / run_weight))),
    )


def _own_simulations(dataset: Dataset, usual: list[float]) -> dict[int, float]:
    """Seconds, by the configuration's row."""
    rows = {tuple(config.values()): row for row, config in enumerate(dataset.configs)}
    own, effort = {}, 0
    for profiled in reversed(dataset.profiles[-_MOST_PROFILES:]):
        simulated = Simulated(profiled, dataset.domain, usual)
        if (effort := effort + simulated.effort) > _MOST_EFFORT:
            break
        if (row := rows.get(tuple(profiled.config.values()))) is not None:
            own[row] = simulated.own_runtime_s
    return dict(sorted(own.items()))
