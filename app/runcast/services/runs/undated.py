"""Where in time a file's undated runs belong, among its dated ones."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby

from runcast.formats.reading import Reading
from runcast.formats.run import NewRun

_STEP = timedelta(milliseconds=1)


def place_undated(reading: Reading) -> Iterator[tuple[NewRun, datetime]]:
    """A file without any date is left out: it keeps its order as it is stored."""
    if len({run.finished_at is None for run in reading.runs}) == 2:
        for _, positions in groupby(range(len(reading.runs)), reading.files.__getitem__):
            yield from _between_neighbours([reading.runs[at] for at in positions])


def _between_neighbours(runs: Sequence[NewRun]) -> Iterator[tuple[NewRun, datetime]]:
    moments = {at: run.finished_at.astimezone(UTC) for at, run in enumerate(runs) if run.finished_at}
    if not (dated := list(moments)):
        return
    # A file may list its newest run first.
    onward = _STEP if moments[dated[0]] <= moments[dated[-1]] else -_STEP
    for at, run in enumerate(runs):
        if at not in moments:
            following = bisect(dated, at)
            before, after = dated[max(following - 1, 0)], dated[min(following, len(dated) - 1)]
            step = onward if before == after else (moments[after] - moments[before]) / (after - before)
            yield run, moments[before] + step * (at - before)
