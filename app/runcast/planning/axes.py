"""The values that one dimension takes in a space."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from pydantic import ValidationError

from runcast.common.arrays import Floats
from runcast.common.errors import Invalid, TooLarge, quote
from runcast.common.validation import refusal
from runcast.modeling.dimensions import LARGEST, SMALLEST, Dimensions
from runcast.planning.questions import Range

MAX_CONFIGURATIONS = 1_000_000

# Labels, or numbers.
Axis = list[str] | Floats

CURVE_POINTS = 64
_SIZE_REACH = 10
# With a profile, a search goes this many times below and above the measured clusters.
_FEWER, _MORE, _MOST_SEARCHED = 64, 8, 512


def read_axis(dimensions: Dimensions, name: str, given: Any) -> Axis:
    """From a value, a list or a range."""
    if isinstance(given, dict):
        return _read_range(dimensions, name, given)
    listed = given if isinstance(given, list) else [given]
    values = dict.fromkeys(dimensions.value(name, value) for value in listed)
    if not values:
        raise Invalid(f"space: {name!r} has no values. Give at least one.")
    return list(map(str, values)) if dimensions.is_label(name) else np.array(list(values))


def check_count(count: float, limit: int = MAX_CONFIGURATIONS) -> None:
    if count > limit:
        raise TooLarge(f"space: the limit is {limit:,} configurations. Narrow it, or raise a range's step.")


def given_count(space: Mapping[str, Any]) -> int:
    """The configurations that the ranges and lists alone make. Refuses too many, before anything is read or made."""
    count = 1
    for name, given in space.items():
        if isinstance(given, dict | list):
            count *= _length(_span(name, given)) if isinstance(given, dict) else max(len(given), 1)
            check_count(count)
    return count


def between(measured: Sequence[float]) -> Floats:
    """Enough values to draw a curve through the measured ones, whole if those all are."""
    low, high = min(measured), max(measured)
    even = low <= 0 or (_all_whole(measured) and high - low < CURVE_POINTS)
    values = (np.linspace if even else np.geomspace)(low, high, CURVE_POINTS)
    values = values.round() if _all_whole(measured) else values
    filling = np.clip([float(f"{value:.3g}") for value in values], low, high)
    return np.union1d(filling, measured if len(measured) <= CURVE_POINTS else [low, high])


def counts_around(measured: Sequence[float], most: int = _MOST_SEARCHED) -> Floats:
    """Whole numbers, well beyond the measured ones: all of them, or about `most` if they are more."""
    low, high = max(math.floor(min(measured) / _FEWER), 1), min(math.ceil(max(measured)) * _MORE, LARGEST)
    if high - low < most:
        return np.arange(low, high + 1, dtype=np.float64)
    return np.union1d(np.geomspace(low, high, most).round(), np.ceil(measured[: most // 2]))


def sizes_around(measured: Sequence[float]) -> Floats:
    """Input sizes of two significant digits, from a tenth of the smallest measured to ten times the largest."""
    low, high = max(min(measured) / _SIZE_REACH, SMALLEST), min(max(measured) * _SIZE_REACH, LARGEST)
    exponents = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)))
    sizes = np.array([float(f"{digits}e{exponent}") for exponent in exponents for digits in range(10, 100)])
    wanted = (low <= sizes) & (sizes <= high) & ((sizes % 1 == 0) | (not _all_whole(measured)))
    return np.union1d(sizes[wanted], [min(measured), max(measured)])


def _all_whole(values: Sequence[float]) -> bool:
    return all(value % 1 == 0 for value in values)


def _read_range(dimensions: Dimensions, name: str, given: dict[str, Any]) -> Floats:
    span = _span(name, given)
    for end in (span.min, span.max):
        dimensions.value(name, end)
    if dimensions.is_label(name):
        raise Invalid(f"space: {name!r} takes labels, which have no range. List them.")
    check_count(count := _length(span))
    places = max(-int(_decimal(number).normalize().as_tuple().exponent) for number in (span.min, span.step))
    values = span.min + span.step * np.arange(count, dtype=np.float64)
    return np.unique(values.round(places) if 0 < places < 16 else values)


def _span(name: str, given: dict[str, Any]) -> Range:
    try:
        span = Range.model_validate(given)
    except ValidationError as error:
        raise refusal([{**each, "loc": (name, *each["loc"])} for each in error.errors()], "space") from None
    if span.max < span.min:
        raise Invalid(f"space: the range of {quote(name)} ends below its start. Swap min and max.")
    return span


def _length(span: Range) -> int:
    """Counted in decimal, so that 0.1 to 0.3 by 0.1 includes 0.3."""
    return int((_decimal(span.max) - _decimal(span.min)) / _decimal(span.step)) + 1


def _decimal(number: float) -> Decimal:
    return Decimal(repr(number))
