"""Configurations as arrays: what a model is fitted on and asked about."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runcast.common.arrays import Floats, Ints, Mask

RESOURCE_ROLES = ("nodes", "cores", "memory", "size")
UNSEEN = -1


@dataclass(slots=True)
class Points:
    """`n` configurations of `d` dimensions, made by a `Domain`.

    `values` (n, d) follows the dimensions' order. A label is its index in `Domain.labels`, or `UNSEEN`.
    `resources` (n, 4) holds nodes, cores per node, GB per node and input size: from the dimension with that role,
    else from the machine type (NaN if the catalogue does not say), else 1.
    """

    values: Floats
    resources: Floats

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | Mask) -> "Points":
        return Points(self.values[rows], self.resources[rows])

    @property
    def nodes(self) -> Floats:
        return self.resources[:, 0]

    @property
    def cores(self) -> Floats:
        return self.resources[:, 1]

    @property
    def memory(self) -> Floats:
        return self.resources[:, 2]

    @property
    def size(self) -> Floats:
        return self.resources[:, 3]

    @property
    def total_cores(self) -> Floats:
        return self.nodes * self.cores


def in_blocks(work: Callable[[Points], tuple[Floats, ...]], points: Points, size: int = 4096) -> tuple[Floats, ...]:
    """Gives `work` few points at a time, so that it needs little memory. Its arrays have a point in each last axis."""
    if len(points) <= size:
        return work(points)
    blocks = [work(points[start : start + size]) for start in range(0, len(points), size)]
    return tuple(np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True))
