"""`runcast suggest`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from runcast.cli import output, searching
from runcast.cli.arguments import DEFAULT_URL, AsJson, Key, Url, Workload
from runcast.cli.client import Client, given, workload_path
from runcast.cli.searching import AsCsv, IncludeFailed, Price, SpaceArgument
from runcast.notation.durations import format_duration


def suggest(
    workload: Workload,
    space: SpaceArgument = None,
    count: Annotated[int, typer.Option(help="How many runs to suggest.")] = 5,
    budget: Annotated[float | None, typer.Option(help="The most that they may cost together.")] = None,
    price: Price = None,
    include_failed: IncludeFailed = False,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Say which runs to measure next."""
    searching.one_format(json=as_json, csv=as_csv)
    question = {"count": count, "budget": budget, "prices": searching.numbers(price), "include_failed": include_failed}
    with Client(url, key) as client:
        choices, dimensions = searching.read_space(client, workload, space)
        answer = client.send("POST", workload_path(workload, "suggest"), given({**question, "space": choices}))
    if as_json:
        output.show_json(answer)
    elif as_csv:
        # Configurations alone: with a column of runtimes added, the file can be imported.
        searching.show_csv([dimensions, *(config.values() for config in answer["configs"])])
    else:
        _show(answer)
    for note in answer["notes"]:
        output.note(note)


def _show(answer: Mapping[str, Any]) -> None:
    outcomes = [
        {"runtime": format_duration(each["runtime_s"]), **searching.cost_cell(each["cost"], answer["cost_unit"])}
        for each in answer["estimates"] or ()
    ]
    searching.show_configurations(answer["configs"], outcomes or [{}] * len(answer["configs"]))
