"""The `runcast` command. Only typer is imported up front; anything heavier waits for the command that needs it."""
