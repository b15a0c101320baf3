"""`runcast serve` and `runcast worker`."""

from typing import Annotated

import typer

from runcast.cli.arguments import DEFAULT_PORT, LOOPBACK


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on. Other machines need an API key.")] = LOOPBACK,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = DEFAULT_PORT,
    workers: Annotated[int, typer.Option(min=1, help="How many processes answer HTTP requests.")] = 1,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave training to `runcast worker`.")] = False,
) -> None:
    """Start the API and a training worker.

    Both use the database in RUNCAST_DATABASE_URL, or else SQLite in your data directory.
    """
    from runcast.cli.settings import checked_settings
    from runcast.server import serve

    checked_settings()
    serve.serve(host, port, workers, with_worker=not no_worker)


def worker() -> None:
    """Start a training worker on its own.

    Any number can share the database in RUNCAST_DATABASE_URL.
    """
    from runcast.cli.settings import checked_settings
    from runcast.worker.main import run_worker

    checked_settings()
    run_worker()
