"""`runcast train`."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from runcast.cli import output
from runcast.cli.arguments import DEFAULT_URL, AsJson, Key, Url, Workload, assignments
from runcast.cli.client import Client, workload_path
from runcast.cli.commands.models import show_models
from runcast.common.errors import RuncastError

_POLL_S = 10


def train(
    workload: Workload,
    kind: Annotated[str, typer.Option(help="The kind of model; auto tries each and serves the best.")] = "auto",
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="An option of that kind, as JSON or text. Repeatable."),
    ] = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Queue the training and return.")] = False,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Train a model on a workload's runs."""
    request = {"kind": kind, "options": {name: _json_or_text(text) for name, text in assignments(option).items()}}
    with Client(url, key) as client:
        training = client.send("POST", workload_path(workload, "trainings"), request)
        if not no_wait:
            training = wait_for(client, training)
        if as_json:
            output.show_json(training)
        elif no_wait:
            output.say(f"Queued training {training['id']}.")
        else:
            _show_result(client, workload, training["version"])


def wait_for(client: Client, training: Mapping[str, Any]) -> Mapping[str, Any]:
    """The training once it has succeeded; raises its error if it fails."""
    warned = False
    while training["status"] in ("queued", "running"):
        training = client.get(f"/v1/trainings/{training['id']}", {"wait": _POLL_S})
        if training["status"] == "queued" and not warned:
            output.note("Waiting for a worker. If none is running, start one with `runcast worker`.")
            warned = True
    if training["status"] == "failed":
        raise RuncastError(f"Training failed: {training['error']}")
    return training


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _show_result(client: Client, workload: str, version: int) -> None:
    model = client.get(workload_path(workload, "models", version))
    show_models([model])
    if model["kind"] == "gp":
        diagnostics = client.get(workload_path(workload, "models", version, "diagnostics"))
        for sentence in (*(effect["text"] for effect in diagnostics["effects"]), *diagnostics["summary"]):
            output.say(sentence)
    if not model["live"]:
        output.say(f"Another version is live. To serve this one: runcast pin {workload} {model['version']}")
