"""A plain CSV file: a header, then one run a row."""

import csv
import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from app.errors import Invalid, quote
from app.formats.csv_writing import unguard
from app.formats.run import NewRun

SECONDS_PER_UNIT = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}


@dataclass(frozen=True)
class Reading:
    runs: list[NewRun]
    lines: list[int]
    columns: dict[str, str]


def read_csv(path: Path, runtime_column: str | None, unit: str | None) -> Reading:
    header, rows = _rows(path)
    runtime_column = _runtime_column(header, runtime_column)
    unit = unit or runtime_column.rpartition("_")[2]
    if unit not in SECONDS_PER_UNIT:
        raise Invalid(f"unit: the unit of {quote(runtime_column)} is not known. Give unit=ms, s, min or h.")
    seen: Counter[str] = Counter()
    runs = []
    for line, cells in rows.items():
        if len(cells) != len(header):
            raise Invalid(f"Row {line} has {len(cells)} cells, and the header {len(header)}. Correct the row.")
        config = {name: _value(cell) for name, cell in zip(header, cells, strict=True) if cell}
        runtime = config.pop(runtime_column, "")
        if isinstance(runtime, str):
            raise Invalid(f"Row {line}, column {quote(runtime_column)}: {quote(runtime)} is not a number.")
        # Equal rows are true repeats within a file, and duplicates across files.
        digest = hashlib.sha256(repr((sorted(config.items()), runtime)).encode()).hexdigest()[:20]
        seen[digest] += 1
        runs.append(NewRun(dict(config), runtime * SECONDS_PER_UNIT[unit], f"{digest}-{seen[digest]}"))
    columns = {name: f"runtime in {unit}" if name == runtime_column else "dimension" for name in header}
    return Reading(runs, list(rows), columns)


def _rows(path: Path) -> tuple[list[str], dict[int, list[str]]]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = {line: [cell.strip() for cell in row] for line, row in enumerate(csv.reader(file), 1) if any(row)}
    except (UnicodeDecodeError, csv.Error) as error:
        raise Invalid(f"The file is not CSV in UTF-8: {error}.") from None
    if len(rows) < 2:
        raise Invalid("The file has no runs. It needs a header and at least one row.")
    header = rows.pop(min(rows))
    if len(set(header)) < len(header):
        raise Invalid("The header names a column twice. Give each its own name.")
    return header, rows


def _runtime_column(header: list[str], given: str | None) -> str:
    found = [name for name in header if (name == given if given else name.lower().startswith("runtime"))]
    if len(found) != 1:
        raise Invalid(f"runtime_column: say which of {', '.join(map(quote, header))} holds the runtime.")
    return found[0]


def _value(cell: str) -> float | str:
    try:
        return float(cell)
    except ValueError:
        return unguard(cell)
