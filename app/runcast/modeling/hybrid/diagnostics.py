"""Adds to the learner's diagnostics what the simulator said."""

from collections.abc import Callable
from typing import Any

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.dataset import Dataset
from runcast.modeling.dimensions import plain_config
from runcast.modeling.hybrid.simulated import Simulated
from runcast.modeling.points import Points
from runcast.modeling.svr import diagnostics
from runcast.modeling.svr.diagnostics import Learnt, fitted_s
from runcast.modeling.svr.features import TOTAL_CORES, resource_logs

UNCALIBRATED = (
    "Uncalibrated: this model rests on the job profile alone. Its intervals come from a prior, not from measured "
    "errors. Post a run to calibrate it."
)
_CURVE_POINTS = 25


def diagnose(
    dataset: Dataset, learnt: Learnt, in_use: Simulated, usual: list[float], simulate: Callable[[Floats], Floats]
) -> dict[str, Any]:
    """`simulate` gives seconds, before any calibration, from resource features."""
    found = diagnostics.diagnose(dataset, learnt, lambda points: simulate(resource_logs(points, usual)))
    errors = [abs(row["simulated_s"] / row["measured_s"] - 1) for row in found["configurations"]]
    points = _along_cores(dataset, in_use, usual)
    simulated_s = simulate(resource_logs(points, usual)).tolist()
    rows = zip(points.total_cores.tolist(), simulated_s, fitted_s(dataset, learnt, points), strict=True)
    found["simulation"] = {
        "config": plain_config(in_use.config),
        "error": float(np.mean(errors)) if errors else None,
        "curve": [dict(zip(("total_cores", "simulated_s", "fitted_s"), row, strict=True)) for row in rows],
    }
    if not dataset.configs:
        found["notes"].insert(0, UNCALIBRATED)
    return found


def _along_cores(dataset: Dataset, in_use: Simulated, usual: list[float]) -> Points:
    """The profiled configuration on smaller and larger clusters, a little past those measured."""
    profiled = in_use.logs[TOTAL_CORES]
    known = np.append(resource_logs(dataset.points, usual)[:, TOTAL_CORES], profiled)
    margin = np.log(2 if np.ptp(known) else 4)
    factors = np.exp(np.linspace(known.min() - margin, known.max() + margin, _CURVE_POINTS) - profiled)
    points = in_use.point[np.zeros(_CURVE_POINTS, dtype=np.intp)]
    points.resources = np.where(np.isnan(points.resources), usual, points.resources)
    points.resources[:, 0] *= factors
    return points
