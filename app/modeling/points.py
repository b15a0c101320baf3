"""Configurations as arrays: what a model is fitted on and asked about."""

from dataclasses import dataclass

from app.arrays import Floats, Ints, Mask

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
