"""What is remembered of a site: its latest jobs, filed by what a new job may have in common with them.

The contents depend only on which jobs were added, never on their order, so every replica and every restart agree.
"""

from bisect import bisect_left, insort
from collections.abc import Sequence
from heapq import heappush, heappushpop
from typing import NamedTuple

from runcast.estimating.job import SiteJob
from runcast.estimating.records import Traits, pack, traits_in, traits_of

# Remembered: a site's latest ended jobs, each user's last few however old, and the jobs in flight.
LATEST_JOBS = 100_000
LAST_OF_EACH_USER = 8
MAX_IN_FLIGHT = 200_000
# A job that has been in flight for longer has probably ended unreported.
STALE_AFTER_S = 30 * 86_400

# How many neighbours come from each of the groups in `_groups`.
_QUOTAS = (12, 8, 24, 8, 16, 14, 6, 6)
# The first few groups are also kept for the jobs in flight.
FLIGHT_GROUPS = 3


class Evidence(NamedTuple):
    """All that an estimate rests on. Later changes to the history leave it as it is."""

    job: SiteJob
    # The time of asking, the job's traits, then for each group in flight its size and oldest, middle and newest age.
    numbers: tuple[float, ...]
    # Records, newest first.
    neighbours: Sequence[bytes]

    @property
    def like_in_flight(self) -> int:
        """Of the same user and name."""
        return int(self.numbers[13])


class History:
    def __init__(self, capacity: int = LATEST_JOBS) -> None:
        self._capacity = capacity
        self._latest: list[bytes] = []
        self._ended: dict[int, list[bytes]] = {}
        self._last_of_user: dict[float, list[bytes]] = {}
        self._in_flight: dict[str, tuple[float, ...]] = {}
        self._submissions: dict[int, list[float]] = {}

    def add(self, job: SiteJob, at: float, sequence: int) -> None:
        """`sequence`, from 1, orders jobs with the same `at`. A job may be added often in flight, but once ended."""
        self._land(job.id)
        if job.in_flight:
            self.add_in_flight(job, at)
        elif has_run(job):
            traits = traits_of(job)
            self._remember(pack(job, traits, at, sequence), traits)

    def add_in_flight(self, job: SiteJob, at: float) -> None:
        """Reads only what is known at submission."""
        self._land(job.id)
        if len(self._in_flight) < MAX_IN_FLIGHT:
            groups = _groups(traits_of(job))[:FLIGHT_GROUPS]
            self._in_flight[job.id] = (at, *groups)
            for group in groups:
                insort(self._submissions.setdefault(group, []), at)

    def evidence(self, job: SiteJob, now: float) -> Evidence:
        traits = self._completed(traits_of(job))
        groups, ended = _groups(traits), self._ended
        neighbours = set(self._last_of_user.get(traits[0], ()))
        neighbours.update(*[ended[group] for group in groups if group in ended])
        numbers = [now, *traits]
        own = self._in_flight.get(job.id, ())
        for group in groups[:FLIGHT_GROUPS]:
            times = self._submissions.get(group, [])
            if group in own[1:]:
                times = times.copy()
                del times[bisect_left(times, own[0])]
            first = bisect_left(times, now - STALE_AFTER_S)
            if count := len(times) - first:
                numbers += (count, now - times[first], now - times[first + count // 2], now - times[-1])
            else:
                numbers += (0, 0, 0, 0)
        return Evidence(job, tuple(numbers), sorted(neighbours, reverse=True))

    def _completed(self, traits: Traits) -> Traits:
        """A submission often leaves to the scheduler's defaults what its records then show. Those are as last time."""
        user, name, queue, shape, request, memory, size, cores = traits
        if queue and shape and memory:
            return traits
        if not (like := self._ended.get(hash((1, user, name))) or self._last_of_user.get(user)):
            return traits
        _, _, its_queue, its_shape, _, its_memory, _, its_cores = traits_in(like[-1])
        return (
            user,
            name,
            queue or its_queue,
            shape or its_shape,
            request,
            memory or its_memory,
            size,
            cores or its_cores,
        )

    def _remember(self, record: bytes, traits: Traits) -> None:
        _keep(self._last_of_user.setdefault(traits[0], []), record, LAST_OF_EACH_USER)
        ended = self._ended
        for group, quota in zip(_groups(traits), _QUOTAS, strict=True):
            if group in ended:
                _keep(ended[group], record, quota)
            else:
                ended[group] = [record]
        if len(self._latest) < self._capacity:
            heappush(self._latest, record)
            return
        oldest = heappushpop(self._latest, record)
        for group in _groups(traits_in(oldest)):
            if ended[group][0] is oldest:
                del ended[group][0]
                if not ended[group]:
                    del ended[group]

    def _land(self, job_id: str) -> None:
        at, *groups = self._in_flight.pop(job_id, (0.0,))
        for group in map(int, groups):
            times = self._submissions[group]
            del times[bisect_left(times, at)]
            if not times:
                del self._submissions[group]


def has_run(job: SiteJob) -> bool:
    """Whether it has ended, and says something of how long such jobs take. One cancelled in the queue does not."""
    elapsed = job.elapsed_s
    return not job.in_flight and elapsed is not None and (elapsed > 0 or job.status != "cancelled")


def _groups(traits: Traits) -> tuple[int, ...]:
    user, name, queue, shape, request, memory, size, _ = traits
    return (
        hash((0, user, name, queue, shape, request, memory)),
        hash((1, user, name)),
        hash((2, user)),
        hash((3, user, request, shape)),
        hash((4, name)),
        hash((5, name, int(2 * size))),
        hash((6, request, queue)),
        7,
    )


def _keep(records: list[bytes], record: bytes, quota: int) -> None:
    insort(records, record)
    if len(records) > quota:
        del records[0]
