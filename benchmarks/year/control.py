"""A service whose data never changes, so that any change in its time is the machine's."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.load.installation import installation, random_runs
from benchmarks.load.meters import cpu_s, family
from tests.support.service import Service

_PATHS = ("/v1/workloads/fixed/runs", "/v1/workloads/fixed/history")


class Control:
    def __init__(self, service: Service) -> None:
        self._client, self._processes = service.client, family(service.process.pid)
        self._client.post("/v1/workloads/fixed/runs", json=random_runs(100)).raise_for_status()
        # By night.
        self.cpu_ms: list[tuple[int, float]] = []

    def ask(self, night: int) -> None:
        before_s = cpu_s(self._processes)
        for path in _PATHS:
            self._client.get(path).raise_for_status()
        self.cpu_ms.append((night, (cpu_s(self._processes) - before_s) * 1e3))


@contextmanager
def control_service() -> Iterator[Control]:
    with installation("SQLite", "--no-worker") as service:
        yield Control(service)
