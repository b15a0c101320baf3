"""The executors that an application had while its tasks ran."""

import re
from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats
from runcast.formats.spark.application import Application, Executor
from runcast.formats.timelines import busy_spans, peak
from runcast.notation.units import MEMORY_BYTES

# A fixed cluster that was there for less of the time than this did not really have its size.
_LEAST_PRESENCE = 0.8


@dataclass(frozen=True)
class Cluster:
    facts: dict[str, float]
    # None if the log has no executors.
    slots: float | None


def describe_cluster(application: Application, starts_ms: Floats, ends_ms: Floats) -> Cluster:
    if not (executors := _executors(application)):
        return Cluster({}, None)
    added, removed = np.array([(each.added_ms, each.removed_ms) for each in executors], float).T
    cores = np.array([each.cores for each in executors], float)
    presence = _presence(added, removed, starts_ms, ends_ms)
    if not presence.any():
        # Tasks ran, so the times of the executors' events cannot be right.
        presence = np.ones(len(executors))
    if not presence @ cores > 0:
        return Cluster({}, None)
    count, hosts = peak(added, removed), _hosts(executors, np.ones(len(executors)))
    is_dynamic = application.settings.get("spark.dynamicAllocation.enabled", "").lower() == "true"
    if is_dynamic or presence.sum() < _LEAST_PRESENCE * count:
        count, hosts = max(round(presence.sum(), 1), 0.1), max(round(_hosts(executors, presence), 1), 0.1)
    facts = {"executors": count, "hosts": min(hosts, count), "cores": count * (presence @ cores) / presence.sum()}
    if memory_gb := _executor_memory_gb(application):
        facts["memory_gb"] = count * memory_gb
    slots = presence @ np.maximum(cores // float(application.settings.get("spark.task.cpus", 1)), 1)
    return Cluster({name: float(value) for name, value in facts.items()}, round(float(slots), 3))


def _executors(application: Application) -> list[Executor]:
    others = [executor for name, executor in application.executors.items() if name != "driver"]
    if executors := others or list(application.executors.values()):
        return executors
    threads = re.match(r"local(?:\[(\d+)[],]|$)", application.settings.get("spark.master", ""))
    return [Executor("driver", int(threads[1] or 1), 0)] if threads else []


def _presence(added: Floats, removed: Floats, starts_ms: Floats, ends_ms: Floats) -> Floats:
    """For what share of the time in which tasks ran each executor was there."""
    firsts, lasts = busy_spans(starts_ms, ends_ms)
    edges = np.column_stack((firsts, lasts)).ravel()
    busy_until = np.repeat(np.append(0, np.cumsum(lasts - firsts)), 2)[1:-1]
    shares: Floats = np.interp(removed, edges, busy_until) - np.interp(added, edges, busy_until)
    return np.maximum(shares, 0) / max(busy_until[-1], 1)


def _hosts(executors: list[Executor], presence: Floats) -> float:
    longest: dict[str, float] = {}
    for executor, share in zip(executors, presence, strict=True):
        longest[executor.host] = max(share, longest.get(executor.host, 0))
    return sum(longest.values())


def _executor_memory_gb(application: Application) -> float | None:
    # In local mode the setting has no effect.
    is_local = re.match(r"local(\[|$)", application.settings.get("spark.master", ""))
    size = re.fullmatch(r"(\d+)([kmgt]?b?)", application.settings.get("spark.executor.memory", "").lower())
    return int(size[1]) * MEMORY_BYTES[size[2] or "m"] / MEMORY_BYTES["g"] if size and not is_local else None
