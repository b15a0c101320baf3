"""`runcast profile`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from runcast.cli import output
from runcast.cli.arguments import DEFAULT_URL, AsJson, Key, Url, Workload, assignments
from runcast.cli.client import Client, workload_path
from runcast.cli.profile_files import read_profile
from runcast.common.errors import Invalid
from runcast.notation import phrases
from runcast.notation.durations import format_duration

_SHOWN_STAGES, _SHOWN_PARENTS = 40, 4


def profile(
    workload: Workload,
    config: Annotated[
        list[str] | None,
        typer.Argument(metavar="DIMENSION=VALUE", help="With --file, the configuration that it was taken on."),
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Put this profile, in JSON; - reads standard input.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the profile that was put.")] = False,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Show a workload's job profile, or put one so that it predicts before any run."""
    if (config and not file) or (remove and file):
        raise Invalid("To put a profile, give --file and its configuration. To remove it, give --remove alone.")
    path = workload_path(workload, "profile")
    with Client(url, key) as client:
        if remove:
            client.send("DELETE", path)
            output.note(f"Removed the profile that was put on {workload}.")
            return
        in_use = client.send("PUT", path, _description(file, config)) if file else client.get(path)
    if file and in_use["run"] is not None:
        output.note("The profile is stored, but the newest run's profile takes precedence.")
    if as_json:
        output.show_json(in_use)
    else:
        _show(in_use)


def _description(file: Path, config: list[str] | None) -> dict[str, Any]:
    read = read_profile(file)
    return {"config": read.get("config", {}) | assignments(config), "profile": read["profile"]}


def _show(in_use: Mapping[str, Any]) -> None:
    job, source = in_use["profile"], "Described" if in_use["run"] is None else f"From run {in_use['run']}"
    stages, where = job["stages"], phrases.configuration(in_use["config"]) or "the workload's only configuration"
    output.say(f"{source}, at {where}: {job['slots']:g} slots, {format_duration(job['overhead_s'])} of overhead.")
    output.show_table(("stage", "tasks", "mean", "longest", "after"), map(_row, stages[:_SHOWN_STAGES]))
    if len(stages) > _SHOWN_STAGES:
        output.say(f"And {phrases.count(len(stages) - _SHOWN_STAGES, 'more stage')}; --json prints all.")


def _row(stage: Mapping[str, Any]) -> tuple[str, ...]:
    if trace := stage.get("durations_s"):
        mean_s, max_s = sum(trace) / len(trace), max(trace)
    else:
        mean_s, max_s = stage["mean_s"], stage.get("max_s", stage["mean_s"])
    after = ", ".join(stage["after"][:_SHOWN_PARENTS]) + (", ..." if len(stage["after"]) > _SHOWN_PARENTS else "")
    return stage["name"], f"{stage['tasks']:,}", format_duration(mean_s), format_duration(max_s), after
