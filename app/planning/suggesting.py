"""What to measure next. A `gp` is fitted to all runs so far, whatever model is live and however old it is."""

from dataclasses import replace
from functools import partial

import numpy as np

from app.arrays import Floats, Ints, Mask
from app.errors import Invalid
from app.modeling.dataset import Dataset, Run
from app.modeling.dimensions import plain_config
from app.modeling.domain import Domain
from app.modeling.evaluation import hold_out
from app.modeling.gp.model import GaussianProcess
from app.modeling.gp.options import Options
from app.modeling.kinds import fit
from app.modeling.points import Points
from app.planning import notes
from app.planning.answers import Estimate, Omitted, Suggestions
from app.planning.appraisal import known
from app.planning.design import most_instructive
from app.planning.questions import SuggestQuestion
from app.planning.scope import Facts, Scope, as_measured, measured_resources

# A larger space is stood in for by a sample of this many.
POOL = 600
# An error from fewer configurations is luck.
MIN_SCORED = 8


def suggestion_scope(facts: Facts, question: SuggestQuestion) -> Scope:
    fillers = measured_resources(facts.dimensions)
    if size := facts.dimensions.named("size"):
        fillers[size] = as_measured
    scope = Scope.of(facts, question, fillers)
    if scope.tariff.gap and question.budget is not None:
        raise Invalid(scope.tariff.gap)
    return scope


def suggest(dataset: Dataset, scope: Scope, question: SuggestQuestion) -> Suggestions:
    failed = np.concatenate([scope.record.only_failed(block) for block in scope.space.blocks()])
    failed &= not question.include_failed
    untried = ~np.concatenate([scope.record.tried(block) for block in scope.space.blocks()]) & ~failed
    numbers = _sample(~failed, untried, question.seed)
    pool = scope.space.points(numbers)
    # Only once everything has been tried is a repeat worth more than nothing.
    chosen, runtime_s = _choose(dataset, scope, pool, untried[numbers] | (not untried.any()), question)
    points, has_runs = pool[chosen], bool(dataset.configs)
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


def _sample(usable: Mask, untried: Mask, seed: int) -> Ints:
    """Both kinds: the tried are part of what must be predicted well, and may be nearly all."""
    random = np.random.default_rng(seed)
    groups = (np.flatnonzero(untried), np.flatnonzero(usable & ~untried))
    wanted = (POOL, max(POOL - len(groups[0]), POOL * len(groups[1]) // max(int(usable.sum()), 1)))
    picks = [
        random.choice(group, min(len(group), size), replace=False) for group, size in zip(groups, wanted, strict=True)
    ]
    return np.sort(np.concatenate(picks))


def _choose(
    dataset: Dataset, scope: Scope, pool: Points, open_to: Mask, question: SuggestQuestion
) -> tuple[Ints, Floats]:
    """Positions in the pool, and the runtimes expected there."""
    if not len(pool):
        return np.empty(0, dtype=np.intp), np.empty(0)
    first: list[int] = []
    if not dataset.configs:
        # The prior alone places the others around a first run, whose result does not matter to that.
        first = [_central(pool, open_to)]
        dataset = Dataset.of(
            dataset.dimensions, [Run(scope.space.configs(pool[np.array(first)])[0], 1.0)], dataset.machines
        )
        open_to[first] = False
    domain = _with_labels_of(scope.space.domain, dataset.domain)
    model = _fit(dataset, domain, question.seed)
    points = scope.space.translator(domain, pool_unseen=False)(pool)
    runtime_s = model.forecast(points).runtime_s
    costs = scope.tariff.cost(pool, runtime_s)
    costs = costs if np.isfinite(costs).all() else runtime_s * pool.nodes
    budget = np.inf if first or question.budget is None else question.budget
    covariance, count = model.covariance(points, points), question.count - len(first)
    chosen = np.array(first + most_instructive(covariance, model.run_variance, open_to, costs, count, budget), np.intp)
    return chosen, runtime_s[chosen]


def _central(pool: Points, open_to: Mask) -> int:
    logs = np.nan_to_num(np.log(pool.resources))
    return int(np.where(open_to, np.square(logs - logs.mean(axis=0)).sum(axis=1), np.inf).argmin())


def _with_labels_of(space: Domain, measured: Domain) -> Domain:
    """Gives each label that was never run a code of its own, so that running one is not taken to reveal the others."""
    labels = {name: list(dict.fromkeys([*known, *space.labels[name]])) for name, known in measured.labels.items()}
    return replace(measured, measured_labels=labels)


def _fit(dataset: Dataset, domain: Domain | None, seed: int) -> GaussianProcess:
    return GaussianProcess(fit("gp", dataset, Options(), seed).parameters, domain or dataset.domain)


def _held_out_error(dataset: Dataset, seed: int) -> float | None:
    scored = hold_out(dataset, partial(_fit, domain=None, seed=seed), seed)
    return scored.error if scored and len(scored.errors) >= MIN_SCORED else None
