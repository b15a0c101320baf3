"""The files in a zip, with the parts of a rolled Spark log joined."""

import io
import posixpath
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import IO

from runcast.common.errors import Invalid, TooLarge
from runcast.formats.files import File

MAX_FILES = 50_000

# Spark numbers the parts. Databricks dates them, and leaves the last one undated.
_NUMBERED_PART = re.compile(r"(?P<folder>.*/)?events_(?P<number>\d{1,9})_(?P<log>[^/.]+)[^/]*")
_DATED_PART = re.compile(r"(?P<folder>.*/)?eventlog(?P<date>-\d{4}-\d\d-\d\d--\d\d-\d\d\.gz)?")
_BOOKKEEPING = re.compile(r"(^|/)(\.[^/.]|__MACOSX/|appstatus_|~\$)|/$")
_EXTENSIONS = re.compile(r"(\.(csv|tsv|tab|txt|jsonl?|ndjson|xls[xm]|jhist|zip|gz|zstd?|lz4|snappy))+$", re.IGNORECASE)
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)


def is_zip(file: File) -> bool:
    return file.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


@contextmanager
def opened_zip(file: File) -> Iterator[zipfile.ZipFile]:
    """Damage shows only as members are read, so this guards the whole block."""
    try:
        with _seekable(file) as stream, zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                # Only these two methods can be unpacked a bounded piece at a time.
                plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
                if member.flag_bits & 1 or not plain or member.header_offset < 0:
                    raise Invalid("The zip has a password or an unusual form. Pack it again with `zip -r`.")
            yield archive
    except _UNREADABLE:
        raise Invalid("The zip or workbook is cut short or damaged. Copy it again, whole.") from None


def members(archive: zipfile.ZipFile, outer: File) -> list[File]:
    if len(archive.infolist()) > MAX_FILES:
        raise TooLarge(f"The zip holds over {MAX_FILES:,} files, which is the limit. Send it in parts.")
    outer.allowance.check(sum(member.file_size for member in archive.infolist()))
    parts: dict[str, list[tuple[str, str]]] = {}
    for path in archive.namelist():
        if not _BOOKKEEPING.search(path):
            name, order = _whole_and_order(path)
            parts.setdefault(name, []).append((order, path))
    prefix = f"{outer.name}/" if outer.name else ""
    common_folder = posixpath.commonpath([posixpath.dirname(name.lstrip("/")) for name in parts] or [""]) + "/"
    files = []
    for name, its_parts in sorted(parts.items()):
        stem = "/".join(filter(None, (outer.stem, _EXTENSIONS.sub("", name.removeprefix(common_folder)))))
        openers = [partial(archive.open, path) for _, path in sorted(set(its_parts))]
        files.append(File(prefix + name, openers, outer.allowance, stem))
    return files


def _whole_and_order(path: str) -> tuple[str, str]:
    if part := _NUMBERED_PART.fullmatch(path):
        folder = part["folder"] or ""
        if folder.endswith(f"eventlog_v2_{part['log']}/") or re.match(r"(app|local|spark|driver)\w*[-_]", part["log"]):
            return folder + part["log"], part["number"].zfill(9)
    if part := _DATED_PART.fullmatch(path):
        return (part["folder"] or "") + "eventlog", part["date"] or "last"
    return path, ""


@contextmanager
def _seekable(file: File) -> Iterator[IO[bytes]]:
    with file.parts[0]() as stream:
        if isinstance(stream, io.BufferedReader | io.BytesIO) and stream.read(2) == b"PK":
            yield stream
            return
    # A zip within a zip, in which every seek backwards would unpack from the start.
    with TemporaryFile() as copy, file.open() as unpacked:
        shutil.copyfileobj(unpacked, copy)
        yield copy
