"""The simulator's tasks per second, against a SimPy model of the same network. Both in CPU time."""

import numpy as np

from benchmarks.mapreduce.simpy_model import SimPyCluster
from benchmarks.support import best_time_s, print_table
from runcast.simulation.job import SimulatedJob
from runcast.simulation.profile import Profile
from runcast.simulation.simulator import DEFAULT_THINK_TIME_S, jobs_per_replication, simulate

# SimPy's rate does not depend on the number of replications, so it runs only enough to be timed.
SIMPY_TASKS = 10_000


def map_reduce(maps: int, reduces: int) -> dict:
    map_stage = {"name": "map", "tasks": maps, "mean_s": 34, "max_s": 80}
    return _job(map_stage, {"name": "reduce", "tasks": reduces, "after": ["map"], "mean_s": 12.9, "max_s": 36.5})


def exponential(tasks: int, recorded: int) -> dict:
    """The hard case: tasks overtake each other all the time, so few are dealt at once."""
    return _job(
        {"name": "map", "tasks": tasks, "durations_s": np.random.default_rng(0).exponential(20, recorded).tolist()}
    )


def graph(stages: int, tasks: int) -> dict:
    random = np.random.default_rng(0)
    parents = [
        [str(parent) for parent in set(random.integers(max(0, n - 5), n, 2))] if n else [] for n in range(stages)
    ]
    return _job(
        *({"name": str(n), "tasks": tasks, "after": parents[n], "mean_s": 5, "max_s": 12} for n in range(stages))
    )


def _job(*stages: dict) -> dict:
    return {"slots": 60, "overhead_s": 4, "stages": list(stages)}


def cases() -> list[tuple[str, dict, int, int]]:
    paper = map_reduce(144, 151)
    return [
        *(("the paper's", paper, slots, 1) for slots in (20, 60, 120)),
        *(("MapReduce", map_reduce(8000, 2000), slots, 1) for slots in (20, 1000)),
        *(("MapReduce", map_reduce(80_000, 20_000), slots, 1) for slots in (20, 200, 1000)),
        *(("exponential tasks", exponential(100_000, 5000), slots, 1) for slots in (20, 200, 1000)),
        ("graph of 50 stages", graph(50, 200), 100, 1),
        *(("the paper's", paper, slots, users) for slots, users in ((20, 2), (60, 5), (120, 20))),
        ("graph of 10 stages", graph(10, 50), 100, 5),
        ("exponential tasks, replayed once", exponential(100_000, 100_000), 200, 1),
    ]


def simpy_rate(document: dict, slots: int, users: int) -> float:
    """Its durations are drawn off the clock, which the simulator's are not."""
    job, random = SimulatedJob.of(Profile.model_validate(document)), np.random.default_rng(0)
    turns = max(1, SIMPY_TASKS // (users * job.tasks))
    jobs_by_user = [
        [
            (random.exponential(DEFAULT_THINK_TIME_S), [s.tolist() for s in np.split(d, job.first_tasks[1:])])
            for d in drawn
        ]
        for drawn in job.draw(users, turns, random)
    ]
    repeats = 3 if job.tasks <= SIMPY_TASKS else 1
    return users * turns * job.tasks / best_time_s(lambda: SimPyCluster(document, slots).run(jobs_by_user), repeats)


def row(name: str, document: dict, slots: int, users: int) -> tuple[object, ...]:
    profile = Profile.model_validate(document)
    (estimate,) = simulate(profile, [slots], users)
    took_s = best_time_s(lambda: simulate(profile, [slots], users))
    rate = estimate.replications * jobs_per_replication(users) * profile.tasks / took_s
    peer = simpy_rate(document, slots, users)
    figures = f"{took_s * 1e3:.1f}", f"{rate / 1e6:.2f}", f"{peer / 1e6:.3f}", f"{rate / peer:.0f}"
    return name, f"{profile.tasks:,}", f"{slots:,}", users, estimate.replications, *figures


def main() -> None:
    header = ("job", "tasks", "slots", "users", "replications", "ms", "million tasks/s", "SimPy", "ratio")
    print_table("One call at the default precision", header, (row(*case) for case in cases()))


if __name__ == "__main__":
    main()
