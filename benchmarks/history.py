"""Shifts and kills in made-up nightly histories, over many seeds."""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.support import print_table
from runcast.modeling.dataset import Dataset
from runcast.modeling.drift.leveling import level
from runcast.modeling.drift.shifts import Shift, find_shifts
from runcast.modeling.drift.timeline import Timeline
from runcast.modeling.kinds import fit_model, options_type
from tests.support.histories import Nightly, typical_s

STEPS = {
    "1.3x": Nightly(0, 60, 1.3),
    "1.3x, input grows 1% a night": Nightly(0, 60, 1.3, growth=0.01),
    "1/1.3, input grows 1% a night with no scatter": Nightly(0, 60, 1 / 1.3, growth=0.01, jitter=0),
    "1.3x after only 20 nights, growing 0.5%": Nightly(0, 20, 1.3, growth=0.005),
    "3x after 200 nights, growing 1%": Nightly(0, 200, 3, growth=0.01),
    "1.3x, input scatters by 50%": Nightly(0, 60, 1.3, jitter=0.5),
    "1.3x, four clusters in turn": Nightly(0, 60, 1.3, growth=0.005, executors=(2, 4, 8, 16)),
    "1.5x, 10% of runs slow": Nightly(0, 60, 1.5, growth=0.005, slow_share=0.1),
}
STEADY = {
    "5% noise": Nightly(120),
    "20% noise, input grows 1% a night": Nightly(120, noise=0.2, growth=0.01),
    "input grows 1% a night with no scatter": Nightly(120, growth=0.01, jitter=0),
    "15% of runs take 3x": Nightly(120, slow_share=0.15, slow_by=(3, 3)),
    "30% take 2 to 4x, input grows 1% a night": Nightly(120, slow_share=0.3, growth=0.01),
}


def main(seeds: int = 200) -> None:
    steps(seeds)
    alarms(seeds)


def steps(seeds: int) -> None:
    rows = [(name, *_shares([_step(job, seed) for seed in range(seeds)])) for name, job in STEPS.items()]
    header = ("step", "reported within 5 runs", "date within 2 runs", "factor within 10%", "predictions within 10%")
    print_table(f"Steps, {seeds} histories each", header, rows)


def alarms(seeds: int) -> None:
    rows = [(name, *_shares([_alarms(job, seed) for seed in range(seeds)])) for name, job in STEADY.items()]
    print_table(f"False alarms, {seeds} histories each", ("history", "after any run", "after the last"), rows)


def _shares(outcomes: list[tuple[bool, ...]]) -> list[str]:
    return [f"{share:.1%}" for share in np.mean(outcomes, axis=0)]


def _shifts(dataset: Dataset) -> list[Shift]:
    return find_shifts(Timeline.of(dataset))


def _step(job: Nightly, seed: int) -> tuple[bool, ...]:
    """Whether it is reported after 5 runs; and after 10, whether its date, its factor and the predictions are right."""
    dataset = replace(job, nights=job.step_at + 10).dataset(seed)
    reported = bool(_shifts(dataset.before(job.step_at + 5)))
    if not (shifts := _shifts(dataset)):
        return reported, False, False, False
    sizes = 100 * (1 + job.growth) ** np.array([0, job.step_at / 2, job.step_at + 10])
    model = fit_model("gp", level(dataset, shifts), options_type("gp")(), 0)
    predicted_s = model.forecast(dataset.domain.encode([{"executors": 8.0, "input": s} for s in sizes])).runtime_s
    errors = np.abs(predicted_s / (job.factor * typical_s(sizes)) - 1)
    last = shifts[-1]
    return reported, abs(last.position - job.step_at) <= 2, abs(last.factor / job.factor - 1) < 0.1, errors.max() < 0.1


def _alarms(job: Nightly, seed: int) -> tuple[bool, bool]:
    dataset = job.dataset(seed)
    return any(_shifts(dataset.before(night)) for night in range(15, job.nights + 1)), bool(_shifts(dataset))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
