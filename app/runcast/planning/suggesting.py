"""What to measure next. A `gp` is fitted to all runs so far, whatever model is live and however old it is."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from runcast.common.arrays import Floats, Ints, Mask
from runcast.common.errors import Invalid
from runcast.modeling.dataset import Dataset, Run
from runcast.modeling.dimensions import plain_config
from runcast.modeling.domain import Domain
from runcast.modeling.evaluation import hold_out
from runcast.modeling.gp.model import GaussianProcess
from runcast.modeling.gp.options import Options
from runcast.modeling.kinds import fit
from runcast.modeling.points import Points
from runcast.planning import notes
from runcast.planning.answers import Estimate, Omitted, Suggestions
from runcast.planning.appraisal import known
from runcast.planning.design import Doubt, most_instructive, opening
from runcast.planning.questions import SuggestQuestion
from runcast.planning.scope import PlanningInputs, Scope, as_measured, measured_resources
from runcast.planning.steps import step_covariance

# A larger space is stood in for by a sample of this many.
POOL = 600
# An error from fewer configurations is luck.
MIN_SCORED = 8


class _Pool(NamedTuple):
    points: Points
    open_to: Mask
    failed: Mask


def suggestion_scope(inputs: PlanningInputs, question: SuggestQuestion) -> Scope:
    fillers = measured_resources(inputs.dimensions)
    if size := inputs.dimensions.named("size"):
        fillers[size] = as_measured
    scope = Scope.of(inputs, question, fillers)
    if scope.tariff.gap and question.budget is not None:
        raise Invalid(scope.tariff.gap)
    return scope


def suggest(dataset: Dataset, scope: Scope, question: SuggestQuestion) -> Suggestions:
    states = [(scope.record.tried(block), scope.record.only_failed(block)) for block in scope.space.blocks()]
    tried, failed = np.concatenate(states, axis=1)
    failed &= not question.include_failed
    untried = ~tried & ~failed
    numbers = _sample(tried, failed, question.seed)
    # Only once everything has been tried is a repeat suggested.
    open_to = untried if untried.any() else ~failed
    pool = _Pool(scope.space.points(numbers), open_to[numbers], failed[numbers])
    chosen, runtime_s = _choose(dataset, scope, pool, question)
    points, has_runs = pool.points[chosen], bool(dataset.configs)
    costs = scope.tariff.cost(points, runtime_s).tolist()
    return Suggestions(
        configs=[plain_config(config) for config in scope.space.configs(points)],
        estimates=list(map(Estimate, runtime_s.tolist(), map(known, costs))) if has_runs else None,
        hourly_costs=list(map(known, scope.tariff.hourly(points).tolist())),
        cost_unit=scope.tariff.unit,
        untried=int(untried.sum()),
        held_out_error=_held_out_error(dataset, question.seed) if question.with_error else None,
        notes=[
            *notes.on_suggestions(question, len(chosen), has_runs, all_tried=len(chosen) > 0 and not untried.any()),
            *notes.on_omitted(Omitted(int(failed.sum()), 0), scope.tariff.gap),
        ],
    )


def _sample(tried: Mask, failed: Mask, seed: int) -> Ints:
    """The untried are the choice, the tried must be predicted well too, and the failures are places to keep from."""
    random, succeeded = np.random.default_rng(seed), tried & ~failed
    share = succeeded.sum() / max((~failed).sum(), 1)
    groups = ((~tried & ~failed, POOL), (succeeded, math.ceil(POOL * share)), (tried & failed, POOL // 4))
    picks = (random.choice(np.flatnonzero(group), min(group.sum(), most), replace=False) for group, most in groups)
    return np.sort(np.concatenate(list(picks)))


def _choose(dataset: Dataset, scope: Scope, pool: _Pool, question: SuggestQuestion) -> tuple[Ints, Floats]:
    """Positions in the pool, and the runtimes expected there."""
    if not pool.open_to.any():
        return np.empty(0, dtype=np.intp), np.empty(0)
    first = [] if dataset.configs else [opening(_places(scope.space.domain, pool.points), pool.open_to, pool.failed)]
    if first:
        # The prior places the others around a first run, whatever that will take.
        (config,) = scope.space.configs(pool.points[np.array(first)])
        dataset = Dataset.of(dataset.dimensions, [Run(config, 1.0)], dataset.machines)
        pool.open_to[first] = False
    doubt, runtime_s = _knowledge(dataset, scope, pool, question.seed)
    costs = scope.tariff.cost(pool.points, runtime_s)
    costs = costs if np.isfinite(costs).all() else runtime_s * pool.points.nodes
    budget = np.inf if first or question.budget is None else question.budget
    others = most_instructive(doubt, ~pool.failed, pool.open_to, costs, question.count - len(first), budget)
    chosen = np.array(first + others, dtype=np.intp)
    return chosen, runtime_s[chosen]


def _knowledge(dataset: Dataset, scope: Scope, pool: _Pool, seed: int) -> tuple[Doubt, Floats]:
    domain = _with_labels_of(scope.space.domain, dataset.domain)
    model, points = _fit(dataset, domain, seed), scope.space.translator(domain, pool_unseen=False)(pool.points)
    covariance = model.covariance(points, points) + step_covariance(domain, points, dataset.points)
    # A failure teaches the model nothing. Unless it counted as a visit, its neighbours would be suggested in turn.
    doubt = Doubt(covariance, model.run_variance).after(np.flatnonzero(pool.failed).tolist())
    return doubt, model.forecast(points).runtime_s


def _places(domain: Domain, points: Points) -> Floats:
    parameters = [role == "parameter" for role in domain.dimensions.roles.values()]
    return np.column_stack([np.nan_to_num(np.log(points.resources)), points.values[:, parameters]])


def _with_labels_of(space: Domain, measured: Domain) -> Domain:
    """Gives each label that was never run a code of its own, so that running one is not taken to reveal the others."""
    labels = {name: list(dict.fromkeys([*known, *space.labels[name]])) for name, known in measured.labels.items()}
    return replace(measured, measured_labels=labels)


def _fit(dataset: Dataset, domain: Domain | None, seed: int) -> GaussianProcess:
    return GaussianProcess(fit("gp", dataset, Options(), seed).parameters, domain or dataset.domain)


def _held_out_error(dataset: Dataset, seed: int) -> float | None:
    scored = hold_out(dataset, partial(_fit, domain=None, seed=seed), seed)
    return scored.error if scored and len(scored.errors) >= MIN_SCORED else None
