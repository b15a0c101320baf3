"""A table of machine types, such as SkyPilot's catalogue, with what it has of their sizes and hourly prices."""

from collections.abc import Mapping
from dataclasses import replace

from runcast.common.errors import Invalid, quote
from runcast.formats.files import File
from runcast.formats.prices.offers import Market, Offer, PriceList, architecture_in, choose_region, describe_source
from runcast.formats.reading import listing
from runcast.formats.tables.header import Header
from runcast.formats.tables.loading import load_table
from runcast.formats.tables.numbers import read_numbers
from runcast.formats.tables.table import Table, tidy
from runcast.modeling.dimensions import LARGEST, SMALLEST, read_label
from runcast.notation.units import MEMORY_BYTES

# Titles without case, separators or unit, the likeliest first.
_TITLES = {
    "name": ("apiname", "name", "machinetype", "instancetype", "machine", "instance", "type", "flavor", "sku"),
    "cores": ("vcpus", "vcpu", "cores", "cpus", "cpu", "vcores", "numcores"),
    "memory_gb": ("memory", "ram", "mem", "instancememory", "memorygib", "memorygb"),
    "price_per_hour": ("hourlyprice", "hourlycost", "price", "cost", "ondemand"),
    "architecture": ("arch", "architecture", "processorarchitecture", "cpuarchitecture"),
}
_HOURLY = ("priceper", "costper", "usdper", "eurper", "price", "cost", "usd", "eur")
_HOUR = ("h", "hr", "hour")
_NUMBERS = ("cores", "memory_gb", "price_per_hour")
_REGION, _ZONE, _SPOT = ("region", "regioncode"), ("availabilityzone", "zone"), ("spotprice", "spot")


def read_table(file: File, region: str | None, market: Market) -> PriceList:
    table = load_table(file, is_wanted=lambda sheet: len(_find_columns(Header(sheet))) > 1)
    header, every = Header(table), range(len(table.header))
    columns = _find_columns(header)
    if "name" not in columns or len(columns) < 2 or not table.row_numbers:
        raise Invalid(
            "The table needs a row for each machine type, a column 'name', and any of 'cores', 'memory_gb' and "
            f"'price_per_hour'. Its header has {listing(table.header)}."
        )
    spot, has_zones = header.first_of(_SPOT, every), header.first_of(_ZONE, every) is not None
    if market == "spot":
        if spot is None:
            raise Invalid("The table has no column 'spot_price'. Add it, or leave `market` out.")
        columns["price_per_hour"] = spot
    is_skypilot = {"instancetype", "acceleratorname", "spotprice"} <= {title.key for title in header.titles}
    # SkyPilot has rows for accelerators that are rented apart from a machine.
    rows = [row for row, name in enumerate(table.columns[columns["name"]]) if tidy(name) or not is_skypilot]
    names = {row: _name(table, row, columns["name"]) for row in rows}
    if (at := header.first_of(_REGION, every)) is not None:
        regions = list(map(tidy, table.columns[at]))
        if region or is_skypilot or len({(names[row], regions[row]) for row in rows}) > len(set(names.values())):
            region = choose_region({regions[row] for row in rows}, region)
            rows = [row for row in rows if regions[row] in (region, "")]
    offers = _offers(header, columns, {row: names[row] for row in rows}, has_zones)
    priced = {name for name, offer in offers.items() if offer.price_per_hour is not None}
    is_a_choice = "price_per_hour" in columns and (region or spot is not None)
    source = describe_source(
        "SkyPilot catalogue" if is_skypilot else "imported table", region, None if spot is None else market
    )
    titles = {field: table.header[at] for field, at in columns.items()}
    return PriceList(offers, titles, source, set(names.values()) - priced if is_a_choice else ())


def _offers(header: Header, columns: Mapping[str, int], names: Mapping[int, str], has_zones: bool) -> dict[str, Offer]:
    table = header.table
    numbers = {field: _numbers(header, field, columns[field]) for field in _NUMBERS if field in columns}
    offers: dict[str, Offer] = {}
    for row, name in names.items():
        stated = tidy(table.columns[columns["architecture"]][row]) if "architecture" in columns else ""
        cores, memory_gb, price = (numbers[field][row] if field in numbers else None for field in _NUMBERS)
        offer = Offer(cores, memory_gb, price, architecture_in(stated))
        if has_zones:
            # The cheapest zone's. One that does not offer the type has no price, or zero.
            known = offers.get(name, offer).price_per_hour
            offers[name] = replace(offer, price_per_hour=min(filter(None, (price, known)), default=None))
        elif offers.setdefault(name, offer) != offer:
            raise Invalid(f"{table.place(row)}: {quote(name)} is listed twice, with other figures. Keep one row.")
    return offers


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
