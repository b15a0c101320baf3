"""The entry point. `runcast sbatch` bypasses the other commands, to start quickly and keep its arguments whole."""

import gc
import sys
from typing import NoReturn


def run() -> NoReturn:
    if sys.argv[1:2] == ["sbatch"]:
        from runcast.cli.slurm.submitting import submit

        submit(sys.argv[2:])
    # httpx loads a command line of its own, with Pygments and much of Rich, unless this import fails.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    # What imports create is never garbage, so collecting among it, now and at exit, only costs time.
    gc.disable()
    from runcast.cli import main

    gc.freeze()
    gc.enable()
    main.run()
