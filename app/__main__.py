"""Makes `python -m app` the `runcast` command."""

from app.cli.main import run

if __name__ == "__main__":
    run()
