"""What is remembered of a site: its latest jobs, filed by what a new job may have in common with them.

The contents depend only on which jobs were added, never on their order, so every replica and every restart agree.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from heapq import heappush, heappushpop
from math import expm1, log1p
from typing import NamedTuple

from runcast.estimating.job import SiteJob
from runcast.estimating.records import Traits, pack, sort_key, submitted_in, traits_in, traits_of

# Remembered: a site's latest ended jobs, each user's last few however old, and the jobs in flight.
LATEST_JOBS = 100_000
LAST_OF_EACH_USER = 8
MAX_IN_FLIGHT = 200_000
# A job that has been in flight for longer has probably ended unreported.
STALE_AFTER_S = 30 * 86_400

# How many neighbours come from each of the groups in `_groups`.
_QUOTAS = (12, 8, 20, 8, 16, 12, 6, 6)
_EARLIER = 10
# The first few groups are also kept for the jobs in flight.
FLIGHT_GROUPS, FLIGHT_NUMBERS = 3, 8
# Those are kept longer, to count the jobs that have ended meanwhile.
_KEPT = (1000,) * FLIGHT_GROUPS + _QUOTAS[FLIGHT_GROUPS:]


class Evidence(NamedTuple):
    """All that an estimate rests on. Later changes to the history leave it as it is."""

    job: SiteJob
    # The time of asking, the job's traits, and `_flight` of each of the first groups.
    numbers: tuple[float, ...]
    # Records, newest first.
    neighbours: Sequence[bytes]

    @property
    def is_unseen_burst(self) -> bool:
        """Whether several jobs of its setup are in flight, and none has ever ended."""
        count, *_, against_ended = self.numbers[9 : 9 + FLIGHT_NUMBERS]
        return count == against_ended > log1p(2)

    @property
    def overdue_s(self) -> float:
        """The middle age of like jobs in flight, if more of them have been overtaken than have ended; or else 0."""
        start = 9 + FLIGHT_NUMBERS * bool(self.job.name)
        _, _, middle_age, _, overtaken, against_ended = self.numbers[start : start + 6]
        return expm1(middle_age) if against_ended > 0 and overtaken > log1p(2) else 0

    @property
    def like_in_flight(self) -> int:
        """Of the same user and name."""
        return round(expm1(self.numbers[9 + FLIGHT_NUMBERS]))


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
        lists = [ended.get(group, []) for group in groups]
        neighbours.update(*[records[-quota:] for records, quota in zip(lists, _QUOTAS, strict=True)])
        # The latest may all be of one burst, so some come evenly from further back.
        neighbours.update(*[records[:: -1 - len(records) // _EARLIER] for records in lists[:FLIGHT_GROUPS]])
        numbers = [now, *traits]
        own = self._in_flight.get(job.id, ())
        for group, records in zip(groups[:FLIGHT_GROUPS], lists, strict=False):
            times = self._submissions.get(group, [])
            if group in own[1:]:
                times = times.copy()
                del times[bisect_left(times, own[0])]
            numbers += _flight(times, records, now)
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
        for group, quota in zip(_groups(traits), _KEPT, strict=True):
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
        hash((0, user, queue, shape, request, memory)),
        hash((1, user, name)),
        hash((2, user)),
        hash((3, user, name, queue, shape, request, memory)),
        hash((4, name)),
        hash((5, name, int(2 * size))),
        hash((6, request, queue)),
        7,
    )


def _flight(times: list[float], ended: list[bytes], now: float) -> tuple[float, ...]:
    """What one group's jobs in flight say, in logarithms.

    How many there are; the oldest, middle and newest one's age; how many the last ended job overtook; and how they
    compare in number with the jobs that have ended since the oldest was submitted, since the middle one, and ever.
    """
    first = bisect_left(times, now - STALE_AFTER_S)
    if first == len(times):
        return (0, 0, 0, 0, 0, 0, 0, -log1p(len(ended)))
    count, oldest, middle = log1p(len(times) - first), times[first], times[(first + len(times)) // 2]
    overtaken = log1p(bisect_right(times, submitted_in(ended[-1]), first) - first) if ended else 0
    return (
        count,
        log1p(max(0, now - oldest)),
        log1p(max(0, now - middle)),
        log1p(max(0, now - times[-1])),
        overtaken,
        overtaken - log1p(len(ended) - bisect_left(ended, sort_key(oldest))),
        count - log1p(len(ended) - bisect_left(ended, sort_key(middle))),
        count - log1p(len(ended)),
    )


def _keep(records: list[bytes], record: bytes, quota: int) -> None:
    insort(records, record)
    if len(records) > quota:
        del records[0]
