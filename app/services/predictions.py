"""Predictions, as the documents that schedulers receive."""

from collections.abc import Mapping, Sequence
from typing import Any

from app.errors import Invalid
from app.services.memory import Served

DEFAULT_LEVEL = 0.95
MAX_CONFIGS = 100_000


class NoAnswer(Invalid):
    code = "no-answer"


def predict(
    served: Served,
    configs: Sequence[Mapping[str, Any]],
    level: float = DEFAULT_LEVEL,
    deadline_s: float | None = None,
    pool_unseen: bool = False,
) -> list[dict[str, Any]]:
    """An error's `position` says which configuration it is about."""
    domain, rows = served.predictor.domain, []
    try:
        for config in configs:
            rows.append(domain.row(domain.dimensions.check(config), pool_unseen))
    except Invalid as error:
        raise Invalid(error.detail, position=len(rows)) from None
    points = domain.points(rows)
    forecast = served.predictor.model.forecast(points)
    label = served.label
    answers: list[dict[str, Any]] = []
    bounds = zip(*(column.tolist() for column in forecast.bounds(level)), domain.extrapolated(points), strict=True)
    for runtime, confidence_low, confidence_high, low, high, limit, extrapolated in bounds:
        if not (runtime > 0 and high >= runtime):
            raise NoAnswer(
                f"Version {served.version} ({served.predictor.kind}) has no runtime above zero for this configuration. "
                "Measure near it, or train another kind.",
                position=len(answers),
            )
        answers.append(
            {
                "runtime_s": runtime,
                "level": level,
                "confidence_interval": {"low_s": confidence_low, "high_s": confidence_high},
                "prediction_interval": {"low_s": low, "high_s": high},
                "time_limit_s": limit,
                "extrapolated": extrapolated,
                "model": label,
            }
        )
    if deadline_s is not None:
        for answer, probability in zip(answers, forecast.probability_within(deadline_s).tolist(), strict=True):
            answer["deadline_probability"] = probability
    return answers
