"""`runcast accuracy`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from runcast.cli import output
from runcast.cli.arguments import DEFAULT_URL, AsJson, Key, Url, Workload
from runcast.cli.client import Client, workload_path
from runcast.notation import phrases
from runcast.notation.durations import format_duration


def accuracy(workload: Workload, as_json: AsJson = False, url: Url = DEFAULT_URL, key: Key = None) -> None:
    """Show how recent runs compare with what was predicted for them."""
    with Client(url, key) as client:
        found = client.get(workload_path(workload, "accuracy"))
    if as_json:
        output.show_json(found)
    elif found["runs"]:
        _show(found)
    else:
        output.say("No run has arrived since a model went live, so there is nothing to compare yet.")


def _show(found: Mapping[str, Any]) -> None:
    rows = [
        ("Runs compared", found["runs"]),
        ("Mean error", f"{found['error']:.1%}"),
        ("Bias", f"{found['bias']:+.1%}"),
        (f"Inside the {phrases.level(found['level'])} interval", f"{found['coverage']:.0%}"),
    ]
    output.show_table(None, rows)
    if drift := found["drift"]:
        state = "The live model is from before that" if found["drifting"] else "The model has been retrained"
        output.say(f"Drift: since {_moment(drift['since'])} runs take {drift['factor']:.2f} times as long. {state}.")
    if found["abnormal_runs"]:
        output.say()
        header = ("abnormal run", "finished", "configuration", "took", "predicted")
        output.show_table(header, map(_row, found["abnormal_runs"]))


def _row(run: Mapping[str, Any]) -> tuple[str, ...]:
    took, predicted = format_duration(run["runtime_s"]), format_duration(run["predicted_s"])
    return run["id"], _moment(run["finished_at"]), phrases.configuration(run["config"]), took, predicted


def _moment(text: str) -> str:
    return output.moment(datetime.fromisoformat(text))
