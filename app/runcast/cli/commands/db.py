"""`runcast db`."""

from typing import Annotated

import typer

from runcast.cli import output
from runcast.cli.arguments import AsJson

group = typer.Typer(help="Look after the database in RUNCAST_DATABASE_URL.")


@group.command("copy")
def copy(
    target: Annotated[str, typer.Argument(metavar="TARGET_URL", help="An empty PostgreSQL database or SQLite file.")],
    as_json: AsJson = False,
) -> None:
    """Copy runs, models and keys to another database, as from SQLite to PostgreSQL. Stop the service first."""
    from runcast.cli.settings import checked_settings
    from runcast.store.copying import copy_database

    settings = checked_settings()
    counts = copy_database(settings.database_url, target, settings.worker_timeout_s)
    if as_json:
        output.show_json(counts)
    else:
        output.show_table(("table", "rows"), ((table, f"{count:,}") for table, count in counts.items()))
        output.say("Copied. Set RUNCAST_DATABASE_URL to the target and start Runcast. The source keeps its data.")
