"""`runcast sbatch`, for the list of commands. The entry point hands it its arguments directly."""

import typer

SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def sbatch(context: typer.Context) -> None:
    """Submit a job with sbatch's own arguments, and a time limit tightened by the site in RUNCAST_SITE."""
    from runcast.cli.slurm.submitting import submit

    submit(context.args)
