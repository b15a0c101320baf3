"""What a fit of `svr` or `hybrid` shows of itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.dataset import Dataset
from runcast.modeling.dimensions import plain_config
from runcast.modeling.points import Points
from runcast.modeling.svr.model import load

MAX_SHOWN = 500


class Round(NamedTuple):
    """`runs` counts all consumed so far. Errors are mean relative errors."""

    round: int
    runs: int
    shuffles: int
    training_error: float
    test_error: float | None


@dataclass(frozen=True)
class Learnt:
    parameters: dict[str, Any]
    features: Sequence[str]
    rounds: Sequence[Round]
    stopped: str
    thresholds: dict[str, Any] | None = None
    notes: Sequence[str] = ()


def diagnose(dataset: Dataset, learnt: Learnt, simulate: Callable[[Points], Floats] | None = None) -> dict[str, Any]:
    function = learnt.parameters["function"]
    return {
        "published": learnt.parameters["published"],
        "calibrated": bool(dataset.configs),
        "notes": list(learnt.notes),
        "learner": {key: function[key] for key in ("kernel", "degree", "c", "epsilon")} | {"features": learnt.features},
        "stopped": learnt.stopped,
        "thresholds": learnt.thresholds,
        "rounds": [each._asdict() for each in learnt.rounds],
        "configurations": _configurations(dataset, learnt, simulate) if dataset.configs else [],
        "simulation": None,
    }


def fitted_s(dataset: Dataset, learnt: Learnt, points: Points) -> list[float | None]:
    return _numbers(load(learnt.parameters, dataset.domain).forecast(points).runtime_s)


def _configurations(
    dataset: Dataset, learnt: Learnt, simulate: Callable[[Points], Floats] | None
) -> list[dict[str, Any]]:
    count = len(dataset.configs)
    shown = np.linspace(0, count - 1, min(count, MAX_SHOWN)).round().astype(np.intp)
    points = dataset.points[shown]
    columns: dict[str, Sequence[Any]] = {
        "config": [plain_config(dataset.configs[row]) for row in shown.tolist()],
        "total_cores": _numbers(points.total_cores),
        "runs": dataset.counts[shown].tolist(),
        "measured_s": dataset.medians_s[shown].tolist(),
        "fitted_s": fitted_s(dataset, learnt, points),
        "simulated_s": simulate(points).tolist() if simulate else [None] * len(shown),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _numbers(values: Floats) -> list[float | None]:
    return [value if value > 0 else None for value in values.tolist()]
