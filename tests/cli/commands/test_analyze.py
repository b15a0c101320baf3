from pathlib import Path

import pytest

from benchmarks.spark import sleeping
from tests.formats.spark_logs import Log
from tests.planning.nightly import read_job
from tests.support.service import expect


@pytest.fixture
def log(tmp_path):
    """Eight tasks on 64 slots."""
    path = tmp_path / "log"
    path.write_bytes(Log(executors=16, cores=4).wait(57).run([600] * 8).end())
    return path


def test_one_log_gives_the_size_to_use_and_why_with_no_service(offline, log):
    printed = offline("analyze", log).out
    assert "Took 11 min on executors=16" in printed
    assert "Use executors=2: about 11 min, at 88% less cost" in printed
    assert "--conf spark.executor.instances=2" in printed
    assert "No stage has more than 8 tasks, on 64 slots." in printed


def test_a_deadline_and_prices_change_the_advice(offline, log):
    answer = offline("analyze --json --deadline 1h --price core_hour=0.5", log).json()
    assert [size["config"]["executors"] for size in answer["sizes"]] == [1, 2, 4, 8, 12, 16, 24, 32, 64]
    assert (answer["cost_unit"], answer["today"]["cost"]) == ("price", pytest.approx(64 * 0.5 * 660 / 3600))
    hopeless = offline("analyze --json --deadline 5min", log).json()
    assert (hopeless["recommendation"], hopeless["settings"]) == (None, {})


def test_the_service_gives_the_same_analysis(offline, local_service, log):
    path = "/v1/workloads/analyzed"
    expect(local_service.client.post(f"{path}/imports", content=log.read_bytes()), 201)
    local_service.train(path)
    assert expect(local_service.client.get(f"{path}/analysis")) == offline("analyze --json", log).json()
    answer = expect(local_service.client.post(f"{path}/recommend", json={"deadline_s": 825}))
    assert answer["options"][0]["config"]["executors"] == 2
    assert answer["assumed"] == {"cores": 4, "memory_gb": 4, "input": 8000}
    sizes = [row["executors"] for row in expect(local_service.client.get(f"{path}/curve?_over=executors"))]
    assert sizes == list(range(1, 129))


def test_a_log_that_names_no_executors_is_sized_by_its_tasks_at_once(offline, tmp_path):
    log = Log(executors=4).run([100] * 4 + [10] * 4)
    log.lines = [line for line in log.lines if "ExecutorAdded" not in line]
    (tmp_path / "log").write_bytes(log.end())
    answer = offline("analyze --json", tmp_path / "log").json()
    assert (answer["config"]["slots"], answer["recommendation"]["config"]["slots"]) == (8, 5)


def test_what_cannot_be_analyzed_says_why(offline, tmp_path, log):
    (tmp_path / "runs.csv").write_text("nodes,runtime_s\n1,10\n")
    assert "Give a Spark event log" in offline("analyze", tmp_path / "runs.csv").failure()
    (tmp_path / "running").write_bytes(Log().run([1]).content())
    assert "no end event" in offline("analyze", tmp_path / "running").failure()
    (tmp_path / "other").write_bytes(Log("other", "app-2").run([1]).end())
    assert "several jobs" in offline("analyze", log, tmp_path / "other").failure()
    (tmp_path / "failed").write_bytes(Log().run([1], result="JobFailed").end())
    assert "The run failed" in offline("analyze", tmp_path / "failed").failure()
    assert "confidence" in offline("analyze --confidence 90", log).failure()


@pytest.mark.slow
def test_a_log_of_the_current_spark_gives_its_cache_and_its_scaling(offline, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    sleeping.run_local(sleeping.cached, 8, folder := tmp_path / "logs")
    (log,) = Path(folder).glob("[!.]*")
    answer = offline("analyze --json", log).json()
    runtimes_s = {size["config"]["cores"]: size["runtime_s"] for size in answer["sizes"]}
    # Three stages of eight tasks that each sleep for 1.5 s.
    assert runtimes_s[2] - runtimes_s[8] > 3 * 3 * 0.5
    assert runtimes_s[32] >= runtimes_s[8] * 0.99
    assert 30e6 < read_job(log.read_bytes()).profile.cached_bytes < 70e6


def test_executors_that_came_on_demand_cost_only_while_they_were_held(offline, tmp_path):
    log = Log(executors=0, settings={"spark.dynamicAllocation.enabled": "true"}).wait(897)
    for number in range(4):
        log.add_executor(number, cores=2, host=number)
    log.slots = 8
    (tmp_path / "log").write_bytes(log.run([899] * 2).end())
    answer = offline("analyze --json", tmp_path / "log").json()
    assert answer["today"]["cost"] == pytest.approx(8 * 900 / 3600, rel=0.01)
    assert (answer["settings"], answer["utilization"]) == (
        {"spark.dynamicAllocation.maxExecutors": 1},
        pytest.approx(0.25, rel=0.01),
    )
