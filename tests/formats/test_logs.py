"""Hadoop, Flink, Slurm and hyperfine."""

import json

import pytest

from runcast.simulation.profile import Profile
from runcast.simulation.simulator import simulate
from tests.formats.files import flink_job, job_history, zipped

SACCT = """\
JobID|JobName|User|Partition|State|Elapsed|Timelimit|NNodes|NCPUS|ReqMem|End
7|align|ann|short|COMPLETED|1-02:00:00|2-00:00:00|2|16|64G|2024-01-31T17:30:00
7.batch|batch|||COMPLETED|1-02:00:00||1|8||2024-01-31T17:30:00
8_1|align|ann|short|REQUEUED|00:05|01:00:00|1|4|512Mc|Unknown
8_1|align|ann|short|COMPLETED|10:30|01:00:00|1|4|512Mc|Unknown
9|a|b|bob|long|TIMEOUT|01:00:02|01:00:00|2|8|48Gn|Unknown
10|align|ann|short|CANCELLED by 1001|00:10:00|01:00:00|1|4|1G|Unknown
11_[1-9%2]|align|ann|short|PENDING|00:00:00|UNLIMITED|1|0|0n|Unknown
"""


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


@pytest.mark.parametrize("ending", ["\n", "|\n", "\r\n"])
def test_sacct(imported, ending):
    result = imported(SACCT.replace("\n", ending), where=["name:align"])
    assert result.rows == [
        ({"nodes": 2, "cores": 8, "memory_gb": 32}, 93600),
        ({"nodes": 1, "cores": 4, "memory_gb": 2}, 630),
    ]
    assert sum(result.left_out.values()) == 5


def test_a_mix_of_slurm_jobs_is_told_apart_by_user_partition_and_limit(imported):
    assert "'align', 'a|b'" in imported.refusal(SACCT)
    run = imported(SACCT, where=["name:*"]).runs[-1]
    resources = {"nodes": 2, "cores": 4, "memory_gb": 48}
    assert run.config == resources | {"requested_s": 3600, "user": "bob", "partition": "long"}
    assert (run.status, run.runtime_s) == ("timed_out", 3602)


def test_one_job_without_a_dimension_does_not_cost_the_others_theirs(imported):
    jobs = [f"{n}|a|COMPLETED|01:00|{'4G' if n else '0n'}" for n in range(10)]
    result = imported("\n".join(["JobID|JobName|State|Elapsed|ReqMem", *jobs]))
    assert (result.rows, list(result.left_out.values())) == ([({"memory_gb": 4}, 60)] * 9, [1])
    assert imported("\n".join(["JobID|JobName|State|Elapsed|ReqMem", *jobs[:2]])).rows == [({}, 60)] * 2


def test_sacct_that_cannot_be_read_says_how_to_export_it(imported):
    assert "Line 8" in imported.refusal(SACCT[:-20])
    assert "sacct -P" in imported.refusal("JobID    JobName    State\n-------- ---------- -----\n7  a  COMPLETED\n")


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
