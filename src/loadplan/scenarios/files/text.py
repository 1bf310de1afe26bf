"""A text file as blocks of whole lines in UTF-8."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from loadplan.scenarios.files.columns import FileError

BLOCK = 2 << 20
LONGEST_ROW = 32 << 20


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def blocks(path: Path, name: str, encoding: str) -> Iterator[tuple[int, bytes]]:
    """Each block, which ends with a line break, after the number of its first line."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line, rest, more = 1, b"", True
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    try:
        with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            while more:
                more = bool(raw := file.read(BLOCK))
                if line == 1 and raw.startswith(codecs.BOM_UTF8) and "utf-8" not in codecs.lookup(encoding).name:
                    raise FileError(
                        f"{name}:1: this is not {encoding} text: it starts with the byte-order mark of UTF-8. Remove "
                        f"encoding if the sender now writes UTF-8, or else save this file as {encoding}."
                    )
                is_same = is_utf8 and raw.isascii() and not decoder.getstate()[0]
                data = rest + (raw if is_same else decoder.decode(raw, final=not more).encode())
                if line == 1:
                    data = data.removeprefix(codecs.BOM_UTF8)
                if (nul := data.find(b"\0")) >= 0:
                    raise _not_text(name, line + count_lines(data[:nul]), encoding, "it holds a zero byte")
                if not more:
                    data = data.rstrip(b"\x1a")  # Ctrl-Z, with which DOS programs end a file
                if data and not more and not data.endswith(b"\n"):
                    data += b"\n"
                end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1  # a final CR may be half of a CRLF
                block, rest = data[:end], data[end:]
                if len(rest) > LONGEST_ROW:
                    raise FileError(f"{name}:{line}: the line is longer than {LONGEST_ROW >> 20} MB.")
                if block:
                    yield line, block
                    line += count_lines(block)
    except UnicodeDecodeError as error:
        line += count_lines(rest + error.object[: error.start].decode(encoding, "replace").encode())
        raise _not_text(name, line, encoding, f"it holds the byte 0x{error.object[error.start]:02X}") from None
    except UnicodeError as error:
        raise _not_text(name, line, encoding, str(error)) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise FileError(f"{name}:{line}: the gzip file is cut short or damaged ({error}). Fetch it again.") from None
    except OSError as error:
        raise FileError(f"{name}: cannot be read: {error.strerror}.") from None


def from_line(source: Iterator[tuple[int, bytes]], start: int) -> Iterator[tuple[int, bytes]]:
    for line, block in source:
        if line >= start:
            yield line, block
        elif rest := b"".join(block.splitlines(keepends=True)[start - line :]):
            yield start, rest


def _not_text(name: str, line: int, encoding: str, why: str) -> FileError:
    save = "UTF-8" if codecs.lookup(encoding).name == "utf-8" else "UTF-8 and remove encoding"
    return FileError(
        f"{name}:{line}: this is not {encoding} text: {why}. Save this file as {save}. Set encoding, such as cp1252 or "
        "utf-16, only if the sender always uses it: it applies to every later file, and can garble one that differs."
    )
