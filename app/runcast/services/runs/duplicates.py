"""Recognising imported runs that are already stored. Runs with ids are told by those, in `intake`."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import datetime
from functools import cache
from itertools import groupby

import orjson
import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.formats.reading import Reading
from runcast.formats.run import NewRun
from runcast.modeling.dimensions import read_label
from runcast.store.runs import CONFIG_TEXT, runs_with_ids
from runcast.store.tables import Run, Workload

# How many runs finished when, if known.
_Moments = dict[datetime | None, int]


class Matcher:
    """A file's third run with some content is a duplicate only if three such runs are stored."""

    def __init__(self, session: Session, workload: Workload, readings: Sequence[Reading]) -> None:
        self._dimensions = workload.dimensions
        self._known: dict[Hashable, list[datetime | None]] = defaultdict(list)
        runtimes = [run.runtime_s or 0 for reading in readings for run in reading.runs if run.id is None]
        if runtimes and workload.run_count:
            self._load(session, workload, min(runtimes), max(runtimes))
        self._is_needed = bool(self._known) or len({file for reading in readings for file in reading.files}) > 1

    def unmatched(self, reading: Reading, chosen: Sequence[int]) -> Sequence[int]:
        if not self._is_needed:
            return chosen
        new: list[int] = []
        for _, positions in groupby(chosen, reading.files.__getitem__):
            unclaimed: dict[Hashable, _Moments] = {}
            for at in positions:
                run = reading.runs[at]
                if run.id is not None:
                    new.append(at)
                    continue
                content = _content(self._values(run), run.runtime_s, run.status)
                if content not in unclaimed:
                    unclaimed[content] = _tally(self._known[content])
                if not _claim(unclaimed[content], run.finished_at):
                    new.append(at)
                    self._known[content].append(run.finished_at)
        return new

    def _values(self, run: NewRun) -> Hashable:
        defaults = self._dimensions.defaults
        return frozenset((defaults | run.config if defaults else run.config).items())  # type: ignore[operator]

    def _load(self, session: Session, workload: Workload, shortest: float, longest: float) -> None:
        values_of = cache(lambda text: frozenset(self._dimensions.check(orjson.loads(text)).items()))
        in_range = sa.func.coalesce(Run.runtime_s, 0).between(shortest * 0.999, longest * 1.001)
        query = sa.select(CONFIG_TEXT, Run.runtime_s, Run.status, Run.finished_at)
        rows = session.connection().execute(query.where(Run.workload_id == workload.id, Run.imported, in_range))
        for config, runtime_s, status, finished_at in rows:
            self._known[_content(values_of(config), runtime_s, status)].append(finished_at)


def free_taken_ids(session: Session, workload: Workload, runs: Sequence[NewRun]) -> None:
    """For `append`: a run whose id is taken gets one made up."""
    ids = [read_label("id", run.id) for run in runs if run.id is not None]
    taken = {row.id for row in runs_with_ids(session, workload.id, ids)}
    for run in runs:
        if run.id in taken:
            run.id = None
        elif run.id is not None:
            taken.add(run.id)


def _content(values: Hashable, runtime_s: float | None, status: str) -> Hashable:
    # A spreadsheet that saves the file again keeps about ten digits.
    return values, runtime_s and f"{runtime_s:.8g}", status


def _tally(moments: Sequence[datetime | None]) -> _Moments:
    counts: _Moments = {}
    for moment in moments:
        counts[moment] = counts.get(moment, 0) + 1
    return counts


def _claim(unclaimed: _Moments, moment: datetime | None) -> bool:
    """Takes the stored run that finished at the same time, or else one where either time is unknown."""
    if moment not in unclaimed:
        moment = None if moment else next(iter(unclaimed), None)
    if moment not in unclaimed:
        return False
    unclaimed[moment] -= 1
    if not unclaimed[moment]:
        del unclaimed[moment]
    return True
