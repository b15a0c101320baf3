"""One module per command or small group, each listed in `app.cli.main`."""
