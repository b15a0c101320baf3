"""Dimensions that the user supplies, and the roles of a new workload."""

from collections.abc import Mapping

from runcast.formats.options import ImportOptions
from runcast.formats.tables.table import Table
from runcast.formats.tables.values import read_dimension
from runcast.modeling.dimensions import LABEL_ROLES, REPEATABLE_ROLES, Dimensions, Role, Value
from runcast.modeling.roles import guess_roles


def supplied_values(options: ImportOptions, target: Dimensions | None) -> dict[str, tuple[Value | None, Role]]:
    """Each is read as a table's cell would be, so `set=memory:512MB` works."""
    supplied = {}
    for name, text in options.supplied.items():
        table = Table([name], [[text]], [1], row_word="set: item")
        read = read_dimension(
            table, 0, name, target.roles.get(name) if target else None, options.decimal, is_export=False
        )
        supplied[name] = read.values[0], read.role
    return supplied


def settle_roles(proposed: Mapping[str, Role]) -> dict[str, Role]:
    """Roles that were guessed one dimension at a time, made to fit together."""
    roles: dict[str, Role] = {}
    for name, role in proposed.items():
        is_taken = role in roles.values() and role not in REPEATABLE_ROLES
        if is_taken or _is_total_beside_nodes(name, role, proposed):
            role = "category" if role in LABEL_ROLES else "parameter"
        roles[name] = role
    return roles


def _is_total_beside_nodes(name: str, role: Role, proposed: Mapping[str, Role]) -> bool:
    if role not in ("cores", "memory") or "nodes" not in proposed.values():
        return False
    return guess_roles([{name: 1}])[name] != guess_roles([{"nodes": 1, name: 1}])[name]
