"""`runcast models`, `runcast pin` and `runcast unpin`."""

import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import typer

from runcast.cli import output
from runcast.cli.arguments import DEFAULT_URL, AsJson, Key, Url, Workload
from runcast.cli.client import Client, workload_path


def models(workload: Workload, as_json: AsJson = False, url: Url = DEFAULT_URL, key: Key = None) -> None:
    """List a workload's model versions and their scores."""
    with Client(url, key) as client:
        versions = client.list(workload_path(workload, "models"))
    if as_json:
        output.show_json(versions)
    elif versions:
        show_models(versions)
    else:
        output.say(f"No model yet. Train one with `runcast train {workload}`.")


def pin(
    workload: Workload,
    version: Annotated[int, typer.Argument(metavar="VERSION", help="From `runcast models`.")],
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Serve one version until it is unpinned; also rolls back."""
    with Client(url, key) as client:
        client.send("PUT", workload_path(workload, "live"), {"version": version})
    output.say(f"{workload} is pinned to version {version}.")


def unpin(workload: Workload, url: Url = DEFAULT_URL, key: Key = None) -> None:
    """Let training choose the live version again."""
    with Client(url, key) as client:
        client.send("DELETE", workload_path(workload, "live"))
    output.say(f"{workload} is not pinned any more.")


def show_models(versions: Iterable[Mapping[str, Any]]) -> None:
    output.show_table(("version", "kind", "live", "held-out error", "coverage", "options"), map(_row, versions))


def _row(model: Mapping[str, Any]) -> tuple[object, ...]:
    scores = model["scores"] or {}
    error, coverage = ("-" if scores.get(name) is None else f"{scores[name]:.1%}" for name in ("error", "coverage"))
    options = " ".join(f"{name}={json.dumps(item, ensure_ascii=False)}" for name, item in model["options"].items())
    return model["version"], model["kind"], "yes" if model["live"] else "", error, coverage, options
