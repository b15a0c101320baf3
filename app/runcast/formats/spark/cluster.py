"""The executors that an application had while its tasks ran."""

import re
from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats
from runcast.formats.spark.application import Application, Executor, ResourceProfile
from runcast.formats.timelines import busy_spans, peak
from runcast.notation.units import MEMORY_BYTES

# A fixed cluster that was there for less of the time than this did not really have its size.
_LEAST_PRESENCE = 0.8
_DEFAULT_MEMORY = "1g"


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
    last_ms = ends_ms.max()
    count = _size(added, removed, presence, last_ms)
    hosts = _size(*_hosts(executors, presence), last_ms)
    is_dynamic = application.settings.get("spark.dynamicAllocation.enabled", "").lower() == "true"
    if is_dynamic or presence.sum() < _LEAST_PRESENCE * count:
        count, hosts = max(round(presence.sum(), 1), 0.1), max(round(_hosts(executors, presence)[2].sum(), 1), 0.1)
    facts = {"executors": count, "hosts": min(hosts, count), "cores": count * (presence @ cores) / presence.sum()}
    profiles = [application.resource_profiles.get(each.resource_profile, ResourceProfile()) for each in executors]
    if memory_gb := _executor_memory_gb(application):
        each_gb = np.array([each.memory_mb / 1024 if each.memory_mb else memory_gb for each in profiles])
        facts["memory_gb"] = count * (presence @ each_gb) / presence.sum()
    task_cpus = np.array([each.task_cpus or float(application.settings.get("spark.task.cpus", 1)) for each in profiles])
    slots = presence @ np.maximum(cores // task_cpus, 1)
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


def _size(added: Floats, removed: Floats, presence: Floats, last_ms: float) -> float:
    """The most at once, but not counting both one that left and the one that replaced it."""
    most, has_left = peak(added, removed), removed < last_ms
    if not has_left.any():
        return most
    stayed = np.count_nonzero(~has_left & (presence > 0))
    return min(most, max(float(stayed), round(float(presence.sum())), 1))


def _hosts(executors: list[Executor], presence: Floats) -> tuple[Floats, Floats, Floats]:
    """When each host came and went, and its presence."""
    hosts: dict[str, tuple[float, float, float]] = {}
    for executor, share in zip(executors, presence, strict=True):
        came, went, longest = hosts.get(executor.host, (executor.added_ms, executor.removed_ms, share))
        hosts[executor.host] = min(came, executor.added_ms), max(went, executor.removed_ms), max(longest, share)
    added, removed, shares = np.array(list(hosts.values()), float).T
    return added, removed, shares


def _executor_memory_gb(application: Application) -> float | None:
    # In local mode the setting has no effect.
    is_local = re.match(r"local(\[|$)", application.settings.get("spark.master", ""))
    if is_local or not application.is_configured or application.executors.keys() == {"driver"}:
        return None
    setting = application.settings.get("spark.executor.memory", _DEFAULT_MEMORY)
    size = re.fullmatch(r"(\d+)([kmgt]?b?)", setting.lower())
    return int(size[1]) * MEMORY_BYTES[size[2] or "m"] / MEMORY_BYTES["g"] if size else None
