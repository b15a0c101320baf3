"""AWS's price list for EC2 as CSV, and the answer of `aws ec2 describe-instance-types`."""

import csv
import re
from collections.abc import Iterator
from functools import partial

from runcast.common.errors import Invalid, quote
from runcast.formats.files import MB, File, json_documents
from runcast.formats.prices.offers import (
    Market,
    Offer,
    PriceList,
    architecture_by_name,
    architecture_in,
    choose_region,
    describe_source,
)
from runcast.modeling.dimensions import LARGEST, SMALLEST, read_label

_SOURCE = "AWS price list"
_COLUMNS = {"name": "Instance Type", "cores": "vCPU", "memory_gb": "Memory", "price_per_hour": "PricePerUnit"}
# A type has about a hundred rows in each region. This is the one for plain Linux, rented by the hour.
_PLAIN = {
    "TermType": "OnDemand",
    "Operating System": "Linux",
    "Tenancy": "Shared",
    "Unit": "Hrs",
    "Pre Installed S/W": "NA",
    "CapacityStatus": "Used",
    "License Model": "No License required",
    "MarketOption": "OnDemand",
    "operation": "RunInstances",
}
_AS_PUBLISHED = "Send the list as AWS publishes it, as CSV, whole."


def is_price_list(file: File) -> bool:
    return bool(re.search(r"TermType.*PricePerUnit|^\W*[fF]ormatVersion", file.opening))


def is_description(file: File) -> bool:
    return bool(re.match(r'\{\s*"(InstanceTypes|NextToken)"', file.opening))


def read_price_list(file: File, region: str | None, market: Market) -> PriceList:
    if market == "spot":
        raise Invalid("AWS's price list has no spot prices. SkyPilot's catalogue has them.")
    by_region: dict[str, dict[str, Offer]] = {}
    for line, row in _plain_rows(file):
        try:
            name, offer = read_label("name", row["Instance Type"]), _offer(row)
        except (ValueError, Invalid):
            raise Invalid(f"Line {line} has no proper type, price or size. {_AS_PUBLISHED}") from None
        offers = by_region.setdefault(row.get("Region Code") or row.get("Location", ""), {})
        # A price of zero is for capacity that was paid for in another way.
        if offer.price_per_hour and offers.setdefault(name, offer).price_per_hour != offer.price_per_hour:
            raise Invalid(f"Line {line}: {quote(name)} is listed twice, with other prices. {_AS_PUBLISHED}")
    if not any(by_region.values()):
        raise Invalid(
            "The price list has no on-demand price for Linux on a shared EC2 machine. Send that of AmazonEC2."
        )
    region = choose_region(by_region.keys(), region)
    offers = by_region.get(region or "") or by_region.get("", {})
    return PriceList(offers, _COLUMNS, describe_source(_SOURCE, region, market), replaces=_SOURCE)


def _plain_rows(file: File) -> Iterator[tuple[int, dict[str, str]]]:
    """A line at a time, since one region's list has hundreds of MB, and parsing only those that may be wanted."""
    with file.open() as stream:
        lines = enumerate(iter(partial(stream.readline, MB), b""), 1)
        header = next((_cells(*each) for each in lines if b"TermType" in each[1]), [])
        if not {"TermType", *_COLUMNS.values()} <= set(header):
            raise Invalid(f"The price list lacks the columns of EC2's. {_AS_PUBLISHED}")
        wanted = [(header.index(title), value) for title, value in _PLAIN.items() if title in header]
        system = b"Linux" if "Operating System" in header else b""
        for number, line in lines:
            if (b"OnDemand" in line and system in line) or (line.strip() and not line.endswith(b"\n")):
                if len(cells := _cells(number, line)) != len(header):
                    raise Invalid(f"Line {number} does not fit the price list's header. {_AS_PUBLISHED}")
                if all(cells[at] in (value, "") for at, value in wanted):
                    row = dict(zip(header, cells, strict=True))
                    if row["Instance Type"] and "Outposts" not in row.get("Location Type", ""):
                        yield number, row


def _cells(number: int, line: bytes) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line.decode("utf-8-sig", "replace")], strict=True))]
    except csv.Error:
        raise Invalid(f"Line {number} of the price list is not CSV. {_AS_PUBLISHED}") from None


def _offer(row: dict[str, str]) -> Offer:
    memory_gb = _size(row["Memory"].removesuffix("GiB").replace(",", ""))
    price = float(row["PricePerUnit"])
    architecture = architecture_in(row.get("Physical Processor", "")) or architecture_by_name(row["Instance Type"])
    return Offer(_size(row["vCPU"]), memory_gb, price and _size(price), architecture)


def _size(value: str | float) -> float | None:
    if value in ("", "NA"):
        return None
    if not SMALLEST <= float(value) <= LARGEST:
        raise ValueError
    return float(value)


def read_description(file: File) -> PriceList:
    offers = {}
    try:
        for about in (each for page in json_documents(file.text()) for each in page["InstanceTypes"]):
            name = read_label("name", about["InstanceType"])
            supported = " ".join(about.get("ProcessorInfo", {}).get("SupportedArchitectures", ()))
            cores, memory_gb = _size(about["VCpuInfo"]["DefaultVCpus"]), _size(about["MemoryInfo"]["SizeInMiB"] / 1024)
            offers[name] = Offer(cores, memory_gb, None, architecture_in(supported) or architecture_by_name(name))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        offers = {}
    if not offers:
        raise Invalid("Each of InstanceTypes needs its InstanceType, VCpuInfo and MemoryInfo. Send AWS's whole answer.")
    return PriceList(offers, {"name": "InstanceType", "cores": "DefaultVCpus", "memory_gb": "SizeInMiB"}, "")
