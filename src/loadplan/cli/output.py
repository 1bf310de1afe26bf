"""Printing: JSON, plain tables, and users' text made harmless for a terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def safe(text: str) -> str:
    """Without the control characters by which a step's output could rewrite the screen."""
    return _CONTROL.sub("", text)


def emit(document: object) -> None:
    import msgspec

    encoded = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode(document)
    sys.stdout.buffer.write(encoded + b"\n")
    sys.stdout.flush()


def say(*lines: str) -> None:
    click.echo("\n".join(lines))


def table(rows: Iterable[Sequence[str]]) -> list[str]:
    """Columns padded to their widest cell. The last is not padded, so it may be long."""
    cells = [[safe(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 80) for column in zip(*cells, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]


def local(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}" if moment else ""


def indented(text: str, by: int) -> str:
    return "\n".join(" " * by + line for line in safe(text).splitlines())
