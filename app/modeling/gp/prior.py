"""What is believed of a data job before any run: how it scales, and where its curve may bend."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.arrays import Floats
from app.modeling.domain import Domain
from app.modeling.gp.coordinates import Coordinates
from app.modeling.points import RESOURCE_ROLES, Points

SLOPES = {
    "nodes": (-0.7, 0.2),
    "cores": (-0.55, 0.2),
    "memory": (0, 0.15),
    "size": (0.9, 0.2),
    "total_cores": (0, 0.15),
}


@dataclass(frozen=True)
class Prior:
    slopes: Floats
    slope_deviations: Floats
    sharpness: Floats
    deviations: Floats


def lay_out(domain: Domain, points: Points) -> Coordinates:
    dimensions = domain.dimensions
    logs = np.ma.masked_invalid(np.log(points.resources))
    has = {role for role in RESOURCE_ROLES if dimensions.named(role)}  # type: ignore[arg-type]
    if dimensions.named("machine"):
        has |= {role for role, count in zip(("cores", "memory"), logs.count(axis=0)[1:3], strict=True) if count}
    weights: dict[str, dict[str, float]] = {role: {role: 1.0} for role in RESOURCE_ROLES if role in has}
    if {"memory", "cores"} <= has and not dimensions.named("memory"):
        weights["memory"]["cores"] = -1.0
    if {"nodes", "cores"} <= has:
        weights["total_cores"] = {"nodes": 1, "cores": 1}
    if "size" in has and has & {"nodes", "cores"}:
        weights["size_per_core"] = {"size": 1, "nodes": -1, "cores": -1}
    if "memory" in has:
        weights["headroom"] = {"nodes": 1, "memory": 1, "size": -1}
    units = {}
    for name, column in zip(domain.names, points.values.T, strict=True):
        if dimensions.roles[name] == "parameter":
            sizes = np.abs(column[np.abs(column) > 1e-30])
            units[name] = float(sizes.min() / 20 if column.min() > 1e-30 else np.median(sizes) if len(sizes) else 1)
            span = float(np.ptp(np.arcsinh(column / units[name])))
            weights[f"parameter:{name}"] = {f"parameter:{name}": 1 / max(1, span / 2.5)}
    numeric: dict[str, Any] = {name: {"weights": each, "center": 0.0} for name, each in weights.items()}
    stored = {"numeric": numeric, "units": units, "usual": np.ma.filled(logs.mean(axis=0), 0.0).tolist()}
    for each, center in zip(numeric.values(), Coordinates(stored, domain).of(points).mean(axis=0), strict=False):
        each["center"] = float(center)
    return Coordinates(stored, domain)


def prior(coordinates: Coordinates) -> Prior:
    numeric, labels = coordinates.numeric, coordinates.labels
    slopes = [SLOPES.get(name, (0, 0.6 if ":" in name else 0.05)) for name in numeric]
    plain = [name for name in numeric if name in RESOURCE_ROLES or ":" in name]
    terms = [(0.03, dict.fromkeys(plain, 0.002) | dict.fromkeys(labels, 0.01))]
    terms += [(0.1, dict.fromkeys(plain, 2.0) | dict.fromkeys(labels, 1.5))]
    terms += [(0.1, {name: 2.0}) for name in numeric if name != "headroom"]
    terms += [(0.3, {name: 0.01}) for name in labels]
    if "headroom" in numeric:
        terms += [(0.1, {"headroom": 1.0} | dict.fromkeys(labels, 1.5))]
    sharpness = np.array([[3 / scales.get(name, np.inf) ** 2 for name in coordinates.names] for _, scales in terms])
    means, deviations = np.array([*slopes, (0, 3), *[(0, 0)] * len(labels)]).T
    return Prior(means, deviations, sharpness, np.array([deviation for deviation, _ in terms]))
