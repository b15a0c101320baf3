"""CSV whose text stays text in a spreadsheet."""

import csv
import io
from collections.abc import Iterable

# A spreadsheet runs a cell that starts with one of these. The apostrophe is listed so that the guard can be undone.
_GUARDED = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_guard, row) for row in rows)
    return text.getvalue()


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_GUARDED) else cell


def _guard(cell: object) -> object:
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_GUARDED) else cell
