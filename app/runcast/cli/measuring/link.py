"""A campaign's dealings with a service that may be away at any moment."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from runcast.cli import output
from runcast.cli.client import Client, Refused, workload_path
from runcast.cli.measuring.journal import Entry
from runcast.common.errors import Unavailable
from runcast.modeling.dimensions import Dimensions

T = TypeVar("T")

ANSWER_TIMEOUT_S = 60
_RETRY_AFTER_S = 5
_PATIENCE_S = 600
_RUNS_PER_POST = 1000


class Link:
    def __init__(self, client: Client, workload: str) -> None:
        self._client, self.workload, self._path = client, workload, workload_path(workload)
        self._declared = False
        self._retry_at = 0.0
        self.delivered = 0
        self.outage: Unavailable | None = None

    def dimensions(self) -> Dimensions | None:
        """None if the workload is new or the service is away."""
        try:
            return self._fetch_dimensions()
        except Unavailable as outage:
            self._note(outage)
            return None

    def deliver(self, dimensions: Dimensions, entries: Sequence[Entry], insist: bool = False) -> None:
        """Posts what the service does not have yet. Ids make it safe to post a run twice.

        Even with nothing to post, this finds out whether runs would be accepted.
        """
        if not insist and time.monotonic() < self._retry_at:
            return
        started = time.monotonic()
        try:
            self._declare(dimensions)
            while True:
                runs = [entry["run"] for entry in entries[self.delivered : self.delivered + _RUNS_PER_POST]]
                self._send("POST", "/runs", runs)
                self.delivered += len(runs)
                if self.delivered == len(entries):
                    break
        except Unavailable as outage:
            self._note(outage)
            # A service that hangs may take a tenth of the campaign's time at most.
            self._retry_at += 10 * (time.monotonic() - started)
        else:
            self.outage = None

    def suggest(self, dimensions: Dimensions, entries: Sequence[Entry], question: Mapping[str, Any]) -> Any:
        """Nothing can be chosen without the service, so a campaign under way waits a while for it."""
        give_up_at = time.monotonic() + (_PATIENCE_S if self.delivered else 0)
        while True:
            self.deliver(dimensions, entries, insist=True)
            try:
                if self.outage is None:
                    return self._send("POST", "/suggest", question)
            except Unavailable as outage:
                self._note(outage)
            if self.outage and time.monotonic() >= give_up_at:
                raise self.outage
            time.sleep(_RETRY_AFTER_S)

    def _fetch_dimensions(self) -> Dimensions | None:
        try:
            workload = _ask(lambda: self._client.get(self._path))
        except Refused as refusal:
            if refusal.members["problem"].get("status") == 404:
                return None
            raise
        self._declared = True
        return Dimensions(workload["dimensions"], workload["defaults"])

    def _declare(self, dimensions: Dimensions) -> None:
        if not self._declared and self._fetch_dimensions() is None:
            self._send("PUT", "", {"dimensions": dimensions.roles})
            self._declared = True
            roles = ", ".join(f"{name} ({role})" for name, role in dimensions.roles.items())
            output.note(f"Created the workload {self.workload} with {roles or 'no dimensions'}.")

    def _send(self, method: str, rest: str, body: Any) -> Any:
        return _ask(lambda: self._client.send(method, self._path + rest, body))

    def _note(self, outage: Unavailable) -> None:
        if self.outage is None:
            output.note(f"{outage.detail} Finished runs are kept on disk meanwhile.")
        self.outage, self._retry_at = outage, time.monotonic() + _RETRY_AFTER_S


def _ask(request: Callable[[], T]) -> T:
    """A service that has lost its database is as good as away."""
    try:
        return request()
    except Refused as refusal:
        if refusal.members["problem"].get("status", 0) >= 500:
            raise Unavailable(refusal.detail) from None
        raise
