"""Storing the runs in a user's file."""

from dataclasses import dataclass
from pathlib import Path

from app.formats.table import read_csv
from app.services.intake import Stored, store_runs
from app.store.database import Database


@dataclass(frozen=True)
class ImportOptions:
    runtime_column: str | None = None
    unit: str | None = None
    dry_run: bool = False


@dataclass(frozen=True)
class ColumnRead:
    column: str
    read_as: str


@dataclass(frozen=True)
class LeftOut:
    reason: str
    count: int


@dataclass(frozen=True)
class Imported(Stored):
    columns: list[ColumnRead]
    left_out: list[LeftOut]
    warnings: list[str]


def import_file(db: Database, name: str, path: Path, options: ImportOptions) -> Imported:
    reading = read_csv(path, options.runtime_column, options.unit)
    with db.write() as session:
        stored = store_runs(session, name, reading.runs, lambda at: f"Row {reading.lines[at]}", imported=True)
        if options.dry_run:
            session.rollback()
    columns = [ColumnRead(*column) for column in reading.columns.items()]
    return Imported(**vars(stored), columns=columns, left_out=[], warnings=[])
