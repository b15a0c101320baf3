"""The commands, a module for each subject, all listed in `runcast.cli.main`."""
