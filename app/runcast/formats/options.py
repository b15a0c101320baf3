"""What a user may say about how a file is read."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from runcast.common.errors import Invalid, quote
from runcast.common.validation import Input

FormatName = Literal["csv", "tsv", "json", "jsonl", "xlsx", "spark", "hadoop", "flink", "slurm", "hyperfine"]
DecimalMark = Literal["point", "comma"]
_Several = Annotated[list[str], Field(max_length=100)]


class ImportOptions(Input):
    format: FormatName | None = Field(None, description="Recognised from the content if absent.")
    runtime_column: str | None = Field(None, description="The table's column that holds the runtime.")
    unit: str | None = Field(None, description="Of runtimes that are bare numbers: `ms`, `s`, `min`, `h`.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark, where a table leaves it open.")
    day_first: bool | None = Field(None, description="Whether 01/02/2024 is in February, where a table leaves it open.")
    sheet: str | None = Field(None, description="The workbook's sheet that holds the runs.")
    set: _Several = Field([], description="`dimension:value` supplies or overrides a dimension.")
    map: _Several = Field([], description="`column:dimension` reads a column or field as that dimension.")
    ignore: _Several = Field([], description="A column or field that is not to be read.")
    where: _Several = Field([], description="`field:glob` keeps what matches. Globs on one field are alternatives.")
    append: bool = Field(False, description="Also store the runs that match stored ones.")
    dry_run: bool = Field(False, description="Answer as if, and store nothing.")

    @cached_property
    def supplied(self) -> dict[str, str]:
        return _unique("set", [_pair("set", "dimension:value", item.partition(":")) for item in self.set])

    @cached_property
    def mapped(self) -> dict[str, str]:
        """The column for each dimension."""
        return _unique("map", [_pair("map", "column:dimension", item.rpartition(":"))[::-1] for item in self.map])

    @cached_property
    def filters(self) -> list[tuple[str, str]]:
        return [_pair("where", "field:glob", item.partition(":")) for item in self.where]


def _pair(option: str, form: str, parts: tuple[str, str, str]) -> tuple[str, str]:
    left, _, right = parts
    if not (left and right):
        raise Invalid(f"{option}: {quote(''.join(parts))} is not of the form {form}.")
    return left, right


def _unique(option: str, pairs: list[tuple[str, str]]) -> dict[str, str]:
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise Invalid(f"{option}: the dimension {quote(twice[0])} is given twice. Give it once.")
    return dict(pairs)
