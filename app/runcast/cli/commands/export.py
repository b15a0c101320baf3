"""`runcast export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from runcast.cli.arguments import DEFAULT_URL, Key, Url, Workload
from runcast.cli.client import Client, workload_path


def export(
    workload: Workload,
    file: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="By default, stdout.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Write all of a workload's runs as CSV, which `runcast import` reads back."""
    with Client(url, key) as client:
        # Fetched whole first, so that a broken download never replaces a good file.
        content = client.get(workload_path(workload, "runs"), {"format": "csv"})
    if file is None:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    else:
        file.write_bytes(content)
