"""Files and folders as one request body, made while it is sent."""

import io
import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

_PIECE_BYTES = 2**18
# Compressing is slower than a local network, so it is only worth it to stay under the limit on an upload.
_COMPRESS_ABOVE_BYTES = 2**31


# Is told how many of how many bytes have been sent.
Progress = Callable[[int, int], object]


@contextmanager
def body_of(paths: Sequence[Path], progress: Progress | None) -> Iterator[BinaryIO]:
    """One file goes as it is, and anything more as a zip, so that the service sees it whole."""
    files = _files_in(paths)
    sent, size = 0, sum(file.stat().st_size for file in files.values())

    def advance(count: int) -> None:
        nonlocal sent
        sent += count
        if progress:
            progress(sent, size)

    if len(paths) > 1 or paths[0].is_dir():
        yield cast(BinaryIO, _Zip(files, size, advance))
    else:
        with paths[0].open("rb") as file:
            yield cast(BinaryIO, _Watched(file, advance))


def _files_in(paths: Sequence[Path]) -> dict[str, Path]:
    """By name in the zip: the path from what all have in common. A folder keeps its name."""
    absolute = [Path(os.path.abspath(path)) for path in paths]
    root = Path(os.path.commonpath([path.parent for path in absolute]))
    found = (file for path in absolute for file in (_walk(path) if path.is_dir() else [path]))
    return {file.relative_to(root).as_posix().encode(errors="replace").decode(): file for file in found}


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


class _Zip(io.RawIOBase):
    """`advance` is told of each piece of the files that has been read."""

    def __init__(self, files: dict[str, Path], size: int, advance: Callable[[int], object]) -> None:
        self._written: list[bytes] = []
        method = zipfile.ZIP_DEFLATED if size > _COMPRESS_ABOVE_BYTES else zipfile.ZIP_STORED
        self._steps = self._pack(files, method, advance)

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._written.append(bytes(data))
        return len(data)

    def read(self, _: int = -1) -> bytes:
        """The next piece, whatever its size."""
        while not any(self._written) and next(self._steps, False):
            pass
        piece, self._written = b"".join(self._written), []
        return piece

    def _pack(self, files: dict[str, Path], method: int, advance: Callable[[int], object]) -> Iterator[bool]:
        with zipfile.ZipFile(self, "w", method, compresslevel=1) as archive:
            for name, path in files.items():
                with path.open("rb") as file, archive.open(name, "w", force_zip64=True) as member:
                    for piece in iter(partial(file.read, _PIECE_BYTES), b""):
                        advance(member.write(piece))
                        yield True


def _walk(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, paths)
