"""A model's word on the configurations of a space."""

import math

import numpy as np

from runcast.common.arrays import Ints, Mask
from runcast.modeling.dimensions import plain_config
from runcast.modeling.forecast import Forecast
from runcast.modeling.points import Points
from runcast.modeling.predictor import Predictor
from runcast.planning.answers import Option, Risk, Span
from runcast.planning.questions import ModelSearch
from runcast.planning.scope import Scope


class Appraiser:
    def __init__(self, predictor: Predictor, scope: Scope, question: ModelSearch) -> None:
        self._predictor, self._scope, self._question = predictor, scope, question
        self._translate = scope.space.translator(predictor.domain, question.unseen == "pool")

    def forecast(self, points: Points) -> Forecast:
        return self._predictor.model.forecast(self._translate(points))

    def options(self, numbers: Ints) -> list[Option]:
        """In the order given, less those for which the model has no answer."""
        if not len(numbers):
            return []
        points, deadline_s = self._scope.space.points(numbers), self._question.deadline_s
        forecast, translated = self.forecast(points), self._translate(points)
        bounds = forecast.bounds(self._question.level)
        columns = zip(
            self._scope.space.configs(points),
            np.column_stack(bounds).tolist(),
            [None] * len(points) if deadline_s is None else forecast.probability_within(deadline_s).tolist(),
            self._scope.tariff.cost(points, bounds.runtime_s).tolist(),
            self._predictor.domain.extrapolated(translated),
            self._predictor.domain.extrapolation_factor(translated).round(3).tolist(),
            self._risks(points),
            bounds.answered.tolist(),
            strict=True,
        )
        return [
            Option(plain_config(config), s[0], Span(*s[1:3]), Span(*s[3:5]), s[5], chance, known(cost), *marks)
            for config, s, chance, cost, *marks, has_answer in columns
            if has_answer
        ]

    def memory_risks(self, points: Points) -> dict[Risk, Mask]:
        flags: dict[Risk, Mask] = {"low_memory": self._scope.record.low_memory(points)}
        if footprint := self._predictor.footprint:
            flags.update(footprint.flags(footprint.relative(points)).items())
        return flags

    def _risks(self, points: Points) -> list[list[Risk]]:
        flags: dict[Risk, Mask] = {"failed_before": self._scope.record.only_failed(points), **self.memory_risks(points)}
        return [[risk for risk, flagged in flags.items() if flagged[at]] for at in range(len(points))]


def known(cost: float) -> float | None:
    return cost if math.isfinite(cost) else None
