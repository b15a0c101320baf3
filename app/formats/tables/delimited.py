"""CSV, with any of the usual separators."""

import csv
import io
from collections import Counter
from contextlib import suppress
from itertools import islice

from app.errors import Invalid
from app.formats.files import MAX_WHOLE_BYTES, File
from app.formats.reading import NoRuns
from app.formats.tables.table import MAX_COLUMNS, MAX_ROWS, Table, check_size, find_table

# The comma is last, as on a tie it is more likely to be a decimal mark than the others are to be text.
_SEPARATORS = "\t;|,"
_SAMPLE_CHARACTERS, _SAMPLE_ROWS = 2**16, 200
_ROOM_FOR_TITLES = 100

# An exported profile is one cell.
csv.field_size_limit(MAX_WHOLE_BYTES)


def read_delimited(file: File) -> Table:
    if file.opening.count("\0") > 1 or file.opening.count("\ufffd") > len(file.opening) // 4 + 1:
        raise NoRuns("The file is in no format that Runcast reads.", "Save it as CSV, JSON or xlsx.")
    text = file.text()
    separator = max(_SEPARATORS, key=lambda candidate: _rows_alike(text[:_SAMPLE_CHARACTERS], candidate))
    check_size(0, text.count(separator) // (text.count("\n") + text.count("\r") + MAX_COLUMNS))
    grid: list[list[str]] = []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        grid.extend(islice(reader, MAX_ROWS + _ROOM_FOR_TITLES + 1))
    except csv.Error:
        raise Invalid(
            f"Row {len(grid) + 1} has a quotation mark that is not closed, or is not doubled within quotes. "
            "Correct it or, if the file is cut short, copy it again."
        ) from None
    check_size(len(grid) - _ROOM_FOR_TITLES, 0)
    return find_table(grid, point_is_usual=separator != ";")


def _rows_alike(sample: str, separator: str) -> int:
    """How many rows it splits into the same number of cells. `csv.Sniffer` is misled by titles and decimal commas."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
        widths.update(len(row) for row in islice(rows, _SAMPLE_ROWS) if len(row) > 1)
    return max(widths.values(), default=0)
