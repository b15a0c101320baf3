"""The configurations in a table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from runcast.common.errors import Invalid
from runcast.formats.options import ImportOptions
from runcast.formats.supplied import supplied_values
from runcast.formats.tables.header import Header
from runcast.formats.tables.layout import Layout
from runcast.formats.tables.table import Table
from runcast.formats.tables.values import dimension_name, read_dimension
from runcast.modeling.dimensions import Dimensions, Role, Value
from runcast.modeling.roles import settle_roles


@dataclass(frozen=True)
class Configs:
    configs: list[dict[str, Any]]
    roles: dict[str, Role]
    # How each column was read.
    described: dict[int, str]
    size_unit: str | None


def read_configs(
    table: Table, header: Header, layout: Layout, options: ImportOptions, target: Dimensions | None
) -> Configs:
    columns: dict[str, Sequence[Value | None]] = {}
    roles: dict[str, Role] = {}
    origins, described, size_unit = {}, {}, None
    known = target or Dimensions({})
    for name, column in layout.dimensions.items():
        if name in options.supplied:
            described[column] = "not read: overridden by `set`"
            continue
        read = read_dimension(table, column, name, known.roles.get(name), options.decimal, header.is_export)
        name = name if target or header.is_export else dimension_name(name, header.titles[column], read.role)
        if name in columns:
            raise Invalid(f"Two columns would be the dimension {name!r}. Leave one out with `ignore`, or `map` it.")
        columns[name], roles[name] = _filled(table, column, read.values, known.defaults.get(name)), read.role
        origins[name] = column
        size_unit = size_unit or (None if name in options.mapped else read.unit)
    for name, (value, role) in supplied_values(options, target).items():
        columns[name], roles[name] = [value] * len(table.row_numbers), role
    roles = dict(target.roles) if target else settle_roles(roles)
    described |= {column: f"dimension {name} ({roles.get(name, 'unknown')})" for name, column in origins.items()}
    rows = zip(*columns.values(), strict=True) if columns else [()] * len(table.row_numbers)
    return Configs(list(map(dict, map(zip, repeat(tuple(columns)), rows))), roles, described, size_unit)


def _filled(table: Table, column: int, values: Sequence[Value | None], default: Value | None) -> Sequence[Value | None]:
    if None not in values:
        return values
    if default is None:
        raise Invalid(
            f"{table.place(values.index(None), column)} has no value. Fill it in, remove the row, "
            "give the workload a default, or leave the column out with `ignore`."
        )
    return [default if value is None else value for value in values]
