"""`runcast recommend`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from app.cli import output
from app.cli.arguments import DEFAULT_URL, AsJson, Deadline, Key, Url, Workload, assignments, number
from app.cli.client import Client, given, workload_path
from app.cli.space import parse_space
from app.durations import format_duration, format_interval

NOTHING_QUALIFIES = 3


def recommend(
    workload: Workload,
    space: Annotated[
        list[str] | None,
        typer.Argument(metavar="DIMENSION=CHOICES", help="What to search: input=2e9 cpus=1,2,4 vms=2..64:2."),
    ] = None,
    objective: Annotated[str, typer.Option(help="cost, or closest (to the deadline).")] = "cost",
    deadline: Deadline = None,
    confidence: Annotated[float | None, typer.Option(help="The least chance to meet it; 0.9 unless set.")] = None,
    price: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PRICE", help="node_hour, core_hour, gb_hour. Repeatable.")
    ] = None,
    limit: Annotated[int, typer.Option(help="How many options to show.")] = 5,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Find the best cluster for a job."""
    prices = {name: number(name, text) for name, text in assignments(price).items()}
    goal = {"objective": objective, "deadline_s": deadline, "confidence": confidence}
    with Client(url, key) as client:
        roles = client.get(workload_path(workload))["dimensions"]
        search = {"space": parse_space(assignments(space), roles), "prices": prices or None, "limit": limit}
        answer = client.send("POST", workload_path(workload, "recommend"), given(goal | search))
    if as_json:
        output.show_json(answer)
    elif answer["feasible"]:
        _show(answer)
    if not answer["feasible"]:
        output.note("runcast: No configuration qualifies. Widen the search, or ease the deadline.")
        raise typer.Exit(NOTHING_QUALIFIES)


def _show(answer: Mapping[str, Any]) -> None:
    _show_options(answer["options"], answer["cost_unit"])
    output.say(f"Best first, by model {output.model_name(answer['model'])}.")
    output.warn_if_extrapolated("The best option", answer["options"][0]["extrapolated"])


def _show_options(options: Sequence[Mapping[str, Any]], cost_unit: str) -> None:
    dimensions = list(options[0]["config"])
    outcomes = [_outcome(option, cost_unit) for option in options]
    headers = [header for header in outcomes[0] if any(outcome[header] for outcome in outcomes)]
    rows = [
        [*(output.value(option["config"][name]) for name in dimensions), *(outcome[header] for header in headers)]
        for option, outcome in zip(options, outcomes, strict=True)
    ]
    output.show_table([*dimensions, *headers], rows)


def _outcome(option: Mapping[str, Any], cost_unit: str) -> dict[str, str]:
    chance, cost = option.get("deadline_probability"), option["cost"]
    return {
        "runtime": format_duration(option["runtime_s"]),
        "one run takes": format_interval(option["prediction_interval"]),
        "in time": "" if chance is None else output.percent(chance),
        cost_unit.replace("_", "-"): f"{cost:,.2f}" if cost >= 1 else f"{cost:.3g}",
        "extrapolated": ", ".join(option["extrapolated"]),
    }
