"""Data on which a Gaussian process is apt to break, or to be confidently wrong."""

import json

import numpy as np
import pytest

from tests.modeling.trained import Unscored, dataset_of, grid, measure

VMS = {"vms": "nodes"}
VMS_AND_INPUT = {"vms": "nodes", "input": "size"}


def test_parameters_may_be_negative_or_always_zero_and_no_resource_is_needed():
    runs = measure(grid(bias=range(-4, 5), unused=[0]), lambda bias, unused: 100 + 10 * bias)
    model = Unscored(dataset_of({"bias": "parameter", "unused": "parameter"}, runs))
    assert model.runtime(bias=-2.5, unused=0) == pytest.approx(75, rel=0.06)
    assert model.runtime(bias=-2.5, unused=-3) == pytest.approx(75, rel=0.25)
    assert model.width(bias=0, unused=3) > 2 * model.width(bias=0, unused=0)


def test_a_query_does_not_change_how_a_parameter_is_transformed():
    model = Unscored(dataset_of({"k": "parameter"}, measure(grid(k=[1, 2, 4, 8]), lambda k: 10 * k)))
    together = model.bounds({"k": 3}, {"k": 0}, {"k": -1e18})
    assert together.runtime_s[0] == pytest.approx(model.runtime(k=3))
    assert together.runtime_s[0] == pytest.approx(30, rel=0.06)
    assert np.isfinite(together).all()


def test_thousands_of_runs_at_sizes_of_their_own_make_a_small_model_that_uses_them_all():
    random = np.random.default_rng(0)
    configs = [{"vms": int(random.integers(1, 17)), "input": random.lognormal(20, 1)} for _ in range(2200)]

    def runtime(vms, input):
        return 30 + input / 1e6 / vms

    model = Unscored(dataset_of(VMS_AND_INPUT, measure(configs[:2000], runtime, noise=0.2)))
    errors = np.log(model.bounds(*configs[2000:]).runtime_s / [runtime(**config) for config in configs[2000:]])
    assert np.abs(errors).mean() < 0.015
    assert model.diagnostics["noise"] == pytest.approx(0.2, rel=0.2)
    later, seconds = zip(*measure(configs[2000:], runtime, noise=0.2, repeats=10, seed=1), strict=True)
    bounds = model.bounds(*later, level=0.9)
    held = (bounds.prediction_low_s <= seconds) & (seconds <= bounds.prediction_high_s)
    assert held.mean() == pytest.approx(0.9, abs=0.03)
    assert len(json.dumps(model.document)) < 150_000


def test_one_run_gives_intervals_that_hold_until_repeats_narrow_them():
    random, held = np.random.default_rng(0), []
    for noise in np.geomspace(0.02, 0.3, 60):
        first, *later = 100 * random.lognormal(0, noise, 21)
        bounds = Unscored(dataset_of(VMS, [({"vms": 4}, first)])).bounds({"vms": 4}, level=0.9)
        held.extend((bounds.prediction_low_s <= later) & (later <= bounds.prediction_high_s))
    assert np.mean(held) >= 0.87
    once, often = (Unscored(dataset_of(VMS, measure(grid(vms=[4]), lambda vms: 100, 0.02, n))) for n in (1, 10))
    assert often.width(vms=4) < 1.2 < 1.5 < once.width(vms=4)


@pytest.mark.parametrize("factor", [10, 0.1])
@pytest.mark.parametrize("edge", [1, 8])
def test_the_interval_covers_both_readings_of_a_wild_run_at_the_edge_of_four(edge, factor):
    runs = measure(grid(vms=[1, 2, 4, 8]), lambda vms: 800 / vms * (factor if vms == edge else 1))
    model = Unscored(dataset_of(VMS, runs))
    assert model.holds(800 / edge, vms=edge)
    assert model.holds(800 / edge * factor, vms=edge)


def test_leaving_the_line_on_which_the_cluster_always_grew_with_the_input_is_flagged_and_wide():
    def runtime(vms, input):
        return 600 * input / vms

    line = [{"vms": n, "input": n} for n in (1, 2, 4, 8, 16, 32)]
    model = Unscored(dataset_of(VMS_AND_INPUT, measure(line, runtime, repeats=3)))
    assert model.extrapolated(vms=2, input=32) == ["size_per_core"]
    assert model.holds(runtime(2, 32), vms=2, input=32)
    assert model.width(vms=2, input=32) > 5 > 1.4 > model.width(vms=6, input=6)


