"""Real Runcast processes, and short ways to put data in them."""

import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import httpx

from tests.support.waiting import eventually, free_port

EXAMPLES = Path(__file__).parents[2] / "app" / "runcast" / "examples"
THESIS_ROLES = {"vms": "nodes", "cpus": "cores", "ram": "memory", "input": "size"}
QUICK_SETTINGS = {"auto_train_pause_s": 0.4}


class Process:
    """`runcast ARGUMENTS`, with RUNCAST_ settings given by keyword. Stopped at the end of a `with` block."""

    def __init__(self, database_url, *arguments, **settings):
        self.database_url = database_url
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RUNCAST_")}
        settings = {"database_url": database_url, **QUICK_SETTINGS, **settings}
        environment |= {f"RUNCAST_{name.upper()}": str(value) for name, value in settings.items()}
        self._log = tempfile.NamedTemporaryFile(prefix="runcast-log-")  # noqa: SIM115
        command = [sys.executable, "-m", "runcast", *map(str, arguments)]
        self.process = subprocess.Popen(command, env=environment, stdout=self._log, stderr=self._log)

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def wait_until(self, condition):
        eventually(lambda: self.process.poll() is not None or condition())
        assert self.process.poll() is None, self.log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(40)
        finally:
            self.process.kill()
            if "PYTEST_CURRENT_TEST" in os.environ:
                print(self.log[-5000:])
            self._log.close()


class Worker(Process):
    def __init__(self, database_url, **settings):
        super().__init__(database_url, "worker", **settings)

    def wait_ready(self):
        self.wait_until(lambda: "worker ready" in self.log)
        return self


class Shortcuts:
    """For a service that has a `client`."""

    def declare(self, dimensions=THESIS_ROLES, runs=(), **others):
        """A new workload, with automatic training off unless asked for. Returns its path."""
        path = f"/v1/workloads/w-{uuid.uuid4().hex[:10]}"
        expect(self.client.put(path, json={"dimensions": dimensions, "auto_train": False, **others}))
        if runs:
            expect(self.client.post(f"{path}/runs", json=list(runs)), 201)
        return path

    def load_example(self, name):
        path = self.declare()
        expect(self.client.post(f"{path}/imports", content=(EXAMPLES / f"{name}.csv").read_bytes()), 201)
        return path

    def train(self, path, kind="auto", **options):
        """Returns the version."""
        training = expect(self.client.post(f"{path}/trainings?wait=100", json={"kind": kind, "options": options}), 202)
        assert training["status"] == "succeeded", training
        return training["version"]


class Service(Process, Shortcuts):
    def __init__(self, database_url, *arguments, port=None, **settings):
        self.port = port or free_port()
        super().__init__(database_url, "serve", "--port", self.port, *arguments, **settings)
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = client_of(self.url)

    def wait_ready(self):
        self.wait_until(self._is_ready)
        return self

    def __enter__(self):
        try:
            return self.wait_ready()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()

    def _is_ready(self):
        try:
            return self.client.get("/readyz").is_success
        except httpx.TransportError:
            return False


def client_of(url, **options):
    # Plain HTTP has no use for certificates, which are slow to load.
    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False, **options)


def expect(response, status=200):
    """The response's JSON, once its status is the one expected."""
    assert response.status_code == status, f"{response.status_code} {response.text[:500]}"
    return response.json() if response.content else None


def refusal(response, status=422):
    """The `detail` of a well-formed problem document."""
    problem = expect(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["status"] == status
    assert problem["type"].startswith("urn:runcast:")
    return problem["detail"]


def scaling_runs(nodes=(1, 2, 3, 4, 6, 8, 12, 16), work_s=3600, noise=(0.98, 1.0, 1.03)):
    """Runs of a job that scales perfectly over the dimension `vms`."""
    return [{"config": {"vms": n}, "runtime_s": work_s / n * factor} for n in nodes for factor in noise]
