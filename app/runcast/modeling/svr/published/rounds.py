"""The algorithm's two loops."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.common.errors import CannotTrain
from runcast.modeling.dataset import Dataset
from runcast.modeling.svr.diagnostics import Round
from runcast.modeling.svr.features import TOTAL_CORES, resource_logs
from runcast.modeling.svr.options import Options
from runcast.modeling.svr.published.selection import MIN_POINTS, Attempt, attempt

MAX_POINTS = 2000
MAX_CONFIGURATIONS = 500


@dataclass(frozen=True)
class Sources:
    """What the knowledge base is filled from. `log_cores` has an entry for each configuration of the data set."""

    dataset: Dataset
    usual: list[float]
    log_cores: Floats
    simulated_log_cores: Floats = field(default_factory=lambda: np.empty(0))
    simulated_s: Floats = field(default_factory=lambda: np.empty(0))
    run_weight: int = 1

    @classmethod
    def of(cls, dataset: Dataset, usual: list[float]) -> "Sources":
        if len(dataset.configs) > MAX_CONFIGURATIONS:
            raise CannotTrain(
                f"The published algorithm takes at most {MAX_CONFIGURATIONS} configurations, and there are "
                f"{len(dataset.configs):,}. Train without published."
            )
        return cls(dataset, usual, resource_logs(dataset.points, usual)[:, TOTAL_CORES])

    def without_largest(self) -> "Sources":
        """Its runs are hidden. Its simulated point stays, as in the paper."""
        kept = self.log_cores < self.log_cores.max() - 1e-9
        return replace(self, dataset=self.dataset.only(kept), log_cores=self.log_cores[kept])


@dataclass(frozen=True)
class RoundsResult:
    model: Attempt
    rounds: list[Round]
    stopped: str


class Algorithm:
    """One seed's course. An attempt depends on its round and shuffle alone, so all thresholds can share them."""

    def __init__(self, sources: Sources, options: Options, seed: int) -> None:
        dataset, simulated = sources.dataset, len(sources.simulated_s)
        self._options, self._seed, self._simulated = options, seed, simulated
        self.runs, turns = _gathering_order(dataset, np.random.default_rng(seed))
        self._log_cores = np.concatenate(
            (sources.simulated_log_cores, sources.log_cores[dataset.config_of_run[self.runs]])
        )
        self._runtimes_s = np.concatenate((sources.simulated_s, dataset.runtimes_s[self.runs]))
        self._weights = np.where(np.arange(len(self._runtimes_s)) < simulated, 1, sources.run_weight)
        # The size of the knowledge base in each round. Round 0 is line 3, on simulated points alone.
        self._sizes: list[int] = (simulated + np.cumsum([0, *np.bincount(turns)])).tolist()
        self._attempt = cache(self._make_attempt)

    def run(self, iteration_threshold: float, stop_threshold: float) -> RoundsResult:
        model, rounds = None, []
        last = min(self._options.max_rounds, len(self._sizes) - 1)
        stopped = (
            "The runs were used up." if last == len(self._sizes) - 1 else f"The limit of {last} rounds was reached."
        )
        for number, size in enumerate(self._sizes[: last + 1]):
            if size > MAX_POINTS:
                stopped = f"The knowledge base reached its limit of {MAX_POINTS:,} points."
                break
            if size < MIN_POINTS:
                continue
            model, shuffles = self._reshuffle(number, iteration_threshold if number else np.inf)
            rounds.append(Round(number, size - self._simulated, shuffles, model.training_error, model.test_error))
            if number and model.error < stop_threshold:
                stopped = f"Training and test error were both under {stop_threshold:.0%}."
                break
        if model is None:
            raise CannotTrain(
                f"The published algorithm needs {MIN_POINTS} points to split into training, validation and test sets, "
                f"and has {self._sizes[last]}. Measure more runs, or train without published."
            )
        return RoundsResult(model, rounds, stopped)

    def _reshuffle(self, number: int, threshold: float) -> tuple[Attempt, int]:
        """The first attempt under the threshold. The paper's loop has no bound; this one then keeps the best."""
        attempts = []
        for shuffle in range(self._options.max_shuffles):
            attempts.append(self._attempt(number, shuffle))
            if attempts[-1].error < threshold:
                break
        return min(attempts, key=lambda each: each.error), len(attempts)

    def _make_attempt(self, number: int, shuffle: int) -> Attempt:
        known, random = slice(self._sizes[number]), np.random.default_rng([self._seed, number + 1, shuffle])
        return attempt(self._log_cores[known], self._runtimes_s[known], self._weights[known], self._options, random)


def _gathering_order(dataset: Dataset, random: np.random.Generator) -> tuple[Ints, Ints]:
    """The runs as rounds take them, one of each configuration at random, and the turn of each, from 0."""
    # Sorted first, so that the order in which runs were stored has no say.
    runs = np.lexsort((dataset.runtimes_s, dataset.config_of_run))
    configs = dataset.config_of_run[runs]
    runs = runs[np.lexsort((random.random(len(runs)), configs))]
    turns = np.arange(len(runs)) - (np.cumsum(dataset.counts) - dataset.counts)[configs]
    order = turns.argsort(kind="stable")
    return runs[order], turns[order]
