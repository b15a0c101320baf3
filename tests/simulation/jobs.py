"""Job profiles for tests."""

import numpy as np

from runcast.simulation.profile import Profile
from runcast.simulation.simulator import simulate


def stage(name="map", tasks=1, after=(), **durations):
    return {"name": name, "tasks": tasks, "after": list(after), **durations}


def job(*stages, slots=60, overhead_s=0):
    return {"slots": slots, "overhead_s": overhead_s, "stages": list(stages)}


def map_reduce(maps=144, reduces=48, slots=60):
    stages = stage("map", maps, mean_s=20, max_s=35), stage("reduce", reduces, ["map"], mean_s=12, max_s=30)
    return job(*stages, slots=slots, overhead_s=4)


def exponential(mean_s, count=20_000):
    """Evenly spaced quantiles, which carry no sampling error."""
    return (-mean_s * np.log((np.arange(count) + 0.5) / count)).tolist()


def random_graph(random, most_stages=8, most_tasks=30, trace=lambda random, tasks: random.exponential(5, tasks)):
    """With a duration for each task, and its stages listed in any order."""
    stages = []
    for number in range(random.integers(1, most_stages + 1)):
        tasks = int(random.integers(1, most_tasks + 1))
        parents = [str(parent) for parent in range(number) if random.random() < 0.35]
        stages.append(stage(str(number), tasks, parents, durations_s=trace(random, tasks).tolist()))
    return job(*(stages[number] for number in random.permutation(len(stages))), overhead_s=float(random.uniform(0, 3)))


def estimate(document, slots, **settings):
    return simulate(Profile.model_validate(document), [slots], **settings)[0]
