"""The configurations that a planner is willing to consider."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from app.arrays import Floats
from app.errors import Invalid, TooLarge
from app.modeling.dimensions import Config, Value
from app.modeling.domain import Domain
from app.modeling.points import Points
from app.validation import Input, Number, refusal

MAX_CONFIGURATIONS = 100_000


class Range(Input):
    min: Number
    max: Number
    step: Annotated[Number, Field(gt=0)] = 1


def expand(domain: Domain, space: Mapping[str, Any]) -> Points:
    """Every combination of the values in `space`, which gives each dimension a value, a list or a range."""
    axes = {name: _values(domain, name, given) for name, given in {**domain.dimensions.defaults, **space}.items()}
    first = domain.dimensions.check({name: values[0] for name, values in axes.items()})
    _check_count(math.prod(map(len, axes.values())))
    codes = [[domain.row(first | {name: v})[column] for v in axes[name]] for column, name in enumerate(domain.names)]
    return domain.points(np.stack(np.meshgrid(*codes, indexing="ij"), -1).reshape(-1, len(codes)) if codes else [[]])


def config_at(domain: Domain, row: Floats) -> Config:
    pairs = zip(domain.names, row.tolist(), strict=True)
    return {name: domain.labels[name][int(value)] if name in domain.labels else value for name, value in pairs}


def _values(domain: Domain, name: str, given: Any) -> list[Value]:
    if isinstance(given, dict):
        try:
            span = TypeAdapter(Range).validate_python(given)
        except ValidationError as error:
            raise refusal(error.errors(), f"space.{name}") from None
        steps = (span.max - span.min) / span.step
        _check_count(steps + 1)
        given = [span.min + span.step * step for step in range(math.floor(max(steps, -1) + 1e-9) + 1)]
    values = [domain.dimensions.value(name, value) for value in (given if isinstance(given, list) else [given])]
    if not values:
        raise Invalid(f"space.{name} has no values. Give at least one.")
    return list(dict.fromkeys(values))


def _check_count(count: float) -> None:
    if count > MAX_CONFIGURATIONS:
        raise TooLarge(f"space: the limit is {MAX_CONFIGURATIONS:,} configurations. Narrow it, or raise a step.")
