"""Flink jobs, from the REST API's /jobs/:id and /jobs/overview, or from what `flink run` prints."""

import re
from collections.abc import Iterator
from typing import Any

from runcast.formats.files import File, json_documents
from runcast.formats.jobs import Fact, LogFormat, LoggedJob, from_epoch_ms
from runcast.formats.reading import NoRuns, Remarks

_JOB_ID = re.compile(r'"jid"\s*:\s*"[0-9a-f]{32}"')
_SUBMITTED = re.compile(r"^Job has been submitted with JobID ([0-9a-f]{32})", re.MULTILINE)
_FINISHED = re.compile(r"^Job with JobID ([0-9a-f]{32}) has finished\.\s+Job Runtime: (\d+) ms", re.MULTILINE)
_ENDINGS = {"FAILED": "The Flink job failed.", "CANCELED": "The Flink job was cancelled."}


def _recognises(file: File) -> bool:
    if file.opening.startswith(("{", "[")):
        return bool(_JOB_ID.search(file.opening) or re.search(r'"subtasks"\s*:\s*\[\s*\{\s*"subtask"', file.opening))
    return bool(_SUBMITTED.search(file.opening) or _FINISHED.search(file.opening))


def _read(file: File, _: Remarks) -> Iterator[LoggedJob]:
    text = file.text()
    if not file.opening.startswith(("{", "[")):
        yield from _printed_jobs(text)
        return
    for document in json_documents(text):
        if "subtasks" in document:
            raise NoRuns("The file describes one vertex of a Flink job.", "Send the answer of /jobs/:id.")
        yield from map(_job, document if isinstance(document, list) else document.get("jobs", [document]))


def _job(about: dict[str, Any]) -> LoggedJob:
    job = LoggedJob(str(about["jid"]), {"name": str(about["name"])})
    if about["state"] != "FINISHED":
        job.unusable = _ENDINGS.get(about["state"], "The Flink job is still running.")
        return job
    job.runtime_s, job.finished_at = about["duration"] / 1000, from_epoch_ms(about["end-time"])
    if vertices := about.get("vertices"):
        job.facts["parallelism"] = float(max(vertex["parallelism"] for vertex in vertices))
    return job


def _printed_jobs(text: str) -> Iterator[LoggedJob]:
    runtimes_ms = dict(_FINISHED.findall(text))
    for job_id in dict.fromkeys([*_SUBMITTED.findall(text), *runtimes_ms]):
        job = LoggedJob(job_id, {"name": "flink"}, int(runtimes_ms.get(job_id, 0)) / 1000)
        if f"Job failed (JobID: {job_id})" in text:
            job.unusable = _ENDINGS["FAILED"]
        elif job_id not in runtimes_ms:
            job.unusable = "The Flink client printed no runtime: the job was detached, or did not finish."
        yield job


FLINK = LogFormat(_recognises, _read, {"parallelism": Fact("cores", "the greatest parallelism of any vertex")})
