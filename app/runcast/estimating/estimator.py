"""From the evidence on jobs to their estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil, inf

import numpy as np

from runcast.estimating import records as r
from runcast.estimating.features import Neighbourhood
from runcast.estimating.history import Evidence
from runcast.estimating.job import SiteJob
from runcast.estimating.memory import memory_limits
from runcast.estimating.network import Network, shipped_network
from runcast.estimating.runtime import runtimes

DEFAULT_LEVEL = 0.99
# Estimates are cheapest about this many at a time, where the arrays still fit in the processor's cache.
BATCH = 64


@dataclass(slots=True)
class Estimate:
    runtime_s: float | None
    time_limit_s: float | None
    memory_limit_gb: float | None
    level: float
    basis: str


def estimate(evidence: Sequence[Evidence], level: float, network: Network | None = None) -> list[Estimate]:
    estimates: list[Estimate] = []
    for start in range(0, len(evidence), BATCH):
        batch = evidence[start : start + BATCH]
        near = Neighbourhood.of(batch)
        user, name = near.same[:2]
        counts = np.array([user & name, user, name, near.present]).sum(axis=2).T
        columns = (*runtimes(near, network or shipped_network(), level), *memory_limits(near, level), counts)
        estimates += map(partial(_estimate, level), batch, *(column.tolist() for column in columns))
    return estimates


def _estimate(
    level: float,
    evidence: Evidence,
    typical: float,
    limit: float,
    memory: float,
    least_memory: float,
    counts: list[int],
) -> Estimate:
    job = evidence.job
    request, memory_request = job.requested_s, job.requested_memory_gb
    if not evidence.neighbours:
        basis = "the job's own request" if request or memory_request else "nothing"
        return Estimate(request, request, memory_request, level, f"{basis}: no job of this site has ended yet")
    memory = max(min(ceil(1000 * memory) / 1000 or inf, memory_request or inf), round(least_memory, 3))
    return Estimate(
        min(round(typical, 1), request or inf),
        min(ceil(limit), request or inf),
        memory if memory < inf else round(least_memory, 3) or None,
        level,
        _basis(job, counts, int(evidence.numbers[r.CORES + 4])),
    )


def _basis(job: SiteJob, counts: list[int], in_flight: int) -> str:
    of_both, of_user, of_name, of_site = counts
    if job.user and job.name and of_both:
        count, whose = of_both, "of this user with this name"
    elif job.user and of_user:
        count, whose = of_user, "of this user"
    elif job.name and of_name:
        count, whose = of_name, "with this name"
    else:
        count, whose = of_site, "of this site"
    flight = f", and {in_flight:,} like it in flight" if in_flight else ""
    return f"{count} job{'s' * (count != 1)} {whose}{flight}"
