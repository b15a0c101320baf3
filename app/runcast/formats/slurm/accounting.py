"""Jobs from sacct's records, of which one job may have many: steps, tries, sizes and components."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from runcast.common.errors import quote
from runcast.formats.files import File
from runcast.formats.reading import Remarks
from runcast.formats.slurm import cells, document, text
from runcast.formats.slurm.columns import Record
from runcast.notation.slurm import noted_request

WAITING = ("PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
UNDER_WAY = ("RUNNING", "SUSPENDED", "RESIZING", "CONFIGURING", "COMPLETING", "SIGNALING", "STAGE_OUT", "STOPPED")
# Slurm starts such a job again under the same id.
_INTERRUPTED = ("NODE_FAIL", "BOOT_FAIL", "PREEMPTED")
# A heterogeneous job has the first of these that any of its components has.
_PREVAILING = (*UNDER_WAY, *WAITING, "OUT_OF_MEMORY", "TIMEOUT", *_INTERRUPTED, "FAILED", "CANCELLED")


@dataclass(slots=True)
class SlurmJob:
    """CPUs, GPUs and memory are totals. Zero means unknown, but for GPUs. Times are seconds since 1970."""

    id: str
    cluster: str
    state: str
    name: str | None
    user: str
    partition: str
    account: str
    qos: str
    nodes: int
    cpus: int
    gpus: int | None
    memory_gb: float
    limit_s: float
    elapsed_s: float
    submitted_at: float | None
    started_at: float | None
    ended_at: float | None
    # What the user had asked for, if Runcast tightened it. The time may be infinite.
    own_limit_s: float = 0
    own_memory_gb: float = 0
    was_resized: bool = False
    # The ids of a heterogeneous job's components.
    components: Sequence[str] = ()
    # On its fullest node.
    peak_memory_gb: float = 0
    # Start, end and total memory of the steps that srun launched.
    launched: list[tuple[float, float, float]] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return self.state not in WAITING and self.state not in UNDER_WAY


def is_sacct(file: File) -> bool:
    return document.is_sacct_json(file) or text.is_sacct_text(file)


def read_accounting(file: File, remarks: Remarks) -> tuple[list[SlurmJob], list[str]]:
    """The jobs, and the ids of the steps that were folded into them. Jobs that share an id are in the file's order."""
    clock = cells.Clock(file.options.zone)
    by_id: dict[tuple[str, str], list[SlurmJob]] = {}
    steps = []
    for record in (document if document.is_sacct_json(file) else text).read_records(file):
        full_id = record.get("jobid") or record["jobidraw"]
        job_id, _, step = full_id.partition(".") if "[" not in full_id else (full_id, "", "")
        namesakes = by_id.setdefault((record.get("cluster", ""), job_id), [])
        if step:
            steps.append(full_id)
            if namesakes:
                _add_step(namesakes[-1], step, record, clock)
        elif (job := _job(job_id, record, clock)) and namesakes and _is_same_job(namesakes[-1], job):
            namesakes[-1] = _continued(namesakes[-1], job)
            remarks.leave_out("Another record tells how this Slurm job ended.", f"{file.label}Job {job_id}")
        else:
            namesakes.append(job)
    # In the last column, a line that was pasted in below a record cannot be told from more of its name.
    if broken := next((job for jobs in by_id.values() for job in jobs if "\n" in (job.name or "")), None):
        remarks.warn(
            f"{file.label}Job {broken.id} has a name of several lines, {quote(broken.name)}. "
            "If a line is not sacct's own, remove it."
        )
    if clock.assumed_utc:
        remarks.warn("sacct's times name no zone, so UTC was assumed. If it ran in another, give `timezone`.")
    if clock.unreadable:
        remarks.warn(f"Times such as {quote(clock.unreadable)} were not read. Run sacct with SLURM_TIME_FORMAT=%s.")
    return list(_with_components_joined([_settled(job) for jobs in by_id.values() for job in jobs])), steps


def _job(job_id: str, record: Record, clock: cells.Clock) -> SlurmJob:
    get = record.get
    tres = cells.trackable(get("alloctres") or get("reqtres", ""))
    nodes = cells.count(get("nnodes") or get("allocnodes", "")) or cells.count(tres.get("node", ""))
    asked_cpus = cells.count(get("reqcpus", ""))
    cpus = cells.count(get("ncpus") or get("alloccpus", "")) or cells.count(tres.get("cpu", "")) or asked_cpus
    job = SlurmJob(
        id=job_id,
        cluster=get("cluster", ""),
        state=record["state"].split()[0].rstrip("+"),
        name=get("jobname"),
        user=get("user", ""),
        partition=get("partition", ""),
        account=get("account", ""),
        qos=get("qos", ""),
        nodes=nodes,
        cpus=cpus,
        gpus=cells.gpus(record, nodes),
        memory_gb=cells.memory_gb(get("reqmem", ""), nodes, cpus) or cells.memory_gb(tres.get("mem", "")),
        limit_s=cells.seconds(get("timelimit", "")) or 60 * cells.count(get("timelimitraw", "")),
        elapsed_s=cells.seconds(get("elapsed", "")) or float(get("elapsedraw") or 0),
        submitted_at=clock.read(get("submit", "")),
        started_at=clock.read(get("start", "")),
        ended_at=clock.read(get("end", "")),
    )
    # Slurm keeps comments only if told to, but `runcast sbatch` also leaves its note on the command line.
    if noted := noted_request(get("comment", "")) or noted_request(get("submitline", "")):
        job.own_limit_s, job.own_memory_gb = noted[0], cells.memory_gb(noted[1] or "", nodes or 1, asked_cpus or cpus)
    return job


