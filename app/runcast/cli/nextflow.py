"""A Nextflow config with the time and memory of each process."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from runcast.cli import output
from runcast.client import Client
from runcast.client.sites import Estimate, SiteJob
from runcast.common.errors import Invalid, quote
from runcast.notation.slurm import LEAST_MB_PER_NODE, SHORTEST_LIMIT_S

# A selector is a regular expression, and these characters mean nothing in one.
_PROCESS = re.compile(r"[\w:]+")
_TELLS_OF_NEEDS = ("succeeded", "timed_out", "out_of_memory")
_OPENING = """\
// Written by `runcast sites nextflow`. Each list has the limit of the first try, and then those of the retries.
process {
    // Retries a task that was killed by a signal, or vanished without a status.
    errorStrategy = { task.exitStatus in ((130..145) + [104, Integer.MAX_VALUE]) ? 'retry' : 'finish' }
    maxRetries = 2"""


def config_for(client: Client, site: str, level: float | None) -> str:
    tasks = _by_process(client.jobs(site))
    if not tasks:
        raise Invalid(f"The site {quote(site)} has no finished task. Import a trace with `runcast sites import`.")
    questions = list(map(_question, tasks.values()))
    blocks = map(_block, questions, client.estimate_many(site, questions, level=level))
    return "\n".join([_OPENING, *(line for block in blocks for line in block), "}\n"])


def _by_process(jobs: Iterable[SiteJob]) -> dict[str, list[SiteJob]]:
    tasks: dict[str, list[SiteJob]] = {}
    for job in jobs:
        if job["name"] and job["status"] in _TELLS_OF_NEEDS:
            tasks.setdefault(job["name"], []).append(job)
    if odd := [name for name in tasks if not _PROCESS.fullmatch(name)]:
        output.note(f"Left out {len(odd):,}: names that no process can have, such as {quote(odd[0])}.")
    return {name: tasks[name] for name in sorted(tasks.keys() - odd)}


def _question(tasks: Sequence[SiteJob]) -> dict[str, Any]:
    """Later traces show this config's limits as requests, so only the largest request is the pipeline's own."""
    largest = {
        field: max((task[field] for task in tasks if task[field]), default=None)
        for field in ("requested_s", "requested_memory_gb", "input_bytes")
    }
    return {field: tasks[-1][field] for field in ("name", "user", "queue", "cores")} | largest


def _block(question: dict[str, Any], estimate: Estimate) -> Iterator[str]:
    yield f"\n    withName: '{question['name']}' {{"
    yield f"        // From {output.printable(estimate.basis)}."
    if estimate.time_limit_s:
        minutes = max(estimate.time_limit_s, SHORTEST_LIMIT_S) / 60
        yield _directive("time", minutes, (question["requested_s"] or 0) / 60, "min")
    if estimate.memory_limit_gb:
        megabytes = max(estimate.memory_limit_gb * 1024, LEAST_MB_PER_NODE)
        yield _directive("memory", megabytes, (question["requested_memory_gb"] or 0) * 1024, "MB")
    yield "    }"


def _directive(name: str, first: float, requested: float, unit: str) -> str:
    """The last try has all that the pipeline asked for, so that a task which would have fitted still does."""
    first = math.ceil(first)
    tries = ", ".join(f"{amount}.{unit}" for amount in (first, 2 * first, max(4 * first, math.ceil(requested))))
    return f"        {name} = {{ [{tries}][Math.min(task.attempt, 3) - 1] }}"
