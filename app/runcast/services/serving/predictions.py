"""Predictions, as the documents that schedulers receive."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
import orjson

from runcast.common.arrays import Floats
from runcast.common.errors import Invalid
from runcast.common.validation import DEFAULT_LEVEL
from runcast.modeling.domain import Domain
from runcast.modeling.points import Points
from runcast.services.serving.model_cache import Served

Configs = Sequence[Mapping[str, Any]]


class NoAnswer(Invalid):
    code = "no-answer"


def predict(
    served: Served,
    configs: Configs,
    level: float = DEFAULT_LEVEL,
    deadline_s: float | None = None,
    pool_unseen: bool = False,
) -> list[dict[str, Any]]:
    """An error's `position` says which configuration it is about."""
    domain = served.predictor.domain
    points = encode(domain, configs, pool_unseen)
    rows = zip(figures(served, points, level, deadline_s).tolist(), domain.extrapolated(points), strict=True)
    return [document(served, level, numbers, extrapolated) for numbers, extrapolated in rows]


def encode(domain: Domain, configs: Configs, pool_unseen: bool) -> Points:
    rows = []
    try:
        for config in configs:
            rows.append(domain.row(domain.dimensions.check(config), pool_unseen))
    except Invalid as error:
        raise Invalid(error.detail, position=len(rows)) from None
    return domain.points(rows)


def figures(served: Served, points: Points, level: float, deadline_s: float | None) -> Floats:
    """(n, 6): the fields of `Bounds`. With a deadline, a seventh column holds the chance of meeting it."""
    forecast = served.predictor.model.forecast(points)
    bounds = forecast.bounds(level)
    columns = np.array(bounds if deadline_s is None else (*bounds, forecast.probability_within(deadline_s)))
    if not (answered := bounds.answered).all():
        raise NoAnswer(
            f"Version {served.version} ({served.predictor.kind}) has no runtime above zero for this configuration. "
            "Measure near it, or train another kind.",
            position=int(answered.argmin()),
        )
    return columns.T


def document(served: Served, level: float, numbers: Sequence[Any], extrapolated: object) -> dict[str, Any]:
    """`numbers` is a row of `figures`. They appear in their order, and `extrapolated` after them."""
    runtime, confidence_low, confidence_high, low, high, limit, *chance = numbers
    answer = {
        "runtime_s": runtime,
        "level": level,
        "confidence_interval": {"low_s": confidence_low, "high_s": confidence_high},
        "prediction_interval": {"low_s": low, "high_s": high},
        "time_limit_s": limit,
    }
    if chance:
        answer["deadline_probability"] = chance[0]
    answer["extrapolated"], answer["model"] = extrapolated, served.label
    return answer


MAX_CONFIGS = 100_000
# Small enough that the pieces of text stay in the processor's cache.
_ROWS_AT_A_TIME = 1024


def predict_as_json(served: Served, configs: Configs, level: float, deadline_s: float | None, pool: bool) -> bytes:
    """The JSON of `{"predictions": predict(...)}`."""
    domain = served.predictor.domain
    points = _encode_by_column(domain, configs, pool) or encode(domain, configs, pool)
    numbers = np.ascontiguousarray(figures(served, points, level, deadline_s))
    extrapolated, width = _extrapolated(domain, points), numbers.shape[1]
    template = orjson.dumps(document(served, level, ["%b"] * width, "%b")).replace(b'"%b"', b"%b")
    pieces = []
    for start in range(0, len(points), _ROWS_AT_A_TIME):
        rows = slice(start, start + _ROWS_AT_A_TIME)
        texts = iter(orjson.dumps(numbers[rows].ravel(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b","))
        pieces.append(b",".join(map(template.__mod__, zip(*[texts] * width, extrapolated[rows], strict=True))))
    return b'{"predictions":[%b]}' % b",".join(pieces)


def _encode_by_column(domain: Domain, configs: Configs, pool: bool) -> Points | None:
    """None unless the configurations are valid and all written alike. `encode` takes the rest, and names a fault."""
    if not configs or len(set(map(len, configs))) > 1:
        return None
    with suppress(Invalid, KeyError, TypeError, OverflowError):
        values = np.tile(domain.encode([domain.dimensions.check(configs[0])], pool).values, (len(configs), 1))
        for name in configs[0]:
            values[:, domain.names.index(name)] = _column(domain, configs, name, pool)
        return domain.points(values)
    return None


def _column(domain: Domain, configs: Configs, name: str, pool: bool) -> Floats:
    given = list(map(itemgetter(name), configs))
    types = set(map(type, given))
    if types <= {int, float} and not domain.dimensions.is_label(name):
        numbers = np.array(given, dtype=np.float64)
        for extreme in (numbers.min(), numbers.max()):
            domain.dimensions.value(name, extreme)
        return numbers
    # As keys, 1 and True are one, which as labels they are not.
    if len(types) > 1:
        raise TypeError(name)
    at = domain.names.index(name)
    codes = {each: domain.row(domain.dimensions.check({**configs[0], name: each}), pool)[at] for each in set(given)}
    return np.array([codes[each] for each in given], dtype=np.float64)


def _extrapolated(domain: Domain, points: Points) -> list[bytes]:
    outside = domain.outside(points)
    patterns = outside.dot(1 << np.arange(outside.shape[1]))
    _, examples, pattern_of = np.unique(patterns, return_index=True, return_inverse=True)
    texts = [orjson.dumps(names) for names in domain.extrapolated(points[examples])]
    return list(map(texts.__getitem__, pattern_of.tolist()))
