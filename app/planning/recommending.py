"""Ranks configurations by cost, or by how near they come to a deadline."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from app.arrays import Floats
from app.errors import Invalid
from app.modeling.dimensions import plain_config
from app.modeling.points import Points
from app.modeling.predictor import Predictor
from app.planning.space import config_at, expand
from app.validation import Input, Number, Probability, Seconds

Price = Annotated[Number, Field(ge=0, le=1e12)]


class Prices(Input):
    node_hour: Price = 0
    core_hour: Price = 0
    gb_hour: Price = 0


class Question(Input):
    space: dict[str, Any]
    objective: Literal["cost", "closest"] = "cost"
    deadline_s: Seconds | None = None
    confidence: Probability = 0.9
    prices: Prices | None = None
    limit: Annotated[int, Field(ge=1, le=1000)] = 10


def recommend(predictor: Predictor, question: Question) -> dict[str, Any]:
    deadline_s = question.deadline_s
    if question.objective == "closest" and deadline_s is None:
        raise Invalid("deadline_s is missing, and the objective 'closest' needs it.")
    points = expand(predictor.domain, question.space)
    forecast = predictor.model.forecast(points)
    bounds = forecast.bounds(0.95)
    cost = bounds.runtime_s / 3600 * _hourly_price(points, question.prices)
    probability = forecast.probability_within(deadline_s or np.inf)
    closest = question.objective == "closest"
    qualifying = np.flatnonzero((bounds.runtime_s > 0) & (closest | (probability >= question.confidence)))
    rank = np.abs(bounds.runtime_s - (deadline_s or 0)) if closest else cost
    best = qualifying[np.argsort(rank[qualifying], kind="stable")[: question.limit]]
    options = [
        {
            "config": plain_config(config_at(predictor.domain, points.values[at])),
            "runtime_s": bounds.runtime_s[at],
            "prediction_interval": {"low_s": bounds.prediction_low_s[at], "high_s": bounds.prediction_high_s[at]},
            "deadline_probability": probability[at] if deadline_s else None,
            "cost": cost[at],
            "extrapolated": extrapolated,
        }
        for at, extrapolated in zip(best, predictor.domain.extrapolated(points[best]), strict=True)
    ]
    return {"feasible": bool(options), "cost_unit": "price" if question.prices else "core_hours", "options": options}


def _hourly_price(points: Points, prices: Prices | None) -> Floats:
    if np.isnan(points.resources).any():
        raise Invalid("A machine type in the space has no cores or memory in the catalogue, so it cannot be priced.")
    if prices is None:
        return points.total_cores
    return points.nodes * (prices.node_hour + points.cores * prices.core_hour + points.memory * prices.gb_hour)
