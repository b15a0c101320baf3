"""A space as it is typed in a command or a query string: `input=2e9 cpus=1,2,4 vms=2..64:2`.

The command line imports this, so it stays free of NumPy and pydantic.
"""

import re
from collections.abc import Mapping
from typing import Any

from runcast.common.errors import Invalid, quote

_LABEL_ROLES = ("machine", "category")


def parse_space(choices: Mapping[str, str], roles: Mapping[str, str]) -> dict[str, Any]:
    """The API's `space`. The roles tell a label such as `3.10` from the number that it looks like."""
    if unknown := [name for name in choices if name not in roles]:
        raise Invalid(f"The workload has no dimension {quote(unknown[0])}. It has: {', '.join(roles)}.")
    return {
        name: split_list(text) if roles[name] in _LABEL_ROLES else parse_numbers(name, text)
        for name, text in choices.items()
    }


def split_list(text: str) -> list[str]:
    r"""At each comma; `\,` is a comma within a value."""
    return [item.replace("\\,", ",") for item in re.split(r"(?<!\\),", text)]


def parse_numbers(name: str, text: str) -> list[float] | dict[str, float]:
    if ".." not in text:
        return [parse_number(name, item) for item in text.split(",")]
    bounds, has_step, step = text.partition(":")
    low, _, high = bounds.partition("..")
    if high.startswith("."):
        raise Invalid(f"Write the range of {quote(name)} with two dots, like 1..64 or 0.1..0.9:0.1.")
    return {
        "min": parse_number(name, low),
        "max": parse_number(name, high),
        "step": parse_number(name, step) if has_step else 1,
    }


def parse_number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise Invalid(f"{quote(name)} takes a number, but got {quote(text)}.") from None
