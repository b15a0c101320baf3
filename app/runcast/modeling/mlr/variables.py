"""The numbers that terms are made of: each dimension, and what the catalogue says of the machine type."""

from collections.abc import Mapping

import numpy as np

from runcast.common.arrays import Floats
from runcast.modeling.dimensions import Dimensions, Role
from runcast.modeling.points import Points

_SIZE_ROLES: tuple[Role, Role] = ("cores", "memory")
SIZE_COLUMNS = slice(1, 3)  # of `Points.resources`


def variable_roles(dimensions: Dimensions) -> Mapping[str, Role]:
    """Every variable, in the order of `variable_rows`."""
    machine = dimensions.named("machine")
    return {**dimensions.roles, **{f"{machine}:{role}": role for role in _SIZE_ROLES if machine}}


def usable_roles(dimensions: Dimensions) -> Mapping[str, Role]:
    """Without a machine's cores or memory where the workload has a dimension for them, which takes precedence."""
    roles = variable_roles(dimensions)
    return {name: role for name, role in roles.items() if name in dimensions.roles or not dimensions.named(role)}


def variable_rows(points: Points, usual_size: Floats | None) -> Floats:
    """(variables + 1, n), ending in a row of ones.

    `usual_size` holds the cores and memory that stand in where the catalogue is silent; None without a machine type.
    """
    count, width = points.values.shape
    rows = np.empty((width + (1 if usual_size is None else 3), count))
    rows[:width] = points.values.T
    if usual_size is not None:
        sizes = points.resources[:, SIZE_COLUMNS]
        rows[width:-1] = np.where(np.isnan(sizes), usual_size, sizes).T
    rows[-1] = 1.0
    return rows
