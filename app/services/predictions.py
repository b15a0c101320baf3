"""Predictions, as the documents that schedulers receive."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from app.arrays import Floats
from app.errors import Invalid
from app.modeling.domain import Domain
from app.modeling.points import Points
from app.services.memory import Served
from app.validation import DEFAULT_LEVEL

Configs = Sequence[Mapping[str, Any]]


class NoAnswer(Invalid):
    code = "no-answer"


def predict(
    served: Served,
    configs: Configs,
    level: float = DEFAULT_LEVEL,
    deadline_s: float | None = None,
    pool_unseen: bool = False,
) -> list[dict[str, Any]]:
    """An error's `position` says which configuration it is about."""
    domain = served.predictor.domain
    points = encode(domain, configs, pool_unseen)
    rows = zip(figures(served, points, level, deadline_s).tolist(), domain.extrapolated(points), strict=True)
    return [document(served, level, numbers, extrapolated) for numbers, extrapolated in rows]


def encode(domain: Domain, configs: Configs, pool_unseen: bool) -> Points:
    rows = []
    try:
        for config in configs:
            rows.append(domain.row(domain.dimensions.check(config), pool_unseen))
    except Invalid as error:
        raise Invalid(error.detail, position=len(rows)) from None
    return domain.points(rows)


def figures(served: Served, points: Points, level: float, deadline_s: float | None) -> Floats:
    """(n, 6): the fields of `Bounds`. With a deadline, a seventh column holds the chance of meeting it."""
    forecast = served.predictor.model.forecast(points)
    bounds = forecast.bounds(level)
    columns = np.array(bounds if deadline_s is None else (*bounds, forecast.probability_within(deadline_s)))
    if not (answered := bounds.answered).all():
        raise NoAnswer(
            f"Version {served.version} ({served.predictor.kind}) has no runtime above zero for this configuration. "
            "Measure near it, or train another kind.",
            position=int(answered.argmin()),
        )
    return columns.T


def document(served: Served, level: float, numbers: Sequence[Any], extrapolated: object) -> dict[str, Any]:
    """`numbers` is a row of `figures`. They appear in their order, and `extrapolated` after them."""
    runtime, confidence_low, confidence_high, low, high, limit, *chance = numbers
    answer = {
        "runtime_s": runtime,
        "level": level,
        "confidence_interval": {"low_s": confidence_low, "high_s": confidence_high},
        "prediction_interval": {"low_s": low, "high_s": high},
        "time_limit_s": limit,
    }
    if chance:
        answer["deadline_probability"] = chance[0]
    answer["extrapolated"], answer["model"] = extrapolated, served.label
    return answer
