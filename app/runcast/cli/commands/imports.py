"""`runcast import` and `export`."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from runcast.cli import output
from runcast.cli.arguments import AsJson, Key, Url, Workload, connect
from runcast.client import Client
from runcast.client.transport import DEFAULT_URL
from runcast.common.errors import Invalid, RuncastError
from runcast.notation import phrases

_STDIN = Path("-")
_OPTIONS = "runtime_column|group_by|unit|decimal|day_first|sheet|format|where|set|map|ignore|append"
_OPTION_IN_A_MESSAGE = re.compile(rf"(?<= )({_OPTIONS})=|`({_OPTIONS})`|^({_OPTIONS})(?=: )")


def _text(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def import_files(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", exists=True, allow_dash=True, help="Files or folders; - is stdin.")
    ],
    workload: Annotated[
        str | None, _text("NAME", "By default, each path's own name. With --group-by, a prefix.", "--workload", "-w")
    ] = None,
    group_by: Annotated[str | None, _text("FIELD", "Make a workload for each value, such as of `name`.")] = None,
    where: Annotated[list[str] | None, _text("FIELD:GLOB", "Keep only what matches.")] = None,
    set_: Annotated[list[str] | None, _text("DIMENSION:VALUE", "Supply or override a dimension.", "--set")] = None,
    map_: Annotated[list[str] | None, _text("COLUMN:DIMENSION", "Read a column as this dimension.", "--map")] = None,
    ignore: Annotated[list[str] | None, _text("COLUMN", "Do not read this column.")] = None,
    runtime_column: Annotated[str | None, _text("COLUMN", "The column with the runtimes.")] = None,
    unit: Annotated[str | None, _text("ms|s|min|h", "The runtimes' unit, if the file gives none.")] = None,
    decimal: Annotated[str | None, _text("point|comma", "The decimal mark, if the file leaves it open.")] = None,
    day_first: Annotated[str | None, _text("true|false", "Whether 01/02/2024 is in February.")] = None,
    sheet: Annotated[str | None, _text("NAME", "The workbook's sheet with the runs.")] = None,
    format_: Annotated[str | None, _text("FORMAT", "By default, recognised from the content.", "--format")] = None,
    append: Annotated[bool, typer.Option("--append", help="Also store runs that match stored ones.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how each column is read; store nothing.")] = False,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Store the runs in tables and in Spark, Hadoop, Flink, Slurm and hyperfine files.

    What goes into a workload is stored whole or not at all, and importing it again stores nothing twice.
    """
    query: dict[str, Any] = {"where": _pairs(where), "set": _pairs(set_), "map": _pairs(map_), "ignore": ignore}
    query |= {"runtime_column": runtime_column, "unit": unit, "decimal": decimal, "day_first": day_first}
    query |= {"sheet": sheet, "format": format_, "append": append, "dry_run": dry_run}
    is_together = workload is not None or group_by is not None
    if _STDIN in paths and not is_together:
        raise Invalid("Standard input has no name for a workload. Give --workload or --group-by.")
    results = []
    with connect(url, key) as client:
        for together in [paths] if is_together else [[path] for path in paths]:
            results.append(_import(client, together, workload, group_by, query))
            if not as_json:
                _show(results[-1], dry_run)
    if as_json:
        output.show_json(results)


def summary(answer: Mapping[str, Any]) -> str:
    duplicates = f", {answer['duplicates']:,} already stored" if answer["duplicates"] else ""
    return phrases.count(answer["created"], "new run") + duplicates


def _pairs(items: Sequence[str] | None) -> list[str]:
    """Other commands take NAME=VALUE, so that is understood too."""
    return [re.sub(r"^([^:=]+)=", r"\1:", item) for item in items or ()]


def _import(
    client: Client, paths: Sequence[Path], chosen: str | None, group_by: str | None, query: dict[str, Any]
) -> dict[str, Any]:
    source = str(paths[0]) if len(paths) == 1 else phrases.count(len(paths), "path")
    files = [Path("/dev/stdin") if path == _STDIN else path for path in paths]
    try:
        with output.upload_progress() as progress:
            if group_by is not None:
                prefix = chosen and f"{chosen}-"
                return {"file": source} | client.import_groups(
                    group_by, files, prefix=prefix, progress=progress, **query
                )
            name = _own_name(paths[0]) if chosen is None else chosen
            return {"file": source, "workload": name} | client.import_runs(name, files, progress=progress, **query)
    except RuncastError as error:
        hint = " Name one with --workload." if chosen is None and error.detail.startswith("name:") else ""
        raise RuncastError(f"{source}: {_in_own_terms(error.detail)}{hint}") from error


def _own_name(path: Path) -> str:
    return path.resolve().name if path.is_dir() else Path(re.sub(r"\.(gz|zstd?|lz4|snappy)$", "", path.name)).stem


def _in_own_terms(message: str) -> str:
    """The service names its query parameters."""
    return _OPTION_IN_A_MESSAGE.sub(
        lambda found: "--" + found[0].strip("`").replace("_", "-").replace("=", " "), message
    )


def _show(result: Mapping[str, Any], dry_run: bool) -> None:
    ending = " Nothing was stored (dry run)." if dry_run else ""
    outcomes = result.get("workloads", [result])
    for outcome in outcomes:
        output.say(f"{result['file']} -> {outcome['workload']}: {summary(outcome)}.{ending}")
    if result["created"] or dry_run:
        columns = dict.fromkeys((each["column"], each["read_as"]) for one in outcomes for each in one["columns"])
        read = {column for column, how in columns if not how.startswith("not read")}
        columns = {
            (column, how): None for column, how in columns if column not in read or not how.startswith("not read")
        }
        output.show_table(("column", "read as"), [(column, _in_own_terms(how)) for column, how in columns])
    for run in outcomes[0]["preview"] if dry_run else ():
        took = "no runtime" if run["runtime_s"] is None else f"{run['runtime_s']:.10g} s"
        output.say(f"  {phrases.configuration(run['config'])}: {took}, {run['status']}")
    for entry in result["left_out"]:
        examples = f" ({', '.join(entry['examples'])}{', ...' * (entry['count'] > len(entry['examples']))})"
        output.say(f"Left out {entry['count']:,}: {_in_own_terms(entry['reason'])}{examples * bool(entry['examples'])}")
    for warning in result["warnings"]:
        output.note(f"Warning: {_in_own_terms(warning)}")


def export(
    workload: Workload,
    file: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="By default, stdout.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Write all of a workload's runs as CSV, which `runcast import` reads back."""
    with connect(url, key) as client:
        # Fetched whole first, so that a broken download never replaces a good file.
        content = client.export(workload)
    if file is None:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    else:
        file.write_bytes(content)
