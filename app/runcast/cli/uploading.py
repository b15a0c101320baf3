"""Sending files to an import route, with a progress bar on a terminal."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from runcast.cli.client import Client

STDIN = Path("-")


def upload(client: Client, route: str, paths: Sequence[Path], query: Mapping[str, Any]) -> Any:
    """One file goes as it is, and anything more as a zip, so that the service sees it whole."""
    from runcast.cli.bundle import Bundle, files_in

    paths = [Path("/dev/stdin") if path == STDIN else path for path in paths]
    files = files_in(paths)
    size = sum(file.stat().st_size for file in files.values())
    with _progress(size) as advance:
        if len(paths) > 1 or paths[0].is_dir():
            return client.upload(route, cast(BinaryIO, Bundle(files, size, advance)), query)
        with paths[0].open("rb") as file:
            return client.upload(route, cast(BinaryIO, _Watched(file, advance)), query)


class _Watched:
    def __init__(self, file: BinaryIO, advance: Callable[[int], object]) -> None:
        self._file, self._advance = file, advance

    def read(self, size: int) -> bytes:
        piece = self._file.read(size)
        self._advance(len(piece))
        return piece

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._file)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


@contextmanager
def _progress(size: int) -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        # One more than the size, so that the clock runs on while the service reads.
        task = bar.add_task("Sending", total=size + 1 if size else None)

        def advance(count: int) -> None:
            is_sent = 0 < size <= bar.tasks[0].completed + count
            bar.update(task, advance=count, description="Reading" if is_sent else "Sending")

        yield advance
