"""Reads a runtime from what a command printed."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from mmap import mmap

from runcast.common.errors import Invalid, quote
from runcast.notation.durations import parse_duration

# From standard output and standard error to seconds, or to None if they do not say.
Reading = Callable[[Sequence[bytes | mmap]], float | None]

_FLINK = re.compile(rb"Job Runtime: (\d+) ?ms")
_UNITS = ("ms", "s", "min", "h")


def read_flink(streams: Sequence[bytes | mmap]) -> float | None:
    """Flink's client prints a line for each job that a program runs."""
    for stream in streams:
        if milliseconds := sum(map(int, _FLINK.findall(stream))):
            return milliseconds / 1000
    return None


def pattern_reading(pattern: str, unit: str) -> Reading:
    """The last match counts. Its first group is a number of `unit`, or a duration such as 1m30s or 0:01:30."""
    try:
        compiled = re.compile(pattern.encode(), re.MULTILINE)
    except re.error as error:
        raise Invalid(f"--pattern is not a regular expression: {error}.") from None
    if not compiled.groups:
        raise Invalid(r"--pattern needs a group around the runtime, as in 'took ([\d.]+) s'.")
    if unit not in _UNITS:
        raise Invalid(f"--unit must be one of {', '.join(_UNITS)}, not {quote(unit)}.")

    def read(streams: Sequence[bytes | mmap]) -> float | None:
        last = next((found[0] for stream in streams if (found := deque(compiled.finditer(stream), 1))), None)
        text = ((last and last[1]) or b"").decode(errors="replace").strip()
        try:
            return parse_duration(text + unit if re.fullmatch(r"[\d.e+-]+", text, re.IGNORECASE) else text)
        except Invalid:
            return None

    return read
