import numpy as np
import pytest

from runcast.modeling.forecast import Forecast, Tail


def plain(scales, log=True):
    scales = np.asarray(scales, dtype=float) * (1 if log else 100)
    center = np.full(len(scales), np.log(100) if log else 100.0)
    return Forecast(center, scales / 2, scales, 5.0, log, np.full(len(scales), 1.1))


def record(runtimes_s, timed_out=None):
    return Tail.of(plain([0.05] * len(runtimes_s)), np.asarray(runtimes_s), timed_out)


def with_slow_runs(count=200, share=0.15):
    return 100 * np.random.default_rng(0).lognormal(0, 0.05, count) * np.where(np.arange(count) < share * count, 3, 1)


@pytest.mark.parametrize("log", [True, False])
@pytest.mark.parametrize("scales", [[0.05], [0.01, 0.05, 0.1, 0.3]])
def test_quantiles_rise_and_the_probability_is_their_inverse(log, scales):
    forecast = plain(scales, log).lifted(record(with_slow_runs())).lifted(Tail.step(0.03, 5))
    levels = [0.2, 0.5, 0.51, 0.7, 0.85, 0.855, 0.9, 0.975, 0.99, 0.99999]
    quantiles = [forecast.quantile(level) for level in levels]
    assert (np.diff(quantiles, axis=0) > 0).all()
    for level, seconds in zip(levels, quantiles, strict=True):
        assert forecast.probability_within(seconds) == pytest.approx(level, abs=1e-5)


@pytest.mark.parametrize("log", [True, False])
def test_a_second_mode_is_in_the_limit_and_the_probability_and_not_in_the_median(log):
    forecast = plain([0.05], log).lifted(record(with_slow_runs()))
    assert forecast.quantile(0.5) == pytest.approx(100)
    assert 290 < forecast.quantile(0.95) < 330
    assert forecast.probability_within(200.0) == pytest.approx(0.85, abs=0.015)


def test_timed_out_runs_are_lower_bounds():
    runtimes_s = with_slow_runs()
    killed = plain([0.05]).lifted(record(np.minimum(runtimes_s, 150), runtimes_s > 150))
    assert killed.probability_within(150.0) == pytest.approx(0.85, abs=0.015)
    assert killed.quantile(0.99) > 300
    clean = with_slow_runs(share=0)
    early = plain([0.05]).lifted(record(np.append(clean, [10] * 50), np.arange(250) >= 200))
    assert early.quantile(0.99) == pytest.approx(plain([0.05]).lifted(record(clean)).quantile(0.99))


def test_widening_keeps_the_median_and_reaches_into_the_tail():
    forecast = plain([0.05, 0.05]).lifted(record(with_slow_runs()))
    wider = forecast.widened(variance=np.array([0, 0.09]))
    assert wider.runtime_s == pytest.approx(100)
    assert wider.run_scale == pytest.approx([0.05, np.hypot(0.05, 0.3)])
    assert wider.quantile(0.99)[0] == pytest.approx(forecast.quantile(0.99)[0])
    assert wider.quantile(0.99)[1] > 1.3 * forecast.quantile(0.99)[1]
    assert forecast.widened(2).upper_scale == pytest.approx(0.11)
