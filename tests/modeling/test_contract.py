"""What every kind of model must do."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from runcast.common.errors import CannotTrain
from runcast.modeling.dataset import Profiled
from runcast.modeling.domain import MachineSize
from runcast.modeling.kinds import KINDS, fit, load_model, options_type
from tests.modeling.trained import Unscored, dataset_of, grid, measure

ROLES = {"vms": "nodes", "input": "size"}
MEASURED = grid(vms=[2, 4, 8, 16], input=[10, 20, 40])
BETWEEN = grid(vms=[3, 6, 12], input=[15, 30])
PROFILE = {"slots": 8, "stages": [{"name": "map", "tasks": 200, "mean_s": 10, "max_s": 20}]}


def runtime(vms, input):
    return 100 * input / vms**0.9


def profiled(runs, roles=ROLES, machines=None):
    """With a job profile, so that every kind applies."""
    dataset = dataset_of(roles, runs, machines)
    return replace(dataset, described=Profiled(dataset.configs[len(dataset.configs) // 2], PROFILE))


@pytest.fixture(scope="module", params=list(KINDS))
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def runs():
    return measure(MEASURED, runtime, repeats=3)


@pytest.fixture(scope="module")
def model(kind, runs):
    return Unscored(profiled(runs), kind)


def test_it_recovers_a_known_curve(model):
    assert model.bounds(*BETWEEN).runtime_s == pytest.approx([runtime(**config) for config in BETWEEN], rel=0.08)


def test_it_is_repeatable(kind, runs, model):
    again = Unscored(profiled(runs), kind)
    assert (again.document, again.diagnostics) == (model.document, model.diagnostics)


def test_the_order_of_runs_does_not_matter(kind, runs, model):
    shuffled = [runs[row] for row in np.random.default_rng(0).permutation(len(runs))]
    np.testing.assert_allclose(Unscored(profiled(shuffled), kind).bounds(*BETWEEN), model.bounds(*BETWEEN), rtol=1e-6)


def test_the_unit_of_input_size_does_not_matter(kind, runs, model):
    def in_bytes(config):
        return {**config, "input": config["input"] * 2**30}

    rescaled = Unscored(profiled([(in_bytes(config), seconds) for config, seconds in runs]), kind)
    np.testing.assert_allclose(rescaled.bounds(*map(in_bytes, BETWEEN)), model.bounds(*BETWEEN), rtol=1e-3)


def test_a_batch_of_any_size_equals_its_points_one_by_one(model):
    singles = np.hstack([model.bounds(config) for config in BETWEEN])
    np.testing.assert_allclose(model.bounds(*BETWEEN * 1500), np.tile(singles, 1500), rtol=1e-9)
    assert np.shape(model.bounds()) == (6, 0)


def test_a_reloaded_model_equals_the_original(kind, runs, model):
    dataset = profiled(runs)
    original = load_model(kind, fit(kind, dataset, options_type(kind)(), seed=0).parameters, dataset.domain)
    np.testing.assert_array_equal(original.forecast(model.points(*BETWEEN)).bounds(0.95), model.bounds(*BETWEEN))


def test_intervals_nest_and_agree_with_the_deadline_probability(model):
    configs = [*BETWEEN, {"vms": 64, "input": 500}]
    narrow, wide = model.bounds(*configs, level=0.8), model.bounds(*configs, level=0.99)
    lows = [wide.prediction_low_s, narrow.prediction_low_s, narrow.confidence_low_s]
    highs = [narrow.confidence_high_s, narrow.prediction_high_s, wide.prediction_high_s]
    assert (np.diff([np.zeros(len(configs)), *lows, narrow.runtime_s, *highs], axis=0) > 0).all()
    assert model.predictor.model.forecast(model.points(*configs)).probability_within(
        wide.time_limit_s
    ) == pytest.approx(0.99)


def test_intervals_widen_outside_the_data(model):
    assert model.width(vms=6, input=30) < model.width(vms=6, input=80) < model.width(vms=6, input=800)
    assert model.width(vms=6, input=30) < model.width(vms=32, input=30) < model.width(vms=256, input=30)


def test_an_absurd_question_gets_finite_bounds_or_no_answer(model):
    bounds = np.array(model.bounds(*grid(vms=[1e-9, 1e18], input=[1e-9, 1e18])))
    answered = bounds[:, bounds[0] > 0]
    assert np.isfinite(answered).all()
    assert (answered >= 0).all()


def test_it_answers_for_machine_types_never_run_and_labels_never_seen(kind):
    machines = {f"m{cores}": MachineSize(cores, 4 * cores) for cores in (2, 4, 8, 16)}
    configs = grid(vms=[2, 4, 8], type=["m2", "m4", "m16"], codec="ab")
    runs = measure(configs, lambda vms, type, codec: 8000 / vms / machines[type].cores * (1.5 if codec == "b" else 1))
    model = Unscored(profiled(runs, {"vms": "nodes", "type": "machine", "codec": "category"}, machines), kind)
    assert model.runtime(vms=4, type="m8", codec="a") == pytest.approx(250, rel=0.15)
    assert model.width(vms=4, type="m4", codec="new") > model.width(vms=4, type="m4", codec="a")


def test_with_nothing_to_learn_from_it_refuses(kind):
    with pytest.raises(CannotTrain):
        fit(kind, dataset_of(ROLES, []), options_type(kind)(), seed=0)


def test_nine_in_ten_new_runs_fall_in_the_90_percent_interval(kind):
    """Over 20 data sets the share has a standard error of about 0.015."""
    held, widths = [], []
    for seed in range(20):
        model = Unscored(profiled(measure(MEASURED, runtime, noise=0.1, repeats=3, seed=seed)), kind)
        configs, seconds = zip(
            *measure(BETWEEN + MEASURED, runtime, noise=0.1, repeats=5, seed=100 + seed), strict=True
        )
        bounds = model.bounds(*configs, level=0.9)
        held.append((bounds.prediction_low_s <= seconds) & (seconds <= bounds.prediction_high_s))
        widths.append(bounds.prediction_high_s / bounds.prediction_low_s)
    assert 0.86 <= np.mean(held) <= 0.985
    # An interval that knew the curve and the noise would be 1.39 wide.
    assert np.median(widths) < 1.7


def test_serving_imports_neither_fitting_nor_its_libraries():
    imports = "; ".join(f"import {package}.model, {package}.options" for package in KINDS.values())
    listing = subprocess.run(
        [sys.executable, "-c", f"{imports}; import sys; print(*sys.modules)"],
        capture_output=True,
        text=True,
        check=True,
    )
    modules = set(listing.stdout.split())
    assert "scipy.special" in modules
    assert not modules & {
        "sklearn",
        "statsmodels",
        "scipy.stats",
        *(f"{package}.fitting" for package in KINDS.values()),
    }