def test_a_dimension_that_never_varied_is_flagged_wide_and_reported_as_assumed():
    runs = measure(grid(vms=[1, 2, 4, 8, 16], input=[10]), lambda vms, input: 800 / vms, repeats=3)
    model = Unscored(dataset_of(VMS_AND_INPUT, runs))
    assert model.extrapolated(vms=4, input=40) == ["input"]
    assert all(model.holds(200 * 4**exponent, vms=4, input=40) for exponent in (0.5, 1, 2))
    assert [effect["assumed"] for effect in model.diagnostics["effects"]] == [False, True]
    assert "only assumed" in model.diagnostics["effects"][1]["text"]


def test_the_upper_bound_opens_for_scaling_that_turns_round_beyond_the_data():
    def runtime(vms):
        return 1000 / vms + 2 * vms

    model = Unscored(dataset_of(VMS, measure(grid(vms=[1, 2, 3, 4, 6, 8]), runtime, repeats=3)))
    assert model.extrapolated(vms=64) == ["vms"]
    assert all(model.holds(runtime(vms), vms=vms) for vms in (12, 16, 32, 64, 128))


def test_the_upper_bound_opens_for_a_memory_cliff_beyond_the_data():
    runs = measure(grid(vms=[2, 4, 8], input=[1, 2, 4, 8]), lambda vms, input: 100 * input / vms, repeats=3)
    model = Unscored(dataset_of(VMS_AND_INPUT, runs))
    assert model.extrapolated(vms=2, input=16) == ["input"]
    assert model.holds(3 * 800, vms=2, input=16)
    assert model.holds(8 * 3200, vms=2, input=64)
    assert model.bounds({"vms": 2, "input": 16}).prediction_low_s[0] > 800 / 1.5


def nightly(nights, seed=0):
    random = np.random.default_rng(seed)
    inputs = 100 * 1.005 ** np.arange(nights) * random.lognormal(0, 0.03, nights)
    return measure([{"vms": 8, "input": size} for size in inputs], lambda vms, input: 20 * input, 0.05, seed=seed)


@pytest.mark.parametrize("step", [1, 1.5, 3])
@pytest.mark.parametrize("vms", [4, 7, 8.01, 9, 16])
def test_off_the_only_cluster_ever_run_no_answer_is_surer_and_none_counts_on_a_gain(vms, step):
    runs = [(config, seconds * (step if night >= 45 else 1)) for night, (config, seconds) in enumerate(nightly(60))]
    model, inputs = Unscored(dataset_of(VMS_AND_INPUT, runs)), [50, 100, 120, 128, 135, 200]
    measured, asked = (model.bounds(*grid(vms=[each], input=inputs), level=0.9) for each in (8, vms))
    widths = [bounds.prediction_high_s / bounds.prediction_low_s for bounds in (measured, asked)]
    assert (widths[1] >= widths[0] * (1 - 1e-9)).all()
    if step == 1:
        assert (asked.prediction_high_s >= measured.prediction_high_s * 0.97).all()


def test_a_year_of_nights_makes_a_small_model():
    model = Unscored(dataset_of(VMS_AND_INPUT, nightly(365)))
    assert len(json.dumps(model.document)) < 30_000
    assert model.bounds(*grid(vms=[8], input=[100, 250, 600])).runtime_s == pytest.approx([2000, 5000, 12000], rel=0.03)
    assert model.diagnostics["noise"] == pytest.approx(0.05, rel=0.15)
    assert len(model.diagnostics["points"]) == 365


@pytest.mark.parametrize("exponent", [0, 2])
def test_binning_inputs_does_not_pass_their_effect_off_as_noise(exponent):
    runs = measure(grid(input=np.geomspace(1, 20, 300)), lambda input: 100 * input**exponent, noise=0.005)
    assert Unscored(dataset_of({"input": "size"}, runs)).diagnostics["noise"] == pytest.approx(0.005, rel=0.25)


def test_beyond_the_data_the_99_percent_limit_allows_for_a_surprise():
    model = Unscored(dataset_of(VMS, measure(grid(vms=[4, 5, 6, 7, 8, 9, 10]), lambda vms: 800 / vms, repeats=10)))
    limits = model.bounds({"vms": 8}, {"vms": 13}, level=0.99)
    within, beyond = limits.time_limit_s / limits.runtime_s
    assert within < 1.2 < 2.5 < beyond
    assert model.bounds({"vms": 13}, level=0.9).prediction_high_s < 1.35 * 800 / 13
