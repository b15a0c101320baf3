"""What each feature costs through HTTP, the client, the command and a page, on small and on large inputs."""

import compileall
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import runcast
from benchmarks.features.catalogue import Catalogue, Feature, Work
from benchmarks.features.inputs import Inputs, Sizes
from benchmarks.load.installation import installation, is_idle
from benchmarks.load.meters import cpu_s, family
from benchmarks.support import print_table
from runcast.store.database import Database
from tests.support.service import Service, Worker
from tests.support.waiting import eventually

SMALL, FACTOR = Sizes(), 10
INTERFACES = ("http", "client", "command", "page")
# The first try may load code, so it never stands alone.
FEWEST_TRIES, MOST_TRIES, ENOUGH_S = 2, 7, 0.3
START = "`runcast --help`"

Costs = dict[str, dict[str, float]]


def main(small: Sizes = SMALL) -> None:
    # As an install does. With PYTHONDONTWRITEBYTECODE, each command would compile its modules again.
    compileall.compile_dir(Path(runcast.__file__).parent, quiet=1)
    large = Sizes(*(FACTOR * each for each in astuple(small)))
    (features, few), (_, many) = measure(small), measure(large)
    header = ("feature", "input", "HTTP", "client", "command", "page")
    for title, sizes, costs in (("Small inputs", small, few), (f"{FACTOR} times as much", large, many)):
        print_table(f"{title}: CPU time, and its ratio to HTTP's", header, _against_http(features, sizes, costs))
        print(f"\n{START} took {costs[START]['command'] * 1e3:.0f} ms.")
    print_table("Large to small", ("feature", *header[2:]), _large_to_small(features, few, many))


def measure(sizes: Sizes) -> tuple[list[Feature], Costs]:
    with (
        tempfile.TemporaryDirectory() as folder,
        installation("SQLite", "--no-worker") as service,
        runcast.Client(service.url, key := service.client.headers["Authorization"].removeprefix("Bearer ")) as client,
    ):

        def command(*arguments: object) -> None:
            environment = os.environ | {"RUNCAST_URL": service.url, "RUNCAST_API_KEY": key}
            environment["RUNCAST_DATABASE_URL"] = service.database_url
            words = [Path(sys.executable).with_name("runcast"), *arguments]
            subprocess.run(words, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True)

        inputs = Inputs(Path(folder), sizes)
        inputs.store(client)
        with Worker(service.database_url), closing(Database(service.database_url)) as db:
            eventually(lambda: is_idle(db), 3600, interval_s=0.5)
        features, costs = list(Catalogue(inputs, service.client, client, command)), {}
        for feature in [Feature(START, "", command=lambda: command("--help")), *features]:
            ways = {name: work for name in INTERFACES if (work := getattr(feature, name))}
            costs[feature.name] = {name: _least_cpu_s(service, work, feature.prepare) for name, work in ways.items()}
            print(feature.name, *(f"{each:.4f} s" for each in costs[feature.name].values()), file=sys.stderr)
        return features, costs


def _least_cpu_s(service: Service, work: Work, prepare: Work) -> float:
    """Of the caller, the command and the service with its children, together."""
    costs: list[float] = []
    while len(costs) < (MOST_TRIES if sum(costs) < ENOUGH_S else FEWEST_TRIES):
        prepare()
        serving = family(service.process.pid)
        before_s = cpu_s(serving) + _own_cpu_s()
        work()
        costs.append(_own_cpu_s() + cpu_s(serving) - before_s)
    return min(costs)


def _own_cpu_s() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _against_http(features: list[Feature], sizes: Sizes, costs: Costs) -> Iterator[tuple[str, ...]]:
    def cell(cost: dict[str, float], interface: str) -> str:
        ratio = f" ({cost[interface] / cost['http']:.1f})" if interface != "http" and "http" in cost else ""
        return f"{cost[interface] * 1e3:,.{1 if cost[interface] < 0.01 else 0}f} ms{ratio}"

    for feature in features:
        cost, size = costs[feature.name], f"{getattr(sizes, feature.grows_with):,} {feature.grows_with}"
        yield (
            feature.name,
            size.replace("site_", ""),
            *(cell(cost, each) if each in cost else "" for each in INTERFACES),
        )


def _large_to_small(features: list[Feature], few: Costs, many: Costs) -> Iterator[tuple[str, ...]]:
    for name in (feature.name for feature in features):
        yield name, *(f"{many[name][each] / few[name][each]:.1f}" if each in few[name] else "" for each in INTERFACES)


if __name__ == "__main__":
    main()
