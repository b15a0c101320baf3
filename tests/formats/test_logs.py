"""Hadoop, Flink and hyperfine."""

import json

import pytest

from runcast.simulation.profile import Profile
from runcast.simulation.simulator import simulate
from tests.formats.files import flink_job, job_history, zipped


@pytest.mark.parametrize("binary", [False, True])
def test_a_job_history_gives_a_run_and_a_profile(imported, binary):
    result = imported(job_history(binary))
    (run,) = result.runs
    assert (result.rows, run.id) == ([({"slots": 2, "input": 500}, 28)], "job_1_0001")
    assert [stage["durations_s"] for stage in run.profile["stages"]] == [[10, 10, 10], [5]]
    assert [each.runtime_s for each in simulate(Profile(**run.profile), [2, 3])] == pytest.approx([28, 18])
    assert imported(job_history(binary), set=["nodes:4"]).runs[0].config == {"nodes": 4, "input": 500}
    assert "killed" in imported.refusal(job_history(binary, last="JOB_KILLED"))
    assert "cut short" in imported.refusal(job_history(binary)[:-20])


def test_flink_jobs(imported):
    assert imported(json.dumps(flink_job())).rows == [({"parallelism": 4}, 1.5)]
    jobs = [flink_job(n, None, state) for n, state in enumerate(["FINISHED", "RUNNING", "CANCELED", "FAILED"], 1)]
    overview = imported(json.dumps({"jobs": jobs}), set=["parallelism:2"])
    assert (overview.rows, list(overview.left_out.values())) == ([({"parallelism": 2}, 1.5)], [1, 1, 1])
    both = zipped({"all.json": json.dumps({"jobs": jobs}), "one.json": json.dumps(flink_job())})
    assert imported(both).rows == [({"parallelism": 4}, 1.5)]


def test_what_the_flink_client_prints(imported):
    submitted = f"Job has been submitted with JobID {1:032x}\n"
    assert imported(f"{submitted}Job with JobID {1:032x} has finished.\nJob Runtime: 2485 ms\n").rows == [({}, 2.485)]
    assert "detached" in imported.refusal(submitted)


def hyperfine(version, *commands):
    results = []
    for threads in ("1", "2"):
        for command in commands:
            times, codes = [0.5 / int(threads)] * 3, [0, 0, 1]
            measurements = [
                {"time_wall_clock": {"value": seconds, "unit": "second"}, "exit_code": code}
                for seconds, code in zip(times, codes, strict=True)
            ]
            old = {"times": times, "exit_codes": codes, "parameters": {"threads": threads}}
            new = {"measurements": measurements, "parameters": {"threads": {"value": threads}}}
            results.append({"command": f"{command} -j {threads}"} | (old if version == 1 else new))
    return json.dumps(({"schema_version": version} if version > 1 else {}) | {"results": results})


@pytest.mark.parametrize("version", [1, 2])
def test_hyperfine(imported, version):
    result = imported(hyperfine(version, "make"))
    assert result.rows == [({"threads": 1}, 0.5)] * 2 + [({"threads": 2}, 0.25)] * 2
    assert (result.answer.dimensions, result.left_out) == ({"threads": "cores"}, {"The command failed.": 2})
    assert "'make -j *', 'ninja -j *'" in imported.refusal(hyperfine(version, "make", "ninja"))
