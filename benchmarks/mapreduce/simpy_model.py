"""The closed network in SimPy, sharing no code with the simulator: its peer in tests and in the benchmark."""

import simpy


class SimPyCluster:
    """`profile` is a profile's JSON. A job is a pair: a think time, and a list of durations for each stage."""

    def __init__(self, profile: dict, slots: int) -> None:
        self.profile = profile
        self.clock = simpy.Environment()
        self.slots = simpy.Resource(self.clock, capacity=slots)
        # By (user, that user's job): the runtime, and by stage number too, when each task ended.
        self.runtimes_s: dict[tuple[int, int], float] = {}
        self.task_ends: dict[tuple[int, int, int], list[float]] = {}

    def run(self, jobs_by_user: list[list[tuple[float, list[list[float]]]]]) -> "SimPyCluster":
        for user, jobs in enumerate(jobs_by_user):
            self.clock.process(self._user(user, jobs))
        self.clock.run()
        return self

    def _user(self, user, jobs):
        for turn, (think_s, durations_s) in enumerate(jobs):
            yield self.clock.timeout(think_s)
            submitted_at = self.clock.now
            yield self.clock.timeout(self.profile.get("overhead_s", 0))
            stages = {}
            for number, stage in enumerate(self.profile["stages"]):
                work = self._stage((user, turn, number), stage.get("after", ()), stages, durations_s[number])
                stages[stage["name"]] = self.clock.process(work)
            yield self.clock.all_of(stages.values())
            self.runtimes_s[user, turn] = self.clock.now - submitted_at

    def _stage(self, key, parents, stages, durations_s):
        yield self.clock.all_of([stages[parent] for parent in parents])
        tasks = [self.clock.process(self._task(duration_s)) for duration_s in durations_s]
        yield self.clock.all_of(tasks)
        self.task_ends[key] = [task.value for task in tasks]

    def _task(self, duration_s):
        with self.slots.request() as turn:
            yield turn
            yield self.clock.timeout(duration_s)
        return self.clock.now
