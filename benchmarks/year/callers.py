"""Those who call the service: they retry as a harness would, and keep count of what happened."""

import itertools
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import httpx
import psutil

from benchmarks.load.meters import cpu_s
from tests.support.service import client_of

PATIENCE_S = 120


@dataclass(frozen=True)
class Timing:
    night: int
    wall_s: float
    cpu_s: float


class Callers:
    def __init__(self, urls: Sequence[str], key: str) -> None:
        self._clients = [client_of(url, headers={"Authorization": f"Bearer {key}"}) for url in urls]
        self._turns, self._lock = itertools.count(), threading.Lock()
        self.timings: defaultdict[str, list[Timing]] = defaultdict(list)
        self.retries: Counter[str] = Counter()
        self.faults: list[str] = []

    def close(self) -> None:
        for client in self._clients:
            client.close()

    def send(self, method: str, path: str, replica: int | None = None, **request: Any) -> bool:
        """Whether it was acknowledged. Replicas take turns unless one is named."""
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            client = self._clients[next(self._turns) % len(self._clients) if replica is None else replica]
            try:
                response = client.request(method, path, **request)
            except httpx.TransportError as error:
                self._retry("refused" if isinstance(error, httpx.ConnectError) else "cut off")
                continue
            if response.status_code == 503:
                self._retry("503")
                continue
            if not response.is_success:
                self.faults.append(f"{method} {path}: {response.status_code} {response.text[:300]}")
            return response.is_success
        raise TimeoutError(f"{method} {path} was not answered in {PATIENCE_S} s.")

    def timed(
        self, route: str, night: int, serving: Sequence[psutil.Process], method: str, path: str, **request: Any
    ) -> bool:
        """Asks the first replica. No other request may be under way."""
        cpu_before_s, start = cpu_s(serving), time.perf_counter()
        if acknowledged := self.send(method, path, 0, **request):
            self.timings[route].append(Timing(night, time.perf_counter() - start, cpu_s(serving) - cpu_before_s))
        return acknowledged

    def _retry(self, cause: str) -> None:
        with self._lock:
            self.retries[cause] += 1
        time.sleep(0.05)
