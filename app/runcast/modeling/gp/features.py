"""The space that the process lives in. It is chosen at training, and no query changes it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.modeling.domain import Domain
from runcast.modeling.points import RESOURCE_ROLES, Points
from runcast.modeling.traces.prior import TracePrior

# A constant 1, which carries the level of runtime.
LEVEL = "level"
# 1 for a machine type whose cores the catalogue does not give, and 1 more if it does not give its memory.
UNSIZED = "unsized"
# From task traces: the log runtime that they predict, the deviation above it, and the ways in which it may be off.
TRACE_MEAN, TRACE_RISK, TRACE_ERROR = "trace_mean", "trace_risk", "trace_error"
# What traces speak for.
CLUSTER = ("nodes", "cores")


# A parameter that spans more than this, as a tolerance may, is shrunk to it: such knobs do little per doubling.
WIDEST_SPAN = 2.5
# One that spans less than this is stretched, by four times at most: whoever varied it expected that to matter.
NARROWEST_SPAN = 1.0
_TINY = 1e-30

Weights = dict[str, dict[str, float]]


class Coordinates:
    """A numeric coordinate is a weighted sum of log resources and log-like parameters, shifted and perhaps capped.

    The numeric ones come first, ending in `LEVEL`, then one code for each label dimension.
    """

    def __init__(self, stored: Mapping[str, Any], domain: Domain) -> None:
        self.stored = stored
        numeric, units = stored["numeric"], stored["units"]
        self.numeric: list[str] = [each["name"] for each in numeric]
        self.labels = [f"label:{name}" for name in domain.labels]
        self.machine = f"label:{domain.dimensions.named('machine')}"
        self.names = self.numeric + self.labels
        sources = [*RESOURCE_ROLES, *[UNSIZED] * len(RESOURCE_ROLES), *(f"parameter:{name}" for name, _ in units)]
        mixing = np.zeros((len(sources), len(self.names)))
        mixing[:, : len(numeric)] = [[each["weights"].get(source, 0) for each in numeric] for source in sources]
        self._of_resources, self._of_unknowns, self._of_parameters = np.split(mixing, [4, 8])
        self._shifts = np.array([[each["shift"] for each in numeric] + [0.0] * len(self.labels)])
        self._caps = np.array([[each.get("cap", np.inf) for each in numeric] + [np.inf] * len(self.labels)])
        self._parameters = np.array([domain.names.index(name) for name, _ in units], dtype=np.intp)
        self._units = np.array([unit for _, unit in units])
        self._label_columns = np.array([domain.names.index(name) for name in domain.labels], dtype=np.intp)
        self._usual = np.array(stored["usual"]) if domain.dimensions.named("machine") else None
        self.traces = TracePrior.from_json(stored["traces"]) if stored["traces"] else None
        self._traced = self.numeric.index(TRACE_MEAN) if self.traces else 0

    @property
    def independent(self) -> list[int]:
        """The columns that the others are made from."""
        given = (*RESOURCE_ROLES, "parameter", "label")
        return [column for column, name in enumerate(self.names) if name.partition(":")[0] in given]

    def of(self, points: Points) -> Floats:
        """(n, len(names))"""
        logs = np.log(points.resources)
        if self._usual is None:
            located: Floats = logs.dot(self._of_resources)
        else:
            unknown = np.isnan(logs)
            located = np.where(unknown, self._usual, logs).dot(self._of_resources) + unknown.dot(self._of_unknowns)
        if len(self._units):
            located += np.arcsinh(points.values.take(self._parameters, axis=1) / self._units).dot(self._of_parameters)
        if self.labels:
            located[:, len(self.numeric) :] = points.values.take(self._label_columns, axis=1)
        if self.traces:
            mean, errors, risk = self.traces.at(points)
            located[:, self._traced], located[:, self._traced + 1] = mean, risk
            located[:, self._traced + 2 : len(self.numeric) - 1] = errors
        located += self._shifts
        np.minimum(located, self._caps, out=located)
        return located


def lay_out(domain: Domain, points: Points, traces: TracePrior | None) -> Coordinates:
    """Centred on `points`. A `strain:` coordinate rises as a job gets harder, and stops where the points do."""
    logs = np.ma.masked_invalid(np.log(points.resources))
    columns = dict(zip(domain.names, points.values.T, strict=True))
    units = {name: _unit(columns[name]) for name, role in domain.dimensions.roles.items() if role == "parameter"}
    weights = _resources(domain, logs.count(axis=0))
    for name, unit in units.items():
        span = max(float(np.ptp(np.arcsinh(columns[name] / unit))), _TINY)
        stretch = min(float(np.clip(span, NARROWEST_SPAN, WIDEST_SPAN)) / span, 4.0) if span > _TINY else 1.0
        weights[f"parameter:{name}"] = {f"parameter:{name}": stretch}
    if traces:
        weights = _beside_traces(weights, logs)
        errors = [f"{TRACE_ERROR}:{index}" for index in range(traces.at(points[:1])[1].shape[1])]
        weights |= {name: {} for name in (TRACE_MEAN, TRACE_RISK, *errors)}
    weights[LEVEL] = {}
    numeric: list[dict[str, Any]] = [{"name": name, "weights": each, "shift": 0.0} for name, each in weights.items()]
    stored: dict[str, Any] = {
        "numeric": numeric,
        "units": list(units.items()),
        "usual": np.ma.filled(logs.mean(axis=0), 0).tolist(),
    }
    stored["traces"] = traces and traces.to_json()
    for each, column in zip(numeric, Coordinates(stored, domain).of(points).T, strict=False):
        each["shift"] = {LEVEL: 1.0, TRACE_RISK: 0.0}.get(each["name"], -float(column.mean()))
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


def _beside_traces(weights: Weights, logs: Floats) -> Weights:
    """Traces speak for the cluster. Nodes and cores stay only where runs on several clusters can correct them."""
    unvaried = [role for role, span in zip(CLUSTER, np.ma.filled(np.ma.ptp(logs, axis=0), 0), strict=False) if not span]
    dropped = {"total_cores", "cores_per_size", "headroom", *unvaried, *(f"strain:{role}" for role in unvaried)}
    return {name: each for name, each in weights.items() if name not in dropped}


def _unit(values: Floats) -> float:
    """asinh(value / unit) is a logarithm well above the unit, and a straight line through zero."""
    if values.min() > _TINY:
        return float(values.min()) / 20
    sizes = np.abs(values[np.abs(values) > _TINY])
    return float(np.median(sizes)) if len(sizes) else 1.0
