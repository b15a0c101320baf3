"""Sets runs chosen by /suggest against runs drawn at random."""

from collections.abc import Sequence

import numpy as np

from benchmarks.scout import Job
from runcast.modeling.dataset import Run
from runcast.planning.questions import SuggestQuestion
from runcast.planning.suggesting import suggest, suggestion_scope

HIDDEN_SHARE = 1 / 3
RANDOM_DRAWS = 3


def trial(job: Job, seed: int) -> dict[str, tuple[float, float]]:
    """Each way's mean error on the hidden runs, and what its runs cost. Neither way may choose a hidden run."""
    random = np.random.default_rng([seed, *job.name.encode()])
    shuffled = [job.runs[at] for at in random.permutation(len(job.runs))]
    split = round(len(shuffled) * HIDDEN_SHARE)
    hidden, offered = shuffled[:split], shuffled[split:]
    ways = {
        "8 suggested, one at a time": [_suggested(job, offered, [1] * 8)],
        "8 suggested at once, with no runs yet": [_suggested(job, offered, [8])],
    }
    for count in (8, 12, 16):
        draws = (random.choice(len(offered), count, replace=False) for _ in range(RANDOM_DRAWS))
        ways[f"{count} random"] = [[offered[at] for at in draw] for draw in draws]
    return {way: tuple(np.mean([_score(job, shown, hidden) for shown in sets], axis=0)) for way, sets in ways.items()}


def _suggested(job: Job, offered: Sequence[Run], batches: Sequence[int]) -> list[Run]:
    shown: list[Run] = []
    for count in batches:
        question = SuggestQuestion(candidates=[run.config for run in offered], count=count)
        answer = suggest(job.dataset(shown), suggestion_scope(job.facts(shown), question), question)
        shown += [run for run in offered if run.config in answer.configs]
    return shown


def _score(job: Job, shown: Sequence[Run], hidden: Sequence[Run]) -> tuple[float, float]:
    predictor = job.train(shown)
    predicted_s = predictor.model.forecast(predictor.domain.encode([run.config for run in hidden], True)).runtime_s
    error = np.abs(predicted_s / [run.runtime_s for run in hidden] - 1).mean()
    return float(error), sum(job.cost(run.config, run.runtime_s) for run in shown)
