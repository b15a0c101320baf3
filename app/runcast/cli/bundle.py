"""Files and folders as one zip, made while it is sent."""

import io
import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

_PIECE_BYTES = 2**18
# Compressing is slower than a local network, so it is only worth it to stay under the limit on an upload.
_COMPRESS_ABOVE_BYTES = 2**31


def files_in(paths: Sequence[Path]) -> dict[str, Path]:
    """By name in the zip: the path from what all have in common. A folder keeps its name."""
    absolute = [Path(os.path.abspath(path)) for path in paths]
    root = Path(os.path.commonpath([path.parent for path in absolute]))
    found = (file for path in absolute for file in (_walk(path) if path.is_dir() else [path]))
    return {file.relative_to(root).as_posix().encode(errors="replace").decode(): file for file in found}


class Bundle(io.RawIOBase):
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
