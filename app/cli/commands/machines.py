import typer

group = typer.Typer()
