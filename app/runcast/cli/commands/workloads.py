"""`runcast workloads` and `accuracy`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from runcast.cli import output
from runcast.cli.arguments import AsJson, Key, Url, Workload, connect
from runcast.client.feature import workload_path
from runcast.client.transport import DEFAULT_URL
from runcast.notation import phrases
from runcast.notation.durations import format_duration


def workloads(as_json: AsJson = False, url: Url = DEFAULT_URL, key: Key = None) -> None:
    """List the workloads, their dimensions and live models."""
    with connect(url, key) as client:
        found = client.workloads()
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


def accuracy(workload: Workload, as_json: AsJson = False, url: Url = DEFAULT_URL, key: Key = None) -> None:
    """Show how recent runs compare with what was predicted for them."""
    with connect(url, key) as client:
        found = client.http.get(workload_path(workload, "accuracy"))
    if as_json:
        output.show_json(found)
    elif found["runs"]:
        _show_accuracy(found)
    else:
        output.say("No run has arrived since a model went live, so there is nothing to compare yet.")


def _show_accuracy(found: Mapping[str, Any]) -> None:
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
        output.show_table(header, map(_abnormal_row, found["abnormal_runs"]))


def _abnormal_row(run: Mapping[str, Any]) -> tuple[str, ...]:
    took, predicted = format_duration(run["runtime_s"]), format_duration(run["predicted_s"])
    return run["id"], _moment(run["finished_at"]), phrases.configuration(run["config"]), took, predicted


def _moment(text: str) -> str:
    return output.moment(datetime.fromisoformat(text))
