"""`runcast predict`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from app.cli import output
from app.cli.arguments import DEFAULT_URL, AsJson, Deadline, Key, Url, Workload, assignments
from app.cli.client import Client, given, workload_path
from app.durations import format_duration, format_interval


def predict(
    workload: Workload,
    config: Annotated[
        list[str] | None, typer.Argument(metavar="DIMENSION=VALUE", help="The configuration: vms=4 input=5e8.")
    ] = None,
    level: Annotated[float | None, typer.Option(help="The intervals' probability; 0.95 unless set.")] = None,
    deadline: Deadline = None,
    version: Annotated[int | None, typer.Option(help="Ask this model version, not the live one.")] = None,
    kind: Annotated[str | None, typer.Option(help="Ask the newest model of this kind.")] = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Predict the runtime of one configuration."""
    controls = given({"_level": level, "_deadline_s": deadline, "_version": version, "_kind": kind})
    with Client(url, key) as client:
        prediction = client.get(workload_path(workload, "predict"), assignments(config) | controls)
    if as_json:
        output.show_json(prediction)
    else:
        _show(prediction)


def _show(prediction: Mapping[str, Any]) -> None:
    level = output.level(prediction["level"])
    rows = [
        ("Typical runtime", format_duration(prediction["runtime_s"])),
        (f"  {level} confidence interval", format_interval(prediction["confidence_interval"])),
        (f"{level} of runs take", format_interval(prediction["prediction_interval"])),
        (f"{level} of runs end within", format_duration(prediction["time_limit_s"])),
    ]
    if prediction.get("deadline_probability") is not None:
        rows.append(("Chance to meet the deadline", output.percent(prediction["deadline_probability"])))
    output.show_table(None, [*rows, ("Model", output.model_name(prediction["model"]))])
    output.warn_if_extrapolated("This prediction", prediction["extrapolated"])