def _add_step(job: SlurmJob, step: str, record: Record, clock: cells.Clock) -> None:
    """MaxRSS is that of a step's largest task, and a node may hold several."""
    if job.state == "FAILED" and record["state"].startswith("OUT_OF_ME"):
        job.state = "OUT_OF_MEMORY"
    if not (largest := cells.memory_gb(record.get("maxrss", ""), bare_unit="b")):
        return
    nodes, tasks = cells.count(record.get("nnodes", "")) or 1, cells.count(record.get("ntasks", "")) or 1
    total = cells.memory_gb(cells.trackable(record.get("tresusageintot", "")).get("mem", ""), bare_unit="b")
    on_a_node = min(largest * math.ceil(tasks / nodes), max(total, largest) if total else math.inf)
    job.peak_memory_gb = max(job.peak_memory_gb, largest, _within_allocation(job, on_a_node))
    if step[0].isdigit() and (start := clock.read(record.get("start", ""))):
        job.launched.append((start, clock.read(record.get("end", "")) or math.inf, on_a_node * nodes))


def _within_allocation(job: SlurmJob, gigabytes: float) -> float:
    """A sum of peaks is too high if they did not coincide."""
    return min(gigabytes, job.memory_gb / (job.nodes or 1) or math.inf)


def _settled(job: SlurmJob) -> SlurmJob:
    """Steps that ran side by side held their memory together."""
    if len(job.launched) > 1:
        changes = sorted(change for start, end, size in job.launched for change in ((start, size), (end, -size)))
        together = max(accumulate(size for _, size in changes)) / (job.nodes or 1)
        job.peak_memory_gb = max(job.peak_memory_gb, _within_allocation(job, together))
    return job


def _is_same_job(earlier: SlurmJob, later: SlurmJob) -> bool:
    """Otherwise Slurm has used the id again."""
    if not earlier.has_ended or earlier.state in _INTERRUPTED:
        return earlier.user == later.user
    if earlier.submitted_at and later.submitted_at:
        return earlier.submitted_at == later.submitted_at
    is_repeat = (earlier.name, earlier.elapsed_s, earlier.ended_at) == (later.name, later.elapsed_s, later.ended_at)
    return is_repeat or not later.has_ended


def _continued(earlier: SlurmJob, later: SlurmJob) -> SlurmJob:
    if earlier.state == "RESIZING":
        # Each size has a record, with the time that was spent at it.
        elapsed_s = earlier.elapsed_s + later.elapsed_s
        return replace(earlier, state=later.state, elapsed_s=elapsed_s, ended_at=later.ended_at, was_resized=True)
    is_stale = earlier.has_ended and earlier.state not in _INTERRUPTED and not later.has_ended
    return earlier if is_stale else later


def _with_components_joined(jobs: Sequence[SlurmJob]) -> Iterator[SlurmJob]:
    groups: dict[tuple[str, str, int], list[SlurmJob]] = {}
    uses: dict[tuple[str, str], int] = {}
    for job in jobs:
        if "+" in job.id:
            use = uses[job.cluster, job.id] = uses.get((job.cluster, job.id), 0) + 1
            groups.setdefault((job.cluster, job.id.partition("+")[0], use), []).append(job)
        else:
            yield job
    yield from map(_joined, groups.values())


def _joined(parts: list[SlurmJob]) -> SlurmJob:
    first = min(parts, key=lambda part: int(part.id.partition("+")[2]))
    states = {part.state for part in parts}
    return replace(
        first,
        state=next((state for state in _PREVAILING if state in states), first.state),
        nodes=sum(part.nodes for part in parts),
        cpus=sum(part.cpus for part in parts),
        gpus=None if first.gpus is None else sum(part.gpus or 0 for part in parts),
        memory_gb=sum(part.memory_gb for part in parts),
        elapsed_s=max(part.elapsed_s for part in parts),
        ended_at=max((part.ended_at for part in parts if part.ended_at), default=None),
        was_resized=any(part.was_resized for part in parts),
        components=[part.id for part in parts],
        # Its nodes differ, so no one figure stands against the memory of each.
        peak_memory_gb=0,
    )
