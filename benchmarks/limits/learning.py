"""`python -m benchmarks.limits.learning` makes app/runcast/estimating/weights.json again, from the public histories."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.limits.histories import histories
from runcast.common.arrays import Floats, Ints
from runcast.estimating.features import (
    JOB_FEATURES,
    NEIGHBOUR_FEATURES,
    OFFERS,
    RUNGS,
    Inputs,
    Neighbourhood,
    inputs_of,
)
from runcast.estimating.job import SiteJob
from runcast.estimating.network import WEIGHTS_FILE, Network
from runcast.estimating.replay import Timeline

HIDDEN, SUMMARY_HIDDEN = 32, 32
STEPS, BATCH, RATE, DECAY = 5000, 96, 0.01, 0.03
# Jobs taken from each history as it is, and from each copy of it that lacks some fields, as other sites' do.
SAMPLE, SAMPLE_WITHOUT = 7000, 900
WITHOUT = (("requested_s", "input_bytes"), ("name", "requested_memory_gb"))
# The loss: a ranked probability score, with this much extra weight on the upper tail, plus a log score for sharpness.
TAIL, SHARPNESS, BANDWIDTH = 0.5, 0.25, 0.15
_CHUNK = 16


@dataclass
class Examples:
    """Some jobs of one history, with about as many neighbours each."""

    inputs: Inputs
    truth: Floats
    order: Ints


def examples_of(jobs: Sequence[SiteJob], seed: int = 0) -> list[Examples]:
    rng = np.random.default_rng(seed)
    examples = list(_sample(jobs, SAMPLE, rng))
    for fields in WITHOUT:
        if any(getattr(jobs[0], field) for field in fields):
            stripped = [replace(job, **dict.fromkeys(fields)) for job in jobs]
            examples += _sample(stripped, min(SAMPLE_WITHOUT, len(jobs) // 3), rng)
    return examples


def _sample(jobs: Sequence[SiteJob], size: int, rng: np.random.Generator) -> Iterator[Examples]:
    chosen = set(rng.permutation(len(jobs))[:size].tolist())
    cases = [evidence for position, evidence in enumerate(Timeline(jobs)) if position in chosen and evidence.neighbours]
    cases.sort(key=lambda case: len(case.neighbours) + 8 * rng.random())
    for start in range(0, len(cases) - _CHUNK + 1, _CHUNK):
        chunk = cases[start : start + _CHUNK]
        inputs = inputs_of(Neighbourhood.of(chunk))
        inputs.neighbours, inputs.runtimes = inputs.neighbours.astype(np.float16), inputs.runtimes.astype(np.float32)
        truth = np.log([case.job.runtime_s for case in chunk], dtype=np.float32)
        yield Examples(inputs, truth, inputs.runtimes.argsort(axis=1).astype(np.int16))


def learn(sites: Sequence[list[Examples]], steps: int = STEPS, seed: int = 0) -> Network:
    """AdamW on standardised inputs. A history counts by the square root of its size."""
    rng = np.random.default_rng(seed)
    every = [chunk for site in sites for chunk in site]
    shares = np.concatenate([np.full(len(site), len(site) ** -0.5) for site in sites])
    draws = rng.choice(len(every), (steps, BATCH // _CHUNK), p=shares / shares.sum())
    scaling = _Scaling([every[index].inputs for index in draws[:50].ravel()])
    weights = _initial(rng)
    moments = {name: np.zeros((2, *matrix.shape), np.float32) for name, matrix in weights.items()}
    for step, drawn in enumerate(draws, 1):
        network = scaling.folded(weights)
        parts = [_gradient(network, every[index]) for index in drawn]
        gradient = scaling.unfolded({name: sum(part[name] for part in parts) for name in weights})
        norm = np.sqrt(sum((part**2).sum() for part in gradient.values())) / BATCH
        rate = RATE * min(step / 100, 1 - step / steps)
        for name, (mean, square) in moments.items():
            clipped = gradient[name] / (BATCH * max(1, norm))
            mean += 0.1 * (clipped - mean)
            square += 0.01 * (clipped**2 - square)
            change = mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-7)
            weights[name] -= rate * (change + (0 if "bias" in name else DECAY * weights[name]))
    return scaling.folded(weights)


def _initial(rng: np.random.Generator) -> dict[str, Floats]:
    def random(rows: int, columns: int, gain: float) -> Floats:
        return rng.normal(0, gain / np.sqrt(columns), (rows, columns))

    weights = {
        "neighbour_hidden": random(HIDDEN, NEIGHBOUR_FEATURES, 1),
        "job_hidden": random(HIDDEN, JOB_FEATURES, 0.3),
        "hidden_bias": np.zeros((HIDDEN, 1)),
        "hidden_offers": random(OFFERS, HIDDEN, 0.3),
        "summary_hidden": random(SUMMARY_HIDDEN, JOB_FEATURES + HIDDEN, 1),
        "summary_bias": np.zeros((SUMMARY_HIDDEN, 1)),
        "summary_rungs": random(RUNGS, SUMMARY_HIDDEN, 0.3),
        "rung_bias": np.zeros((RUNGS, 1)),
    }
    return {name: matrix.astype(np.float32) for name, matrix in weights.items()}


class _Scaling:
    """Standardising is linear, so it folds into the first layers and costs an estimate nothing."""

    def __init__(self, inputs: Sequence[Inputs]) -> None:
        neighbours = np.hstack([each.neighbours[:, each.present] for each in inputs]).astype(np.float32)
        jobs = np.hstack([each.jobs for each in inputs])
        summary = np.vstack([jobs, np.zeros((HIDDEN, jobs.shape[1]), np.float32)])
        self._layers = [
            (matrix, bias, values.mean(axis=1), np.maximum(values.std(axis=1), 0.7))
            for matrix, bias, values in (
                ("neighbour_hidden", "hidden_bias", neighbours),
                ("job_hidden", "hidden_bias", jobs),
                ("summary_hidden", "summary_bias", summary),
            )
        ]

    def folded(self, weights: dict[str, Floats]) -> Network:
        folded = dict(weights)
        for matrix, bias, mean, spread in self._layers:
            folded[matrix] = weights[matrix] / spread
            folded[bias] = folded[bias] - folded[matrix] @ mean[:, None]
        return Network(**folded)

    def unfolded(self, gradient: dict[str, Floats]) -> dict[str, Floats]:
        return gradient | {
            matrix: (gradient[matrix] - gradient[bias] * mean) / spread for matrix, bias, mean, spread in self._layers
        }


def _gradient(network: Network, examples: Examples) -> dict[str, Floats]:
    inputs = replace(examples.inputs, neighbours=examples.inputs.neighbours.astype(np.float32))
    hidden, summary, jobs, probabilities = network.run(inputs)
    count, width = inputs.present.shape
    slope = _loss_slope(probabilities, examples)
    scores = probabilities * (slope - np.vecdot(probabilities, slope)[:, None])

    rungs = scores[:, -RUNGS:].T
    to_jobs = (network.summary_rungs.T @ rungs) * (jobs > 0)
    offers = scores[:, :-RUNGS].reshape(count, OFFERS, width).transpose(1, 0, 2).reshape(OFFERS, -1)
    to_hidden = (network.hidden_offers.T @ offers).reshape(hidden.shape)
    to_hidden += (network.summary_hidden[:, JOB_FEATURES:].T @ to_jobs)[:, :, None] * inputs.prior
    to_hidden *= hidden > 0
    by_job = to_hidden @ np.ones(width, np.float32)
    return {
        "neighbour_hidden": to_hidden.reshape(HIDDEN, -1) @ inputs.neighbours.reshape(NEIGHBOUR_FEATURES, -1).T,
        "job_hidden": by_job @ inputs.jobs.T,
        "hidden_bias": by_job.sum(axis=1, keepdims=True),
        "hidden_offers": offers @ hidden.reshape(HIDDEN, -1).T,
        "summary_hidden": to_jobs @ summary.T,
        "summary_bias": to_jobs.sum(axis=1, keepdims=True),
        "summary_rungs": rungs @ jobs.T,
        "rung_bias": rungs.sum(axis=1, keepdims=True),
    }


def _loss_slope(probabilities: Floats, examples: Examples) -> Floats:
    """The loss's derivative by each candidate's probability."""
    misses = examples.inputs.runtimes - examples.truth[:, None]
    order = examples.order + np.arange(0, misses.size, misses.shape[1])[:, None]
    ordered = misses.take(order)
    below = probabilities.take(order).cumsum(axis=1)[:, :-1]
    # Between two candidates: the length that lies above the truth is scored against 1, and the rest against 0.
    lengths, above = np.diff(ordered), np.diff(np.maximum(ordered, 0))
    steps = (below * lengths - above) * (1 + TAIL / (np.maximum(1 - below, 0) + 0.004))
    slope = np.zeros_like(probabilities)
    slope.put(order[:, 1:], -steps.cumsum(axis=1))
    closeness = 1 / (1 + (misses / BANDWIDTH) ** 2)
    return slope - SHARPNESS * closeness / (np.vecdot(probabilities, closeness)[:, None] + 1e-3)


def save(network: Network) -> None:
    lines = (
        f'"{name}": {json.dumps(matrix.astype(float).round(4).tolist())}' for name, matrix in asdict(network).items()
    )
    Path(str(WEIGHTS_FILE)).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    save(learn([examples_of(jobs) for jobs in histories().values()]))
