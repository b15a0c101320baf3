"""Numbers and messages as the pages show them. What the command line also says is in runcast.notation.phrases."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from markupsafe import Markup, escape
from pydantic import TypeAdapter, ValidationError

from runcast.notation import phrases, remedies
from runcast.notation.durations import format_duration, format_interval
from runcast.notation.remedies import NamedOption, NamedRoute
from runcast.notation.terms import OPTIONS

MISSING = "–"
COST_UNITS = {"price": "Cost", "core_hours": "Core-hours", "node_hours": "Node-hours"}

_FLAG = TypeAdapter(bool)
_KINDS = {
    "gp": "A Gaussian process on log runtime",
    "mlr": "A regression on terms chosen stepwise",
    "hybrid": "A simulation of the job's profile, corrected by runs",
    "svr": "A support vector regression",
}


def share(fraction: float | None) -> str:
    return MISSING if fraction is None else f"{fraction:.1%}"


def statistic(number: float | None, digits: int = 4) -> str:
    if number is None:
        return MISSING
    return f"{number:,.0f}" if 10**digits <= abs(number) < 1e9 else f"{number:.{digits}g}"


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else statistic(p, 2)


def amount(cost: float | None) -> str:
    return MISSING if cost is None else phrases.amount(cost)


def duration(seconds: float | None) -> str:
    return MISSING if seconds is None else format_duration(seconds)


def interval(span: Any) -> str:
    """Predictions hold theirs in a dictionary, and plans in an object."""
    return format_interval(span if isinstance(span, dict) else vars(span))


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def is_on(text: str | None) -> bool:
    """Whether an option in an address ticks its box."""
    with suppress(ValidationError):
        return _FLAG.validate_python(text)
    return False


def prose(message: str) -> Markup:
    """One of the service's messages, with fields for its options and pages for its routes."""
    return Markup().join(map(_in_page_words, remedies.read_message(message)))


def _in_page_words(part: str | NamedOption | NamedRoute) -> Markup:
    if isinstance(part, NamedOption):
        value = {"true": "yes", "false": "no"}.get(part.value, part.value.replace("GLOB", "…"))
        text = f"{part.option.label}: {value}" if value and not part.option.is_box else part.option.label
        return Markup('<b data-field="{}">“{}”</b>').format(part.name, text)
    if isinstance(part, str):
        return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(part))))
    if not part.route.page:
        return Markup("<code>{}</code>").format(part.route.command.format(part.subject))
    return Markup('<a href="{}">{}</a>').format(part.route.address.format(quote(part.subject)), part.route.page)


FILTERS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (share, statistic, p_value, amount, duration, interval, moment, is_on, prose)},
    **{each.__name__: each for each in (phrases.value, phrases.percent, phrases.level, phrases.count)},
    "configuration": phrases.configuration,
    "label": lambda name: OPTIONS[name].label,
    "cost_unit": COST_UNITS.get,
    "kind_name": lambda kind: _KINDS.get(kind, kind),
}
