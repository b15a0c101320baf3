"""From a file to its machine types."""

from runcast.formats.files import File
from runcast.formats.prices import aws
from runcast.formats.prices.offers import Market, PriceList
from runcast.formats.prices.table import read_table


def read_machines(file: File, region: str | None = None, market: Market = "on_demand") -> PriceList:
    if aws.is_price_list(file):
        return aws.read_price_list(file, region, market)
    return aws.read_description(file) if aws.is_description(file) else read_table(file, region, market)
