"""Makes `python -m runcast` the `runcast` command."""

from runcast.cli.start import run

if __name__ == "__main__":
    run()
