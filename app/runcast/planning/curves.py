"""Runtime and cost along one dimension."""

from functools import partial

import numpy as np

from runcast.common.errors import Invalid, quote
from runcast.modeling.predictor import Predictor
from runcast.planning import notes
from runcast.planning.answers import Curve, ModelUsed, Omitted
from runcast.planning.appraisal import Appraiser
from runcast.planning.axes import CURVE_POINTS, between, check_count, counts_around
from runcast.planning.questions import CurveQuestion
from runcast.planning.scope import Filler, PlanningInputs, Scope, as_measured

MAX_POINTS = 20_000


def curve_scope(inputs: PlanningInputs, question: CurveQuestion) -> Scope:
    dimensions, over = inputs.dimensions, question.over
    if over not in dimensions.roles:
        raise Invalid(f"over: {quote(over)} is not a dimension. Choose one of: {', '.join(dimensions.roles)}.")
    filler: Filler = as_measured if dimensions.is_label(over) else between
    if over == inputs.replayed_dimension:
        filler = partial(counts_around, most=2 * CURVE_POINTS)
    scope = Scope.of(inputs, question, {over: filler}, last=over)
    check_count(scope.space.count, MAX_POINTS)
    return scope


def curve(predictor: Predictor, version: int, scope: Scope, question: CurveQuestion) -> Curve:
    points = Appraiser(predictor, scope, question).options(np.arange(scope.space.count))
    remarks = [
        *notes.on_risky(points),
        *notes.on_omitted(Omitted(0, scope.space.count - len(points)), scope.tariff.gap),
        *notes.on_unused_prices(scope.tariff.overruled),
    ]
    model: ModelUsed = {"version": version, "kind": predictor.kind}
    return Curve(question.over, scope.tariff.unit, model, question.level, scope.assumed, points, remarks)
