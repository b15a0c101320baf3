"""Recognising imported runs that have no id and are already stored."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime
from functools import cache
from itertools import groupby

import orjson
import sqlalchemy as sa

from runcast.formats.reading import Reading
from runcast.services.runs.plan import Plan
from runcast.store.runs import CONFIG_TEXT
from runcast.store.tables import Run

# When a run finished, if known, and its sequence, if it is stored.
_Known = tuple[datetime | None, int | None]
_ByMoment = dict[datetime | None, list[int | None]]


class DuplicateFinder:
    """A file's third run with some content is a duplicate only if three such runs are stored."""

    def __init__(self, plan: Plan, readings: Sequence[Reading]) -> None:
        self._plan = plan
        self._known: dict[Hashable, list[_Known]] = defaultdict(list)
        runtimes = [run.runtime_s or 0 for reading in readings for run in reading.runs if run.id is None]
        if runtimes and plan.stored_count:
            self._load(min(runtimes), max(runtimes))
        self._is_needed = bool(self._known) or len({file for reading in readings for file in reading.files}) > 1

    def add(self, reading: Reading, chosen: Sequence[int]) -> None:
        """Puts these runs in the plan, as new or as duplicates."""
        if not self._is_needed:
            self._plan.new += map(reading.runs.__getitem__, chosen)
            return
        for _, positions in groupby(chosen, reading.files.__getitem__):
            unclaimed: dict[Hashable, _ByMoment] = {}
            for run in map(reading.runs.__getitem__, positions):
                content = _content(frozenset(run.config.items()), run.runtime_s, run.status)
                if content not in unclaimed:
                    unclaimed[content] = _by_moment(self._known[content])
                if claimed := _claim(unclaimed[content], run.finished_at):
                    self._plan.count_duplicate(claimed[1])
                else:
                    self._plan.new.append(run)
                    self._known[content].append((run.finished_at, None))

    def _load(self, shortest: float, longest: float) -> None:
        plan = self._plan
        values_of = cache(lambda text: frozenset(plan.dimensions.check(orjson.loads(text)).items()))
        in_range = sa.func.coalesce(Run.runtime_s, 0).between(shortest * 0.999, longest * 1.001)
        query = sa.select(Run.sequence, CONFIG_TEXT, Run.runtime_s, Run.status, Run.finished_at)
        for sequence, config, runtime_s, status, finished_at in plan.stored(query.where(Run.imported, in_range)):
            self._known[_content(values_of(config), runtime_s, status)].append((finished_at, sequence))


def _content(values: Hashable, runtime_s: float | None, status: str) -> Hashable:
    # A spreadsheet that saves the file again keeps about ten digits.
    return values, runtime_s and f"{runtime_s:.8g}", status


def _by_moment(known: Iterable[_Known]) -> _ByMoment:
    sequences: _ByMoment = {}
    for moment, sequence in known:
        sequences.setdefault(moment, []).append(sequence)
    return sequences


def _claim(unclaimed: _ByMoment, moment: datetime | None) -> _Known | None:
    """Takes a run that finished at the same time, or else one where either time is unknown."""
    if moment not in unclaimed:
        moment = None if moment else next(iter(unclaimed), None)
    if moment not in unclaimed:
        return None
    sequence = unclaimed[moment].pop()
    if not unclaimed[moment]:
        del unclaimed[moment]
    return moment, sequence
