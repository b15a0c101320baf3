"""`runcast simulate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from runcast.cli import output
from runcast.cli.arguments import DEFAULT_URL, AsJson, Key, Url
from runcast.cli.client import Client, given, workload_path
from runcast.cli.profile_files import read_profile
from runcast.common.errors import Invalid, quote
from runcast.notation import phrases
from runcast.notation.durations import format_duration, format_interval, parse_duration

_MOST_SIZES, _MOST_SLOTS = 1000, 100_000
_DEFAULT_FACTORS = (0.25, 0.5, 1, 2, 4)


def simulate(
    job: Annotated[
        str,
        typer.Argument(
            metavar="WORKLOAD|FILE", help="A workload with a profile, a profile's JSON file, or - for stdin."
        ),
    ],
    slots: Annotated[
        str | None,
        typer.Option(help="Cluster sizes: 20,40 or 20..120:20. Unless set, a quarter to four times the profile's."),
    ] = None,
    users: Annotated[int | None, typer.Option(help="How many submit the job again and again; 1 unless set.")] = None,
    think_time: Annotated[
        str | None, typer.Option(metavar="DURATION", help="A user's mean pause between jobs; 10s unless set.")
    ] = None,
    precision: Annotated[
        float | None, typer.Option(help="The interval's half-width, as a share of the runtime; 0.01 unless set.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same answer.")] = None,
    as_json: AsJson = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
) -> None:
    """Simulate a job's profile on clusters of other sizes."""
    sizes = None if slots is None else _sizes(slots)
    request = given({"users": users, "think_time_s": _seconds(think_time), "precision": precision, "seed": seed})
    with Client(url, key) as client:
        profile = (read_profile(Path(job)) if _is_file(job) else client.get(workload_path(job, "profile")))["profile"]
        answer = client.send(
            "POST", "/v1/simulate", {"profile": profile, "slots": sizes or _around(profile), **request}
        )
    if as_json:
        output.show_json(answer)
    else:
        _show(answer)


def _is_file(job: str) -> bool:
    return job == "-" or "/" in job or job.endswith(".json") or Path(job).is_file()


def _seconds(text: str | None) -> float | None:
    if text is None:
        return None
    return 0.0 if text in ("0", "0s") else parse_duration(text)


def _sizes(text: str) -> list[int]:
    bounds, _, step = text.partition(":")
    try:
        if ".." not in text:
            return [int(item) for item in text.split(",")]
        low, high = map(int, bounds.split(".."))
        sizes = range(low, high + 1, int(step or 1))
    except ValueError:
        raise Invalid(f"--slots takes whole numbers, like 20,40 or 20..120:20, but got {quote(text)}.") from None
    if not sizes or sizes[_MOST_SIZES:]:
        raise Invalid(f"--slots must give from 1 to {_MOST_SIZES:,} cluster sizes. Change the range or its step.")
    return list(sizes)


def _around(profile: Any) -> list[int] | None:
    """None where the profile is at fault, for the service to say how."""
    own = profile.get("slots") if isinstance(profile, dict) else None
    if not isinstance(own, int | float) or not own > 0:
        return None
    return sorted({max(1, round(min(own * factor, _MOST_SLOTS))) for factor in _DEFAULT_FACTORS})


def _show(answer: Mapping[str, Any]) -> None:
    results = answer["results"]
    rows = [(r["slots"], format_duration(r["runtime_s"]), format_interval(r["confidence_interval"])) for r in results]
    output.show_table(("slots", "mean runtime", f"{phrases.level(answer['level'])} confidence interval"), rows)
    if rough := [str(each["slots"]) for each in results if not each["precise"]]:
        output.say(f"At {', '.join(rough)} slots the cap on replications came before the asked precision.")
