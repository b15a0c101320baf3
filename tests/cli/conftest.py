import json
import shlex
import sys
from dataclasses import dataclass

import pytest

from runcast.cli.main import run


@dataclass
class Result:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def failure(self, status=1):
        """The message, having checked that it is all that was printed, on one line."""
        assert (self.status, self.out) == (status, "")
        assert self.err.startswith("runcast: ")
        assert self.err.count("\n") == 1
        return self.err


@pytest.fixture
def offline(monkeypatch, capsys):
    """Runs the entry point in this process, which saves a start-up per call."""
    monkeypatch.delenv("RUNCAST_API_KEY", raising=False)
    monkeypatch.setenv("RUNCAST_URL", "no-service-in-this-test")
    monkeypatch.setenv("RUNCAST_DATABASE_URL", "no-database-in-this-test")

    def call(line, *more):
        monkeypatch.setattr(sys, "argv", ["runcast", *shlex.split(line), *map(str, more)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            run()
        return Result(exit_.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture
def runcast(offline, local_service, monkeypatch):
    monkeypatch.setenv("RUNCAST_URL", local_service.url)
    return offline


@pytest.fixture(scope="session")
def new_workload(local_service):
    return lambda dimensions, runs=(): local_service.declare(dimensions, runs).rpartition("/")[2]


@pytest.fixture(scope="session")
def new_measured_workload(new_workload):
    """A job that takes `input` minutes on one machine, scales perfectly, and is twice as slow on engine 3.10."""
    runs = [
        {"config": {"vms": vms, "input": size, "engine": engine}, "runtime_s": 60 * size / vms * slowness * noise}
        for vms in (1, 2, 4, 8)
        for size in (100, 200, 400)
        for engine, slowness in (("3.1", 1), ("3.10", 2))
        for noise in (0.98, 1, 1.02 + 0.001 * (vms * size % 7))
    ]
    return lambda: new_workload({"vms": "nodes", "input": "size", "engine": "category"}, runs)


@pytest.fixture(scope="session")
def trained(local_service, new_measured_workload):
    name = new_measured_workload()
    local_service.train(f"/v1/workloads/{name}", "mlr")
    return name
