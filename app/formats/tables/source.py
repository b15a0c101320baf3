"""A table's rows as runs."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import repeat
from typing import Any

from pydantic import ValidationError

from app.errors import Invalid, quote
from app.formats.files import File
from app.formats.options import ImportOptions
from app.formats.reading import NoRuns, Reading, Remarks, naming
from app.formats.run import NewRun
from app.formats.tables import purposes
from app.formats.tables.configs import read_configs
from app.formats.tables.durations import read_durations
from app.formats.tables.layout import Header, Layout, lay_out, place_the_rest
from app.formats.tables.loading import load_table
from app.formats.tables.moments import read_moments
from app.formats.tables.numbers import Unreadable, read_cells
from app.formats.tables.outcomes import UNFINISHED, read_flag, read_statuses
from app.formats.tables.table import Cell, Table, tidy
from app.formats.tables.units import SECONDS
from app.formats.tables.values import exact_text
from app.modeling.dimensions import Dimensions
from app.simulation.profile import Profile
from app.validation import refusal


class TableSource:
    def __init__(self, file: File, options: ImportOptions, remarks: Remarks) -> None:
        def has_runtime(table: Table) -> bool:
            header = Header(table)
            return (
                header.find(options.runtime_column) is not None if options.runtime_column else bool(header.runtimes())
            )

        self._file, self._table = file, load_table(file, options.sheet, has_runtime)
        self._header = Header(self._table)
        lay_out(self._header, options, None)
        if not len(self):
            raise NoRuns("The table has a header but no rows.", "Export it again.")
        for row in self._table.totals:
            remarks.leave_out("A row of totals.", f"{file.label}Row {row}")

    def __len__(self) -> int:
        return len(self._table.row_numbers)

    @property
    def fields(self) -> Sequence[str]:
        return self._table.header

    def values(self, field: str) -> Sequence[str] | None:
        column = self._header.find(field)
        if column is None and field == "name":
            column = self._header.first_of(purposes.APPLICATION, range(len(self.fields)))
        if column is None:
            return [self._file.stem] * len(self) if field == "file" and self._file.name else None
        return read_cells(self._table, column, tidy)

    def applications(self, options: ImportOptions, target: Dimensions | None) -> Sequence[str] | None:
        column = lay_out(self._header, options, target).application
        return None if column is None else read_cells(self._table, column, tidy)

    def read(
        self, chosen: Sequence[int], options: ImportOptions, target: Dimensions | None, remarks: Remarks
    ) -> Reading:
        with naming(self._file.label):
            return self._read(chosen, options, target, remarks)

    def _read(
        self, chosen: Sequence[int], options: ImportOptions, target: Dimensions | None, remarks: Remarks
    ) -> Reading:
        layout = lay_out(self._header, options, target)
        table, statuses, runtimes = self._finished(self._table.only(chosen), layout, options, remarks)
        place_the_rest(layout, self._header, table, target, remarks)
        configs = read_configs(table, self._header, layout, options, target)
        runs = list(map(NewRun, configs.configs, runtimes, repeat(None), statuses))
        for name, column in layout.run_fields.items():
            if name != "status":
                for run, value in zip(runs, self._run_field(table, name, column, runtimes, options), strict=True):
                    setattr(run, name, value)
        return Reading(
            runs,
            configs.roles,
            self._describe(layout, options, configs.described),
            lambda at: self._file.label + table.place(at),
            [self._file.name] * len(runs),
            configs.size_unit,
        )

    def _finished(
        self, table: Table, layout: Layout, options: ImportOptions, remarks: Remarks
    ) -> tuple[Table, Sequence[Any], Sequence[float | None]]:
        """The rows that are runs, with their statuses and runtimes."""
        statuses: Sequence[str] = ["succeeded"] * len(table.row_numbers)
        if "status" in layout.run_fields:
            statuses = read_statuses(table, layout.run_fields["status"])
        runtimes = read_durations(table, layout.runtime, self._unit(layout, options), options.decimal)
        if UNFINISHED not in statuses and None not in runtimes:
            return table, statuses, runtimes
        kept = []
        for row, (status, runtime) in enumerate(zip(statuses, runtimes, strict=True)):
            if status == UNFINISHED:
                remarks.leave_out("The run is unfinished or was cancelled.", self._file.label + table.place(row))
            elif runtime is None and status != "failed":
                remarks.leave_out("The row has no runtime.", self._file.label + table.place(row))
            else:
                kept.append(row)
        return table.only(kept), [statuses[row] for row in kept], [runtimes[row] for row in kept]

    def _unit(self, layout: Layout, options: ImportOptions) -> str | None:
        title = self._header.titles[layout.runtime]
        if options.unit is not None and options.unit.lower() not in SECONDS:
            raise Invalid(f"unit: {quote(options.unit)} is not a unit of time. Give ms, s, min or h.")
        # Beside `runtime_max`, `runtime_min` is not in minutes.
        is_least = title.unit == "min" and f"{title.key}max" in (other.key for other in self._header.titles)
        own = None if is_least else title.unit or title.key
        return options.unit.lower() if options.unit else own if own in SECONDS else None

    def _run_field(
        self, table: Table, name: str, column: int, runtimes: Sequence[float | None], options: ImportOptions
    ) -> Sequence[object]:
        if name != "finished_at":
            readers = {"excluded": read_flag, "profile": _profile}
            return read_cells(table, column, readers.get(name, exact_text if self._header.is_export else _text))
        moments = read_moments(table, column, options.day_first)
        if self._header.titles[column].key not in purposes.START:
            return moments
        return list(map(_end, moments, runtimes))

    def _describe(self, layout: Layout, options: ImportOptions, dimensions: dict[int, str]) -> dict[str, str]:
        unit = self._unit(layout, options)
        described = {column: f"not read: {why}" for column, why in layout.unread.items()} | dimensions
        described |= {column: name for name, column in layout.run_fields.items()}
        described[layout.runtime] = f"runtime in {unit}" if unit else "runtime, in the units that its cells give"
        if layout.application is not None:
            described[layout.application] = "the application's name"
        return {self.fields[column]: how for column, how in sorted(described.items()) if self.fields[column]}


def _end(start: datetime | None, runtime_s: float | None) -> datetime | None:
    try:
        return start and start + timedelta(seconds=runtime_s or 0)
    except OverflowError:
        # Refused, with its row, when the run is checked.
        return start


def _text(cell: Cell) -> str | None:
    return exact_text(tidy(cell))


def _profile(cell: Cell) -> Profile | None:
    try:
        return Profile.model_validate_json(str(cell)) if tidy(cell) else None
    except ValidationError as error:
        why = refusal(error.errors(include_url=False), "profile").detail
        raise Unreadable(f"is not a job profile. {why} Correct it, or leave the column out with `ignore`.") from None
