import numpy as np
import pytest

from runcast.modeling import kinds
from runcast.modeling.dataset import Dataset, Run
from runcast.modeling.dimensions import Dimensions
from runcast.modeling.drift.comparison import Misses
from runcast.modeling.drift.leveling import level
from runcast.modeling.drift.shifts import likeliest_step, sustained_shift

DIMENSIONS = Dimensions({"vms": "nodes", "input": "size"})
NOISES = {
    "normal": lambda rng, count: rng.normal(0, 0.1, count),
    "heavy tails": lambda rng, count: 0.08 * rng.standard_t(3, count),
    "one in ten straggles": lambda rng, count: rng.normal(0, 0.1, count) + 0.7 * (rng.random(count) < 0.1),
}


def misses(log_ratios, doubt=0.3):
    return Misses(log_ratios, np.full(len(log_ratios), 0.1), np.full(len(log_ratios), doubt))


def fit_gp(dataset):
    parameters = kinds.fit("gp", dataset, kinds.options_type("gp")(), 0).parameters
    return kinds.load_model("gp", parameters, dataset.domain)


def history(factors, seed=0, own_sizes=False):
    rng = np.random.default_rng(seed)
    runs = []
    for position, factor in enumerate(factors):
        vms, size = float(rng.choice([2, 4, 8, 16])), rng.uniform(1, 4) if own_sizes else float(rng.choice([1, 2, 4]))
        runs.append(
            Run({"vms": vms, "input": size}, factor * 1000 * size / vms * rng.lognormal(0, 0.08), str(position))
        )
    return Dataset.of(DIMENSIONS, runs)


def leveled(dataset, flagged=(), posted=True):
    return level(dataset, np.full(len(dataset.run_ids), posted), flagged, fit_gp)


def predicted_s(dataset):
    return fit_gp(dataset).forecast(dataset.domain.encode([{"vms": 4.0, "input": 2.0}])).runtime_s[0]


@pytest.mark.parametrize("noise", NOISES)
def test_steady_runs_raise_an_alarm_in_at_most_one_stream_of_fifty(noise):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        # The curve itself is off by as much as the model says it may be.
        stream = misses(NOISES[noise](rng, 200) + rng.normal(0, 0.03))
        alarms += any(sustained_shift(stream[:end]) for end in range(2, 201, 2))
    assert alarms <= 2


@pytest.mark.parametrize("factor", [0.5, 1.4, 2])
def test_a_shift_is_flagged_within_twelve_runs(factor):
    rng = np.random.default_rng(0)
    streams = rng.normal(0, 0.1, (40, 112)) + np.log(factor) * (np.arange(112) >= 100)
    shifts = [shift for stream in streams if (shift := sustained_shift(misses(stream)))]
    assert len(shifts) >= 38
    assert np.median([shift.start for shift in shifts]) == 100
    assert np.median([shift.factor for shift in shifts]) == pytest.approx(factor, rel=0.03)


@pytest.mark.parametrize(
    "log_ratios", [[0] * 20 + [2] * 7, [0] * 20 + [1] * 10 + [0] * 5], ids=["too short", "already over"]
)
def test_a_bad_afternoon_is_no_drift(log_ratios):
    assert sustained_shift(misses(np.array(log_ratios, dtype=float))) is None


@pytest.mark.parametrize("noise", NOISES)
def test_a_steady_history_seldom_seems_to_have_a_step(noise):
    rng = np.random.default_rng(0)
    assert sum(likeliest_step(NOISES[noise](rng, 300)) is not None for _ in range(200)) <= 10


@pytest.mark.parametrize("own_sizes", [False, True])
def test_the_latest_third_twice_as_slow_prevails(own_sizes):
    result = leveled(history([1] * 80 + [2] * 40, own_sizes=own_sizes))
    assert [shift.start for shift in result.shifts] == [80]
    assert predicted_s(result.dataset) == pytest.approx(1000, rel=0.1)


def test_flagged_shifts_compound():
    result = leveled(history([1] * 60 + [2] * 30 + [0.5] * 10), flagged=[60, 90])
    assert [shift.factor for shift in result.shifts] == pytest.approx([2, 0.25], rel=0.1)
    assert predicted_s(result.dataset) == pytest.approx(250, rel=0.1)


def test_steady_imported_and_wrongly_flagged_histories_are_left_as_they_are():
    steady, shifted = history([1] * 120), history([1] * 80 + [2] * 40)
    assert leveled(steady, flagged=[100]).dataset is steady
    assert leveled(shifted, posted=False).dataset is shifted
