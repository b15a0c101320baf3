"""Durations as people read and type them."""

import math
import re
from collections.abc import Mapping

from runcast.common.errors import Invalid, quote

_UNITS = {"d": 86400, "h": 3600, "min": 60, "m": 60, "s": 1, "ms": 0.001}
_NUMBER = r"\d+(?:\.\d+)?(?:e[+-]?\d+)?"
_PART = re.compile(rf"({_NUMBER})\s*(d|h|min|ms|m|s)\s*")
_CLOCK = re.compile(r"()(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_SLURM_DAYS = re.compile(r"(\d+)-(\d\d?)(?::([0-5]\d)(?::([0-5]\d))?)?")


def format_duration(seconds: float) -> str:
    """The two largest units: `1 h 17 min`, `4 min 5 s`, `2.35 s`."""
    if seconds < 59.5:
        return f"{seconds:.3g} s"
    if round(seconds) < 3600:
        return _in_units(seconds, "min", "s")
    return _in_units(seconds, "h", "min") if seconds < 2 * 86400 else _in_units(seconds, "d", "h")


def _in_units(seconds: float, large: str, small: str) -> str:
    whole, rest = divmod(round(seconds / _UNITS[small]), round(_UNITS[large] / _UNITS[small]))
    return f"{whole} {large} {rest} {small}" if rest else f"{whole} {large}"


def format_interval(interval: Mapping[str, float]) -> str:
    return f"{format_duration(interval['low_s'])} to {format_duration(interval['high_s'])}"


def format_slurm_time(seconds: float) -> str:
    """`01:30:00` or `2-12:00:00`. Never zero, which Slurm reads as no limit."""
    minutes, second = divmod(max(int(seconds), 1), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"{f'{days}-' if days else ''}{hour:02}:{minute:02}:{second:02}"


def parse_duration(text: str) -> float:
    """Seconds, from `5400`, `90min`, `1h 30m`, `1:30:00` or Slurm's `2-12:00:00`."""
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _parts(text.strip().lower()))
    if not 0 < seconds < math.inf:
        raise Invalid(f"{quote(text)} is not a duration above zero. Write it like 90s, 45min, 1h30m or 1:30:00.")
    return seconds


def _parts(text: str) -> list[tuple[str, str]]:
    if re.fullmatch(_NUMBER, text):
        return [(text, "s")]
    if clock := _CLOCK.fullmatch(text) or _SLURM_DAYS.fullmatch(text):
        return [(number or "0", unit) for number, unit in zip(clock.groups(), ("d", "h", "min", "s"), strict=True)]
    return [] if _PART.sub("", text) else _PART.findall(text)
