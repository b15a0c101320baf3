"""The entry point. `runcast sbatch` bypasses the other commands, to start quickly and keep its arguments whole."""

import sys
from typing import NoReturn


def run() -> NoReturn:
    if sys.argv[1:2] == ["sbatch"]:
        from runcast.cli.slurm.submitting import submit

        submit(sys.argv[2:])
    from runcast.cli import main

    main.run()
