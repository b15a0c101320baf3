"""`runcast curve`."""

from typing import Annotated

import typer

from runcast.cli import output, searching
from runcast.cli.arguments import DEFAULT_URL, AsJson, Deadline, Key, Url, Workload
from runcast.cli.client import Client, given, workload_path
from runcast.cli.searching import AsCsv, Kind, Level, Price, SpaceArgument, Unseen, Version
from runcast.notation import phrases


def curve(
    workload: Workload,
    over: Annotated[str, typer.Option(metavar="DIMENSION", help="What varies; over its measured range unless given.")],
    space: SpaceArgument = None,
    deadline: Deadline = None,
    price: Price = None,
    level: Level = None,
    version: Version = None,
    kind: Kind = None,
    unseen: Unseen = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Show runtime and cost along one dimension."""
    searching.one_format(json=as_json, csv=as_csv)
    question = {
        "over": over,
        "deadline_s": deadline,
        "prices": searching.numbers(price),
        "level": level,
        "version": version,
        "kind": kind,
        "unseen": unseen,
    }
    with Client(url, key) as client:
        question["space"], dimensions = searching.read_space(client, workload, space)
        answer = client.send("POST", workload_path(workload, "curve"), given(question))
    if as_json:
        output.show_json(answer)
    elif as_csv:
        searching.show_options_csv(answer["points"], answer["cost_unit"], dimensions)
    else:
        searching.show_options(answer["points"], answer["cost_unit"])
        output.say(f"By model {phrases.model_name(answer['model'])}.")
    for note in answer["notes"]:
        output.note(note)
