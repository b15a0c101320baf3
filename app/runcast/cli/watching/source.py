"""What the watcher asks of a place where logs appear."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, Protocol

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class Log:
    """Described from a listing alone: nothing is opened until it is sent."""

    name: str
    # Changes whenever the content does.
    version: str
    # By path. A rolled log has several.
    files: Mapping[str, Opener]
    # In seconds since 1970.
    changed_at: float = 0
    # True if its source says that it is still being written.
    running: bool = False


class Source(Protocol):
    def logs(self, sent: Mapping[str, str]) -> Iterable[Log]:
        """Every log that is there now. `sent` has the version that was last sent of each, by name."""
