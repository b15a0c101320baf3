"""A set of a workload's runs, kept as the first and last sequence of each stretch of neighbours."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

import sqlalchemy as sa
from sqlalchemy.orm import Session

from runcast.store.tables import Run

Spans = list[list[int]]


def sequences_between(session: Session, workload_id: int, bounds: Collection[int]) -> Sequence[int]:
    """In order, from the least of `bounds` to the greatest."""
    if not bounds:
        return []
    query = sa.select(Run.sequence).where(
        Run.workload_id == workload_id, Run.sequence.between(min(bounds), max(bounds))
    )
    return session.connection().scalars(query.order_by(Run.sequence)).all()


def to_spans(ordered: Iterable[int], chosen: Collection[int]) -> Spans:
    stretches = (list(stretch) for is_chosen, stretch in groupby(ordered, chosen.__contains__) if is_chosen)
    return [[stretch[0], stretch[-1]] for stretch in stretches]


def from_spans(ordered: Sequence[int], spans: Spans) -> set[int]:
    chosen: set[int] = set()
    for first, last in spans:
        chosen.update(ordered[bisect_left(ordered, first) : bisect_right(ordered, last)])
    return chosen


def covers(spans: Spans, sequence: int) -> bool:
    return any(first <= sequence <= last for first, last in spans)
