"""Importing the tables and logs that users already have."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, TypedDict, Unpack

from runcast.client.feature import Answer, Feature, Value, workload_path
from runcast.client.runs import Stored
from runcast.client.uploads import Progress, body_of
from runcast.common.errors import Invalid

Source = str | PathLike[str] | Sequence[str | PathLike[str]] | BinaryIO
# {"name": "value"}, or ["name:value"] where a name comes more than once.
Pairs = Mapping[str, Value] | Sequence[str]


class ImportOptions(TypedDict, total=False):
    format: str | None
    runtime_column: str | None
    unit: str | None
    decimal: str | None
    day_first: bool | None
    sheet: str | None
    set: Pairs
    map: Pairs
    where: Pairs
    ignore: Sequence[str]
    append: bool
    dry_run: bool


class Column(Answer):
    column: str
    read_as: str


class LeftOut(Answer):
    reason: str
    count: int
    examples: list[str]


class Imported(Stored):
    columns: list[Column]
    left_out: list[LeftOut]
    warnings: list[str]


class Group(Stored):
    workload: str
    columns: list[Column]


class ImportedGroups(Answer):
    created: int
    duplicates: int
    workloads: list[Group]
    left_out: list[LeftOut]
    warnings: list[str]


class Imports(Feature):
    def import_runs(
        self, workload: str, source: Source, *, progress: Progress | None = None, **options: Unpack[ImportOptions]
    ) -> Imported:
        """Stores the runs in a file, a folder, a list of them or an open binary file: all or none, and none twice."""
        query: dict[str, Any] = dict(options)
        if len(paths := _paths(source)) > 1 and not any(map(Path.is_dir, paths)):
            # Naming tables one by one is asking for them to be merged.
            query["where"] = options.get("where") or ["file:*"]
        return Imported(self._upload(workload_path(workload, "imports"), source, query, progress))

    def import_groups(
        self,
        group_by: str,
        source: Source,
        *,
        prefix: str | None = None,
        progress: Progress | None = None,
        **options: Unpack[ImportOptions],
    ) -> ImportedGroups:
        """As `import_runs`, into one workload for each value of the field `group_by`."""
        query = {**options, "group_by": group_by, "prefix": prefix}
        return ImportedGroups(self._upload("/v1/imports", source, query, progress))

    def _upload(self, route: str, source: Source, options: Mapping[str, Any], progress: Progress | None) -> Any:
        query = {
            name: [f"{key}:{value}" for key, value in option.items()] if isinstance(option, Mapping) else option
            for name, option in options.items()
        }
        if not isinstance(source, str | PathLike | Sequence):
            return self.http.upload(route, source, query)
        if not (paths := _paths(source)):
            raise Invalid("There is no file to import. Give at least one.")
        with body_of(paths, progress) as body:
            return self.http.upload(route, body, query)


def _paths(source: Source) -> list[Path]:
    if isinstance(source, str | PathLike):
        return [Path(source)]
    return list(map(Path, source)) if isinstance(source, Sequence) else []
