"""`runcast demo`."""

from pathlib import Path
from typing import Annotated

import typer

from runcast.cli import output


def demo(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8000, or a free port if that is taken; 0 for any.")
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(file_okay=False, help="Where the demo keeps its own database and log.")
    ] = None,
    then_exit: Annotated[bool, typer.Option("--exit", help="Stop after the examples instead of serving on.")] = False,
) -> None:
    """Try Runcast on example workloads, in a database of its own."""
    from runcast.cli.client import Client
    from runcast.cli.demo.service import demo_service
    from runcast.cli.demo.tour import give_tour, suggest_next_steps

    with demo_service(port, data_dir) as service:
        with Client(service.url) as client:
            give_tour(client)
        if not then_exit:
            suggest_next_steps(service.url)
            output.say(f"Serving at {service.url}. Press Ctrl-C to stop.")
            service.wait()
