"""The simulator against what theory says."""

from functools import cache
from math import ceil, prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.simulation.jobs import estimate, exponential, job, random_graph, stage


def harmonic(count):
    return sum(1 / number for number in range(1, count + 1))


@pytest.mark.parametrize("slots", [1, 2, 20, 143, 144, 150, 151, 1000])
@pytest.mark.parametrize("durations", [{"mean_s": 10}, {"mean_s": 10, "max_s": 10}, {"durations_s": [10, 10]}])
def test_constant_tasks_run_in_exact_waves(slots, durations):
    document = job(stage("map", 144, **durations), stage("reduce", 151, ["map"], mean_s=3), overhead_s=4)
    result = estimate(document, slots)
    assert result.low_s == result.runtime_s == result.high_s == 4 + 10 * ceil(144 / slots) + 3 * ceil(151 / slots)


@pytest.mark.parametrize(("tasks", "slots"), [(10, 10), (50, 200), (40, 8), (300, 150), (5, 1)])
def test_exponential_tasks_take_the_harmonic_sum(tasks, slots):
    busy = min(tasks, slots)
    result = estimate(job(stage(tasks=tasks, durations_s=exponential(7))), slots, precision=0.008)
    assert result.runtime_s == pytest.approx(7 * ((tasks - busy) / busy + harmonic(busy)), rel=0.015)


@pytest.mark.parametrize(("users", "slots", "think_s"), [(2, 1, 10), (5, 1, 20), (8, 2, 12), (20, 3, 30), (6, 2, 0)])
def test_users_with_one_task_each_are_the_machine_repairman_model(users, slots, think_s):
    service_s = 4
    weights = [
        think_s ** (users - queued) * prod((users - n) * service_s / min(n + 1, slots) for n in range(queued))
        for queued in range(users + 1)
    ]
    throughput = np.average(np.minimum(np.arange(users + 1), slots), weights=weights) / service_s
    result = estimate(job(stage(durations_s=exponential(service_s))), slots, users=users, think_time_s=think_s)
    assert result.runtime_s == pytest.approx(users / throughput - think_s, rel=0.02)


def longest_path_s(document, length):
    stages = {each["name"]: each for each in document["stages"]}

    @cache
    def through(name):
        return length(stages[name]) + max(map(through, stages[name]["after"]), default=0)

    return max(map(through, stages))


@given(seed=st.integers(0, 2**32), slots=st.integers(1, 200), idle_share=st.sampled_from([0, 0.5, 1]))
def test_a_random_graph_ends_within_the_makespan_bounds(seed, slots, idle_share):
    def trace(random, tasks):
        return random.lognormal(0, 1.5, tasks) * (random.random(tasks) >= idle_share)

    document = random_graph(np.random.default_rng(seed), most_tasks=150, trace=trace)
    spread_s = sum(sum(each["durations_s"]) for each in document["stages"]) / slots
    critical_s = longest_path_s(document, lambda each: max(each["durations_s"]))
    in_series_s = longest_path_s(document, lambda each: sum(each["durations_s"]) / slots)
    runtime_s = estimate(document, slots).runtime_s - document["overhead_s"]
    # The upper bound is Graham's, for any schedule that leaves no slot idle while a task waits.
    assert max(spread_s, critical_s, in_series_s) - 1e-6 <= runtime_s <= spread_s + critical_s * (1 - 1 / slots) + 1e-6


@given(tasks=st.integers(2, 400), slots=st.integers(1, 500), share=st.floats(0, 1))
def test_a_mean_and_a_maximum_are_both_kept(tasks, slots, share):
    max_s = 10 * tasks**share
    result = estimate(job(stage(tasks=tasks, mean_s=10, max_s=max_s)), slots, precision=0.1)
    assert max(10 * tasks / slots, max_s) - 1e-6 <= result.runtime_s <= (10 * tasks - max_s) / slots + max_s + 1e-6
