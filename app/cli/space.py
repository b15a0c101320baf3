"""Reads a search space from the command line: `input=2e9 cpus=1,2,4 vms=2..64:2`."""

from collections.abc import Mapping
from typing import Any

from app.cli.arguments import number
from app.errors import Invalid, quote

_LABEL_ROLES = ("machine", "category")


def parse_space(choices: Mapping[str, str], roles: Mapping[str, str]) -> dict[str, Any]:
    """The API's `space`. The roles tell a label such as `3.10` from the number that it looks like."""
    return {name: _choices(name, text, roles) for name, text in choices.items()}


def _choices(name: str, text: str, roles: Mapping[str, str]) -> Any:
    if name not in roles:
        raise Invalid(f"The workload has no dimension {quote(name)}. It has: {', '.join(roles)}.")
    if roles[name] in _LABEL_ROLES:
        return text.split(",")
    if ".." in text:
        return _range(name, text)
    return [number(name, item) for item in text.split(",")]


def _range(name: str, text: str) -> dict[str, float]:
    bounds, has_step, step = text.partition(":")
    low, _, high = bounds.partition("..")
    if high.startswith("."):
        raise Invalid(f"Write the range of {quote(name)} with two dots, like 1..64 or 0.1..0.9:0.1.")
    return {"min": number(name, low), "max": number(name, high), "step": number(name, step) if has_step else 1}
