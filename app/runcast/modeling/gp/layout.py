"""Chooses the coordinates for a data set."""

from typing import Any

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.modeling.domain import Domain
from runcast.modeling.gp.coordinates import LEVEL, UNSIZED, Coordinates
from runcast.modeling.points import RESOURCE_ROLES, Points

# A parameter that spans more than this, as a tolerance may, is shrunk to it: such knobs do little per doubling.
WIDEST_SPAN = 2.5
# One that spans less than this is stretched, by four times at most: whoever varied it expected that to matter.
NARROWEST_SPAN = 1.0
_TINY = 1e-30

Weights = dict[str, dict[str, float]]


def lay_out(domain: Domain, points: Points) -> Coordinates:
    """Centred on `points`. A `strain:` coordinate rises as a job gets harder, and stops where the points do."""
    logs = np.ma.masked_invalid(np.log(points.resources))
    columns = dict(zip(domain.names, points.values.T, strict=True))
    units = {name: _unit(columns[name]) for name, role in domain.dimensions.roles.items() if role == "parameter"}
    weights = _resources(domain, logs.count(axis=0))
    for name, unit in units.items():
        span = max(float(np.ptp(np.arcsinh(columns[name] / unit))), _TINY)
        stretch = min(float(np.clip(span, NARROWEST_SPAN, WIDEST_SPAN)) / span, 4.0) if span > _TINY else 1.0
        weights[f"parameter:{name}"] = {f"parameter:{name}": stretch}
    weights[LEVEL] = {}
    numeric: list[dict[str, Any]] = [{"name": name, "weights": each, "shift": 0.0} for name, each in weights.items()]
    stored = {"numeric": numeric, "units": list(units.items()), "usual": np.ma.filled(logs.mean(axis=0), 0).tolist()}
    for each, column in zip(numeric, Coordinates(stored, domain).of(points).T, strict=False):
        each["shift"] = 1.0 if each["name"] == LEVEL else -float(column.mean())
        if each["name"].startswith("strain:"):
            each["cap"] = float(column.max()) + each["shift"]
    return Coordinates(stored, domain)


def _resources(domain: Domain, known: Ints) -> Weights:
    """Those that the workload has, and what they add up to. `known` counts the points that have each."""
    declared = set(domain.dimensions.roles.values())
    sized = {"cores", "memory"} if "machine" in declared else set()
    catalogued = {role for role, count in zip(RESOURCE_ROLES, known, strict=True) if count and role in sized - declared}
    has = declared | catalogued
    weights: Weights = {role: {role: 1} for role in RESOURCE_ROLES if role in has}
    weights |= {f"strain:{role}": {role: 1 if role == "size" else -1} for role in weights}
    if catalogued == {"cores", "memory"}:
        # Within a family of machine types memory follows cores, so only memory per core says anything new.
        weights["memory"] = {"memory": 1, "cores": -1}
    if catalogued:
        weights[UNSIZED] = {UNSIZED: 1}
    if {"nodes", "cores"} <= has:
        weights["total_cores"] = {"nodes": 1, "cores": 1}
    if "size" in has and has & {"nodes", "cores"}:
        weights["cores_per_size"] = {"nodes": 1, "cores": 1, "size": -1}
    if "memory" in has:
        weights["headroom"] = {"nodes": 1, "memory": 1, "size": -1}
    return weights


def _unit(values: Floats) -> float:
    """asinh(value / unit) is a logarithm well above the unit, and a straight line through zero."""
    if values.min() > _TINY:
        return float(values.min()) / 20
    sizes = np.abs(values[np.abs(values) > _TINY])
    return float(np.median(sizes)) if len(sizes) else 1.0
