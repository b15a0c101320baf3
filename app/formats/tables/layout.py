"""Which column gives what."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from app.errors import Invalid, quote
from app.formats.options import ImportOptions
from app.formats.reading import NoRuns, Remarks, listing
from app.formats.run import EXPORTED_FIELDS
from app.formats.tables import purposes
from app.formats.tables.table import Table, tidy
from app.formats.tables.titles import Title
from app.modeling.dimensions import Dimensions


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
        return next(filter(None, tiers), [])


@dataclass
class Layout:
    runtime: int
    dimensions: dict[str, int] = field(default_factory=dict)
    run_fields: dict[str, int] = field(default_factory=dict)
    application: int | None = None
    # Why, by column.
    unread: dict[int, str] = field(default_factory=dict)
    free: list[int] = field(default_factory=list)

    def take(self, column: int) -> int:
        if column in self.free:
            self.free.remove(column)
        return column


def lay_out(header: Header, options: ImportOptions, target: Dimensions | None) -> Layout:
    """The columns that the user, the workload or a telling title speak for. The others stay `free`."""
    layout = Layout(_runtime(header, options), free=list(range(len(header.titles))))
    layout.take(layout.runtime)
    for name in options.ignore:
        if (column := header.find(name)) is not None:
            layout.unread[layout.take(column)] = "as asked"
    for dimension, name in options.mapped.items():
        is_field = dimension in purposes.RUN_FIELDS
        (layout.run_fields if is_field else layout.dimensions)[dimension] = layout.take(header.need("map", name))
    own = [name for name in header.table.header if name not in ("id", *EXPORTED_FIELDS)] if header.is_export else []
    for dimension in [*options.supplied, *(target.roles if target else own)]:
        if dimension not in layout.dimensions and (column := header.find(dimension, layout.free)) is not None:
            layout.dimensions[dimension] = layout.take(column)
    for name, keys in purposes.RUN_FIELDS.items():
        column = None if name in layout.run_fields else header.first_of(keys, layout.free)
        if column is not None:
            layout.run_fields[name] = layout.take(column)
    if not header.is_export and (column := header.first_of(purposes.APPLICATION, layout.free)) is not None:
        layout.application = layout.take(column)
    return layout


def place_the_rest(layout: Layout, header: Header, table: Table, target: Dimensions | None, remarks: Remarks) -> None:
    """Makes dimensions of the free columns of a new workload. `table` holds the rows chosen."""
    keys = frozenset(title.key for title in header.titles)
    for column in layout.free:
        title, cells = header.titles[column], table.columns[column]
        if not header.is_export and (why := purposes.why_no_dimension(title, cells, keys)):
            layout.unread[column] = why
        elif target is None:
            if layout.dimensions.setdefault(title.name, column) != column:
                raise Invalid(f"The header names {quote(title.text)} twice. Give each column its own name.")
        elif len(set(map(tidy, set(cells)))) > 1:
            raise Invalid(
                f"The column {quote(title.text)} varies, but the workload's dimensions are {listing(target.roles)}. "
                "Say which it is with `map`, leave it out with `ignore`, or add it to the workload with a default."
            )
        else:
            layout.unread[column] = "not a dimension of the workload"
            remarks.warn(f"The workload has no dimension for the column {quote(title.text)}, which never varies here.")
    layout.dimensions = dict(sorted(layout.dimensions.items(), key=lambda entry: entry[1]))


def _runtime(header: Header, options: ImportOptions) -> int:
    if options.runtime_column is not None:
        return header.need("runtime_column", options.runtime_column)
    found = header.runtimes()
    if len(found) > 1:
        raise Invalid(f"runtime_column: say which of {listing(header.table.header[at] for at in found)} to read.")
    if not found:
        raise NoRuns(
            "The file is neither a log that Runcast reads nor a table with a runtime column.",
            f"If one of {listing(header.table.header)} holds the runtime, name it with `runtime_column`.",
        )
    return found[0]
