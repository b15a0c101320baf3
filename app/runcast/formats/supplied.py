"""Dimensions that the user supplies."""

from runcast.formats.options import ImportOptions
from runcast.formats.tables.table import Table
from runcast.formats.tables.values import read_dimension
from runcast.modeling.dimensions import Dimensions, Role, Value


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
