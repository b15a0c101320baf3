"""One module per command or small group, each listed in `runcast.cli.main`."""
