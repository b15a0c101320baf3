"""JSON and JSON Lines: an object a row."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from runcast.formats.files import File, json_documents
from runcast.formats.reading import NoRuns
from runcast.formats.tables.table import Cell, Table, check_size

_MAX_CELLS = 20_000_000
_MAX_DEPTH = 4
# Behind a code fence or a comment it is still meant as JSON, and is refused as such.
_START = re.compile(r"((```|//).*\s+)?(\{|\[\s*[\[{\]])")


def is_json(file: File) -> bool:
    return _START.match(file.opening) is not None


def read_records(file: File) -> Table:
    records = _records(list(json_documents(file.text())))
    if not all(isinstance(record, dict) for record in records):
        raise NoRuns("The JSON is not a list of objects.", 'Write each run like {"nodes": 4, "runtime_s": 61.5}.')
    check_size(len(records), 0)
    columns = dict(_columns(records, "", 0))
    return Table(list(columns), list(columns.values()), range(1, len(records) + 1), "Record")


def _records(documents: list[Any]) -> list[Any]:
    if len(documents) == 1 and isinstance(documents[0], dict):
        if by_column := _from_columns(documents[0]):
            return by_column
        # A wrapper such as {"items": [...]}.
        lists = [value for value in documents[0].values() if isinstance(value, list) and value]
        if len(lists) == 1 and isinstance(lists[0][0], dict):
            return lists[0]
    return [record for document in documents for record in (document if isinstance(document, list) else [document])]


def _from_columns(document: dict[str, Any]) -> list[dict[str, Any]] | None:
    """A list for each column or, as pandas writes by default, an object by row number."""
    columns = [
        list(column.values()) if isinstance(column, dict) and all(map(str.isdigit, column)) else column
        for column in document.values()
    ]
    if len(columns) < 2 or not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return None
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]


def _columns(records: Sequence[dict[str, Any]], prefix: str, depth: int) -> Iterator[tuple[str, Sequence[Cell]]]:
    keys = dict.fromkeys(chain.from_iterable(records))
    check_size(0, len(keys))
    # Records that share no keys would make a table far larger than the file.
    check_size(len(keys) * len(records) * 1_000_000 // _MAX_CELLS, 0)
    for key in keys:
        values = [record.get(key) for record in records]
        types = set(map(type, values))
        if dict in types and types <= {dict, type(None)} and key != "profile" and depth < _MAX_DEPTH:
            inner = "" if key in ("config", "parameters", "params") else f"{prefix}{key}."
            yield from _columns([value or {} for value in values], inner, depth + 1)
        else:
            yield prefix + key, values if types == {str} else list(map(_cell, values))  # type: ignore[misc]


def _cell(value: Any) -> Cell:
    kind = type(value)
    if kind is str or (kind is float and math.isfinite(value)):
        return value  # type: ignore[no-any-return]
    if kind is int and abs(value) < 2**53:
        return float(value)
    return "" if value is None else json.dumps(value)
