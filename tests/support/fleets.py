"""Made-up fleets of nightly Spark jobs whose truth is known, as event logs.

The truth comes from the plain list scheduler here, which shares nothing with Runcast's replay.
"""

import heapq
import math
import random
import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from statistics import median

import orjson

KINDS = ("busy", "few_tasks", "driver", "skewed")
CORES = 4
FIRST_NIGHT = datetime(2026, 1, 5, 2, tzinfo=UTC)
_NAMES = (
    "{job}",
    "{job}_{at:%Y-%m-%d}",
    "{job}-{at:%Y%m%d-%H%M%S}",
    "{job} {at:%d/%m/%Y}",
    "{job}_{uuid}",
    "{job}.scheduled__{at:%Y-%m-%dT%H:%M:%S}+00:00",
)
_DRAWS = 200


@dataclass(frozen=True)
class Stage:
    tasks: int
    task_s: float
    # The driver's time before it.
    delay_s: float
    # One task takes this many times as long as the others.
    skew: float = 1


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    style: str
    executors: int
    stages: tuple[Stage, ...]
    # The input's growth in a night, its scatter, and that of the cluster's speed, in logarithms.
    growth: float
    input_noise: float
    noise: float
    slower_from: int | None = None
    slowdown: float = 1.3

    def run(self, night, executors, chance):
        """The input's relative size, each stage's tasks as (start, seconds), and the runtime."""
        size = math.exp(self.growth * night + chance.gauss(0, self.input_noise))
        pace = math.exp(chance.gauss(0, self.noise))
        pace *= self.slowdown if self.slower_from is not None and night >= self.slower_from else 1
        now_s, stages = 0.0, []
        for number, stage in enumerate(self.stages):
            # More input makes more splits, and larger partitions after a shuffle.
            count = stage.tasks if number or self.kind == "few_tasks" else max(round(stage.tasks * size), 1)
            typical_s = stage.task_s * pace * size * stage.tasks / count
            durations = [typical_s * chance.lognormvariate(0, 0.12) for _ in range(count)]
            durations[stage.tasks // 7 % count] = typical_s * stage.skew
            free_at, tasks = [now_s + stage.delay_s * pace] * (executors * CORES), []
            for seconds in durations:
                tasks.append((heapq.heapreplace(free_at, free_at[0] + seconds), seconds))
            stages.append(tasks)
            now_s = max(free_at)
        return size, stages, now_s + 2

    def log(self, night, executors=None):
        chance, executors = random.Random(f"{self.name} {night}"), executors or self.executors
        size, stages, runtime_s = self.run(night, executors, chance)
        at = FIRST_NIGHT + timedelta(days=night, seconds=chance.randrange(600))
        name = self.style.format(job=self.name, at=at, uuid=uuid.UUID(int=chance.getrandbits(128), version=4))
        commit = "b2" if self.slower_from is not None and night >= self.slower_from else "a1"
        events = _events(name, f"app-{chance.getrandbits(48)}", at, executors, size, stages, runtime_s, commit)
        return b"".join(orjson.dumps({"Event": f"SparkListener{kind}", **fields}) + b"\n" for kind, fields in events)


def make_fleet(jobs, nights, seed=0, slowed=0.2):
    chance = random.Random(seed)
    fleet = [_job(f"{KINDS[at % 4]}_q{at}", KINDS[at % 4], chance) for at in range(jobs)]
    for at in chance.sample(range(jobs), round(slowed * jobs)):
        fleet[at] = replace(fleet[at], slower_from=chance.randint(nights // 3, nights - max(nights // 5, 8)))
    return fleet


def write_logs(folder, fleet, nights):
    folder.mkdir(exist_ok=True)
    for number, job in enumerate(fleet):
        for night in range(nights):
            (folder / f"application_{1767570000 + night}_{number:04}").write_bytes(job.log(night))
    return folder


@cache
def true_runtimes_s(job, night, executors):
    chance = random.Random(night)
    return [job.run(night, executors, chance)[2] for _ in range(_DRAWS)]


def true_cost(job, night, executors):
    """Core-hours of a typical run."""
    return median(true_runtimes_s(job, night, executors)) * executors * CORES / 3600


def true_chance(job, night, executors, deadline_s):
    return sum(each <= deadline_s for each in true_runtimes_s(job, night, executors)) / _DRAWS


def best_executors(job, night, slack=1.25, confidence=0.9):
    """The fewest that are in time, which here are also the cheapest."""
    deadline_s, fewest = slack * median(true_runtimes_s(job, night, job.executors)), job.executors
    low = 1
    while low < fewest:
        middle = (low + fewest) // 2
        low, fewest = (
            (low, middle) if true_chance(job, night, middle, deadline_s) >= confidence else (middle + 1, fewest)
        )
    return fewest


def _job(name, kind, chance):
    executors = chance.choice((4, 6, 8, 12, 16, 20))
    slots, between = executors * CORES, chance.uniform

    def stage(waves, task_s, delay_s=(1, 4), skew=1):
        return Stage(max(round(slots * between(*waves)), 1), between(*task_s), between(*delay_s), skew)

    stages = {
        "busy": lambda: (stage((3, 6), (40, 90), (10, 30)), stage((2, 4), (30, 80))),
        "few_tasks": lambda: (stage((0.1, 0.4), (300, 900), (10, 30)), stage((0.05, 0.3), (100, 500))),
        "driver": lambda: (stage((1, 3), (10, 30), (200, 600)), stage((1, 2), (5, 25), (200, 700))),
        "skewed": lambda: (stage((1, 3), (20, 50), (10, 30)), stage((1, 3), (15, 40), skew=between(10, 30))),
    }[kind]()
    growth = chance.choice((0, 0, between(0.002, 0.01)))
    return Job(name, kind, chance.choice(_NAMES), executors, stages, growth, between(0, 0.06), between(0.02, 0.06))


def _events(name, app_id, at, executors, size, stages, runtime_s, commit):
    def ms(seconds):
        return round((at.timestamp() + seconds) * 1000)

    settings = {"spark.master": "yarn", "spark.executor.memory": "8g", "spark.app.commit": commit}
    yield "LogStart", {"Spark Version": "3.5.1"}
    yield "EnvironmentUpdate", {"Spark Properties": settings}
    yield "ApplicationStart", {"App Name": name, "App ID": app_id, "Timestamp": ms(0), "User": "etl"}
    for number in range(executors):
        about = {"Host": f"host-{number}", "Total Cores": CORES}
        yield "ExecutorAdded", {"Timestamp": ms(1), "Executor ID": str(number), "Executor Info": about}
    for stage, tasks in enumerate(stages):
        start_ms, end_ms = ms(tasks[0][0]), ms(max(map(sum, tasks)))
        where = {"Stage ID": stage, "Stage Attempt ID": 0}
        metrics = {"Input Metrics": {"Bytes Read": 0 if stage else round(size * 5e10 / len(tasks))}}
        yield "JobStart", {"Job ID": stage, "Submission Time": start_ms, "Stage IDs": [stage]}
        for index, (start_s, seconds) in enumerate(tasks):
            info = {"Index": index, "Attempt": 0, "Executor ID": str(index % executors)}
            info |= {"Launch Time": ms(start_s), "Finish Time": ms(start_s + seconds)}
            yield (
                "TaskEnd",
                where | {"Task End Reason": {"Reason": "Success"}, "Task Info": info, "Task Metrics": metrics},
            )
        times = {"Submission Time": start_ms, "Completion Time": end_ms}
        yield "StageCompleted", {"Stage Info": where | {"Number of Tasks": len(tasks), "Parent IDs": []} | times}
        yield "JobEnd", {"Job ID": stage, "Completion Time": end_ms, "Job Result": {"Result": "JobSucceeded"}}
    yield "ApplicationEnd", {"Timestamp": ms(runtime_s)}


@dataclass(frozen=True)
class Score:
    jobs: int
    workloads: int
    # Core-hours of one night: today's, what could be saved, what following the advice saves, and what it promised.
    cost: float
    possible: float
    found: float
    promised: float
    # Means over the jobs with advice.
    stated_chance: float
    true_chance: float
    slowdowns: int
    slowdowns_found: int
    false_alarms: int


def score(fleet, nights, items):
    """Against the night after the logs end, with each job's deadline at 1.25 times its true typical runtime.

    Advice that goes below the best size earns no more than that size does.
    """
    by_job = {job: next(item for item in items if item["workload"].split(".")[0] == job.name) for job in fleet}
    advised = {job: item["recommendation"] for job, item in by_job.items() if item["recommendation"]}

    def saving(job, executors):
        return true_cost(job, nights, job.executors) - true_cost(job, nights, executors)

    def chance(job):
        deadline_s = 1.25 * median(true_runtimes_s(job, nights, job.executors))
        return true_chance(job, nights, advised[job]["config"]["executors"], deadline_s)

    possible = {job: max(saving(job, best_executors(job, nights)), 0) for job in fleet}
    shifted = {job: item["drift"] for job, item in by_job.items() if item["drift"]}
    slowed = {job for job in fleet if job.slower_from is not None}
    return Score(
        jobs=len(fleet),
        workloads=len(items),
        cost=sum(true_cost(job, nights, job.executors) for job in fleet),
        possible=sum(possible.values()),
        found=sum(min(saving(job, each["config"]["executors"]), possible[job]) for job, each in advised.items()),
        promised=sum(each["monthly_saving"] for each in advised.values()) / 30,
        stated_chance=sum(each["deadline_probability"] for each in advised.values()) / max(len(advised), 1),
        true_chance=sum(map(chance, advised)) / max(len(advised), 1),
        slowdowns=len(slowed),
        slowdowns_found=sum(shifted[job]["factor"] > 1 for job in slowed & shifted.keys()),
        false_alarms=len(shifted.keys() - slowed),
    )
