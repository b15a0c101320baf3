"""The configurations that a planner is willing to consider, numbered, and made a block at a time."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runcast.common.arrays import Floats, Ints
from runcast.common.errors import Invalid
from runcast.modeling.dimensions import Config, Dimensions
from runcast.modeling.domain import Catalogue, Domain
from runcast.modeling.points import Points
from runcast.planning.axes import Axis, check_count

_BLOCK = 8192


@dataclass(frozen=True)
class Space:
    """`domain` holds the space's own labels and today's machine sizes, whatever a model knows of them."""

    domain: Domain
    count: int
    rows: Callable[[Ints], Floats]

    @classmethod
    def grid(cls, dimensions: Dimensions, machines: Catalogue, axes: Mapping[str, Axis]) -> "Space":
        """Every combination. The last of `axes` varies fastest."""
        first = dimensions.check({name: axis[0] for name, axis in axes.items()})
        count = math.prod(map(len, axes.values()))
        check_count(count)
        labelled = [first | {name: label} for name, axis in axes.items() if isinstance(axis, list) for label in axis]
        domain = _domain(dimensions, machines, [first, *labelled])
        coded = {name: _codes(domain, name, axis) if isinstance(axis, list) else axis for name, axis in axes.items()}

        def rows(numbers: Ints) -> Floats:
            values = np.empty((len(numbers), len(coded)))
            for name, axis in reversed(coded.items()):
                numbers, position = np.divmod(numbers, len(axis))
                values[:, domain.names.index(name)] = axis[position]
            return values

        return cls(domain, count, rows)

    @classmethod
    def listing(cls, dimensions: Dimensions, machines: Catalogue, candidates: Sequence[Mapping[str, Any]]) -> "Space":
        configs: dict[tuple[Any, ...], Config] = {}
        for position, candidate in enumerate(candidates):
            try:
                config = dimensions.check(candidate)
            except Invalid as error:
                raise Invalid(f"candidates[{position}]: {error.detail}") from None
            configs[tuple(config.values())] = config
        domain = _domain(dimensions, machines, list(configs.values()))
        return cls(domain, len(configs), domain.encode(list(configs.values())).values.__getitem__)

    def points(self, numbers: Ints) -> Points:
        return self.domain.points(self.rows(numbers))

    def blocks(self) -> Iterator[Points]:
        for start in range(0, self.count, _BLOCK):
            yield self.points(np.arange(start, min(start + _BLOCK, self.count)))

    def configs(self, points: Points) -> list[Config]:
        names, labels = self.domain.names, self.domain.labels
        return [
            {
                name: labels[name][int(value)] if name in labels else value
                for name, value in zip(names, row, strict=True)
            }
            for row in points.values.tolist()
        ]

    def translator(self, target: Domain, pool_unseen: bool) -> Callable[[Points], Points]:
        """Turns this space's points into a model's. Refuses at once a label that the model cannot answer for."""
        (first,) = self.configs(self.points(np.array([0])))
        known = first | {name: labels[0] for name, labels in target.labels.items()}
        tables = {}
        for name, labels in self.domain.labels.items():
            column = target.names.index(name)
            tables[column] = np.array([target.row(known | {name: label}, pool_unseen)[column] for label in labels])

        def translate(points: Points) -> Points:
            values = points.values.copy()
            for column, table in tables.items():
                values[:, column] = table[values[:, column].astype(np.intp)]
            return target.points(values)

        return translate


def _domain(dimensions: Dimensions, machines: Catalogue, configs: Sequence[Config]) -> Domain:
    name = dimensions.named("machine")
    types = {config[name] for config in configs} if name else set()
    return Domain.of(dimensions, {label: size for label, size in machines.items() if label in types}, configs)


def _codes(domain: Domain, name: str, labels: Sequence[str]) -> Floats:
    code = {label: position for position, label in enumerate(domain.labels[name])}
    return np.array([code[label] for label in labels], dtype=np.float64)
