import pytest

from tests.simulation.jobs import estimate, job, map_reduce, stage
from tests.support.service import expect, refusal


@pytest.fixture
def simulate(local_service):
    return lambda profile, **others: local_service.client.post("/v1/simulate", json={"profile": profile, **others})


def test_it_answers_for_each_size_in_the_order_asked(simulate):
    results = expect(simulate(map_reduce(), slots=[40, 20], users=1, think_time_s=10, seed=3))["results"]
    assert [each["slots"] for each in results] == [40, 20]
    direct = estimate(map_reduce(), 20, seed=3)
    assert results[1]["runtime_s"] == direct.runtime_s
    assert results[1]["confidence_interval"] == {"low_s": direct.low_s, "high_s": direct.high_s}


def test_the_size_is_the_profiles_unless_set_and_more_users_wait_longer(simulate):
    (alone,), (shared,) = (expect(simulate(map_reduce(), users=users))["results"] for users in (1, 4))
    assert alone["slots"] == 60
    assert shared["runtime_s"] > 1.5 * alone["runtime_s"]


def test_a_long_trace_is_taken(simulate):
    (result,) = expect(simulate(job(stage(tasks=300_000, durations_s=[1.25] * 300_000)), slots=1000))["results"]
    assert (result["runtime_s"], result["replications"]) == (375, 1)


@pytest.mark.parametrize(
    ("stages", "status", "said"),
    [
        ([stage("a", after=["b"], mean_s=1), stage("b", after=["a"], mean_s=1)], 422, "a cycle, 'a' -> 'b' -> 'a'"),
        ([stage("a", after=["a"], mean_s=1)], 422, "a cycle"),
        ([stage("a", after=["mpa"], mean_s=1)], 422, "'a' comes after 'mpa', an unknown stage"),
        ([stage(mean_s=1), stage(mean_s=2)], 422, "two stages are named 'map'"),
        ([stage(max_s=1)], 422, "stages[0]: the stage has no task durations"),
        ([stage(mean_s=2, max_s=1)], 422, "max_s (1) is below mean_s (2)"),
        ([stage(mean_s=2, durations_s=[1])], 422, "not both"),
        ([stage(durations_s=[])], 422, "durations_s"),
        ([stage(durations_s=[1, -1])], 422, "durations_s[1]"),
        ([stage(tasks=10**30, mean_s=1)], 413, "limit of 2,000,000 tasks"),
        ([stage(str(n), mean_s=1) for n in range(20_001)], 413, "20000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_job_that_cannot_run_is_refused_with_the_cause(simulate, stages, status, said):
    assert said in refusal(simulate(job(*stages)), status)


def test_a_request_past_a_limit_is_refused_with_the_limit(simulate):
    assert "limit is 10,000,000" in refusal(simulate(job(stage(tasks=10**6, mean_s=1)), users=2), 413)
    assert "100000" in refusal(simulate(map_reduce(), slots=[100_001]))
    assert "slots[0]" in refusal(simulate(map_reduce(), slots=[0]))
