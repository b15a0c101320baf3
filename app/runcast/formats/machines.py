"""A table of machine types, with whatever it has of their cores, memory and hourly price."""

from collections.abc import Mapping
from dataclasses import dataclass

from runcast.common.errors import Invalid, TooLarge, quote
from runcast.formats.files import File
from runcast.formats.reading import listing
from runcast.formats.tables.header import Header
from runcast.formats.tables.loading import load_table
from runcast.formats.tables.numbers import read_numbers
from runcast.formats.tables.table import Table, tidy
from runcast.modeling.dimensions import LARGEST, SMALLEST, read_label
from runcast.notation.units import MEMORY_BYTES

MAX_MACHINES = 10_000

# Titles without case, separators or unit, the likeliest first.
_TITLES = {
    "name": ("apiname", "name", "machinetype", "instancetype", "machine", "instance", "type", "flavor", "sku"),
    "cores": ("vcpus", "vcpu", "cores", "cpus", "cpu", "vcores", "numcores"),
    "memory_gb": ("memory", "ram", "mem", "instancememory"),
    "price_per_hour": ("hourlyprice", "hourlycost", "price", "cost", "ondemand"),
}
_HOURLY = ("priceper", "costper", "usdper", "eurper", "price", "cost", "usd", "eur")
_HOUR = ("h", "hr", "hour")


@dataclass(frozen=True)
class MachineTable:
    facts: dict[str, dict[str, float | None]]
    # The title of the column that each field came from.
    columns: dict[str, str]


def read_machines(file: File) -> MachineTable:
    table = load_table(file, is_wanted=lambda sheet: len(_find_columns(Header(sheet))) > 1)
    header = Header(table)
    columns = _find_columns(header)
    if "name" not in columns or len(columns) < 2 or not table.row_numbers:
        raise Invalid(
            "The table needs a row for each machine type, a column 'name', and any of 'cores', 'memory_gb' and "
            f"'price_per_hour'. Its header has {listing(table.header)}."
        )
    if len(table.row_numbers) > MAX_MACHINES:
        raise TooLarge(f"The table has over {MAX_MACHINES:,} rows. Keep the machine types that you can rent.")
    numbers = {field: _numbers(header, field, at) for field, at in columns.items() if field != "name"}
    facts: dict[str, dict[str, float | None]] = {}
    for row in range(len(table.row_numbers)):
        name, found = _name(table, row, columns["name"]), {field: cells[row] for field, cells in numbers.items()}
        if facts.setdefault(name, found) != found:
            raise Invalid(f"{table.place(row)}: {quote(name)} is listed twice, with other figures. Keep one row.")
    return MachineTable(facts, {field: table.header[at] for field, at in columns.items()})


def _find_columns(header: Header) -> dict[str, int]:
    titles = list(enumerate(header.titles))
    found = {field: header.first_of(keys, range(len(titles))) for field, keys in _TITLES.items()}
    # A price with another unit of time in its title is not an hourly one.
    hourly = [at for at, title in titles if title.key in _HOURLY and title.unit in _HOUR]
    unitless = header.first_of(_TITLES["price_per_hour"], [at for at, title in titles if title.unit is None])
    found["price_per_hour"] = hourly[0] if hourly else unitless
    return {field: at for field, at in found.items() if at is not None}


def _numbers(header: Header, field: str, column: int) -> list[float | None]:
    values = list(read_numbers(header.table, column, _factors(field, header.titles[column].unit)))
    lowest = 0 if field == "price_per_hour" else SMALLEST
    for row, value in enumerate(values):
        if value is not None and not lowest <= value <= LARGEST:
            wanted = "above zero" if lowest else "zero or more"
            raise Invalid(f"{header.table.place(row, column)}: {value:g} must be {wanted}, and at most {LARGEST:g}.")
    return values


def _factors(field: str, title_unit: str | None) -> Mapping[str, float]:
    if field == "memory_gb":
        gigabytes = {unit: size / 2**30 for unit, size in MEMORY_BYTES.items()}
        return {**gigabytes, "": gigabytes.get(title_unit or "", 1)}
    units = ("vcpu", "vcpus", "core", "cores") if field == "cores" else ("$", "€", "£", "usd", "eur", "hourly")
    return dict.fromkeys(("", *units), 1)


def _name(table: Table, row: int, column: int) -> str:
    try:
        return read_label("name", tidy(table.columns[column][row]))
    except Invalid as error:
        raise Invalid(f"{table.place(row, column)}: {error.detail}") from None
