"""Slurm's accounting, as `sacct --parsable2` prints it."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache

from runcast.common.errors import Invalid, quote
from runcast.formats.files import File
from runcast.formats.jobs import Fact, LogFormat, LoggedJob
from runcast.formats.reading import Remarks
from runcast.formats.run import RunStatus
from runcast.notation.durations import clock_seconds
from runcast.notation.units import MEMORY_BYTES

_COMMAND = "sacct -P -X -o JobID,JobName,User,Partition,State,Elapsed,Timelimit,NNodes,NCPUS,ReqMem,End"
_STATUSES: dict[str, RunStatus] = {"COMPLETED": "succeeded", "TIMEOUT": "timed_out"}
_LABELS = ("user", "partition", "account", "qos")
# Users type these, and sacct quotes nothing.
_FREE_TEXT = ("jobname", "comment", "submitline", "constraints", "workdir", "admincomment", "extra")
_JOB_ID = re.compile(r"\d+([_+][\d\[][^|.]*)?(\.[^|]+)?")
_STATE = re.compile(r"([A-Z_]{4,})\+?( .*)?")
_MEMORY = re.compile(r"(\d+(?:\.\d+)?)([kmgtp]?)([cn]?)")
_COUNT = re.compile(r"(\d+(?:\.\d+)?)([km]?)")

Record = dict[str, str]


def _recognises(file: File) -> bool:
    header = set(file.opening.partition("\n")[0].strip().lower().split("|"))
    is_aligned = re.match(r"JobID\w* +\w.*\n-+ -+", file.opening)
    return bool(is_aligned or (header & {"jobid", "jobidraw"} and header & {"state", "elapsed", "elapsedraw"}))


def _read(file: File, remarks: Remarks) -> Iterator[LoggedJob]:
    # A requeued job has a record for each try, of which the last stands.
    jobs: dict[str, LoggedJob] = {}
    for record in _records(file.text().lstrip().split("\n")):
        job_id = record.get("jobid") or record["jobidraw"]
        if "." in job_id:
            remarks.leave_out("It is a step of a Slurm job.", f"{file.label}Job {job_id}")
            continue
        if job_id in jobs:
            remarks.leave_out("A later record has the same Slurm job id.", f"{file.label}Job {job_id}")
        jobs[job_id] = _job(job_id, record)
    if "jobname" not in file.opening.partition("\n")[0].lower():
        remarks.warn(f"{file.label}The sacct output has no JobName, so its applications cannot be told apart.")
    yield from jobs.values()


def _records(lines: Sequence[str]) -> Iterator[Record]:
    header = lines[0].strip().lower().split("|")
    if "state" not in header or not {"elapsed", "elapsedraw"} & set(header):
        raise Invalid(f"The sacct output needs bars between its columns, and State and Elapsed. Run: {_COMMAND}")
    may_wrap = next(filter(None, reversed(header))) in _FREE_TEXT[1:]
    for number, line in enumerate(lines[1:], 2):
        cells = line.rstrip("\r").split("|")
        if len(cells) == len(header) and _makes_sense(record := dict(zip(header, cells, strict=True))):
            yield record
        elif rejoined := next(filter(_makes_sense, _rejoined(header, cells)), None):
            yield rejoined
        elif line.strip() and line != lines[0] and not (may_wrap and not _JOB_ID.fullmatch(cells[0])):
            raise Invalid(
                f"Line {number} of the sacct output does not fit its header: {quote(line)}. "
                "If the file is cut short, export it again; otherwise remove the line."
            )


def _rejoined(header: Sequence[str], cells: list[str]) -> Iterator[Record]:
    """Extra cells come from bars in one of the texts."""
    if (extra := len(cells) - len(header)) > 0:
        for at in (header.index(name) for name in _FREE_TEXT if name in header):
            joined = [*cells[:at], "|".join(cells[at : at + extra + 1]), *cells[at + extra + 1 :]]
            yield dict(zip(header, joined, strict=True))


def _makes_sense(record: Record) -> bool:
    job_id, elapsed = record.get("jobid") or record.get("jobidraw", ""), record.get("elapsed", "INVALID")
    is_time = elapsed == "INVALID" or _seconds(elapsed) is not None
    return bool(_JOB_ID.fullmatch(job_id) and _STATE.fullmatch(record["state"]) and is_time)


def _job(job_id: str, record: Record) -> LoggedJob:
    job = LoggedJob(job_id, {"name": record.get("jobname", "slurm")})
    state = record["state"].split()[0].rstrip("+")
    job.runtime_s = _seconds(record.get("elapsed", "")) or float(record.get("elapsedraw") or 0)
    if state not in _STATUSES:
        job.unusable = f"The Slurm job's state is {state}."
    elif not job.runtime_s:
        job.unusable = "The Slurm job took no measurable time."
    else:
        job.status, job.finished_at = _STATUSES[state], _moment(record.get("end", ""))
        job.facts |= {name: record[name] for name in _LABELS if record.get(name)}
        job.facts |= {name: value for name, value in _resources(record).items() if value}
    return job


def _resources(record: Record) -> dict[str, float | None]:
    allocated = _trackable(record.get("alloctres", ""))
    nodes = _count(record.get("nnodes") or record.get("allocnodes") or allocated.get("node", ""))
    cpus = _count(record.get("ncpus") or record.get("alloccpus") or allocated.get("cpu", ""))
    memory_gb = _memory_gb(record.get("reqmem", ""), nodes, cpus) or _memory_gb(allocated.get("mem", ""), nodes, cpus)
    requested_s = _seconds(record.get("timelimit", "")) or 60 * _count(record.get("timelimitraw", ""))
    return {"nodes": nodes, "cores": cpus, "memory_gb": memory_gb, "requested_s": requested_s}


@lru_cache(4096)
def _trackable(text: str) -> dict[str, str]:
    return dict(item.partition("=")[::2] for item in text.split(","))


@lru_cache(4096)
def _count(text: str) -> float:
    count = _COUNT.fullmatch(text.lower())
    return float(round(float(count[1]) * MEMORY_BYTES[count[2] or "b"])) if count else 0


@lru_cache(4096)
def _memory_gb(text: str, nodes: float, cpus: float) -> float:
    """For the whole job. Before Slurm 21.08 a last letter says per CPU or per node."""
    if not (size := _MEMORY.fullmatch(text.lower())):
        return 0
    return float(size[1]) * MEMORY_BYTES[size[2] or "m"] / MEMORY_BYTES["g"] * {"c": cpus, "n": nodes, "": 1}[size[3]]


_seconds = lru_cache(2**16)(clock_seconds)


def _moment(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC)
    except ValueError:
        return None


SLURM = LogFormat(
    _recognises,
    _read,
    {
        "nodes": Fact("nodes", "NNodes"),
        "cores": Fact("cores", "NCPUS per node"),
        "memory_gb": Fact("memory", "ReqMem per node, in GB"),
        # Where names do not repeat, the time asked for is the best sign of a job's size.
        "requested_s": Fact("size", "Timelimit, in seconds", "mix"),
        "user": Fact("category", "User", "mix"),
        "partition": Fact("category", "Partition", "mix"),
        "account": Fact("category", "Account", "never"),
        "qos": Fact("category", "QOS", "never"),
    },
)
