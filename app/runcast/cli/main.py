"""The table of commands, and the one place where a failure becomes a line and an exit status."""

import sys
from typing import Annotated, NoReturn

import typer

from runcast.cli import output
from runcast.cli.commands import (
    accuracy,
    curve,
    db,
    demo,
    export,
    imports,
    keys,
    machines,
    measure,
    models,
    predict,
    profile,
    recommend,
    serve,
    simulate,
    suggest,
    train,
    workloads,
)
from runcast.common.errors import RuncastError

# Plain help starts much sooner than rich's, and rich's tracebacks can print local variables, keys among them.
cli = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, context_settings={"max_content_width": 110})

cli.command("demo")(demo.demo)
cli.command("serve")(serve.serve)
cli.command("worker")(serve.worker)
cli.command("import")(imports.import_files)
cli.command("export")(export.export)
cli.command("measure")(measure.measure)
cli.command("profile")(profile.profile)
cli.command("workloads")(workloads.workloads)
cli.command("train")(train.train)
cli.command("models")(models.models)
cli.command("pin")(models.pin)
cli.command("unpin")(models.unpin)
cli.command("accuracy")(accuracy.accuracy)
cli.command("predict")(predict.predict)
cli.command("curve")(curve.curve)
cli.command("recommend")(recommend.recommend)
cli.command("suggest")(suggest.suggest)
cli.command("simulate")(simulate.simulate)
cli.add_typer(machines.group, name="machines")
cli.add_typer(keys.group, name="keys")
cli.add_typer(db.group, name="db")


@cli.callback(invoke_without_command=True)
def overview(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Predict how long a data job will take, how sure that is, and which cluster to rent."""
    if version:
        from importlib import metadata

        output.say(f"runcast {metadata.version('runcast')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def run() -> NoReturn:
    try:
        sys.exit(cli(prog_name="runcast", standalone_mode=False))
    except typer.TyperException as error:
        _fail(f"{error.format_message()} (see --help)", error.exit_code)
    except RuncastError as error:
        _fail(error.detail)
    except (OSError, UnicodeError) as error:
        _fail(str(error))


def _fail(message: str, status: int = 1) -> NoReturn:
    output.note(f"runcast: {' '.join(message.split())}")
    sys.exit(status)
