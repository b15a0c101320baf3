"""`runcast import`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli import output
from app.cli.arguments import DEFAULT_URL, AsJson, Key, Url
from app.cli.client import Client, workload_path
from app.errors import RuncastError


def import_files(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="Files of runs.")],
    workload: Annotated[
        str | None, typer.Option("--workload", "-w", metavar="NAME", help="By default, each file's own name.")
    ] = None,
    runtime_column: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column with the runtimes.")] = None,
    unit: Annotated[
        str | None, typer.Option(help="The runtimes' unit, if the header gives none: ms, s, min, h.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how the files are read; store nothing.")] = False,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Store the runs in one or more files.

    Each file is stored whole or not at all, and importing it again stores nothing twice.
    """
    query = {"runtime_column": runtime_column, "unit": unit, "dry_run": dry_run}
    results = []
    with Client(url, key) as client:
        for path in paths:
            results.append(_import_file(client, path, workload, query))
            if not as_json:
                _show(results[-1], dry_run)
    if as_json:
        output.show_json(results)


def _import_file(client: Client, path: Path, chosen: str | None, query: Mapping[str, Any]) -> dict[str, Any]:
    workload = path.stem if chosen is None else chosen
    try:
        with path.open("rb") as file:
            answer = client.upload(workload_path(workload, "imports"), file, query)
    except RuncastError as error:
        hint = " Name one with --workload." if chosen is None and error.detail.startswith("name:") else ""
        raise RuncastError(f"{path}: {error.detail}{hint}") from error
    return {"file": str(path), "workload": workload, **answer}


def summary(answer: Mapping[str, Any]) -> str:
    duplicates = f", {answer['duplicates']:,} already stored" if answer["duplicates"] else ""
    return output.count(answer["created"], "new run") + duplicates


def _show(result: Mapping[str, Any], dry_run: bool) -> None:
    ending = " Nothing was stored (dry run)." if dry_run else ""
    output.say(f"{result['file']} -> {result['workload']}: {summary(result)}.{ending}")
    if result["created"] or dry_run:
        output.show_table(("column", "read as"), [(entry["column"], entry["read_as"]) for entry in result["columns"]])
    for entry in result["left_out"]:
        output.say(f"Left out {entry['count']:,}: {entry['reason']}")
    for warning in result["warnings"]:
        output.note(f"Warning: {warning}")
