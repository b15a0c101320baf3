"""The soak's tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median

import sqlalchemy as sa

from benchmarks.support import print_table
from benchmarks.year.callers import Timing
from runcast.store.database import Database

# What grows in proportion to the history gives 1.4.
FLAT_RATIO = 1.15
TABLES_SHOWN = 8

_SIZES = sa.text("SELECT relid::regclass::text, pg_total_relation_size(relid) FROM pg_stat_user_tables ORDER BY 2 DESC")


def growth(samples: Iterable[tuple[int, float]], nights: int) -> tuple[float, float] | None:
    """The medians of the third quarter of the nights and of the last, if both have samples."""
    quarters: list[list[float]] = [[], [], [], []]
    for night, value in samples:
        quarters[4 * night // nights].append(value)
    return (median(quarters[2]), median(quarters[3])) if all(quarters[2:]) else None


def print_routes(timings: Mapping[str, Sequence[Timing]], control_ms: Iterable[tuple[int, float]], nights: int) -> None:
    """A route is judged against the control, since a shared machine's speed drifts within an hour."""
    before_ms, after_ms = growth(control_ms, nights) or (1, 1)
    machine = after_ms / before_ms
    print(f"\nThe control's ratio: {machine:.2f}.")

    def row(route: str) -> tuple[str, ...]:
        walls_ms = [each.wall_s * 1e3 for each in timings[route]]
        trend = _trend(((each.night, each.cpu_s * 1e3) for each in timings[route]), nights, ".1f", machine)
        return route, f"{median(walls_ms):.0f}", f"{max(walls_ms):.0f}", *trend

    routes = sorted(timings, key=lambda route: -median(each.wall_s for each in timings[route]))
    header = ("route", "median", "longest", "CPU, third quarter", "last quarter", "ratio, over the control's", "flat")
    print_table("Routes, slowest first, in ms", header, map(row, routes))


def print_memory(memory_mb: Mapping[int, Mapping[str, float]], nights: int) -> None:
    def row(process: str) -> tuple[str, ...]:
        samples = [(night, sizes[process]) for night, sizes in memory_mb.items()]
        return process, f"{max(size for _, size in samples):.0f}", *_trend(samples, nights, ".0f")

    header = ("process", "most", "third quarter", "last quarter", "ratio", "flat")
    print_table("Resident memory, in MB", header, map(row, memory_mb[0]))


def print_bytes(db: Database) -> None:
    def rows() -> Iterator[tuple[str, ...]]:
        with db.read() as session:
            sizes = session.execute(_SIZES).all()
            for table, size in sizes[:TABLES_SHOWN]:
                yield table, f"{session.scalar(sa.text(f'SELECT count(*) FROM {table}')):,}", f"{size / 1e6:,.2f}"
        yield "all tables", "", f"{sum(size for _, size in sizes) / 1e6:,.2f}"

    print_table("On disk, with indexes", ("table", "rows", "MB"), rows())


def print_counts(title: str, counts: Mapping[str, float]) -> None:
    print(f"\n{title}: {', '.join(f'{name} {count:,.0f}' for name, count in counts.items()) or 'none'}.", flush=True)


def _trend(samples: Iterable[tuple[int, float]], nights: int, style: str, machine: float = 1) -> tuple[str, ...]:
    if (medians := growth(samples, nights)) is None:
        return "", "", "", "too few nights"
    before, after = medians
    ratio = after / before / machine
    return f"{before:{style}}", f"{after:{style}}", f"{ratio:.2f}", "yes" if ratio <= FLAT_RATIO else "no"
