"""Finds the exports among files, folders and zips. Nothing is unpacked to disk."""

import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from io import FileIO
from pathlib import Path
from typing import IO

from loadplan.model.errors import InvalidError

ROOT = "SunopsisExport"
MAX_ZIP_ENTRIES = 200_000
MAX_ZIP_RATIO = 250  # exports shrink about 20 to 60 times
MAX_UNPACKED = 16 << 30
_ESCAPES = re.compile(r"^[/\\]|^[A-Za-z]:|(?:^|[/\\])\.\.(?:[/\\]|$)")
Reader = Callable[[IO[bytes], str], None]


def escapes(name: str) -> bool:
    """Whether it would lead out of a folder, if it were taken as a path."""
    return bool(_ESCAPES.search(name))


def read_all(paths: Sequence[Path], read: Reader) -> list[str]:
    """Calls `read` with each export and its name. Returns the XML files and zips that were passed over."""
    skipped: list[str] = []
    for path in paths:
        try:
            for file in _files(path) if path.is_dir() else (path,):
                if file.suffix.lower() == ".zip":
                    _read_zip(file, read, skipped)
                elif file == path:
                    with file.open("rb") as stream:
                        read(stream, str(file))
                else:
                    _read_if_export(partial(FileIO, file), str(file), read, skipped)
        except OSError as error:
            raise InvalidError(f"cannot read {error.filename or path}: {error.strerror or error}.") from None
    return skipped


def _files(top: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (path for name in sorted(files) if (path := Path(folder, name)).is_file())


def _read_if_export(opened: Callable[[], IO[bytes]], name: str, read: Reader, skipped: list[str]) -> None:
    """By content: source control tools give exports endings such as .SnpTrt."""
    with opened() as stream:
        head = stream.read(1 << 16).replace(b"\0", b"")  # with room for a licence in a comment
    if re.match(rf"(?s)\W{{0,4}}\s*(?:<\?.*?\?>\s*|<!--.*?-->\s*)*+<(?:!DOCTYPE\s+)?{ROOT}".encode(), head):
        with opened() as stream:
            read(stream, name)
    elif name.lower().endswith((".xml", ".zip")):
        skipped.append(name)


def _read_zip(path: Path, read: Reader, skipped: list[str]) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            if outside := next((entry.filename for entry in entries if escapes(entry.filename)), None):
                raise InvalidError(f"{path}: the entry {outside!r} leads out of the zip. Export it again.")
            size = sum(entry.file_size for entry in entries)  # zipfile reads no more than is declared
            most = min(max(MAX_ZIP_RATIO * path.stat().st_size, 10 << 20), MAX_UNPACKED)
            if size > most or len(entries) > MAX_ZIP_ENTRIES:
                cause = f"its {len(entries):,} entries would unpack to {size >> 20:,} MB, far more than exports do"
                raise InvalidError(f"{path}: {cause}. If you trust it, unpack it and import the folder.")
            if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
                # Python unpacks the others without a bound on memory.
                raise InvalidError(f"{path}: it is not packed as ODI packs. Unpack it and import the folder.")
            for entry in (entry for entry in entries if not entry.is_dir()):
                _read_if_export(partial(archive.open, entry), f"{path}/{entry.filename}", read, skipped)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InvalidError(f"{path}: this zip is damaged or locked: {error}. Export it again.") from None
