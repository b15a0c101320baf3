"""Many predictions at once. Working by column, with no object for each answer, is several times quicker."""

from contextlib import suppress
from operator import itemgetter

import numpy as np
import orjson

from app.arrays import Floats
from app.errors import Invalid
from app.modeling.domain import Domain
from app.modeling.points import Points
from app.services.memory import Served
from app.services.predictions import Configs, document, encode, figures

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
