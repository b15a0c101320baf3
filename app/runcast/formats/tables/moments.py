"""Dates and times as people and spreadsheets write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

from runcast.formats.tables.numbers import Unreadable, read_cells
from runcast.formats.tables.table import MISSING, Cell, Table, tidy

_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_NAMED_DATES = [
    re.compile(rf"(?:[a-z]{{3}},? )?{order},?[- ](?P<year>\d{{4}}|\d\d)\b(?!:)")
    for order in (rf"(?P<day>\d\d?)[- ]{_MONTH}", rf"{_MONTH} (?P<day>\d\d?)")
]
_TIME = re.compile(
    r"[, t]*(?:(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?)? ?([ap]m)? ?(?:(?P<offset>[-+]\d\d:?\d\d)|(?P<utc>utc|gmt|z))?"
)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_REMEDY = "Write it like 2024-01-31 17:30, or leave the column out with `ignore`."


def looks_like_moment(cell: Cell) -> bool:
    text = tidy(cell).lower()
    return any(form.match(text) for form in (_YEAR_FIRST, *_NAMED_DATES)) or bool(
        re.match(r"\d+[/.]\d+[/.]\d{4}", text)
    )


def read_moments(table: Table, column: int, day_first: bool | None, zone: tzinfo = UTC) -> Sequence[datetime | None]:
    """In `zone` unless a cell names one."""
    with suppress(ValueError, TypeError):
        if all(cell[4:5] == "-" for cell in table.columns[column]):  # type: ignore[index]
            return [_in_zone(datetime.fromisoformat(cell), zone) for cell in table.columns[column]]  # type: ignore[arg-type]
    if day_first is None:
        day_first = table.learn(_shown_order, column)
    return read_cells(table, column, lambda cell: _moment(tidy(cell).lower(), day_first, zone))


def _shown_order(table: Table, column: int) -> bool | None:
    for cell in dict.fromkeys(table.columns[column]):
        if date := _NUMERIC_DATE.match(tidy(cell)):
            if date[2] == "." or int(date[1]) > 12:
                return True
            if int(date[3]) > 12:
                return False
    return None


def _moment(text: str, day_first: bool | None, zone: tzinfo) -> datetime | None:
    if text in MISSING or text == "unknown":
        return None
    try:
        if re.fullmatch(r"\d+([.,]\d+)?(e\+?\d+)?", text):
            return _from_number(float(text.replace(",", ".")), zone)
        year, month, day, end = _date(text, day_first)
        if not (time := _TIME.fullmatch(text, end)):
            raise ValueError
        hour = int(time[1] or 0) % 12 + 12 * (time[5] == "pm") if time[5] else int(time[1] or 0)
        clock = f"{hour:02}:{time[2] or '00'}:{time[3] or '00'}{time[4] or ''}{time['offset'] or ''}"
        return _in_zone(
            datetime.fromisoformat(f"{year + 2000 * (year < 100)}-{month:02}-{day:02}T{clock}"),
            UTC if time["utc"] else zone,
        )
    except (ValueError, OverflowError):
        raise Unreadable(f"is not a date. {_REMEDY}") from None


def _date(text: str, day_first: bool | None) -> tuple[int, int, int, int]:
    """Year, month, day, and where they end in the text."""
    if date := _YEAR_FIRST.match(text):
        return int(date[1]), int(date[2]), int(date[3]), date.end()
    if date := _NUMERIC_DATE.match(text):
        first, second = int(date[1]), int(date[3])
        if day_first is None and first != second:
            raise Unreadable("may have the day or the month first. Give day_first=true or day_first=false.")
        return (int(date[4]), second, first, date.end()) if day_first else (int(date[4]), first, second, date.end())
    if date := _NAMED_DATES[0].match(text) or _NAMED_DATES[1].match(text):
        return int(date["year"]), _MONTHS.index(date["month"]) + 1, int(date["day"]), date.end()
    raise ValueError


def _from_number(number: float, zone: tzinfo) -> datetime:
    """The ranges are those of the years 1980 to 2100 in each way of counting, and do not overlap."""
    if 29_221 <= number <= 73_051:
        return (_SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86400))).replace(tzinfo=zone)
    if 1980_00_00 <= number <= 2100_00_00:
        return _in_zone(datetime.fromisoformat(f"{number:.0f}"), zone)
    for per_second in (1, 1e3, 1e6, 1e9):
        if 3.2e8 <= number / per_second <= 4.1e9:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError


def _in_zone(moment: datetime, zone: tzinfo) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)
