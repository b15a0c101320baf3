"""Searches a space for the configurations that best serve an objective, within a deadline and a budget."""

from typing import NamedTuple

import numpy as np

from runcast.common.arrays import Floats, Ints, Mask
from runcast.common.errors import Invalid
from runcast.modeling.points import Points
from runcast.modeling.predictor import Predictor
from runcast.planning import notes, ranking
from runcast.planning.answers import Omitted, Recommendation, Risk
from runcast.planning.appraisal import Appraiser
from runcast.planning.axes import counts_around, sizes_around
from runcast.planning.questions import Question
from runcast.planning.scope import PlanningInputs, Scope, measured_resources


class _Survey(NamedTuple):
    """What ranking needs of each configuration. The rest is worked out only for those that are shown."""

    score: Floats
    runtime_s: Floats
    cost: Floats
    # The larger of time needed over the deadline and cost over the budget: up to 1 qualifies.
    strain: Floats
    answered: Mask
    failed: Mask
    risky: Mask


def recommendation_scope(inputs: PlanningInputs, question: Question) -> Scope:
    fillers = measured_resources(inputs.dimensions)
    if replayed := inputs.replayed_dimension:
        fillers[replayed] = counts_around
    if question.objective == "size" and (size := inputs.dimensions.named("size")):
        fillers[size] = sizes_around
    scope = Scope.of(inputs, question, fillers)
    needs_cost = question.objective == "cost" or question.budget is not None
    if scope.tariff.gap and (needs_cost or scope.tariff.unit == "price"):
        raise Invalid(scope.tariff.gap)
    return scope


def recommend(predictor: Predictor, version: int, scope: Scope, question: Question) -> Recommendation:
    appraiser = Appraiser(predictor, scope, question)
    survey, risks = _survey(appraiser, scope, question)
    usable = np.flatnonzero(survey.answered & ~survey.failed & ~survey.risky)
    chosen = ranking.best(
        usable[survey.strain[usable] <= 1], question.limit, survey.score, survey.cost, survey.runtime_s
    )
    closest = chosen[:0] if len(chosen) else _nearest(appraiser, scope, usable, survey, question)
    options, nearest = appraiser.options(chosen), next(iter(appraiser.options(closest)), None)
    comparable = _comparable(usable, survey, np.concatenate([chosen, closest]), question)
    unanswered = ~survey.answered & ~survey.failed & ~survey.risky
    left_out = Omitted(int(survey.failed.sum()), int(unanswered.sum()), int(survey.risky.sum()))
    return Recommendation(
        feasible=bool(options),
        cost_unit=scope.tariff.unit,
        model={"version": version, "kind": predictor.kind},
        level=question.level,
        assumed=scope.assumed,
        options=options,
        frontier=appraiser.options(ranking.frontier(comparable, survey.cost, survey.runtime_s)),
        nearest=nearest,
        searched=scope.space.count,
        left_out=left_out,
        notes=[
            *(notes.on_best(options[0]) if options else [notes.on_nothing_qualifying(nearest, question)]),
            *notes.on_omitted(left_out, scope.tariff.gap, risks),
            *notes.on_unused_prices(scope.tariff.overruled),
        ],
    )


def _survey(appraiser: Appraiser, scope: Scope, question: Question) -> tuple[_Survey, list[Risk]]:
    """With the risks for which any configuration was left out."""
    score = ranking.scorer(scope.space.domain, question)
    found: set[Risk] = set()

    def look_at(points: Points) -> _Survey:
        bounds = appraiser.forecast(points).bounds(question.confidence)
        runtime_s, cost = bounds.runtime_s, scope.tariff.cost(points, bounds.runtime_s)
        failed, risky = scope.record.only_failed(points), np.zeros(len(points), np.bool_)
        for risk, flagged in ({} if question.include_risky else appraiser.memory_risks(points)).items():
            # Those that have failed go by `include_failed` alone.
            if (flagged & ~failed).any():
                risky |= flagged & ~failed
                found.add(risk)
        failed &= not question.include_failed
        strain = _strain(bounds.time_limit_s, cost, question)
        return _Survey(score(points, runtime_s, cost), runtime_s, cost, strain, bounds.answered, failed, risky)

    whole = _Survey(*(np.empty(scope.space.count, kind) for kind in (*[np.float64] * 4, *[np.bool_] * 3)))
    start = 0
    for points in scope.space.blocks():
        for column, part in zip(whole, look_at(points), strict=True):
            column[start : start + len(points)] = part
        start += len(points)
    return whole, sorted(found)


def _nearest(appraiser: Appraiser, scope: Scope, usable: Ints, survey: _Survey, question: Question) -> Ints:
    """The likeliest to meet the deadline, within the budget. If all are over it, the one that misses least."""
    affordable = usable if question.budget is None else usable[survey.cost[usable] <= question.budget]
    if question.deadline_s is None or not len(affordable):
        return ranking.best(usable, 1, survey.strain, survey.cost)
    chances = [appraiser.forecast(points).probability_within(question.deadline_s) for points in scope.space.blocks()]
    # Among hopeless ones, the quickest says more than the least certain.
    return ranking.best(affordable, 1, -np.concatenate(chances).round(4), survey.strain.round(4), survey.cost)


@np.errstate(over="ignore")
def _strain(time_limit_s: Floats, cost: Floats, question: Question) -> Floats:
    """A run meets the deadline with the confidence asked for exactly when its time limit at that level does."""
    strain = np.zeros(len(cost))
    if question.deadline_s is not None and question.objective != "closest":
        strain = time_limit_s / question.deadline_s
    if question.budget is not None:
        strain = np.maximum(strain, cost / max(question.budget, 1e-100))
    return strain


def _comparable(usable: Ints, survey: _Survey, shown: Ints, question: Question) -> Ints:
    """When the input size is what is sought, the frontier is that of the size found."""
    if question.objective != "size" or not len(shown):
        return usable
    same_size: Ints = usable[survey.score[usable] == survey.score[shown[0]]]
    return same_size
