"""Chooses the features for a data set, and how much each is expected to matter."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.domain import Domain
from runcast.modeling.points import Points
from runcast.modeling.svr.features import RESOURCE_FEATURES, has_known_size

# Log cores per size stays inside this for any configuration.
FAR = 120.0
# Over all label dimensions. Rarer labels share a column.
_MOST_LABELS = 96
# Priors: the change in log runtime that one unit of a feature may well make.
_PER_NODE, _MEMORY, _PARAMETER, _LABEL, _SIZED_MACHINE = 0.2, 0.3, 0.5, 0.7, 0.2


class Bend(NamedTuple):
    name: str
    values: Floats
    prior: float


@dataclass(frozen=True)
class Curve:
    """A first guess at log runtime, and ways to bend it, as tables over log cores per size."""

    at: Floats
    guess: Floats
    bends: list[Bend]
    # How far the slopes on cores and size may well be from the guess.
    slope_prior: float


def amdahl_bend(distances: Floats, prior: float) -> Bend:
    """What Amdahl's law adds to a power law, at these log distances from its knee."""
    return Bend("Amdahl's bend", np.logaddexp(distances / 2, -distances / 2), prior)


@dataclass(frozen=True)
class Design:
    # What `Features` reads.
    stored: dict[str, Any]
    names: list[str]
    priors: Floats
    # For each label dimension, the columns of its measured labels. The next two are for all others.
    label_columns: list[slice]


def design(domain: Domain, points: Points, usual: list[float], curve: Curve) -> Design:
    roles = domain.dimensions.roles
    units = {name: _unit(points.values[:, at]) for at, name in enumerate(roles) if roles[name] == "parameter"}
    labels = {name: _commonest(domain, points, name) for name in domain.labels}
    slope, per_node = curve.slope_prior, _PER_NODE if domain.dimensions.named("nodes") else 0.0
    names = [*RESOURCE_FEATURES, *units, *(bend.name for bend in curve.bends)]
    priors = [slope, per_node, _MEMORY, slope, slope / 3, *[_PARAMETER] * len(units)]
    priors += [bend.prior for bend in curve.bends]
    label_columns = []
    for name, own in labels.items():
        label_columns.append(slice(len(names), len(names) + len(own)))
        names += [*(f"{name}={label}" for label in own), f"another {name} of known size", f"another {name}"]
        priors += [_SIZED_MACHINE if has_known_size(domain, name, label) else _LABEL for label in own]
        priors += [_SIZED_MACHINE, _LABEL]
    tables = {"at": curve.at.tolist(), "guess": curve.guess.tolist(), "bends": [b.values.tolist() for b in curve.bends]}
    stored = {"usual": usual, "parameters": units, "labels": labels, "curve": tables}
    return Design(stored, names, np.array(priors), label_columns)


def _unit(values: Floats) -> float:
    """Below its unit a parameter acts linearly, and above it by its logarithm."""
    largest = float(np.abs(values).max())
    if values.min() > 0:
        return max(float(values.min()), 1e-6 * largest, 1e-9) / 2
    return max(largest, 1e-9) if largest else 1.0


def _commonest(domain: Domain, points: Points, name: str) -> list[str]:
    counts = np.bincount(points.values[:, domain.names.index(name)].astype(np.intp))
    codes = np.argsort(-counts, kind="stable")[: min(_MOST_LABELS // len(domain.labels), np.count_nonzero(counts))]
    return [domain.labels[name][code] for code in sorted(codes.tolist())]
