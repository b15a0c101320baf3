"""Finding columns by their titles."""

from collections.abc import Iterable, Sequence

from runcast.common.errors import Invalid, quote
from runcast.formats.options import ImportOptions
from runcast.formats.reading import NoRuns, listing
from runcast.formats.run import EXPORTED_FIELDS
from runcast.formats.tables import purposes
from runcast.formats.tables.table import Table, tidy
from runcast.formats.tables.titles import Title


class Header:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.titles = [Title.of(text) for text in table.header]
        # In Runcast's own export, every other column is a dimension and is spelled exactly.
        self.is_export = {"id", *EXPORTED_FIELDS} <= set(table.header)

    def find(self, name: str, among: Iterable[int] | None = None) -> int | None:
        """The column so titled: exactly, else in any case and spacing, else with or without a unit."""
        wanted = Title.of(name)
        columns = range(len(self.titles)) if among is None else list(among)
        for aspect in ("text", "full_key", "key"):
            found = [at for at in columns if getattr(self.titles[at], aspect) == getattr(wanted, aspect) != ""]
            if len(found) > 1:
                raise Invalid(f"The header names {quote(name)} twice. Give each column its own name.")
            if found:
                return found[0]
        return None

    def need(self, option: str, name: str) -> int:
        if (column := self.find(name)) is None:
            raise Invalid(f"{option}: there is no column {quote(name)}. The header has {listing(self.table.header)}.")
        return column

    def first_of(self, keys: Sequence[str], among: Iterable[int]) -> int | None:
        ranked = [(keys.index(self.titles[at].key), at) for at in among if self.titles[at].key in keys]
        return min(ranked)[1] if ranked else None

    def runtimes(self) -> list[int]:
        """The columns whose titles speak most clearly of a runtime."""
        if "runtime_s" in self.table.header:
            return [at for at, text in enumerate(self.table.header) if text == "runtime_s"]
        tiers = ([at for at, title in enumerate(self.titles) if title.key in keys] for keys in purposes.RUNTIME)
        loosely = [at for at, title in enumerate(self.titles) if title.words[:1] in (("runtime",), ("duration",))]
        return next(filter(None, tiers), loosely)


def runtime_column(header: Header, options: ImportOptions) -> int:
    if options.runtime_column is not None:
        return header.need("runtime_column", options.runtime_column)
    found = header.runtimes()
    if found and _may_be_time_of_day(header, found[0]):
        raise Invalid("runtime_column: beside a date, 'time' may be a time of day. Say which column holds the runtime.")
    if len(found) > 1:
        raise Invalid(f"runtime_column: say which of {listing(header.table.header[at] for at in found)} to read.")
    if not found:
        raise NoRuns(
            "The file is neither a log that Runcast reads nor a table with a runtime column.",
            f"If one of {listing(header.table.header)} holds the runtime, name it with `runtime_column`.",
        )
    return found[0]


def _may_be_time_of_day(header: Header, column: int) -> bool:
    has_clock = any(":" in tidy(cell) for cell in header.table.columns[column][:1])
    return has_clock and header.titles[column].full_key == "time" and any(t.key == "date" for t in header.titles)
