"""`runcast recommend`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from runcast.cli import output, searching
from runcast.cli.arguments import DEFAULT_URL, AsJson, Deadline, Key, Url, Workload
from runcast.cli.client import Client, given, workload_path
from runcast.cli.searching import AsCsv, IncludeFailed, Kind, Level, Price, SpaceArgument, Unseen, Version
from runcast.notation import phrases

NOTHING_QUALIFIES = 3


def recommend(
    workload: Workload,
    space: SpaceArgument = None,
    objective: Annotated[str, typer.Option(help="cost, runtime, resources, closest or size.")] = "cost",
    deadline: Deadline = None,
    confidence: Annotated[float | None, typer.Option(help="The least chance to meet it; 0.9 unless set.")] = None,
    budget: Annotated[float | None, typer.Option(help="The most that one run may cost.")] = None,
    price: Price = None,
    weight: Annotated[
        list[str] | None, typer.Option(metavar="DIMENSION=NUMBER", help="For --objective resources. Repeatable.")
    ] = None,
    include_failed: IncludeFailed = False,
    limit: Annotated[int, typer.Option(help="How many options to show.")] = 5,
    frontier: Annotated[bool, typer.Option("--frontier", help="Show the cost-runtime frontier instead.")] = False,
    level: Level = None,
    version: Version = None,
    kind: Kind = None,
    unseen: Unseen = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Find the best cluster for a job."""
    searching.one_format(json=as_json, csv=as_csv)
    question = {
        "objective": objective,
        "deadline_s": deadline,
        "confidence": confidence,
        "budget": budget,
        "prices": searching.numbers(price),
        "weights": searching.numbers(weight),
        "include_failed": include_failed,
        "limit": limit,
        "level": level,
        "version": version,
        "kind": kind,
        "unseen": unseen,
    }
    with Client(url, key) as client:
        question["space"], dimensions = searching.read_space(client, workload, space)
        answer = client.send("POST", workload_path(workload, "recommend"), given(question))
    if as_json:
        output.show_json(answer)
    elif as_csv:
        searching.show_options_csv(answer["frontier" if frontier else "options"], answer["cost_unit"], dimensions)
    else:
        _show(answer, frontier)
    if not answer["feasible"]:
        output.note(f"runcast: {' '.join(answer['notes'])}")
        raise typer.Exit(NOTHING_QUALIFIES)
    for note in answer["notes"]:
        (output.note if as_json or as_csv else output.say)(note)


def _show(answer: Mapping[str, Any], frontier: bool) -> None:
    if frontier:
        options, caption = answer["frontier"], "The cost-runtime frontier, cheapest first"
    elif answer["feasible"]:
        options, caption = answer["options"], "Best first"
    else:
        options, caption = [answer["nearest"]] if answer["nearest"] else [], "The nearest, which does not qualify"
    if options:
        searching.show_options(options, answer["cost_unit"])
        output.say(f"{caption}, by model {phrases.model_name(answer['model'])}.")
