"""`runcast workloads`."""

from collections.abc import Mapping
from typing import Any

from runcast.cli import output
from runcast.cli.arguments import DEFAULT_URL, AsJson, Key, Url
from runcast.cli.client import Client
from runcast.notation import phrases


def workloads(as_json: AsJson = False, url: Url = DEFAULT_URL, key: Key = None) -> None:
    """List the workloads, their dimensions and live models."""
    with Client(url, key) as client:
        found = client.list("/v1/workloads")
    if as_json:
        output.show_json(found)
    elif found:
        output.show_table(("workload", "runs", "live model", "dimensions"), map(_row, found))
    else:
        output.say("No workloads yet. Add one with `runcast import FILE`.")


def _row(workload: Mapping[str, Any]) -> tuple[object, ...]:
    live = workload["live"]
    model = "none" if live is None else phrases.model_name(live) + (", pinned" if live["pinned"] else "")
    dimensions = ", ".join(f"{name} ({role})" for name, role in workload["dimensions"].items())
    return workload["name"], f"{workload['runs']:,}", model, dimensions
