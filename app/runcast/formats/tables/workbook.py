"""Excel workbooks."""

import io
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, time, timedelta
from functools import reduce
from typing import Any

from runcast.common.errors import Invalid, TooLarge, quote
from runcast.formats.archives import opened_zip
from runcast.formats.files import File, check_whole_size
from runcast.formats.reading import NoRuns, listing
from runcast.formats.tables.table import Cell, Table, find_table

_MAX_CELLS = 20_000_000
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,7})(\d{1,10})["'][^>/]*>""")


def read_workbook(file: File, sheet: str | None, is_wanted: Callable[[Table], bool]) -> Table:
    """The sheet named, else the only one that is wanted, else the first with a table."""
    import python_calamine as calamine

    _check_extent(file)
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(file.content()))
        if sheet is not None and sheet not in book.sheet_names:
            raise Invalid(f"sheet: the workbook has no sheet {quote(sheet)}, only {listing(book.sheet_names)}.")
        tables = {}
        for name in book.sheet_names if sheet is None else [sheet]:
            with suppress(NoRuns):
                tables[name] = find_table(
                    _grid(book.get_sheet_by_name(name, load_merged_cells=True)), point_is_usual=False
                )
    except calamine.CalamineError as error:
        raise Invalid(f"The workbook cannot be read ({quote(str(error))}). Save it again as xlsx or CSV.") from None
    wanted = [name for name, table in tables.items() if table.row_numbers and is_wanted(table)]
    if len(wanted) > 1:
        raise Invalid(f"sheet: {listing(wanted)} each hold such a table. Say which to read.")
    if not tables:
        raise NoRuns("The workbook has no table with a header.", "Add a row that names the columns.")
    return tables[wanted[0]] if wanted else max(tables.values(), key=lambda table: len(table.row_numbers))


def _grid(sheet: Any) -> list[list[Cell]]:
    grid = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell merged down over several rows, such as a configuration over its repeats, holds for each of them.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1]:
            row[column : column + 1] = grid[top][column : column + 1]
    return grid


def _check_extent(file: File) -> None:
    """The library lays a sheet out as a full grid, so one stray cell far from the table would exhaust memory."""
    with opened_zip(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_whole_size(size)
        file.allowance.spend(size)
        for name in archive.namelist():
            if name.endswith(".xml") and (cells := _FILLED_CELL.findall(archive.read(name))):
                columns, rows = map(set, zip(*cells, strict=True))
                last_column, last_row = max(columns, key=_column_number), max(map(int, rows))
                if _column_number(last_column) * last_row > _MAX_CELLS:
                    raise TooLarge(
                        f"A sheet reaches to {last_column.decode()}{last_row}, past the limit of {_MAX_CELLS:,} "
                        "cells. Delete stray cells, or send it in parts."
                    )


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters, 0)


def _cell(value: Any) -> Cell:
    if type(value) is float or type(value) is str:
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return float(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds()} s"
    return value.isoformat() if isinstance(value, date | time) else "#ERROR"
