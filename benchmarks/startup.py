"""How long the command takes, against importing its three libraries."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.load.installation import installation
from benchmarks.support import best_time_s, print_table


def main() -> None:
    runcast = Path(sys.executable).with_name("runcast")
    with installation("SQLite") as service:
        path = service.load_example("kmeans")
        service.train(path, "gp")
        key = service.client.headers["Authorization"].removeprefix("Bearer ")
        environment = os.environ | {"RUNCAST_URL": service.url, "RUNCAST_API_KEY": key}
        predict = [runcast, "predict", path.rpartition("/")[2], "vms=4", "cpus=2", "ram=8", "input=5e8"]
        commands = {
            'python -c "import typer, httpx, rich"': [sys.executable, "-c", "import typer, httpx, rich"],
            "runcast --help": [runcast, "--help"],
            "runcast predict": predict,
            "runcast predict --slurm-time": [*predict, "--slurm-time"],
        }
        run = partial(subprocess.run, env=environment, capture_output=True, check=True)
        times = {name: best_time_s(partial(run, command), 15, time.perf_counter) for name, command in commands.items()}
    baseline_s = next(iter(times.values()))
    rows = [(f"`{name}`", f"{took_s * 1e3:.0f} ms", f"{took_s / baseline_s:.2f}") for name, took_s in times.items()]
    print_table("The command", ("command", "time", "ratio"), rows)


if __name__ == "__main__":
    main()
