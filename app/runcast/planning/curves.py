"""Runtime and cost along one dimension."""

import numpy as np

from runcast.common.errors import Invalid, quote
from runcast.modeling.predictor import Predictor
from runcast.planning import notes
from runcast.planning.answers import Curve, ModelUsed, Omitted
from runcast.planning.appraisal import Appraiser
from runcast.planning.axes import between, check_count
from runcast.planning.questions import CurveQuestion
from runcast.planning.scope import PlanningInputs, Scope, as_measured

MAX_POINTS = 20_000


def curve_scope(inputs: PlanningInputs, question: CurveQuestion) -> Scope:
    dimensions, over = inputs.dimensions, question.over
    if over not in dimensions.roles:
        raise Invalid(f"over: {quote(over)} is not a dimension. Choose one of: {', '.join(dimensions.roles)}.")
    scope = Scope.of(inputs, question, {over: as_measured if dimensions.is_label(over) else between}, last=over)
    check_count(scope.space.count, MAX_POINTS)
    return scope


def curve(predictor: Predictor, version: int, scope: Scope, question: CurveQuestion) -> Curve:
    points = Appraiser(predictor, scope, question).options(np.arange(scope.space.count))
    remarks = notes.on_omitted(Omitted(0, scope.space.count - len(points)), scope.tariff.gap)
    return Curve(question.over, scope.tariff.unit, ModelUsed(version, predictor.kind), question.level, points, remarks)
