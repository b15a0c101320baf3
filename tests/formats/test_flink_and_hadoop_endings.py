import json

import pytest

from tests.formats.files import flink_job, job_history


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    ("error", "kind"),
    [("Container is running beyond physical memory limits", "out_of_memory"), ("No such file /home/ann", "error")],
)
def test_a_failed_hadoop_job_is_stored_with_its_kind_of_failure(imported, binary, error, kind):
    (run,) = imported(job_history(binary, last="JOB_FAILED", error=error)).runs
    assert (run.status, run.failure_reason, run.runtime_s, run.profile) == ("failed", kind, 28, None)


@pytest.mark.parametrize(
    "logged", [b"[main] INFO caf\xe9\n", b'{"level": "INFO"}\n', b"2026-05-01 10:00:00,123 INFO\n"]
)
@pytest.mark.parametrize("prefix", ["", "[2026-05-01, 10:00:00] INFO - "])
def test_the_flink_clients_lines_are_found_after_long_logging(imported, logged, prefix):
    printed = f"{prefix}Job with JobID {1:032x} has finished.\n{prefix}Job Runtime: 2485 ms\n"
    assert imported(logged * 70_000 + printed.encode()).rows == [({}, 2.485)]


def test_printed_runs_under_a_fixed_id_are_all_read(imported):
    printed = "".join(f"Job with JobID {0:032x} has finished.\nJob Runtime: {ms} ms\n" for ms in (1000, 2000))
    assert imported(printed).rows == [({}, 1), ({}, 2)]


def test_a_short_stream_is_a_run_unless_a_savepoint_stopped_it(imported):
    job = flink_job() | {"job-type": "STREAMING"}
    assert "streaming mode" in imported(json.dumps(job)).answer.warnings[0]
    answers = {"": job, "/checkpoints": {"latest": {"savepoint": {"checkpoint_type": "SYNC_SAVEPOINT"}}}}
    archive = [{"path": f"/jobs/{job['jid']}{path}", "json": json.dumps(answer)} for path, answer in answers.items()]
    assert "was stopped" in imported.refusal(json.dumps({"archive": archive}))
