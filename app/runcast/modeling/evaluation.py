"""Scores any way of fitting on configurations that it was not shown."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.common.errors import CannotTrain
from runcast.modeling.dataset import Dataset
from runcast.modeling.kinds import Model
from runcast.modeling.points import UNSEEN

LEVEL = 0.9
FOLDS = 5
MIN_CONFIGURATIONS = 3
# Enough for a steady score. Large data reach it in fewer folds, and so in fewer fits.
MAX_CONFIGURATIONS = 400
# From this many configurations on, a fit spends its time in BLAS and libsvm, which let other threads run.
_WORTH_THREADS = 200


@dataclass(frozen=True)
class HeldOut:
    """One entry for each configuration scored. Where a model had no answer it is 100% off and holds no run."""

    configurations: Ints
    # Absolute error over the configuration's median runtime.
    errors: Floats
    runs: Ints
    # Runs inside the prediction interval at `LEVEL`.
    held: Ints

    @property
    def error(self) -> float:
        return float(self.errors.mean())

    @property
    def coverage(self) -> float:
        return float(self.held.sum() / self.runs.sum())

    def to_json(self) -> dict[str, Any]:
        return {"error": self.error, "coverage": self.coverage, "level": LEVEL, "configurations": len(self.errors)}


def hold_out(dataset: Dataset, fit: Callable[[Dataset], Model], seed: int) -> HeldOut | None:
    """Cross-validates `fit`; None if too few configurations could be scored.

    The folds depend on the seed and the configurations alone, so different fits meet the same ones.
    """
    scored = _score(dataset, folds(len(dataset.configs), seed), fit)
    return scored if scored and len(scored.errors) >= MIN_CONFIGURATIONS else None


def hold_out_largest(dataset: Dataset, fit: Callable[[Dataset], Model]) -> dict[str, HeldOut]:
    """Scores `fit` on `larger_clusters` and on `larger_inputs` than it was shown, where the data have enough sizes."""
    points, named = dataset.points, dataset.dimensions.named
    axes = {"larger_clusters": points.nodes if named("nodes") else points.cores, "larger_inputs": points.size}
    scored = {name: _score(dataset, _largest(values), fit) for name, values in axes.items()}
    return {name: result for name, result in scored.items() if result}


def shortfall(dataset: Dataset, model: Model) -> float:
    """The mean share by which `model` promises less than the timed-out runs had already taken."""
    if not dataset.timed_out:
        return 0.0
    points = dataset.domain.encode([run.config for run in dataset.timed_out], pool_unseen=True)
    shares = np.nan_to_num(model.forecast(points).runtime_s) / [run.runtime_s for run in dataset.timed_out]
    return float(np.maximum(1 - shares, 0).mean())


def folds(count: int, seed: int) -> list[Ints]:
    """Disjoint sets of configurations to hide, none more than about a fifth of them."""
    if count < MIN_CONFIGURATIONS:
        return []
    hidden = np.random.default_rng(seed).permutation(count)[:MAX_CONFIGURATIONS]
    return np.array_split(hidden, min(count, -(-FOLDS * len(hidden) // count)))


def _largest(values: Floats) -> list[Ints]:
    """One fold with the upper quarter of the distinct values, or none if there are under three."""
    levels = np.unique(values[~np.isnan(values)])
    return [np.flatnonzero(values >= levels[-max(1, len(levels) // 4)])] if len(levels) >= 3 else []


def _score(dataset: Dataset, hidden_sets: list[Ints], fit: Callable[[Dataset], Model]) -> HeldOut | None:
    from joblib import Parallel, cpu_count, delayed  # The API imports this module, and never scores.

    def attempt(hidden: Ints) -> tuple[Ints, Floats, Ints] | None:
        with suppress(CannotTrain):
            return _score_fold(dataset, hidden, fit)
        return None

    threads = min(len(hidden_sets), cpu_count(), 4) if len(dataset.configs) >= _WORTH_THREADS else 1
    scored = list(filter(None, Parallel(max(threads, 1), prefer="threads")(map(delayed(attempt), hidden_sets))))
    if not scored:
        return None
    configurations, errors, held = (np.concatenate(parts) for parts in zip(*scored, strict=True))
    return HeldOut(configurations, errors, dataset.counts[configurations], held)


def _score_fold(dataset: Dataset, hidden: Ints, fit: Callable[[Dataset], Model]) -> tuple[Ints, Floats, Ints]:
    shown = dataset.only(~np.isin(np.arange(len(dataset.configs)), hidden))
    domain = shown.domain
    points = domain.encode([dataset.configs[config] for config in hidden.tolist()], pool_unseen=True)
    # The service refuses a label that it never saw, so no score depends on one.
    labels = points.values[:, [domain.names.index(name) for name in domain.labels]]
    answerable = ~(labels == UNSEEN).any(axis=1)
    if not answerable.any():
        raise CannotTrain("Every hidden configuration has a label of its own.")
    hidden = hidden[answerable]
    bounds = fit(shown).forecast(points[answerable]).bounds(LEVEL)
    answered = bounds.runtime_s > 0
    errors = np.where(answered, np.abs(bounds.runtime_s / dataset.medians_s[hidden] - 1), 1.0)
    held = _runs_within(dataset, hidden, bounds.prediction_low_s, bounds.prediction_high_s)
    return hidden, errors, np.where(answered, held, 0)


def _runs_within(dataset: Dataset, configurations: Ints, low_s: Floats, high_s: Floats) -> Ints:
    limits = np.full((2, len(dataset.configs)), np.nan)
    limits[:, configurations] = low_s, high_s
    low_s, high_s = limits[:, dataset.config_of_run]
    within = (low_s <= dataset.runtimes_s) & (dataset.runtimes_s <= high_s)
    return np.bincount(dataset.config_of_run[within], minlength=len(dataset.configs))[configurations]
